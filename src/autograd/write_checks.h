// Writes that PyTorch refuses. Each would be computed rightly here, but the program would fail there, so only
// what PyTorch surely refuses is refused.
#pragma once

#include "tensor/binding.h"

namespace rushlight {

/// Refuses a call that writes, in place or to `out=`, to memory which it also reads at other positions.
void check_overlap(const Operator& op, const BoundCall& call, bool in_place);
/// The same for one source of a write, element by element.
void check_overlap(std::string_view name, const Tensor& destination, const Tensor& source);

/// Refuses a write to one of the results of `split`, `chunk` or `unbind` that the tape has seen.
void check_not_split(TensorImpl& destination);

}  // namespace rushlight
