// Layers that bring their input to zero mean and unit variance, and then scale and shift it.
#include "ops/elementary.h"

namespace rushlight {
namespace {

/// The mean, but 0 over no elements, so that an empty batch puts no NaN into the parameters' gradients.
Value moment(Value x, const Dims& dims) { return sum(x, dims) / number(max(count_over(x, dims), 1)); }

Value affine(Value x, Value weight, Value bias) {
  if (weight) x = x * widen(weight);
  return bias ? x + widen(bias) : x;
}

// (x, weight, bias, eps) -> the result, the mean, 1 / the standard deviation, and the variance.
// The attributes are the dimensions that share statistics.
Values define_standardize(const Values& inputs, const Dims& dims) {
  // Subtracting the mean before squaring keeps a large offset from cancelling the variance.
  const Value x = widen(inputs[0]), mean = moment(x, dims), offset = x - mean;
  const Value variance = moment(offset * offset, dims), rstd = rsqrt(variance + inputs[3]);
  return {cast(affine(offset * rstd, inputs[1], inputs[2]), inputs[0].dtype()), mean, rstd, variance};
}

Value standardized(const Backward& backward) {
  return (widen(backward.inputs[0]) - backward.outputs[1]) * backward.outputs[2];
}

/// The part of `gradient` that moves neither the mean nor the variance.
Value without_moments(Value gradient, Value unit, const Dims& dims) {
  return gradient - moment(gradient, dims) - unit * moment(gradient * unit, dims);
}

Values standardize_derivative(const Backward& backward) {
  const Value gradient = widen(backward.gradients[0]), unit = standardized(backward),
              rstd = backward.outputs[2];
  return {backward.needs(0)
              ? rstd * without_moments(affine(gradient, backward.inputs[1], {}), unit, backward.attributes)
              : Value(),
          backward.needs(1) ? gradient * unit : Value(), backward.needs(2) ? gradient : Value(), Value()};
}
constexpr Function kStandardize{"standardize", define_standardize, standardize_derivative, 3};

/// For a weight that is constant where statistics are shared: all three gradients then use the same two sums.
Values standardize_channels_derivative(const Backward& backward) {
  const Value gradient = widen(backward.gradients[0]), unit = standardized(backward);
  const Dims& dims = backward.attributes;
  const Value scale = affine(backward.outputs[2], backward.inputs[1], {});
  return {backward.needs(0) ? scale * without_moments(gradient, unit, dims) : Value(),
          backward.needs(1) ? sum(gradient * unit, dims) : Value(),
          backward.needs(2) ? sum(gradient, dims) : Value(), Value()};
}
constexpr Function kStandardizeChannels{"standardize_channels", define_standardize,
                                        standardize_channels_derivative, 3};

/// Half inputs may have float32 parameters. Passes if the parameter is none.
void require_parameter(Value parameter, const char* name, const Shape& shape, Value input) {
  if (!parameter) return;
  if (!same_shape(parameter.shape(), shape)) {
    fail("{} has shape {}, but input {} needs one of shape {}", name, parameter.shape(), input.shape(),
         shape);
  }
  if (parameter.dtype() != compute_type(input.dtype())) require_same_dtype(input, "input", parameter, name);
}

/// Checks the arguments of a layer that normalises the last dimensions, and names those.
Dims trailing_dims(Value input, const Shape& normalized_shape, Value weight, Value bias) {
  const int64_t first = input.rank() - std::ssize(normalized_shape);
  if (normalized_shape.empty() || first < 0 ||
      !same_shape(sizes_of(input, first, input.rank()), normalized_shape)) {
    fail("the shape of input {} must end in normalized_shape {}", input.shape(), normalized_shape);
  }
  require_parameter(weight, "weight", normalized_shape, input);
  require_parameter(bias, "bias", normalized_shape, input);
  require_floating(input);
  return dim_range(first, input.rank());
}

Values layer_norm(Value input, const Shape& normalized_shape, Value weight, Value bias, Value eps) {
  const Dims dims = trailing_dims(input, normalized_shape, weight, bias);
  const Values results = call(kStandardize, {input, weight, bias, eps}, dims);
  return {results[0], results[1], results[2]};
}
RUSHLIGHT_OP("layer_norm", layer_norm,
             "input: Tensor, normalized_shape: Sizes, weight: Tensor? = None, bias: Tensor? = None, "
             "eps: Number = 1e-05 -> output | mean, rstd",
             kFunction, "Standardises over the last dimensions, then scales and shifts.");

Values standardize(Value input, const Ints& dims, Value weight, Value bias, Value eps) {
  require_floating(input);
  return call(kStandardize, {input, weight, bias, eps}, distinct_dims(dims, input.rank()));
}
RUSHLIGHT_OP("_standardize", standardize,
             "input: Tensor, dims: ints, weight: Tensor?, bias: Tensor?, eps: Number "
             "-> output, mean, rstd, variance",
             0, "Any of the norms, with its statistics, for a caller that keeps its own tape.");

Value rms_norm(Value input, const Shape& normalized_shape, Value weight, Value eps) {
  const Dims dims = trailing_dims(input, normalized_shape, weight, {});
  const Value x = widen(input);
  if (!eps) eps = x.dtype() == DType::Float64 ? 0x1p-52 : 0x1p-23;
  return cast(affine(x * rsqrt(moment(x * x, dims) + eps), weight, {}), input.dtype());
}
RUSHLIGHT_OP("rms_norm", rms_norm,
             "input: Tensor, normalized_shape: Sizes, weight: Tensor? = None, eps: Number? = None", kFunction,
             "Divides by the root mean square over the last dimensions, then scales.");

void require_channel_parameters(Value input, Value weight, Value bias) {
  require_floating(input);
  if (input.rank() < 2) fail("input must be [batch, channels, ...], but has shape {}", input.shape());
  require_parameter(weight, "weight", {input.size(1)}, input);
  require_parameter(bias, "bias", {input.size(1)}, input);
}

Values group_norm(Value input, int64_t num_groups, Value weight, Value bias, Value eps) {
  require_channel_parameters(input, weight, bias);
  const Size channels = input.size(1);
  if (num_groups < 1 || floor_div(channels, num_groups) * num_groups != channels) {
    fail("the {} channels of input {} do not divide into {} groups", channels, input.shape(), num_groups);
  }
  if (count_over(input, dim_range(1, input.rank())) == 0)
    fail("the samples of input {} are empty", input.shape());
  const Shape split{num_groups, floor_div(channels, num_groups)};
  const auto grouped = [&](Value x) { return x ? regroup(x, 1, 2, split) : x; };
  const int64_t rank = input.rank();
  const Values results = call(
      kStandardize, {grouped(input), grouped(along(weight, 1, rank)), grouped(along(bias, 1, rank)), eps},
      dim_range(2, rank + 1));
  return {regroup(results[0], 1, 3, {channels}), results[1], results[2]};
}
RUSHLIGHT_OP(
    "group_norm", group_norm,
    "input: Tensor, num_groups: int, weight: Tensor? = None, bias: Tensor? = None, eps: Number = 1e-05 "
    "-> output | mean, rstd",
    kFunction, "Standardises each sample's groups of channels, then scales and shifts each channel.");

void require_running_statistics(Value input, Value running_mean, Value running_var) {
  require_parameter(running_mean, "running_mean", {input.size(1)}, input);
  require_parameter(running_var, "running_var", {input.size(1)}, input);
}

Value batch_norm_inference(Value input, Value running_mean, Value running_var, Value weight, Value bias,
                           Value eps) {
  require_channel_parameters(input, weight, bias);
  require_running_statistics(input, running_mean, running_var);
  const auto per_channel = [&](Value x) { return along(x, 1, input.rank()); };
  const Value scale = affine(rsqrt(widen(per_channel(running_var)) + eps), per_channel(weight), {});
  return cast(affine(widen(input) - widen(per_channel(running_mean)), scale, per_channel(bias)),
              input.dtype());
}
RUSHLIGHT_OP(
    "_batch_norm_inference", batch_norm_inference,
    "input: Tensor, running_mean: Tensor, running_var: Tensor, weight: Tensor?, bias: Tensor?, eps: Number",
    kKeepsChannelsLast, "Standardises each channel by the running statistics, then scales and shifts.");

/// The running statistics are only checked, and give their dtype to the batch's; the caller updates them.
Values batch_norm_training(Value input, Value running_mean, Value running_var, Value weight, Value bias,
                           Value eps) {
  require_channel_parameters(input, weight, bias);
  require_running_statistics(input, running_mean, running_var);
  const int64_t rank = input.rank();
  Dims dims = dim_range(1, rank);
  dims[0] = 0;
  const Size count = count_over(input, dims);
  if (count == 1) {
    fail(ErrorKind::Value,
         "training needs more than one value for each channel, but input has shape {}; use a larger batch, "
         "drop_last=True, or eval()",
         input.shape());
  }
  const Values results =
      call(kStandardizeChannels, {input, along(weight, 1, rank), along(bias, 1, rank), eps}, dims);
  const auto statistic = [&](Value kept, Value running) {
    return cast(stop_gradient(squeeze(kept, dims)), running ? running.dtype() : kept.dtype());
  };
  const Value unbiased = results[3] * number(count) / number(count - 1);
  return {results[0], statistic(results[1], running_mean), statistic(unbiased, running_var), results[1],
          results[2]};
}
RUSHLIGHT_OP("_batch_norm_training", batch_norm_training,
             "input: Tensor, running_mean: Tensor?, running_var: Tensor?, weight: Tensor?, bias: Tensor?, "
             "eps: Number -> output, batch_mean, batch_var | mean, rstd",
             kKeepsChannelsLast,
             "Standardises each channel by the batch's statistics, then scales and shifts.");

}  // namespace
}  // namespace rushlight
