// Arithmetic, element by element.
#include "ops/common.h"

namespace rushlight {
namespace {

template <ScalarOp kOp>
Value add_scaled(Value input, Value other, Value alpha) {
  const DType dtype = result_type({input, other});
  if (kOp == ScalarOp::Sub && (input.dtype() == DType::Bool || other.dtype() == DType::Bool)) {
    fail(ErrorKind::NotImplemented,
         "bool cannot be subtracted; use ^ for a difference, or ~ to invert a mask");
  }
  const auto combine = [](Value a, Value b) { return kOp == ScalarOp::Add ? a + b : a - b; };
  if (literal_of(alpha) == 1.0) return cast(combine(input, other), dtype);
  if (is_floating(alpha.dtype()) && !is_floating(dtype))
    fail("alpha must be an integer for {} operands", dtype);
  return cast(combine(operand(input, dtype), operand(other, dtype) * cast(alpha, compute_type(dtype))),
              dtype);
}
RUSHLIGHT_OP("add", add_scaled<ScalarOp::Add>, "input: Operand, other: Operand, *, alpha: Number = 1",
             kPointwise, "input + alpha * other.");
RUSHLIGHT_OP("sub", add_scaled<ScalarOp::Sub>, "input: Operand, other: Operand, *, alpha: Number = 1",
             kPointwise, "input - alpha * other.");

template <ScalarOp kOp>
Value add_scaled_in_old_order(Value input, Value alpha, Value other) {
  return add_scaled<kOp>(input, other, alpha);
}
constexpr const char* kAlphaFirst = "input: Tensor, alpha: Number, other: Tensor";
RUSHLIGHT_OP("add", add_scaled_in_old_order<ScalarOp::Add>, kAlphaFirst, kPointwise,
             "The older order of arguments.");
RUSHLIGHT_OP("sub", add_scaled_in_old_order<ScalarOp::Sub>, kAlphaFirst, kPointwise,
             "The older order of arguments.");

Value mul(Value input, Value other) { return cast(input * other, result_type({input, other})); }
RUSHLIGHT_OP("mul", mul, "input: Operand, other: Operand", kPointwise, "input * other.");

/// The divisor in the dtype to compute in. An integer zero is the user's error.
Value divisor(Value other, DType dtype) {
  if (dtype == DType::Bool)
    fail(ErrorKind::NotImplemented, "bool cannot be divided; convert it with .long()");
  const Value b = operand(other, dtype);
  if (is_floating(dtype)) return b;
  return checked(b, not_equal(b, 0), ErrorKind::Runtime, "ZeroDivisionError: an integer was divided by zero");
}

/// The least integer over -1 has no value in its dtype, and PyTorch's process dies of it.
Value checked_quotient(Value quotient, Value b) {
  if (quotient.dtype() != DType::Int64 && quotient.dtype() != DType::Int32) return quotient;
  const int64_t least = quotient.dtype() == DType::Int64 ? INT64_MIN : INT32_MIN;
  return checked(quotient, not_equal(b, -1) | not_equal(quotient, least), ErrorKind::Runtime,
                 "the quotient of {0} and -1 overflows");
}

/// Whether the truncated quotient that left `rest` lies above the exact one.
Value rounded_up(Value rest, Value b) { return not_equal(rest, 0) & ((rest < 0) ^ (b < 0)); }

Values define_floored_quotient(const Values& inputs, const Ints&) {
  const Value a = inputs[0], b = inputs[1];
  // floor(a / b) would be one too high where the division rounds up to an integer. The remainder is exact.
  const Value rest = binary(ScalarOp::Rem, a, b), quotient = a / b;
  const Value whole = pointwise(ScalarOp::Round, (a - rest) / b) - cast(rounded_up(rest, b), a.dtype());
  return {where(equal(b, 0), quotient, where(equal(whole, 0), quotient * 0, whole))};
}
Values step_derivative(const Backward& backward) {
  const Value zero = zeros_like(backward.gradients[0]);
  return {zero, zero};
}
constexpr Function kFlooredQuotient{"floored_quotient", define_floored_quotient, step_derivative};

Value floor_divide(Value input, Value other) {
  const DType dtype = result_type({input, other});
  const Value b = divisor(other, dtype), a = operand(input, dtype);
  if (is_floating(dtype)) return cast(call(kFlooredQuotient, {a, b})[0], dtype);
  const Value quotient = checked_quotient(binary(ScalarOp::Div, a, b), b);
  return quotient - cast(rounded_up(a - quotient * b, b), dtype);
}
RUSHLIGHT_OP("floor_divide", floor_divide, "input: Operand, other: Operand", kPointwise,
             "input / other, rounded toward minus infinity.");

Value div(Value input, Value other, std::optional<std::string_view> rounding_mode) {
  const DType dtype = result_type({input, other});
  if (!rounding_mode) return cast(input / other, is_floating(dtype) ? dtype : default_float());
  if (*rounding_mode == "floor") return floor_divide(input, other);
  if (*rounding_mode != "trunc")
    fail("rounding_mode must be None, 'trunc' or 'floor', not '{}'", *rounding_mode);
  const Value b = divisor(other, dtype),
              quotient = cast(binary(ScalarOp::Div, operand(input, dtype), b), dtype);
  return is_floating(dtype) ? pointwise(ScalarOp::Trunc, quotient) : checked_quotient(quotient, b);
}
RUSHLIGHT_OP("div", div, "input: Operand, other: Operand, *, rounding_mode: str? = None", kPointwise,
             "input / other, exact or rounded by 'trunc' or 'floor'.");

Value true_divide(Value input, Value other) { return div(input, other, std::nullopt); }
RUSHLIGHT_OP("true_divide", true_divide, "input: Operand, other: Operand", kPointwise, "input / other.");

Value fmod(Value input, Value other) {
  const DType dtype = result_type({input, other});
  const Value b = divisor(other, dtype);
  return cast(binary(ScalarOp::Rem, operand(input, dtype), b), dtype);
}
RUSHLIGHT_OP("fmod", fmod, "input: Operand, other: Operand", kPointwise,
             "The remainder, with the sign of input.");

Value remainder(Value input, Value other) {
  const DType dtype = result_type({input, other});
  const Value b = divisor(other, dtype), rest = binary(ScalarOp::Rem, operand(input, dtype), b);
  return cast(where(rounded_up(rest, b), rest + b, rest), dtype);
}
RUSHLIGHT_OP("remainder", remainder, "input: Operand, other: Operand", kPointwise,
             "The remainder, with the sign of other.");

Value power(Value input, Value exponent) {
  const DType dtype = result_type({input, exponent});
  if (!exponent.is_number()) return cast(pow(operand(input, dtype), operand(exponent, dtype)), dtype);
  if (!is_floating(dtype) && !(literal_of(exponent) >= 0.0)) {
    exponent = checked(exponent, exponent >= 0, ErrorKind::Runtime,
                       "integers cannot be raised to the negative power {0}; convert them with .float()");
  }
  return cast(pow(operand(input, dtype), exponent), dtype);
}
RUSHLIGHT_OP("pow", power, "input: Operand, exponent: Exponent", kPointwise,
             "input to the power of exponent.");

Value square(Value input) { return power(input, 2); }
RUSHLIGHT_OP("square", square, "input: Tensor", kPointwise, "input * input.");

Value neg(Value input) {
  if (input.dtype() == DType::Bool)
    fail(ErrorKind::NotImplemented, "bool cannot be negated; use ~ to invert a mask");
  return -input;
}
RUSHLIGHT_OP("neg", neg, "input: Tensor", kPointwise, "-input.");

Value magnitude(Value input) {
  require_not_bool(input);
  return abs(input);
}
RUSHLIGHT_OP("abs", magnitude, "input: Tensor", kPointwise, "The absolute value.");

Value signum(Value input) {
  if (input.dtype() == DType::Bool) return input;
  // Trunc changes nothing, but gives the result a gradient of zero where it would have none.
  return is_floating(input.dtype())
             ? where(equal(input, 0), pointwise(ScalarOp::Trunc, abs(input)), sign(input))
             : sign(input);
}
RUSHLIGHT_OP("sign", signum, "input: Tensor", kPointwise, "-1, 0 or 1; 0 for NaN.");

template <ScalarOp kOp>
Value to_whole(Value input) {
  require_not_bool(input);
  return is_floating(input.dtype()) ? pointwise(kOp, input) : input;
}
RUSHLIGHT_OP("floor", to_whole<ScalarOp::Floor>, "input: Tensor", kPointwise,
             "Rounds toward minus infinity.");
RUSHLIGHT_OP("ceil", to_whole<ScalarOp::Ceil>, "input: Tensor", kPointwise, "Rounds toward infinity.");
RUSHLIGHT_OP("trunc", to_whole<ScalarOp::Trunc>, "input: Tensor", kPointwise, "Rounds toward zero.");

Value round(Value input, int64_t decimals) {
  if (decimals == 0) return to_whole<ScalarOp::Round>(input);
  require_floating(input);
  const Value x = widen(input), scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  const Value whole = pointwise(ScalarOp::Round, decimals > 0 ? x * scale : x / scale);
  return cast(decimals > 0 ? whole / scale : whole * scale, input.dtype());
}
RUSHLIGHT_OP("round", round, "input: Tensor, *, decimals: int = 0", kPointwise,
             "Rounds to this many decimal places; ties go to even.");

Value frac(Value input) {
  require_floating(input);
  return input - pointwise(ScalarOp::Trunc, input);
}
RUSHLIGHT_OP("frac", frac, "input: Tensor", kPointwise, "The fractional part, with the sign of input.");

Value lerp(Value input, Value end, Value weight) {
  require_floating(input);
  require_same_dtype(input, "input", end, "end");
  if (weight.rank() > 0) require_same_dtype(input, "input", weight, "weight");
  const Value a = widen(input), b = widen(end), w = operand(weight, input.dtype());
  // Starting from the nearer end makes both ends exact.
  const Value near_start = abs(w) < 0.5;
  return cast(where(near_start, a, b) + where(near_start, w, w - 1) * (b - a), input.dtype());
}
RUSHLIGHT_OP("lerp", lerp, "input: Tensor, end: Tensor, weight: Operand", kPointwise,
             "input + weight * (end - input).");

template <ScalarOp kOp>
Value add_combined(Value input, Value tensor1, Value tensor2, Value value) {
  if (kOp == ScalarOp::Div && !is_floating(result_type({tensor1, tensor2}))) {
    fail("cannot divide {} by {}; convert one of them with .float()", tensor1.dtype(), tensor2.dtype());
  }
  const DType dtype = result_type({input, tensor1, tensor2});
  const Value factor = is_floating(dtype) ? value : cast(value, dtype);
  const Value term = binary(kOp, scaled(operand(tensor1, dtype), factor), operand(tensor2, dtype));
  return cast(operand(input, dtype) + term, dtype);
}
RUSHLIGHT_OP("addcmul", add_combined<ScalarOp::Mul>,
             "input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1", kPointwise,
             "input + value * tensor1 * tensor2.");
RUSHLIGHT_OP("addcdiv", add_combined<ScalarOp::Div>,
             "input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1", kPointwise,
             "input + value * tensor1 / tensor2.");

template <ScalarOp kOp>
Value add_combined_in_old_order(Value input, Value value, Value tensor1, Value tensor2) {
  return add_combined<kOp>(input, tensor1, tensor2, value);
}
constexpr const char* kValueFirst = "input: Tensor, value: Number, tensor1: Tensor, tensor2: Tensor";
RUSHLIGHT_OP("addcmul", add_combined_in_old_order<ScalarOp::Mul>, kValueFirst, kPointwise,
             "The older order of arguments.");
RUSHLIGHT_OP("addcdiv", add_combined_in_old_order<ScalarOp::Div>, kValueFirst, kPointwise,
             "The older order of arguments.");

}  // namespace
}  // namespace rushlight
