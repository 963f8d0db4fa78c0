// The nonlinearities of neural networks.
#include <numbers>

#include "ops/elementary.h"

/// Also declares the private method `_name_`, which serves `inplace=True`.
#define RUSHLIGHT_ACTIVATION(name, function, schema, traits, doc) \
  RUSHLIGHT_OP(name, function, schema, traits, doc);              \
  RUSHLIGHT_OP("_" name, function, schema, kInPlace | kKeepsLayout, doc)

namespace rushlight {
namespace {

/// The input of an activation, in the dtype to compute in.
Value floating_input(Value input) {
  require_floating(input);
  return widen(input);
}

Values define_relu(const Values& inputs, const Ints&) { return {maximum(inputs[0], 0)}; }
Values relu_derivative(const Backward& backward) {
  return {where(backward.outputs[0] <= 0, 0, backward.gradients[0])};
}
constexpr Function kRelu{"relu", define_relu, relu_derivative};

Value relu(Value input) {
  require_not_bool(input);
  return call(kRelu, {input})[0];
}
RUSHLIGHT_OP("relu", relu, "input: Tensor", kPointwise, "max(input, 0).");

constexpr double kRootOfHalf = std::numbers::sqrt2 / 2;
constexpr double kNormalPeak = std::numbers::inv_sqrtpi * kRootOfHalf;
constexpr double kGeluCubic = 0.044715;

/// What GELU's approximation takes the tanh of.
Value gelu_angle(Value x) { return x * (2 * kNormalPeak + 2 * kNormalPeak * kGeluCubic * (x * x)); }

// The attribute says whether to approximate.
Values define_gelu(const Values& inputs, const Ints& attributes) {
  const Value x = inputs[0];
  return {0.5 * x * (1 + (attributes[0] != 0 ? tanh(gelu_angle(x)) : erf(x * kRootOfHalf)))};
}
Values gelu_derivative(const Backward& backward) {
  const Value x = backward.inputs[0], gradient = backward.gradients[0];
  if (backward.attributes[0] == 0) {
    return {gradient * (0.5 + 0.5 * erf(x * kRootOfHalf) + x * (kNormalPeak * exp(-0.5 * (x * x))))};
  }
  const Value t = tanh(gelu_angle(x)), half_slope = kNormalPeak + 3 * kNormalPeak * kGeluCubic * (x * x);
  return {gradient * (0.5 + 0.5 * t + x * (1 - t * t) * half_slope)};
}
constexpr Function kGelu{"gelu", define_gelu, gelu_derivative};

Value gelu(Value input, std::string_view approximate) {
  if (approximate != "none" && approximate != "tanh") {
    fail("approximate must be 'none' or 'tanh', not '{}'", approximate);
  }
  return cast(call(kGelu, {floating_input(input)}, {approximate == "tanh"})[0], input.dtype());
}
RUSHLIGHT_OP("gelu", gelu, "input: Tensor, *, approximate: str = 'none'", kKeepsLayout,
             "input times the standard normal distribution function of it.");

Values define_silu(const Values& inputs, const Ints&) { return {inputs[0] / (1 + exp(-inputs[0]))}; }
Values silu_derivative(const Backward& backward) {
  const Value x = backward.inputs[0], gate = sigmoid(x);
  return {backward.gradients[0] * gate * (1 + x * (1 - gate))};
}
constexpr Function kSilu{"silu", define_silu, silu_derivative};

Value silu(Value input) { return cast(call(kSilu, {floating_input(input)})[0], input.dtype()); }
RUSHLIGHT_ACTIVATION("silu", silu, "input: Tensor", kKeepsLayout, "input * sigmoid(input).");

Value logsigmoid(Value input) { return cast(log_sigmoid(floating_input(input)), input.dtype()); }
RUSHLIGHT_OP("logsigmoid", logsigmoid, "input: Tensor", kKeepsLayout,
             "log(sigmoid(input)), without overflow.");

Value softplus(Value input, Value beta, Value threshold) {
  const Value x = floating_input(input), z = scaled(x, beta);
  return cast(where(z > threshold, x, log_sigmoid(-z) / -beta), input.dtype());
}
RUSHLIGHT_OP("softplus", softplus, "input: Tensor, beta: Number = 1.0, threshold: Number = 20.0",
             kKeepsLayout, "log(1 + exp(beta * input)) / beta, and input itself above the threshold.");

Value mish(Value input) {
  const Value x = floating_input(input);
  return cast(x * tanh(-log_sigmoid(-x)), input.dtype());
}
RUSHLIGHT_ACTIVATION("mish", mish, "input: Tensor", kKeepsLayout, "input * tanh(softplus(input)).");

Value leaky_relu(Value input, Value negative_slope) {
  const Value x = floating_input(input);
  return cast(where(x > 0, x, x * negative_slope), input.dtype());
}
RUSHLIGHT_ACTIVATION("leaky_relu", leaky_relu, "input: Tensor, negative_slope: Number = 0.01", kKeepsLayout,
                     "input where it is positive, and input * negative_slope elsewhere.");

Value prelu(Value input, Value weight) {
  require_floating(input);
  require_same_dtype(input, "input", weight, "weight");
  if (weight.rank() > 1) fail("weight must be 0-d or 1-d, but has shape {}", weight.shape());
  const Size channels = input.rank() > 1 ? input.size(1) : 1;
  if (weight.numel() != channels && weight.numel() != 1) {
    fail("input {} has {} channels, but weight has {} slopes", input.shape(), channels, weight.numel());
  }
  const Value slope =
      input.rank() > 1 ? along(with_rank(weight, 1), 1, input.rank()) : regroup(weight, 0, weight.rank(), {});
  return where(input > 0, input, input * slope);
}
RUSHLIGHT_OP("prelu", prelu, "input: Tensor, weight: Tensor", kGeneral | kKeepsLayout,
             "leaky_relu with one learned slope, or one for each channel.");

Value exponential_below_zero(Value x, Value alpha) {
  // Masking before expm1 keeps an overflow in the unused branch out of the gradient.
  const Value positive = x > 0;
  return where(positive, x, scaled(expm1(where(positive, 0, x)), alpha));
}

Value elu(Value input, Value alpha) {
  return cast(exponential_below_zero(floating_input(input), alpha), input.dtype());
}
RUSHLIGHT_ACTIVATION("elu", elu, "input: Tensor, alpha: Number = 1.0", kKeepsLayout,
                     "input where it is positive, and alpha * (exp(input) - 1) elsewhere.");

Value celu(Value input, Value alpha) {
  const Value x = floating_input(input), positive = x > 0;
  return cast(where(positive, x, scaled(expm1(where(positive, 0, x) / alpha), alpha)), input.dtype());
}
RUSHLIGHT_ACTIVATION("celu", celu, "input: Tensor, alpha: Number = 1.0", kKeepsLayout,
                     "input where it is positive, and alpha * (exp(input / alpha) - 1) elsewhere.");

Value replace_below(Value input, Value threshold, Value value) {
  require_not_bool(input);
  const Value limit = cast(threshold, compute_type(input.dtype()));
  return where(widen(input) <= limit, element(value, input.dtype()), input);
}
RUSHLIGHT_ACTIVATION("threshold", replace_below, "input: Tensor, threshold: Number, value: Number",
                     kFunction | kKeepsLayout, "input where it exceeds threshold, and value elsewhere.");

Value hardshrink(Value input, Value lambd) { return where(abs(floating_input(input)) <= lambd, 0, input); }
RUSHLIGHT_OP("hardshrink", hardshrink, "input: Tensor, lambd: Number = 0.5", kGeneral | kKeepsLayout,
             "0 where |input| is at most lambd, and input elsewhere.");

Value softshrink(Value input, Value lambd) {
  const Value x = floating_input(input);
  return cast(where(abs(x) <= lambd, 0, where(x > 0, x - lambd, x + lambd)), input.dtype());
}
RUSHLIGHT_OP("softshrink", softshrink, "input: Tensor, lambd: Number = 0.5", kKeepsLayout,
             "Moves each element toward 0 by lambd, and stops there.");

Value selu(Value input) {
  return cast(1.0507009873554805 * exponential_below_zero(floating_input(input), 1.6732632423543772),
              input.dtype());
}
RUSHLIGHT_ACTIVATION("selu", selu, "input: Tensor", kFunction | kKeepsLayout,
                     "elu, scaled to keep unit variance.");

/// Unlike clamp, it passes no gradient on the bounds themselves.
Value hardtanh(Value input, Value min_val, Value max_val) {
  require_not_bool(input);
  const Value low = cast(min_val, input.dtype()), high = cast(max_val, input.dtype());
  return where(input <= low, low, where(input >= high, high, input));
}
RUSHLIGHT_ACTIVATION("hardtanh", hardtanh, "input: Tensor, min_val: Number = -1.0, max_val: Number = 1.0",
                     kKeepsLayout, "Limits each element to [min_val, max_val].");

Value hard_gate(Value x) { return hardtanh(x + 3, 0, 6) / 6; }
Value hardsigmoid(Value input) { return cast(hard_gate(floating_input(input)), input.dtype()); }
Value hardswish(Value input) { return cast(widen(input) * hard_gate(floating_input(input)), input.dtype()); }
RUSHLIGHT_ACTIVATION("hardsigmoid", hardsigmoid, "input: Tensor", kKeepsLayout,
                     "input / 6 + 1 / 2, limited to [0, 1].");
RUSHLIGHT_ACTIVATION("hardswish", hardswish, "input: Tensor", kKeepsLayout, "input * hardsigmoid(input).");

Value softsign(Value input) {
  const Value x = to_floating(input);
  return cast(widen(x) / (1 + abs(widen(x))), x.dtype());
}
RUSHLIGHT_OP("softsign", softsign, "input: Tensor", kKeepsLayout, "input / (1 + |input|).");

Value glu(Value input, int64_t dim) {
  const Value x = floating_input(input);
  if (x.rank() == 0) fail("a 0-d tensor cannot be halved");
  dim = wrap_dim(dim, x.rank());
  const Size half = floor_div(x.size(dim), 2);
  if (half * 2 != x.size(dim)) fail("dimension {} of input {} must have an even size", dim, x.shape());
  return cast(slice(x, dim, 0, half) * sigmoid(slice(x, dim, half, half)), input.dtype());
}
RUSHLIGHT_OP("glu", glu, "input: Tensor, dim: int = -1", 0,
             "The first half times the sigmoid of the second.");

}  // namespace
}  // namespace rushlight

#undef RUSHLIGHT_ACTIVATION
