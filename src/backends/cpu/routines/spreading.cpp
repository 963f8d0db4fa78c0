// The gradient of a correlation's input as one product, whose results are then added where their taps lie.
// With a long step, that beats a small correlation for each position within the step.
#include "backends/cpu/routines/correlation.h"
#include "backends/cpu/routines/product.h"

namespace rushlight::cpu {
namespace {

/// Adds one output's term for each tap of each channel.
void add_window(const CorrelationShape& shape, int64_t pixel, const float* terms, Planes<float> result) {
  const Axis &rows = shape.rows, &columns = shape.columns;
  const int64_t top = rows.start + pixel / columns.outputs * rows.step,
                left = columns.start + pixel % columns.outputs * columns.step;
  const auto taps_before = [&](int64_t column) {
    return std::min(ceil_div(std::max<int64_t>(column - left, 0), columns.spacing), columns.taps);
  };
  const int64_t first = taps_before(0), end = taps_before(columns.inputs);
  for (int64_t channel = 0; channel < shape.input_channels; ++channel) {
    const Matrix<float> plane = result.plane(0, channel);
    for (int64_t down = 0; down < rows.taps; ++down, terms += columns.taps) {
      const int64_t row = top + down * rows.spacing;
      if (row < 0 || row >= rows.inputs) continue;
      for (int64_t tap = first; tap < end; ++tap) plane(row, left + tap * columns.spacing) += terms[tap];
    }
  }
}

}  // namespace

bool suits_spreading(const CorrelationShape& shape, Planes<const float> gradient,
                     Planes<const float> weights) {
  constexpr int64_t kLeastPositions = 8, kMostTerms = 1 << 14;
  const bool filters_in_line = weights.column_stride == 1 &&
                               weights.is_one_line(shape.rows.taps, shape.columns.taps) &&
                               (shape.input_channels == 1 || weights.channel_stride == shape.taps());
  return std::min(shape.rows.step, shape.rows.taps) * std::min(shape.columns.step, shape.columns.taps) >=
             kLeastPositions &&
         shape.input_channels * shape.taps() <= kMostTerms && filters_in_line &&
         gradient.is_one_line(shape.rows.outputs, shape.columns.outputs);
}

void spread_gradient(const CorrelationShape& shape, Planes<const float> gradient, Planes<const float> weights,
                     Planes<float> result) {
  constexpr int64_t kMostPixels = 120;
  const int64_t width = shape.input_channels * shape.taps(), run = even_piece(shape.pixels(), kMostPixels);
  const int64_t threads = threads_for(shape.cost()), planes = shape.images * shape.groups;
  const int64_t threads_each = planes < threads ? threads : 1;
  for_each_item(planes, threads / threads_each, [&](int64_t plane) {
    const int64_t image = plane / shape.groups, group = plane % shape.groups;
    const Matrix<const float> factors{gradient.from(image, group * shape.output_channels).data,
                                      gradient.column_stride, gradient.channel_stride};
    const Matrix<const float> filters{weights.from(group * shape.output_channels, 0).data,
                                      weights.image_stride};
    const Scratch<float> terms(run * width);
    for (int64_t first = 0; first < shape.pixels(); first += run) {
      const int64_t count = std::min(run, shape.pixels() - first);
      multiply<float, float>(
          {count, width, shape.output_channels, factors.from(first, 0), filters, {terms.data(), width}},
          threads_each);
      for (int64_t pixel = 0; pixel < count; ++pixel)
        add_window(shape, first + pixel, &terms[pixel * width],
                   result.from(image, group * shape.input_channels));
    }
  });
}

}  // namespace rushlight::cpu
