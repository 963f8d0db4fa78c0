// The direct method for the gradient of a correlation's weights: sums over pixels, with the output channels
// across the lanes and the input broadcast from its band.
#include <cmath>

#include "backends/cpu/routines/band.h"
#include "backends/cpu/routines/correlation.h"
#include "backends/cpu/routines/kernels.h"
#include "backends/cpu/routines/resources.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kMostOutputChannels = 128;

/// The length of the sums in one product, chosen so that its operands stay in cache.
int64_t pixels_per_step(const CorrelationShape& shape) {
  constexpr int64_t kElements = 32 << 10, kLeast = 256, kMost = 2048;
  return std::clamp(kElements / (shape.input_channels + shape.output_channels), kLeast, kMost);
}

/// A block of one group's weights, summed over some of the samples. A sample is a band of one image.
struct WeightTask {
  int64_t group;
  Range inputs, outputs, samples;
};

class WeightGradient {
 public:
  WeightGradient(const CorrelationShape& shape, Planes<const float> input, Planes<const float> gradient)
      : shape_(shape),
        input_(input),
        gradient_(gradient),
        band_rows_(even_piece(shape.rows.outputs, std::max(pixels_per_step(shape) / shape.columns.outputs,
                                                           2 * shape.rows.spacing))),
        bands_(ceil_div(shape.rows.outputs, band_rows_)),
        band_(shape.rows, shape.columns, band_rows_),
        plain_band_(shape.rows, shape.columns, band_rows_, Band::Form::Plain) {}

  int64_t samples() const { return shape_.images * bands_; }

  /// `result` has a row for each of the task's output channels.
  void run(const WeightTask& task, Matrix<float> result) const {
    // When a group has so few outputs, nearly all of their lanes would be idle.
    if (task.outputs.count * 8 <= kernels_.lanes && shape_.columns.outputs >= 4 &&
        sum_along_pixels(task, result))
      return;
    sum_across_outputs(task, result);
  }

 private:
  Range rows_of(int64_t sample) const { return piece(sample % bands_, band_rows_, shape_.rows.outputs); }

  void fill_band(const Band& band, const WeightTask& task, int64_t sample, float* to) const {
    const Range channels{task.group * shape_.input_channels + task.inputs.first, task.inputs.count};
    band.fill(to, input_, sample / bands_, channels, rows_of(sample));
  }

  Matrix<const float> gradient_of(const WeightTask& task, int64_t sample, int64_t output) const {
    const int64_t channel = task.group * shape_.output_channels + task.outputs.first + output;
    return gradient_.plane(sample / bands_, channel).from(rows_of(sample).first, 0);
  }

  /// Copies a sample's gradient with a row for each pixel, and returns their number.
  int64_t pack_gradient(const WeightTask& task, int64_t sample, float* to, int64_t stride) const {
    const Range rows = rows_of(sample);
    const int64_t channel = task.group * shape_.output_channels + task.outputs.first;
    pack_pixels(task.outputs.count, rows.count, shape_.columns.outputs,
                gradient_.from(sample / bands_, channel, rows.first), to, stride);
    return rows.count * shape_.columns.outputs;
  }

  void sum_across_outputs(const WeightTask& task, Matrix<float> result) const {
    const int64_t weights = task.inputs.count * shape_.taps(),
                  stride = round_up(task.outputs.count, kernels_.lanes);
    const int64_t columns = shape_.columns.outputs, pixels = band_rows_ * columns;
    const int64_t band_size = task.inputs.count * plain_band_.channel_size();
    // Small images go several at a time, to keep the sums long.
    const int64_t together =
        bands_ == 1 ? even_piece(task.samples.count, pixels_per_step(shape_) / pixels) : 1;
    const Scratch<int64_t> offsets(weights), starts(together * pixels);
    const Scratch<Term> terms(together * pixels);
    const Scratch<float> bands(together * band_size), gradients(together * pixels * stride),
        sums(weights * stride);
    plain_band_.list_taps(task.inputs.count, offsets.data());
    plain_band_.list_outputs(together, band_size, band_rows_, starts.data());
    for (int64_t pixel = 0; pixel < together * pixels; ++pixel)
      terms[pixel] = {starts[pixel], pixel * stride};

    for (int64_t first = task.samples.first; first < task.samples.end(); first += together) {
      int64_t depth = 0;
      for (int64_t index = 0; index < together && first + index < task.samples.end(); ++index) {
        fill_band(plain_band_, task, first + index, &bands[index * band_size]);
        depth += pack_gradient(task, first + index, &gradients[depth * stride], stride);
      }
      multiply_indexed({weights,
                        stride,
                        depth,
                        bands.data(),
                        offsets.data(),
                        gradients.data(),
                        terms.data(),
                        4 * stride,
                        {sums.data(), stride},
                        nullptr,
                        first > task.samples.first,
                        stride});
    }
    kernels_.copy(task.outputs.count, weights, {sums.data(), 1, stride}, result);
  }

