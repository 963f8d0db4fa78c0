// Comparisons, logic, and choosing between elements.
#include "ops/common.h"

namespace rushlight {
namespace {

template <ScalarOp kOp, bool kSwapped = false>
Value apply(Value input, Value other) {
  const DType dtype = result_type({input, other});
  const Value a = cast(input, dtype), b = cast(other, dtype);
  return kSwapped ? binary(kOp, b, a) : binary(kOp, a, b);
}
constexpr auto kGreater = apply<ScalarOp::Less, true>, kGreaterEqual = apply<ScalarOp::LessEqual, true>;
constexpr const char* kTwoOperands = "input: Operand, other: Operand";
RUSHLIGHT_OP("eq", apply<ScalarOp::Equal>, kTwoOperands, kPointwise, "input == other.");
RUSHLIGHT_OP("ne", apply<ScalarOp::NotEqual>, kTwoOperands, kPointwise, "input != other.");
RUSHLIGHT_OP("lt", apply<ScalarOp::Less>, kTwoOperands, kPointwise, "input < other.");
RUSHLIGHT_OP("le", apply<ScalarOp::LessEqual>, kTwoOperands, kPointwise, "input <= other.");
RUSHLIGHT_OP("gt", kGreater, kTwoOperands, kPointwise, "input > other.");
RUSHLIGHT_OP("ge", kGreaterEqual, kTwoOperands, kPointwise, "input >= other.");

constexpr const char* kTwoTensors = "input: Tensor, other: Tensor";
constexpr unsigned kNotInPlace = kGeneral | kKeepsLayout;
RUSHLIGHT_OP("maximum", apply<ScalarOp::Max>, kTwoTensors, kNotInPlace, "The greater element; NaN wins.");
RUSHLIGHT_OP("minimum", apply<ScalarOp::Min>, kTwoTensors, kNotInPlace, "The lesser element; NaN wins.");

template <ScalarOp kOp>
Value bitwise(Value input, Value other) {
  const DType dtype = result_type({input, other});
  if (!accepts(kOp, dtype)) {
    fail(ErrorKind::NotImplemented, "needs integers, but got {} and {}", input.dtype(), other.dtype());
  }
  return apply<kOp>(input, other);
}
RUSHLIGHT_OP("bitwise_and", bitwise<ScalarOp::And>, kTwoOperands, kPointwise, "input & other.");
RUSHLIGHT_OP("bitwise_or", bitwise<ScalarOp::Or>, kTwoOperands, kPointwise, "input | other.");
RUSHLIGHT_OP("bitwise_xor", bitwise<ScalarOp::Xor>, kTwoOperands, kPointwise, "input ^ other.");
RUSHLIGHT_OP("bitwise_left_shift", bitwise<ScalarOp::ShiftLeft>, kTwoOperands, kPointwise, "input << other.");
RUSHLIGHT_OP("bitwise_right_shift", bitwise<ScalarOp::ShiftRight>, kTwoOperands, kPointwise,
             "input >> other.");

Value bitwise_not(Value input) {
  if (is_floating(input.dtype())) {
    fail(ErrorKind::NotImplemented, "needs integers or bool, but got {}; a mask must be bool", input.dtype());
  }
  return ~input;
}
RUSHLIGHT_OP("bitwise_not", bitwise_not, "input: Tensor", kPointwise, "~input.");

template <ScalarOp kOp>
Value logical(Value input, Value other) {
  return binary(kOp, truth(input), truth(other));
}
Value logical_not(Value input) { return ~truth(input); }
RUSHLIGHT_OP("logical_and", logical<ScalarOp::And>, kTwoTensors, kPointwise, "Whether neither is zero.");
RUSHLIGHT_OP("logical_or", logical<ScalarOp::Or>, kTwoTensors, kPointwise, "Whether either is not zero.");
RUSHLIGHT_OP("logical_xor", logical<ScalarOp::Xor>, kTwoTensors, kPointwise, "Whether just one is zero.");
RUSHLIGHT_OP("logical_not", logical_not, "input: Tensor", kPointwise, "Whether it is zero.");

Value is_infinite(Value x) {
  return is_floating(x.dtype()) ? equal(abs(x), kInfinity) : full(x.shape(), 0, DType::Bool);
}
Value is_finite(Value x) {
  return is_floating(x.dtype()) ? abs(x) < kInfinity : full(x.shape(), 1, DType::Bool);
}
RUSHLIGHT_OP("isnan", is_nan, "input: Tensor", kNotInPlace, "Whether each element is NaN.");
RUSHLIGHT_OP("isinf", is_infinite, "input: Tensor", kNotInPlace, "Whether each element is infinite.");
RUSHLIGHT_OP("isfinite", is_finite, "input: Tensor", kNotInPlace,
             "Whether each is neither infinite nor NaN.");

Value is_close(Value input, Value other, double rtol, double atol, bool equal_nan) {
  require_same_dtype(input, "input", other, "other");
  if (!(rtol >= 0 && atol >= 0)) fail("rtol and atol must not be negative, but are {} and {}", rtol, atol);
  const Value a = to_floating(input), b = to_floating(other), error = abs(a - b);
  const Value close = equal(input, other) | (is_finite(error) & (error <= atol + abs(rtol * b)));
  return equal_nan ? close | (is_nan(a) & is_nan(b)) : close;
}
RUSHLIGHT_OP(
    "isclose", is_close,
    "input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False",
    kNotInPlace, "Whether |input - other| <= atol + rtol * |other|.");

void require_mask(Value mask, const char* name) {
  if (mask.dtype() != DType::Bool)
    fail("{} must be bool, but is {}; convert it with .bool()", name, mask.dtype());
}

Value choose(Value condition, Value input, Value other) {
  if (condition.dtype() == DType::UInt8) condition = truth(condition);
  require_mask(condition, "condition");
  const DType dtype = result_type({input, other});
  return where(condition, cast(input, dtype), cast(other, dtype));
}
RUSHLIGHT_OP("where", choose, "condition: Tensor, input: Operand, other: Operand",
             kNotInPlace | kConditionFirst, "input where the condition holds, and other elsewhere.");

Value masked_fill(Value input, Value mask, Value value) {
  require_mask(mask, "mask");
  if (value.rank() != 0) fail("value must be a number or 0-d, but has shape {}; use where()", value.shape());
  return where(mask, element(value, input.dtype()), input);
}
RUSHLIGHT_OP("masked_fill", masked_fill, "input: Tensor, mask: Tensor, value: Operand", kGeneral | kInPlace,
             "input, with value where the mask holds.");

// (x, its clamped value, whether it is strictly inside the bounds) -> the clamped value.
Values define_clamped(const Values& inputs, const Ints&) { return {inputs[1]}; }
Values clamped_derivative(const Backward& backward) {
  return {where(backward.inputs[2], backward.gradients[0], 0)};
}
constexpr Function kClamped{"clamped", define_clamped, clamped_derivative};

Value clamp(Value input, Value min, Value max) {
  if (!min && !max) fail("give min, max or both");
  const DType dtype = result_type({input, min, max});
  const Value x = cast(input, dtype);
  const Value low = min ? element(min, dtype) : min, high = max ? element(max, dtype) : max;
  const Value raised = low ? maximum(x, low) : x, limited = high ? minimum(raised, high) : raised;
  if ((min && !min.is_number()) || (max && !max.is_number())) return limited;
  // An element on a bound shares its gradient with a tensor, but against a number it gets none.
  const Value inside = !high ? x > low : !low ? x < high : (x > low) & (x < high);
  return call(kClamped, {x, limited, inside})[0];
}
Value clamp_min(Value input, Value min) { return clamp(input, min, {}); }
Value clamp_max(Value input, Value max) { return clamp(input, {}, max); }
constexpr const char* kBounds = "input: Tensor, min: Operand? = None, max: Operand? = None";
RUSHLIGHT_OP("clamp", clamp, kBounds, kPointwise, "Limits each element to [min, max].");
RUSHLIGHT_OP("clip", clamp, kBounds, kPointwise, "Another name for clamp.");
RUSHLIGHT_OP("clamp_min", clamp_min, "input: Tensor, min: Operand", kPointwise,
             "Raises each element to min.");
RUSHLIGHT_OP("clamp_max", clamp_max, "input: Tensor, max: Operand", kPointwise,
             "Lowers each element to max.");

Value nan_to_num(Value input, Value nan, Value posinf, Value neginf) {
  const DType dtype = input.dtype();
  if (!is_floating(dtype)) return input;
  // The greatest finite value comes just before infinity.
  const Value greatest = constant(encode(kInfinity, dtype) - 1, dtype);
  const Value finite =
      where(equal(input, kInfinity), posinf ? cast(posinf, dtype) : greatest,
            where(equal(input, -kInfinity), neginf ? cast(neginf, dtype) : -greatest, input));
  return where(is_nan(input), cast(nan ? nan : 0, dtype), finite);
}
RUSHLIGHT_OP("nan_to_num", nan_to_num,
             "input: Tensor, nan: Number? = None, posinf: Number? = None, neginf: Number? = None", kPointwise,
             "Replaces NaN and the infinities, by default with 0 and the extreme finite values.");

}  // namespace
}  // namespace rushlight
