// `x[...]`, basic and advanced.
#pragma once

#include <optional>

#include "autograd/dispatch.h"

namespace rushlight {

struct Index {
  enum class Kind : uint8_t { Position, Slice, NewAxis, Ellipsis, Flag, Tensor };

  Kind kind = Kind::NewAxis;
  Size position;  // Or a Flag's truth, or a Slice's step.
  std::optional<Size> start, stop;
  Tensor tensor;
};

Tensor get_item(const Tensor& source, std::span<const Index> indices);
/// `value` is a tensor or a number.
void set_item(const Tensor& destination, std::span<const Index> indices, const Argument& value);

}  // namespace rushlight
