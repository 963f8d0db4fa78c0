// `x[...]`, basic and advanced.
#pragma once

#include <optional>

#include "autograd/dispatch.h"

namespace rushlight {

struct Index {
  enum class Kind : uint8_t { Position, Slice, NewAxis, Ellipsis, Flag, Tensor };

  Kind kind = Kind::NewAxis;
  int64_t position = 0;  // Or a Flag's truth, or a Slice's step.
  std::optional<int64_t> start, stop;
  Tensor tensor;
};

Tensor get_item(const Tensor& source, std::span<const Index> indices);
/// `value` is a tensor or a number.
void set_item(const Tensor& destination, std::span<const Index> indices, const Argument& value);

}  // namespace rushlight
