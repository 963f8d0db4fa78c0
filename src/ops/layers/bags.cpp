// What embeddings need beyond looking up rows.
#include "ops/indexing.h"

namespace rushlight {
namespace {

// (x, factor)
Values define_scaled_gradient(const Values& inputs, const Ints&) { return {inputs[0]}; }
Values scaled_gradient_derivative(const Backward& backward) {
  return {backward.gradients[0] * backward.inputs[1], Value()};
}
constexpr Function kScaledGradient{"scaled_gradient", define_scaled_gradient, scaled_gradient_derivative};

Value scale_gradient(Value input, Value factor) {
  return call(kScaledGradient, {input, broadcast_to(factor, input.shape())})[0];
}
RUSHLIGHT_OP("_scale_gradient", scale_gradient, "input: Tensor, factor: Tensor", 0,
             "A copy of input, whose gradient is multiplied by factor.");

Value bags_from_offsets(Value offsets, Size count) {
  require_rank(offsets, "offsets", 1);
  if (!is_integer(offsets.dtype())) fail("offsets must be integers, but are {}", offsets.dtype());
  const Size bags = offsets.size(0);
  const Value given = cast(offsets, DType::Int64), place = iota(bags);
  const Value ordered =
      where(equal(place, 0), equal(given, 0), given >= take_slices(given, 0, maximum(place - 1, 0)));
  const Value starts = checked(given, ordered & in_range(given, count + 1), ErrorKind::Runtime,
                               "offsets must rise from 0 to at most {1}, but one is {0}", {count});
  const Value opened =
      scatter(full({count + 1}, 0, DType::Int64), {starts}, {by_index(0)}, full_like(starts, 1), true);
  return maximum(slice(scan(ScalarOp::Add, opened, 0), 0, 0, count) - 1, 0);
}
RUSHLIGHT_OP("_bags_from_offsets", bags_from_offsets, "offsets: Tensor, count: Size", 0,
             "For each of count elements, the number of the last offset at or before it.");

}  // namespace
}  // namespace rushlight
