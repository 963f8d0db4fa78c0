// The `out=` form of an operator: its results are computed as usual, and then written.
#pragma once

#include "tensor/binding.h"

namespace rushlight {

/// PyTorch writes a result only to a dtype of the same kind or a wider one: bool, integer, floating.
void check_result_fits(std::string_view name, DType result, DType destination);

/// Writes each result into its tensor of `outs`, which takes the result's shape if it has another.
Tensors write_out(std::string_view name, const Tensors& results, const Tensors& outs);

}  // namespace rushlight
