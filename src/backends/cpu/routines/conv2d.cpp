// Convolution and its gradients, restated as correlations or matrix products.
#include <array>
#include <numeric>

#include "backends/cpu/routines/correlation.h"
#include "backends/cpu/routines/depthwise.h"
#include "backends/cpu/routines/resources.h"
#include "backends/cpu/routines/routines.h"
#include "backends/cpu/routines/signals.h"
#include "backends/cpu/routines/winograd.h"

namespace rushlight::cpu {
namespace {

template <class T = const float>
Planes<T> planes_of(const Array& array) {
  const IntSpan strides = array.strides;
  return {static_cast<T*>(array.data), strides[0], strides[1], strides[2],
          array.sizes[3] == 1 ? 1 : strides[3]};
}

CorrelationShape shape_of(IntSpan input, IntSpan weight, IntSpan output, IntSpan attributes) {
  const auto axis = [&](size_t direction) {
    const size_t dim = direction + 2;
    return Axis{input[dim],
                output[dim],
                weight[dim],
                attributes[direction],
                -attributes[2 + direction],
                attributes[4 + direction]};
  };
  const int64_t groups = attributes[6];
  return {input[0], groups, weight[1], weight[0] / groups, axis(0), axis(1)};
}

int64_t element_count(const Array& array) {
  return std::accumulate(array.sizes.begin(), array.sizes.end(), int64_t{1}, std::multiplies());
}

void fill_with_zeros(const Array& output) {
  std::fill_n(static_cast<float*>(output.data), element_count(output), 0.0F);
}

/// Whether each output pixel reads only the same input pixel, and a plane's pixels form one line.
bool is_matrix_product(const Correlation& c) {
  const auto pointwise = [](const Axis& axis) {
    return axis.taps == 1 && axis.step == 1 && axis.start == 0 && axis.inputs == axis.outputs;
  };
  const auto one_line = [&](const auto& planes) {
    return planes.is_one_line(c.rows.outputs, c.columns.outputs);
  };
  return pointwise(c.rows) && pointwise(c.columns) && one_line(c.input) && one_line(c.output) &&
         (c.output.column_stride == 1 || c.output.channel_stride == 1);
}

void run_as_matrix_product(const Correlation& c) {
  using Four = std::array<int64_t, 4>;
  const int64_t inputs = c.input_channels, outputs = c.output_channels, pixels = c.pixels();
  const int64_t bias_stride = c.bias.row_stride;
  Four weight_sizes{c.images, c.groups, outputs, inputs}, input_sizes{c.images, c.groups, inputs, pixels};
  Four output_sizes{c.images, c.groups, outputs, pixels};
  Four weight_strides{0, c.weight_group_stride, c.weights.image_stride, c.weights.channel_stride};
  Four input_strides{c.input.image_stride, inputs * c.input.channel_stride, c.input.channel_stride,
                     c.input.column_stride};
  Four output_strides{c.output.image_stride, outputs * c.output.channel_stride, c.output.channel_stride,
                      c.output.column_stride};
  Four bias_strides{0, outputs * bias_stride, bias_stride, 0};
  Array operands[] = {{const_cast<float*>(c.weights.data), DType::Float32, weight_sizes, weight_strides},
                      {const_cast<float*>(c.input.data), DType::Float32, input_sizes, input_strides},
                      {const_cast<float*>(c.bias.data), DType::Float32, output_sizes, bias_strides}};
  const Array output{c.output.data, DType::Float32, output_sizes, output_strides};
  if (c.output.column_stride != 1) {
    // With the channels last, it is the transposed product whose rows lie along memory.
    for (Four* four : {&weight_sizes, &input_sizes, &output_sizes, &weight_strides, &input_strides,
                       &output_strides, &bias_strides})
      std::swap((*four)[2], (*four)[3]);
    std::swap(operands[0], operands[1]);
  }
  matmul(Arrays(operands, c.bias.data ? 3 : 2), Arrays(&output, 1), {});
}

/// Across pixels, a small image leaves lanes idle, and each weight that is fetched meets few vectors. That
/// hurts most in a gradient, whose weights lie far apart.
bool suits_channel_lanes(const Correlation& c) {
  constexpr int64_t kLeastOutputs = 32, kLeastPixels = 16, kSmallImage = 16, kSmallGradient = 64;
  if (c.output_channels < kLeastOutputs || c.images * c.pixels() < kLeastPixels) return false;
  if (std::abs(c.weights.image_stride) < std::abs(c.weights.channel_stride))
    return c.pixels() <= kSmallGradient;
  return c.pixels() <= kSmallImage && c.images > 1;
}

void run(const Correlation& c) {
  if (suits_winograd(c) && correlate_by_winograd(c)) return;
  if (suits_channel_lanes(c)) return correlate_across_channels(c);
  if (is_matrix_product(c)) return run_as_matrix_product(c);
  const auto stretches = stretches_of(c);
  if (stretches.empty()) return correlate_across_pixels(c);
  for (const Stretch& stretch : stretches)
    correlate_across_pixels({stretch.shape, stretch.of_input(c.input), c.weights, c.weight_group_stride,
                             stretch.of_output(c.output), c.bias});
}

/// The inputs of a forward axis whose positions are equal modulo its step meet the same taps, so their
/// gradients are a correlation of the output's gradient with those taps, last first.
struct ReversedAxis {
  Axis axis;
  int64_t first_tap = 0, tap_step = 0;

