// Convolutions. One is a product of three tensors (input, weight and the result's gradient), so three
// functions, each of which leaves one of them out, are also each other's derivatives.
#include "ops/windows.h"

namespace rushlight {
namespace {

// The attributes of all three: two strides, two paddings, two dilations, and the number of groups.
using Geometry = Ints;
constexpr size_t kGroups = 6;

Slides slides_for(Value weight, const Geometry& geometry) {
  return {{weight.size(2), geometry[0], geometry[2], geometry[4]},
          {weight.size(3), geometry[1], geometry[3], geometry[5]}};
}

Value convolve(Value x, Value weight, Value bias, const Geometry& geometry);
// The last argument of these two only gives the result's shape, which strides leave ambiguous.
Value input_gradient(Value gradient, Value weight, Value x, const Geometry& geometry);
Value weight_gradient(Value gradient, Value x, Value weight, const Geometry& geometry);

// The definitions broadcast to [batch, group, output channel, input channel, row, column, kernel row,
// kernel column], with channels counted within a group.

Value split_groups(Value x, int64_t dim, const Geometry& geometry) {
  return regroup(x, dim, dim + 1, {geometry[kGroups], floor_div(x.size(dim), geometry[kGroups])});
}
Value spread_input(Value x, Value weight, const Geometry& geometry) {
  const Value windows = windows_of(x, slides_for(weight, geometry), 0);
  return regroup(windows, 1, 2, {geometry[kGroups], 1, weight.size(1)});
}
Value spread_weight(Value weight, const Geometry& geometry) {
  return regroup(split_groups(weight, 0, geometry), 3, 3, {1, 1});
}
Value spread_result(Value y, const Geometry& geometry) {
  return regroup(unsqueeze(split_groups(y, 1, geometry), 3), 6, 6, {1, 1});
}
Value sum_of_products(Value a, Value b, const Dims& dims) { return squeeze(sum(a * b, dims), dims); }

Values define_convolution(const Values& inputs, const Geometry& geometry) {
  const Value x = inputs[0], weight = inputs[1], bias = inputs[2];
  const Value grouped =
      sum_of_products(spread_input(x, weight, geometry), spread_weight(weight, geometry), {3, 6, 7});
  const Value y = regroup(grouped, 1, 3, {weight.size(0)});
  return {bias ? y + along(bias, 1, 4) : y};
}
Values convolution_derivative(const Backward& backward) {
  const Value x = backward.inputs[0], weight = backward.inputs[1], gradient = backward.gradients[0];
  return {backward.needs(0) ? input_gradient(gradient, weight, x, backward.attributes) : Value(),
          backward.needs(1) ? weight_gradient(gradient, x, weight, backward.attributes) : Value(),
          backward.needs(2) ? squeeze(sum(gradient, {0, 2, 3}), {0, 2, 3}) : Value()};
}
constexpr Function kConvolution{"conv2d", define_convolution, convolution_derivative};

Values define_input_gradient(const Values& inputs, const Geometry& geometry) {
  const Value weight = inputs[1], x = inputs[2];
  const Value grouped =
      sum_of_products(spread_result(inputs[0], geometry), spread_weight(weight, geometry), {2});
  return {fold_windows(regroup(grouped, 1, 3, {x.size(1)}), x.shape(), slides_for(weight, geometry))};
}
Values input_gradient_derivative(const Backward& backward) {
  const Value y = backward.inputs[0], weight = backward.inputs[1], x = backward.gradients[0];
  return {backward.needs(0) ? convolve(x, weight, {}, backward.attributes) : Value(),
          backward.needs(1) ? weight_gradient(y, x, weight, backward.attributes) : Value(), Value()};
}
constexpr Function kInputGradient{"conv2d_input_gradient", define_input_gradient, input_gradient_derivative};

Values define_weight_gradient(const Values& inputs, const Geometry& geometry) {
  const Value x = inputs[1], weight = inputs[2];
  const Value grouped =
      sum_of_products(spread_result(inputs[0], geometry), spread_input(x, weight, geometry), {0, 4, 5});
  return {regroup(grouped, 0, 2, {weight.size(0)})};
}
Values weight_gradient_derivative(const Backward& backward) {
  const Value y = backward.inputs[0], x = backward.inputs[1], weight = backward.gradients[0];
  return {backward.needs(0) ? convolve(x, weight, {}, backward.attributes) : Value(),
          backward.needs(1) ? input_gradient(y, weight, x, backward.attributes) : Value(), Value()};
}
constexpr Function kWeightGradient{"conv2d_weight_gradient", define_weight_gradient,
                                   weight_gradient_derivative};

Value convolve(Value x, Value weight, Value bias, const Geometry& geometry) {
  return call(kConvolution, {x, weight, bias}, geometry)[0];
}
Value input_gradient(Value gradient, Value weight, Value x, const Geometry& geometry) {
  return call(kInputGradient, {gradient, weight, x}, geometry)[0];
}
Value weight_gradient(Value gradient, Value x, Value weight, const Geometry& geometry) {
  return call(kWeightGradient, {gradient, x, weight}, geometry)[0];
}

// The operators. `count` is their number of spatial dimensions; a 1-d convolution is a 2-d one of height 1.

Geometry geometry_of(int64_t count, const Ints& stride, const Ints& padding, const Ints& dilation,
                     int64_t groups) {
  Geometry geometry;
  const auto add = [&](const Ints& values, const char* name, int64_t least) {
    if (count == 1) geometry.push_back(least);
    geometry.append(per_dimension(values, count, name, least));
  };
  add(stride, "stride", 1);
  add(padding, "padding", 0);
  add(dilation, "dilation", 1);
  geometry.append(per_dimension({groups}, 1, "groups", 1));
  return geometry;
}

void require_operands(int64_t count, Value input, Value weight, Value bias, int64_t groups) {
  require_spatial(input, count);
  require_rank(weight, "weight", count + 2);
  require_same_dtype(input, "input", weight, "weight");
  require_same_dtype(input, "input", bias, "bias");
  require_not_bool(input);
  if (weight.numel() < 1) fail("weight {} is empty", weight.shape());
  if (floor_div(weight.size(0), groups) * groups != weight.size(0)) {
    fail("dimension 0 of weight {} does not divide into {} groups", weight.shape(), groups);
  }
}

void require_channels(int64_t count, Value input, Value weight, Value bias, Size inputs, Size outputs) {
  const Size channels = input.size(-count - 1);
  if (channels != inputs) {
    const bool channels_last = input.size(-1).hint() == inputs.hint();
    fail(
        "input {} has {} channels but weight {} expects {}; {}", input.shape(), channels, weight.shape(),
        inputs,
        channels_last ? "if the channels are last, move them with permute" : "check the layer's in_channels");
  }
  if (bias && !same_shape(bias.shape(), {outputs})) {
    fail("bias must have shape [{}], one for each output channel, but has shape {}", outputs, bias.shape());
  }
}

Value as_images(int64_t count, Value x) {
  x = with_rank(widen(x), count + 2);
  return count == 1 ? unsqueeze(x, 2) : x;
}
Value from_images(int64_t count, Value y, Value input) {
  if (count == 1) y = squeeze(y, {2});
  return cast(input.rank() == count + 1 ? squeeze(y, {0}) : y, input.dtype());
}

template <int kCount>
Value convolution(Value input, Value weight, Value bias, const Ints& stride, const Ints& padding,
                  const Ints& dilation, int64_t groups) {
  const Geometry geometry = geometry_of(kCount, stride, padding, dilation, groups);
  require_operands(kCount, input, weight, bias, groups);
  require_channels(kCount, input, weight, bias, weight.size(1) * groups, weight.size(0));
  const Value kernel = as_images(kCount, weight);
  const Slides slides = slides_for(kernel, geometry);
  require_windows_fit(input, {slides.end() - kCount, slides.end()});
  return from_images(kCount, convolve(as_images(kCount, input), kernel, bias ? widen(bias) : bias, geometry),
                     input);
}

template <int kCount>
Value convolution_with_named_padding(Value input, Value weight, Value bias, const Ints& stride,
                                     std::string_view padding, const Ints& dilation, int64_t groups) {
  if (padding == "valid") return convolution<kCount>(input, weight, bias, stride, {0}, dilation, groups);
  if (padding != "same") fail("padding must be integers, 'valid' or 'same', not '{}'", padding);
  if (per_dimension(stride, kCount, "stride", 1) != Ints(kCount, 1))
    fail("padding='same' needs stride 1, not {}", stride);
  require_spatial(input, kCount);
  require_rank(weight, "weight", kCount + 2);
  const Ints gaps = per_dimension(dilation, kCount, "dilation", 1);
  Ints widths;
  Shape extra;  // An odd total puts one more element at the end.
  for (int64_t axis = 0; axis < kCount; ++axis) {
    const int64_t total = specialize(max(weight.size(axis + 2) - 1, 0) * gaps[axis]);
    widths.push_back(total / 2);
    extra.push_back(total % 2);
  }
  return convolution<kCount>(with_border(input, Shape(kCount, 0), extra, 0), weight, bias, stride, widths,
                             dilation, groups);
}

constexpr const char* kNumberedPadding =
    "input: Tensor, weight: Tensor, bias: Tensor? = None, stride: ints = 1, padding: ints = 0, dilation: "
    "ints = 1, "
    "groups: int = 1";
constexpr const char* kNamedPadding =
    "input: Tensor, weight: Tensor, bias: Tensor? = None, stride: ints = 1, padding: str = 'valid', "
    "dilation: ints = 1, groups: int = 1";
RUSHLIGHT_OP("conv1d", convolution<1>, kNumberedPadding, kFunction,
             "Correlates [batch, channels, length] with weight [outputs, channels / groups, size].");
RUSHLIGHT_OP("conv1d", convolution_with_named_padding<1>, kNamedPadding, kFunction, "");
RUSHLIGHT_OP(
    "conv2d", convolution<2>, kNumberedPadding, kFunction | kKeepsChannelsLast,
    "Correlates [batch, channels, height, width] with weight [outputs, channels / groups, rows, columns].");
RUSHLIGHT_OP("conv2d", convolution_with_named_padding<2>, kNamedPadding, kFunction | kKeepsChannelsLast, "");

template <int kCount>
Value transposed_convolution(Value input, Value weight, Value bias, const Ints& stride, const Ints& padding,
                             const Ints& output_padding, int64_t groups, const Ints& dilation) {
  const Geometry geometry = geometry_of(kCount, stride, padding, dilation, groups);
  require_operands(kCount, input, weight, bias, groups);
  require_channels(kCount, input, weight, bias, weight.size(0), weight.size(1) * groups);
  Ints extra = per_dimension(output_padding, kCount, "output_padding", 0);
  if (kCount == 1) extra.insert(extra.begin(), 0);
  const Value x = as_images(kCount, input), kernel = as_images(kCount, weight);
  const Slides slides = slides_for(kernel, geometry);
  Shape shape{x.size(0), weight.size(1) * groups};
  for (int64_t axis = 0; axis < 2; ++axis) {
    const Slide& slide = slides[axis];
    if (extra[axis] >= slide.stride)
      fail("output_padding {} must be less than stride {}", output_padding, stride);
    shape.push_back((x.size(axis + 2) - 1) * slide.stride + slide.span() + extra[axis] - 2 * slide.padding);
    if (x.size(axis + 2) < 1 || shape.back() < 1) {
      fail("input {} is too small for weight {} with padding {}", input.shape(), weight.shape(), padding);
    }
  }
  const Value y = input_gradient(x, kernel, full(shape, 0, x.dtype()), geometry);
  return from_images(kCount, bias ? y + along(widen(bias), 1, 4) : y, input);
}

constexpr const char* kTransposed =
    "input: Tensor, weight: Tensor, bias: Tensor? = None, stride: ints = 1, padding: ints = 0, "
    "output_padding: ints = 0, groups: int = 1, dilation: ints = 1";
RUSHLIGHT_OP("conv_transpose1d", transposed_convolution<1>, kTransposed, kFunction,
             "The transpose of conv1d, with weight [channels, outputs / groups, size].");
RUSHLIGHT_OP("conv_transpose2d", transposed_convolution<2>, kTransposed, kFunction | kKeepsChannelsLast,
             "The transpose of conv2d, with weight [channels, outputs / groups, rows, columns].");

}  // namespace
}  // namespace rushlight