  /// Takes dot products of whole bands, with zeros for the gradient between rows. Those zeros would turn an
  /// infinite input into NaN for weights that never meet it, so this returns false if any sum is not finite.
  bool sum_along_pixels(const WeightTask& task, Matrix<float> result) const {
    const int64_t weights = task.inputs.count * shape_.taps(), stride = band_.span(band_rows_);
    const Scratch<int64_t> offsets(weights);
    const Scratch<float> band(task.inputs.count * band_.channel_size()), gradient(stride);
    band_.list_taps(task.inputs.count, offsets.data());
    std::fill_n(gradient.data(), stride, 0.0F);
    for (int64_t output = 0; output < task.outputs.count; ++output) {
      float* sums = &result(output, 0);
      std::fill_n(sums, weights, 0.0F);
      for (int64_t sample = task.samples.first; sample < task.samples.end(); ++sample) {
        const int64_t rows = rows_of(sample).count;
        fill_band(band_, task, sample, band.data());
        kernels_.copy(rows, shape_.columns.outputs, gradient_of(task, sample, output),
                      {gradient.data(), band_.pitch()});
        add_dots(gradient.data(), band.data(), offsets.data(), weights, band_.span(rows), sums);
      }
      if (!std::all_of(sums, sums + weights, [](float sum) { return std::isfinite(sum); })) return false;
    }
    return true;
  }

  /// sums[i] += dot(a, b + offsets[i]), taking each run of evenly spaced offsets in one product.
  void add_dots(const float* a, const float* b, const int64_t* offsets, int64_t count, int64_t length,
                float* sums) const {
    for (int64_t first = 0, run = 0; first < count; first += run) {
      const int64_t spacing = first + 1 < count ? offsets[first + 1] - offsets[first] : 0;
      for (run = 1; first + run < count && offsets[first + run] == offsets[first] + run * spacing;) ++run;
      kernels_.multiply_by_dots(
          {1, run, length, {a}, {b + offsets[first], 1, spacing}, {sums + first}, {sums + first}});
    }
  }

  const MatrixKernels<float>& kernels_ = matrix_kernels<float>();
  const CorrelationShape& shape_;
  Planes<const float> input_, gradient_;
  int64_t band_rows_, bands_;
  Band band_, plain_band_;
};

}  // namespace

void correlate_for_weights(const CorrelationShape& shape, Planes<const float> input,
                           Planes<const float> gradient, float* result) {
  const WeightGradient method(shape, input, gradient);
  const int64_t threads = threads_for(shape.cost()), filter_size = shape.input_channels * shape.taps();
  const int64_t outputs =
      even_piece(shape.output_channels, kMostOutputChannels, matrix_kernels<float>().lanes);
  const int64_t sums_in_budget = kCacheBudgetBytes / static_cast<int64_t>(sizeof(float)) / outputs;
  const int64_t inputs =
      even_piece(shape.input_channels, sums_in_budget / std::max<int64_t>(shape.taps(), 4));
  const int64_t output_blocks = ceil_div(shape.output_channels, outputs),
                input_blocks = ceil_div(shape.input_channels, inputs);
  const int64_t blocks = shape.groups * output_blocks * input_blocks;
  const int64_t samples = ceil_div(method.samples(), parts_to_share(blocks, threads)),
                parts = ceil_div(method.samples(), samples);
  const PartialSums<float> sums(result, shape.groups * shape.output_channels * filter_size, parts);
  for_each_item(parts * blocks, threads, [&](int64_t item) {
    const int64_t part = item / blocks, block = item % blocks;
    const WeightTask task{block / input_blocks / output_blocks,
                          piece(block % input_blocks, inputs, shape.input_channels),
                          piece(block / input_blocks % output_blocks, outputs, shape.output_channels),
                          piece(part, samples, method.samples())};
    const Matrix<float> filters{sums.part(part), filter_size};
    method.run(task, filters.from(task.group * shape.output_channels + task.outputs.first,
                                  task.inputs.first * shape.taps()));
  });
  sums.add_up();
}

}  // namespace rushlight::cpu