  ReversedAxis(const Axis& forward, int64_t residue) {
    const int64_t common = std::gcd(forward.step, forward.spacing), period = forward.step / common;
    const auto distance = [&](int64_t tap) { return residue - forward.start - tap * forward.spacing; };
    first_tap = forward.taps - 1;
    while (first_tap >= 0 && distance(first_tap) % forward.step != 0) --first_tap;
    tap_step = -period;
    axis = {forward.outputs,
            ceil_div(forward.inputs - residue, forward.step),
            first_tap < 0 ? 0 : first_tap / period + 1,
            1,
            distance(first_tap) / forward.step,
            forward.spacing / common};
  }
};

/// Whether some inputs of a forward axis meet no tap.
bool skips_inputs(const Axis& axis) { return axis.taps < axis.step || std::gcd(axis.step, axis.spacing) > 1; }

}  // namespace

void conv2d(Arrays inputs, Arrays outputs, IntSpan attributes) {
  const Array &x = inputs[0], &weight = inputs[1], &output = outputs[0];
  if (element_count(output) == 0) return;
  Correlation c{shape_of(x.sizes, weight.sizes, output.sizes, attributes), planes_of(x), planes_of(weight), 0,
                planes_of<float>(output)};
  c.weight_group_stride = c.output_channels * c.weights.image_stride;
  if (inputs.size() > 2) c.bias = {static_cast<const float*>(inputs[2].data), inputs[2].strides[0]};
  if (suits_depthwise(c)) return depthwise_forward(c, c.input, c.weights, c.bias, c.output);
  if (element_count(weight) > 0) return run(c);
  if (!c.bias.data) return fill_with_zeros(output);
  for (int64_t image = 0; image < c.images; ++image)
    copy_planes(output.sizes[1], c.rows.outputs, c.columns.outputs, {c.bias.data, 0, c.bias.row_stride, 0, 0},
                c.output.from(image, 0));
}

void conv2d_input_gradient(Arrays inputs, Arrays outputs, IntSpan attributes) {
  const Array &gradient = inputs[0], &weight = inputs[1], &output = outputs[0];
  if (element_count(output) == 0 || element_count(gradient) == 0 || element_count(weight) == 0)
    return fill_with_zeros(output);
  const CorrelationShape forward = shape_of(output.sizes, weight.sizes, gradient.sizes, attributes);
  if (suits_depthwise(forward))
    return depthwise_input_gradient(forward, planes_of(gradient), planes_of(weight),
                                    planes_of<float>(output));
  const Planes<const float> w = planes_of(weight);
  const Planes<float> result = planes_of<float>(output);
  const bool spreads = suits_spreading(forward, planes_of(gradient), w);
  if (spreads || skips_inputs(forward.rows) || skips_inputs(forward.columns)) fill_with_zeros(output);
  if (spreads) return spread_gradient(forward, planes_of(gradient), w, result);
  for (int64_t row = 0; row < std::min(forward.rows.step, forward.rows.inputs); ++row) {
    for (int64_t column = 0; column < std::min(forward.columns.step, forward.columns.inputs); ++column) {
      const ReversedAxis rows(forward.rows, row), columns(forward.columns, column);
      if (rows.axis.taps == 0 || columns.axis.taps == 0) continue;
      run({{forward.images, forward.groups, forward.output_channels, forward.input_channels, rows.axis,
            columns.axis},
           planes_of(gradient),
           {&w.plane(0, 0)(rows.first_tap, columns.first_tap), w.channel_stride, w.image_stride,
            w.row_stride * rows.tap_step, w.column_stride * columns.tap_step},
           forward.output_channels * w.image_stride,
           {&result.plane(0, 0)(row, column), result.image_stride, result.channel_stride,
            result.row_stride * forward.rows.step, result.column_stride * forward.columns.step}});
    }
  }
}

void conv2d_weight_gradient(Arrays inputs, Arrays outputs, IntSpan attributes) {
  const Array &gradient = inputs[0], &x = inputs[1], &output = outputs[0];
  if (element_count(output) == 0 || element_count(gradient) == 0) return fill_with_zeros(output);
  const CorrelationShape shape = shape_of(x.sizes, output.sizes, gradient.sizes, attributes);
  auto* result = static_cast<float*>(output.data);
  if (suits_depthwise(shape))
    return depthwise_weight_gradient(shape, planes_of(x), planes_of(gradient), result);
  if (suits_winograd_for_weights(shape) &&
      correlate_for_weights_by_winograd(shape, planes_of(x), planes_of(gradient), result))
    return;
  const auto stretches = stretches_of(shape);
  if (stretches.empty()) return correlate_for_weights(shape, planes_of(x), planes_of(gradient), result);
  const PartialSums<float> sums(result, element_count(output), std::ssize(stretches));
  for (int64_t part = 0; const Stretch& stretch : stretches)
    correlate_for_weights(stretch.shape, stretch.of_input(planes_of(x)),
                          stretch.of_output(planes_of(gradient)), sums.part(part++));
  sums.add_up();
}

}  // namespace rushlight::cpu
