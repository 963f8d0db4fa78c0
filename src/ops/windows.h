// What convolution, pooling and padding share: borders and sliding windows over the last dimensions.
#pragma once

#include "ops/common.h"

namespace rushlight {

/// How windows slide along one dimension.
struct Slide {
  Size size;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  /// Whether a last window that overhangs the padding counts, provided that it starts before it.
  bool ceil_mode = false;

  /// From a window's first element to its last.
  Size span() const { return (size - 1) * dilation + 1; }
  /// How many windows there are along `length` elements.
  Size count(Size length) const;
};

/// One for each of the last dimensions.
using Slides = SmallVector<Slide, 3>;

/// `values` for each of `count` dimensions, where one value serves them all. Each must be at least `least`.
Ints per_dimension(const Ints& values, int64_t count, const char* name, int64_t least);
/// Slides for windows of `sizes`, from the arguments that users give.
Slides slides_of(const Shape& sizes, const Ints& stride, const Ints& padding, const Ints& dilation);
/// `result` in the dtype of `input`, and without a batch dimension if that has only channels and `count`
/// more.
Value batched_like(Value input, Value result, int64_t count);
/// Requires [batch, channels, ...] or [channels, ...], with `count` more dimensions.
void require_spatial(Value input, int64_t count);
void require_windows_fit(Value input, const Slides& slides);

/// `x` within a border of `fill`, whose widths are given for each of the last dimensions.
Value with_border(Value x, const Shape& before, const Shape& after, Value fill);

/// [..., lengths...] -> [..., counts..., window sizes...], where the padding holds `fill`.
Value windows_of(Value x, const Slides& slides, Value fill);
/// The reverse: a tensor of `shape` in which each element is the sum of its places in `windows`,
/// which broadcasts.
Value fold_windows(Value windows, const Shape& shape, const Slides& slides);

}  // namespace rushlight
