// Automatic mixed precision: some operators convert their floating-point arguments first.
#pragma once

#include <optional>

#include "tensor/binding.h"

namespace rushlight {

struct AutocastState {
  bool is_enabled = false;
  DType dtype = DType::BFloat16;

  bool operator==(const AutocastState&) const = default;
};
inline thread_local AutocastState autocast;

/// Runs an operator on converted arguments. Gives nothing if it is one that autocast leaves alone.
std::optional<Tensors> dispatch_with_autocast(const Operator& op, std::span<const Argument> positional,
                                              std::span<const Keyword> keywords, const Overload** chosen);

}  // namespace rushlight
