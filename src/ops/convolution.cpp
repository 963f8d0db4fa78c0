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

// Any number of spatial dimensions, through the functions above. A signal is an image of height 1. A volume
// is a batch of images, one for each depth of the result, whose channels also run over the kernel's depth.

/// From the last two slides.
Geometry geometry_of(const Slides& slides, int64_t groups) {
  const Slide columns = slides.back(), rows = slides.size() > 1 ? slides[slides.size() - 2] : Slide{1};
  return {rows.stride,   columns.stride,   rows.padding, columns.padding,
          rows.dilation, columns.dilation, groups};
}

Slides along_depth(const Slides& slides) { return {slides[0], {1}, {1}}; }
/// [batch, channels, depth, rows, columns] <-> [batch * depth, channels, rows, columns].
Value as_layers(Value volume) { return merge_dims(transpose(volume, 1, 2), 0, 2); }
Value from_layers(Value layers, Size batch, Size depth) {
  return transpose(regroup(layers, 0, 1, {batch, depth}), 1, 2);
}

Value correlate(Value x, Value weight, Value bias, const Slides& slides, int64_t groups) {
  const Geometry geometry = geometry_of(slides, groups);
  if (slides.size() == 2) return convolve(x, weight, bias, geometry);
  if (slides.size() == 1)
    return squeeze(convolve(unsqueeze(x, 2), unsqueeze(weight, 2), bias, geometry), {2});
  const Value windows = squeeze(windows_of(x, along_depth(slides), 0), {6, 7});
  const Value layers = merge_dims(merge_dims(permute(windows, {0, 2, 1, 5, 3, 4}), 2, 4), 0, 2);
  return from_layers(convolve(layers, merge_dims(weight, 1, 3), bias, geometry), x.size(0), windows.size(2));
}

/// The transpose of `correlate` on an input of `shape`.
Value spread_back(Value y, Value weight, const Shape& shape, const Slides& slides, int64_t groups) {
  const auto images = [&](Value from, Value kernel, const Shape& to) {
    return input_gradient(from, kernel, full(to, 0, y.dtype()), geometry_of(slides, groups));
  };
  if (slides.size() == 2) return images(y, weight, shape);
  if (slides.size() == 1)
    return squeeze(images(unsqueeze(y, 2), unsqueeze(weight, 2), {shape[0], shape[1], 1, shape[2]}), {2});
  const Size taps = weight.size(2);
  const Value layers = images(as_layers(y), merge_dims(weight, 1, 3),
                              {y.size(0) * y.size(2), shape[1] * taps, shape[3], shape[4]});
  const Value parts = regroup(from_layers(layers, y.size(0), y.size(2)), 1, 2, {shape[1], taps});
  return fold_windows(regroup(permute(parts, {0, 1, 3, 4, 5, 2}), 6, 6, {1, 1}), shape, along_depth(slides));
}

// The operators. `count` is their number of spatial dimensions.

void require_operands(int64_t count, Value input, Value weight, Value bias, int64_t groups) {
  per_dimension({groups}, 1, "groups", 1);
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

template <int kCount>
Value convolution(Value input, Value weight, Value bias, const Ints& stride, const Ints& padding,
                  const Ints& dilation, int64_t groups) {
  require_operands(kCount, input, weight, bias, groups);
  const Slides slides = slides_of(sizes_of(weight, 2, kCount + 2), stride, padding, dilation);
  require_channels(kCount, input, weight, bias, weight.size(1) * groups, weight.size(0));
  require_windows_fit(input, slides);
  const Value x = with_rank(widen(input), kCount + 2);
  return batched_like(input, correlate(x, widen(weight), bias ? widen(bias) : bias, slides, groups), kCount);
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
RUSHLIGHT_OP(
    "conv3d", convolution<3>, kNumberedPadding, kFunction | kKeepsChannelsLast,
    "Correlates [batch, channels, depth, height, width] with weight [outputs, channels / groups, ...].");
RUSHLIGHT_OP("conv3d", convolution_with_named_padding<3>, kNamedPadding, kFunction | kKeepsChannelsLast, "");

template <int kCount>
Value transposed_convolution(Value input, Value weight, Value bias, const Ints& stride, const Ints& padding,
                             const Ints& output_padding, int64_t groups, const Ints& dilation) {
  require_operands(kCount, input, weight, bias, groups);
  const Slides slides = slides_of(sizes_of(weight, 2, kCount + 2), stride, padding, dilation);
  require_channels(kCount, input, weight, bias, weight.size(0), weight.size(1) * groups);
  const Ints extra = per_dimension(output_padding, kCount, "output_padding", 0);
  const Value x = with_rank(widen(input), kCount + 2);
  Shape shape{x.size(0), weight.size(1) * groups};
  Shape unused;  // Windows that fit in the output's padding, and have no input.
  for (int64_t axis = 0; axis < kCount; ++axis) {
    const Slide& slide = slides[axis];
    if (extra[axis] >= std::max(slide.stride, slide.dilation))
      fail("output_padding {} must be less than stride {} or dilation {}", output_padding, stride, dilation);
    shape.push_back((x.size(axis + 2) - 1) * slide.stride + slide.span() + extra[axis] - 2 * slide.padding);
    unused.push_back(extra[axis] / slide.stride);
    if (x.size(axis + 2) < 1 || shape.back() < 1) {
      fail("input {} is too small for weight {} with padding {}", input.shape(), weight.shape(), padding);
    }
  }
  const Value y =
      spread_back(with_border(x, Shape(kCount, 0), unused, 0), widen(weight), shape, slides, groups);
  return batched_like(input, bias ? y + along(widen(bias), 1, kCount + 2) : y, kCount);
}

constexpr const char* kTransposed =
    "input: Tensor, weight: Tensor, bias: Tensor? = None, stride: ints = 1, padding: ints = 0, "
    "output_padding: ints = 0, groups: int = 1, dilation: ints = 1";
RUSHLIGHT_OP("conv_transpose1d", transposed_convolution<1>, kTransposed, kFunction,
             "The transpose of conv1d, with weight [channels, outputs / groups, size].");
RUSHLIGHT_OP("conv_transpose2d", transposed_convolution<2>, kTransposed, kFunction | kKeepsChannelsLast,
             "The transpose of conv2d, with weight [channels, outputs / groups, rows, columns].");
RUSHLIGHT_OP("conv_transpose3d", transposed_convolution<3>, kTransposed, kFunction | kKeepsChannelsLast,
             "The transpose of conv3d, with weight [channels, outputs / groups, depth, rows, columns].");

}  // namespace
}  // namespace rushlight
