// The operators behind copies, conversions and the derivatives of views.
#include "ops/operator.h"

namespace rushlight {
namespace {

Value copy(Value input) { return input; }
RUSHLIGHT_OP("_copy", copy, "input: Tensor", 0, "A row-major copy.");

Value convert_to(Value input, DType dtype) { return cast(input, dtype); }
RUSHLIGHT_OP("_convert", convert_to, "input: Tensor, dtype: dtype", kKeepsLayout,
             "A copy in this dtype and the same layout.");

Value assigned(Value input, Value source) {
  // Leading dimensions of size 1 may be left over, as in x[0] = y[:1].
  while (source.rank() > input.rank() && source.size(0) == 1) source = squeeze(source, {0});
  return broadcast_to(cast(source, input.dtype()), input.shape());
}
RUSHLIGHT_OP("_assignment", assigned, "input: Tensor, src: Operand", 0,
             "What `input` holds after copying `src` into it.");

Value filled(const Shape& size, Value value, DType dtype) {
  for (const Size extent : size) {
    if (extent < 0) fail("sizes must not be negative, but the shape is {}", size);
  }
  return full(size, value, dtype);
}
RUSHLIGHT_OP("_filled", filled, "size: Sizes, value: Number, dtype: dtype", 0, "A tensor of one value.");

Value summed_to(Value input, const Shape& size) { return sum_to(input, size); }
RUSHLIGHT_OP("_sum_to", summed_to, "input: Tensor, size: Sizes", 0,
             "The gradient of a broadcast from `size`.");

Value unslice(Value gradient, int64_t dim, Size size, Size start, int64_t step) {
  Shape shape = gradient.shape();
  shape[dim] = size;
  const Value zeros = full(shape, 0, gradient.dtype());
  return overwrite(zeros, slice(hole(zeros), dim, start, gradient.size(dim), step), gradient);
}
RUSHLIGHT_OP("_unslice", unslice, "input: Tensor, dim: int, size: Size, start: Size, step: int", 0,
             "The gradient of a slice.");

Value unstride(Value gradient, Size count, const Shape& strides, Size offset) {
  const Value zeros = full({count}, 0, gradient.dtype());
  return add_into(zeros, strided(hole(zeros), gradient.shape(), strides, offset), gradient);
}
RUSHLIGHT_OP("_unstride", unstride, "input: Tensor, count: Size, strides: Sizes, offset: Size", 0,
             "The gradient of a strided view of `count` elements.");

}  // namespace
}  // namespace rushlight
