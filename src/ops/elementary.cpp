// Roots, exponentials, logarithms and trigonometry. Integers become the default float.
#include "ops/elementary.h"

namespace rushlight {
namespace {

/// Applies `kFormula` in the dtype to compute in, and rounds once.
template <Value (*kFormula)(Value)>
Value evaluated(Value input) {
  const Value x = to_floating(input);
  return cast(kFormula(widen(x)), x.dtype());
}

template <Value (*kFormula)(Value)>
Values define_by(const Values& inputs, const Ints&) {
  return {evaluated<kFormula>(inputs[0])};
}

/// A derivative that needs only the result, so that the input may be overwritten.
template <Value (*kSlope)(Value result)>
Values from_result(const Backward& backward) {
  return {widen(backward.gradients[0]) * kSlope(widen(backward.outputs[0]))};
}

/// The same, for a derivative that is better written from the input.
template <Value (*kSlope)(Value input)>
Values from_input(const Backward& backward) {
  return {widen(backward.gradients[0]) * kSlope(widen(backward.inputs[0]))};
}

template <const Function& kCalled>
Value called(Value input) {
  return call(kCalled, {input})[0];
}

Value reciprocal_of(Value x) { return 1 / x; }
Value reciprocal_slope(Value y) { return -(y * y); }
constexpr Function kReciprocal{"reciprocal", define_by<reciprocal_of>, from_result<reciprocal_slope>};

Value rsqrt_of(Value x) { return 1 / sqrt(x); }
Value rsqrt_slope(Value y) { return -0.5 * (y * y * y); }
constexpr Function kRsqrt{"rsqrt", define_by<rsqrt_of>, from_result<rsqrt_slope>};

Value sigmoid_of(Value x) { return 1 / (1 + exp(-x)); }
Value sigmoid_slope(Value y) { return (1 - y) * y; }
constexpr Function kSigmoid{"sigmoid", define_by<sigmoid_of>, from_result<sigmoid_slope>};

Value log_sigmoid_of(Value x) { return minimum(x, 0) - log1p(exp(-abs(x))); }
Values log_sigmoid_derivative(const Backward& backward) {
  return {widen(backward.gradients[0]) * sigmoid(-widen(backward.inputs[0]))};
}
constexpr Function kLogSigmoid{"log_sigmoid", define_by<log_sigmoid_of>, log_sigmoid_derivative};

}  // namespace

Value rsqrt(Value x) { return call(kRsqrt, {x})[0]; }
Value sigmoid(Value x) { return call(kSigmoid, {x})[0]; }
Value log_sigmoid(Value x) { return call(kLogSigmoid, {x})[0]; }

Value log_add_exp(Value a, Value b, double log_base) {
  const Value first = a >= b, high = where(first, a, b), low = where(first, b, a);
  const Value gap = where(equal(a, b) & equal(abs(a), kInfinity), 0, high - low);
  return high - scaled(log_sigmoid(scaled(gap, log_base)), 1 / log_base);
}

Value root(Value x, double degree) {
  const Value zero = equal(x, 0);
  return where(zero, degree > 0 ? 0 : kInfinity, pow(where(zero, 1, x), 1 / degree));
}

namespace {

RUSHLIGHT_OP("reciprocal", called<kReciprocal>, "input: Tensor", kPointwise, "1 / input.");
RUSHLIGHT_OP("sqrt", sqrt, "input: Tensor", kPointwise, "The square root.");
RUSHLIGHT_OP("rsqrt", rsqrt, "input: Tensor", kPointwise, "1 / sqrt(input).");
RUSHLIGHT_OP("sigmoid", sigmoid, "input: Tensor", kPointwise, "1 / (1 + exp(-input)).");
RUSHLIGHT_OP("exp", exp, "input: Tensor", kPointwise, "e to the power of input.");
RUSHLIGHT_OP("expm1", expm1, "input: Tensor", kPointwise, "exp(input) - 1, accurate near zero.");
RUSHLIGHT_OP("log", log, "input: Tensor", kPointwise, "The natural logarithm.");
RUSHLIGHT_OP("log1p", log1p, "input: Tensor", kPointwise, "log(1 + input), accurate near zero.");
RUSHLIGHT_OP("sin", sin, "input: Tensor", kPointwise, "The sine.");
RUSHLIGHT_OP("cos", cos, "input: Tensor", kPointwise, "The cosine.");
RUSHLIGHT_OP("tan", tan, "input: Tensor", kPointwise, "The tangent.");
RUSHLIGHT_OP("tanh", tanh, "input: Tensor", kPointwise, "The hyperbolic tangent.");
RUSHLIGHT_OP("erf", erf, "input: Tensor", kPointwise, "The error function.");

Value exp2_of(Value x) { return pow(cast(2, x.dtype()), x); }
RUSHLIGHT_OP("exp2", evaluated<exp2_of>, "input: Tensor", kPointwise, "2 to the power of input.");

/// Exact at the powers of the base, because people take its floor.
template <int kBase>
Value logarithm(Value x) {
  const Value estimate = log(x) * (1 / std::log(kBase));
  const Value whole = stop_gradient(pointwise(ScalarOp::Round, estimate));
  const Value is_power = equal(pow(cast(kBase, x.dtype()), whole), x) & (abs(whole) < kInfinity);
  return estimate + where(is_power, whole - stop_gradient(estimate), 0);
}
RUSHLIGHT_OP("log2", evaluated<logarithm<2>>, "input: Tensor", kPointwise, "The logarithm to base 2.");
RUSHLIGHT_OP("log10", evaluated<logarithm<10>>, "input: Tensor", kPointwise, "The logarithm to base 10.");

Value angle(Value y, Value x) { return binary(ScalarOp::Atan2, y, x); }
Value other_leg(Value x) { return sqrt((1 - x) * (1 + x)); }
Value asin_of(Value x) { return angle(x, other_leg(x)); }
Value acos_of(Value x) { return angle(other_leg(x), x); }
Value asin_slope(Value x) { return rsqrt(1 - x * x); }
Value acos_slope(Value x) { return -asin_slope(x); }
constexpr Function kAsin{"asin", define_by<asin_of>, from_input<asin_slope>};
constexpr Function kAcos{"acos", define_by<acos_of>, from_input<acos_slope>};
Value atan_of(Value x) { return angle(x, 1); }
RUSHLIGHT_OP("asin", called<kAsin>, "input: Tensor", kPointwise, "The inverse sine.");
RUSHLIGHT_OP("acos", called<kAcos>, "input: Tensor", kPointwise, "The inverse cosine.");
RUSHLIGHT_OP("atan", evaluated<atan_of>, "input: Tensor", kPointwise, "The inverse tangent.");
RUSHLIGHT_OP("arcsin", called<kAsin>, "input: Tensor", kPointwise, "Another name for asin.");
RUSHLIGHT_OP("arccos", called<kAcos>, "input: Tensor", kPointwise, "Another name for acos.");
RUSHLIGHT_OP("arctan", evaluated<atan_of>, "input: Tensor", kPointwise, "Another name for atan.");

DType floating_result(Value a, Value b) {
  const DType dtype = result_type({a, b});
  return is_floating(dtype) ? dtype : default_float();
}

Value atan2(Value input, Value other) {
  const DType dtype = floating_result(input, other);
  return angle(cast(input, dtype), cast(other, dtype));
}
RUSHLIGHT_OP("atan2", atan2, "input: Tensor, other: Tensor", kPointwise,
             "The angle of the point (other, input).");

Value cosh_of(Value x) {
  // exp(x) overflows a little before cosh(x) does; its root does not.
  const Value up = exp(x * 0.5), down = exp(x * -0.5);
  return 0.5 * up * up + 0.5 * down * down;
}
Value sinh_of(Value x) { return tanh(x) * cosh_of(x); }
Value atanh_of(Value x) { return 0.5 * (log1p(x) - log1p(-x)); }
Value atanh_slope(Value x) { return 1 / (1 - x * x); }
constexpr Function kAtanh{"atanh", define_by<atanh_of>, from_input<atanh_slope>};
RUSHLIGHT_OP("cosh", evaluated<cosh_of>, "input: Tensor", kPointwise, "The hyperbolic cosine.");
RUSHLIGHT_OP("sinh", evaluated<sinh_of>, "input: Tensor", kPointwise, "The hyperbolic sine.");
RUSHLIGHT_OP("atanh", called<kAtanh>, "input: Tensor", kPointwise, "The inverse hyperbolic tangent.");

Value logaddexp(Value input, Value other) {
  const DType dtype = result_type({input, other});
  const Value a = operand(input, dtype), b = operand(other, dtype);
  require_floating(a);
  return cast(log_add_exp(a, b), dtype);
}
RUSHLIGHT_OP("logaddexp", logaddexp, "input: Tensor, other: Tensor", kGeneral | kKeepsLayout,
             "log(exp(input) + exp(other)), without overflow.");

Value xlogy(Value input, Value other) {
  require_one_tensor(input, other);
  const DType dtype = floating_result(input, other);
  const Value x = operand(input, dtype), y = operand(other, dtype);
  return cast(x * log(where(equal(x, 0) & ((y <= 0) | equal(y, kInfinity)), 1, y)), dtype);
}
RUSHLIGHT_OP("xlogy", xlogy, "input: Operand, other: Operand", kPointwise,
             "input * log(other), and 0 where input is 0.");

}  // namespace
}  // namespace rushlight
