// Element by element: signs, exponents and neighbours of floating-point numbers, and a few formulas.
#include <numbers>

#include "ops/elementary.h"

namespace rushlight {
namespace {

constexpr const char* kPair = "input: Tensor, other: Tensor";
constexpr unsigned kOutOfPlace = kGeneral | kKeepsLayout;

DType floating_type_of(const Values& operands) {
  const DType dtype = result_type(operands);
  return is_floating(dtype) ? dtype : default_float();
}

/// The bits of a float32 or float64.
Value bits_of(Value x) {
  return bitcast(stop_gradient(x), x.dtype() == DType::Float64 ? DType::Int64 : DType::Int32);
}

Value sign_bit(Value input) { return (is_floating(input.dtype()) ? bits_of(widen(input)) : input) < 0; }
RUSHLIGHT_OP("signbit", sign_bit, "input: Tensor", kOutOfPlace,
             "Whether the sign is minus, as that of -0.0 is.");

Value with_sign_of(Value size, Value model) { return where(sign_bit(model), -size, size); }

Values define_copied_sign(const Values& inputs, const Ints&) {
  return {with_sign_of(abs(inputs[0]), inputs[1])};
}
Values copied_sign_derivative(const Backward& backward) {
  const Value gradient = backward.gradients[0];
  return {gradient * sign(backward.inputs[0]) * sign(backward.outputs[0]), zeros_like(gradient)};
}
constexpr Function kCopiedSign{"copied_sign", define_copied_sign, copied_sign_derivative};

Value copy_sign(Value input, Value other) {
  const DType dtype = floating_type_of({input, other});
  return call(kCopiedSign, {cast(input, dtype), cast(other, dtype)})[0];
}
RUSHLIGHT_OP("copysign", copy_sign, "input: Tensor, other: Operand", kPointwise,
             "The size of input with the sign of other.");

template <int kSign>
Value is_this_infinity(Value input) {
  return is_floating(input.dtype()) ? equal(input, kSign * kInfinity) : full(input.shape(), 0, DType::Bool);
}
RUSHLIGHT_OP("isposinf", is_this_infinity<1>, "input: Tensor", kOutOfPlace, "Whether each element is +inf.");
RUSHLIGHT_OP("isneginf", is_this_infinity<-1>, "input: Tensor", kOutOfPlace, "Whether each element is -inf.");

/// The float64 `x` times 2 to the int64 `exponent`, in steps that neither overflow nor underflow early.
Value times_power_of_two(Value x, Value exponent) {
  exponent = minimum(maximum(exponent, -3000), 3000);
  const Value third = binary(ScalarOp::Div, exponent, 3);
  const auto power = [](Value n) {
    return bitcast(binary(ScalarOp::ShiftLeft, n + 1023, 52), DType::Float64);
  };
  return x * power(third) * power(third) * power(exponent - 2 * third);
}

Value load_exponent(Value input, Value other) {
  if (is_floating(other.dtype())) {
    const DType dtype = result_type({input, other});
    return cast(operand(input, dtype) * pow(cast(2, compute_type(dtype)), operand(other, dtype)), dtype);
  }
  return cast(times_power_of_two(cast(input, DType::Float64), cast(other, DType::Int64)),
              floating_type_of({input}));
}
RUSHLIGHT_OP("ldexp", load_exponent, kPair, kPointwise, "input * 2 ** other.");

Values split_exponent(Value input) {
  require_floating(input, "input", ErrorKind::Runtime);
  const Value x = cast(input, DType::Float64), size = abs(x);
  // Raising a subnormal number brings its leading digit into the exponent's bits.
  const Value lift = where(size < 1e-300, 64, 0);
  const Value stored = binary(ScalarOp::ShiftRight, bits_of(times_power_of_two(size, lift)), 52);
  const Value exponent = where((size > 0) & (size < kInfinity), stored - 1022 - lift, 0);
  return {cast(times_power_of_two(x, -exponent), input.dtype()), cast(exponent, DType::Int32)};
}
RUSHLIGHT_OP("frexp", split_exponent, "input: Tensor -> mantissa, exponent", kOutOfPlace,
             "Splits input into mantissa * 2 ** exponent, with a mantissa whose size is from 0.5 up to 1.");

Values define_neighbour(const Values& inputs, const Ints&) {
  const DType dtype = inputs[0].dtype();
  const Value from = widen(inputs[0]), toward = widen(inputs[1]);
  const int step = dtype == DType::BFloat16 ? 1 << 16 : dtype == DType::Float16 ? 1 << 13 : 1;
  const Value grows = (toward > from) ^ (from < 0), least = widen(constant(1, dtype));
  Value next = bitcast(where(grows, bits_of(from) + step, bits_of(from) - step), from.dtype());
  if (dtype == DType::Float16) {  // Its range is narrower than that of the float32 which holds it.
    const Value size = abs(from), small = size + where(grows, least, -least);
    next = with_sign_of(where(size <= 0x1p-14, small, where(size > 65504.0, 65504.0, abs(next))), from);
  }
  next = where(equal(from, 0), with_sign_of(least, toward), next);
  return {cast(where(is_nan(from) | is_nan(toward), from + toward, where(equal(from, toward), toward, next)),
               dtype)};
}
Values neighbour_derivative(const Backward& backward) {
  const Value gradient = backward.gradients[0];
  return {where(equal(backward.inputs[0], backward.inputs[1]), 0, gradient), zeros_like(gradient)};
}
constexpr Function kNeighbour{"neighbour", define_neighbour, neighbour_derivative};

Value next_after(Value input, Value other) {
  const DType dtype = result_type({input, other});
  require_floating(cast(input, dtype));
  return call(kNeighbour, {cast(input, dtype), cast(other, dtype)})[0];
}
RUSHLIGHT_OP("nextafter", next_after, kPair, kPointwise, "The number next to input on the way to other.");

Values define_hypotenuse(const Values& inputs, const Ints&) {
  const Value a = abs(cast(inputs[0], DType::Float64)), b = abs(cast(inputs[1], DType::Float64));
  const Value longer = maximum(a, b), one = cast(1, DType::Float64);
  const Value scale = where(longer > 1e150, 0x1p-600, where(longer < 1e-150, 0x1p600, one));
  const Value length = sqrt(pow(a * scale, 2) + pow(b * scale, 2)) / scale;
  return {cast(where(equal(a, kInfinity) | equal(b, kInfinity), kInfinity, length), inputs[0].dtype())};
}
Values hypotenuse_derivative(const Backward& backward) {
  const Value length = widen(backward.outputs[0]), gradient = widen(backward.gradients[0]);
  return {gradient * (backward.inputs[0] / length), gradient * (backward.inputs[1] / length)};
}
constexpr Function kHypotenuse{"hypotenuse", define_hypotenuse, hypotenuse_derivative};

Value hypotenuse(Value input, Value other) {
  const DType dtype = result_type({input, other});
  require_floating(cast(input, dtype));
  return call(kHypotenuse, {cast(input, dtype), cast(other, dtype)})[0];
}
RUSHLIGHT_OP("hypot", hypotenuse, kPair, kPointwise, "sqrt(input ** 2 + other ** 2), without overflow.");

// (x) -> log(x + sqrt(x * x + c)). The attribute c is 1 for asinh and -1 for acosh.
Values define_hyperbolic_area(const Values& inputs, const Ints& attributes) {
  const Value x = inputs[0], size = abs(x), excess = x - 1;
  const Value near =
      attributes[0] > 0 ? size + x * x / (1 + sqrt(1 + x * x)) : excess + sqrt(excess * (x + 1));
  const Value area = where(size > 1e9, log(size) + std::numbers::ln2, log1p(near));
  return {attributes[0] > 0 ? with_sign_of(area, x) : where(x < 1, std::nan(""), area)};
}
Values hyperbolic_area_derivative(const Backward& backward) {
  const Value x = backward.inputs[0];
  return {backward.gradients[0] * rsqrt(x * x + backward.attributes[0])};
}
constexpr Function kHyperbolicArea{"hyperbolic_area", define_hyperbolic_area, hyperbolic_area_derivative};

template <int kConstant>
Value hyperbolic_area(Value input) {
  const Value x = to_floating(input);
  return cast(call(kHyperbolicArea, {widen(x)}, {kConstant})[0], x.dtype());
}
RUSHLIGHT_OP("asinh", hyperbolic_area<1>, "input: Tensor", kPointwise, "The inverse hyperbolic sine.");
RUSHLIGHT_OP("acosh", hyperbolic_area<-1>, "input: Tensor", kPointwise, "The inverse hyperbolic cosine.");

Value to_radians(Value input) { return to_floating(input) * (std::numbers::pi / 180); }
Value to_degrees(Value input) { return to_floating(input) * (180 / std::numbers::pi); }
RUSHLIGHT_OP("deg2rad", to_radians, "input: Tensor", kPointwise, "Converts degrees to radians.");
RUSHLIGHT_OP("rad2deg", to_degrees, "input: Tensor", kPointwise, "Converts radians to degrees.");

Value double_power(Value input, Value exponent) {
  require_one_tensor(input, exponent);
  return pow(cast(input, DType::Float64), exponent.is_number() ? exponent : cast(exponent, DType::Float64));
}
RUSHLIGHT_OP("float_power", double_power, "input: Operand, exponent: Exponent", kOutOfPlace,
             "pow in float64.");

Value log_add_exp2(Value input, Value other) {
  const DType dtype = result_type({input, other});
  const Value a = operand(input, dtype), b = operand(other, dtype);
  require_floating(a);
  return cast(log_add_exp(a, b, std::numbers::ln2), dtype);
}
RUSHLIGHT_OP("logaddexp2", log_add_exp2, kPair, kOutOfPlace,
             "log2(2 ** input + 2 ** other), without overflow.");

template <bool kGreater>
Value extreme_number(Value input, Value other) {
  const DType dtype = result_type({input, other});
  const Value a = cast(input, dtype), b = cast(other, dtype);
  return where(is_nan(b), a, where(is_nan(a), b, kGreater ? maximum(a, b) : minimum(a, b)));
}
RUSHLIGHT_OP("fmax", extreme_number<true>, kPair, kOutOfPlace, "The greater element; NaN loses.");
RUSHLIGHT_OP("fmin", extreme_number<false>, kPair, kOutOfPlace, "The lesser element; NaN loses.");

Value heaviside(Value input, Value values) {
  require_same_dtype(input, "input", values, "values");
  return where(equal(input, 0), values, cast(input > 0, input.dtype()));
}
RUSHLIGHT_OP("heaviside", heaviside, "input: Tensor, values: Tensor", kPointwise,
             "0 below zero, 1 above it, and values at zero.");

}  // namespace
}  // namespace rushlight
