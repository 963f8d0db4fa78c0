// The direct method with pixels across the lanes. Weights are broadcast, so they are never copied.
#include "backends/cpu/routines/correlation.h"

#include "backends/cpu/routines/band.h"
#include "backends/cpu/routines/kernels.h"
#include "backends/cpu/routines/resources.h"

namespace rushlight::cpu {
namespace {

/// A task computes some rows of some channels of one group of one image.
struct TaskSize {
  int64_t rows, channels;
};

/// A task of just one row leaves no unused outputs, in any form of band.
bool goes_row_by_row(const Correlation& c) {
  constexpr int64_t kLongRow = 256;
  return c.rows.outputs == 1 || c.columns.outputs >= kLongRow * c.rows.taps;
}

/// With a dense band, results go straight to the output. That repays the larger copy if it serves many
/// channels.
Band::Form band_form(const Correlation& c) {
  const bool pays = c.output_channels >= 4 * c.columns.taps && c.output.column_stride == 1 &&
                    c.output.row_stride == c.columns.outputs;
  return pays && !goes_row_by_row(c) ? Band::Form::Dense : Band::Form::Phased;
}

TaskSize task_size(const Correlation& c, int64_t threads) {
  constexpr int64_t kMostPixels = 1024;  // Results wait in cache until they are copied out.
  const Band one_row(c.rows, c.columns, 1, band_form(c)), two_rows(c.rows, c.columns, 2, band_form(c));
  const int64_t channel_budget = kCacheBudgetBytes / static_cast<int64_t>(sizeof(float)) / c.input_channels;
  const int64_t rows_in_budget =
      1 + (channel_budget - one_row.channel_size()) / (two_rows.channel_size() - one_row.channel_size());
  // However many channels there are, each weight that is fetched must meet a few vectors of pixels.
  const int64_t fewest_rows = ceil_div(2 * matrix_kernels<float>().panel_width, one_row.pitch());
  const int64_t most_rows = std::max(std::min(rows_in_budget, kMostPixels / one_row.pitch()), fewest_rows);
  int64_t bands = goes_row_by_row(c) ? c.rows.outputs : ceil_div(c.rows.outputs, most_rows), parts = 1;
  const int64_t planes = c.images * c.groups;
  const auto unbalanced = [&] {
    return planes * bands * parts % threads != 0 && planes * bands * parts < 4 * threads;
  };
  // Threads that split the rows each read all the weights; those that split the channels, all the input.
  const bool weights_outweigh = c.output_channels * c.taps() > c.rows.inputs * c.columns.inputs;
  while (!weights_outweigh && unbalanced() && (bands + 1) * fewest_rows <= c.rows.outputs) ++bands;
  while (unbalanced() && (parts + 1) * kRowStep / 2 <= c.output_channels) ++parts;
  return {ceil_div(c.rows.outputs, bands), ceil_div(c.output_channels, parts)};
}

void list_terms(const Correlation& c, const Band& band, Term* terms) {
  for (int64_t row = 0; row < c.rows.taps; ++row)
    for (int64_t column = 0; column < c.columns.taps; ++column)
      terms[row * c.columns.taps + column] = {row * c.weights.row_stride + column * c.weights.column_stride,
                                              band.tap_offset(row, column)};
  const int64_t taps = c.taps(), channel_size = band.channel_size();
  for (int64_t index = taps; index < c.input_channels * taps; ++index)
    terms[index] = {terms[index - taps].a + c.weights.channel_stride, terms[index - taps].b + channel_size};
}

struct Task {
  int64_t image, group;
  Range rows, channels;
};

/// How many last pixels of a small band are cheaper as dot products than in a nearly empty vector.
int64_t leftover_pixels(const Correlation& c, int64_t span, int64_t lanes) {
  constexpr int64_t kMostVectors = 16, kLeastDepth = 128;
  const Planes<const float>& w = c.weights;
  const bool filters_in_line =
      w.column_stride == 1 && w.row_stride == c.columns.taps && w.channel_stride == c.taps();
  const bool pays =
      span < kMostVectors * lanes && span % lanes <= lanes / 4 && c.input_channels * c.taps() >= kLeastDepth;
  return filters_in_line && pays ? span % lanes : 0;
}

void run_task(const Correlation& c, const Band& band, const Term* terms, const Task& task) {
  const MatrixKernels<float>& kernels = matrix_kernels<float>();
  const int64_t lanes = kernels.lanes, size = c.input_channels * band.channel_size(),
                depth = c.input_channels * c.taps();
  const int64_t span = band.span(task.rows.count), stride = round_up(span, lanes);
  const int64_t leftover = leftover_pixels(c, span, lanes), in_vectors = span - leftover;
  const bool in_place =
      c.output.column_stride == 1 &&
      (task.rows.count == 1 || (band.pitch() == c.output.row_stride && band.pitch() == c.columns.outputs));
  const Scratch<float> input(size + lanes), leftover_inputs(leftover * depth),
      staged(in_place ? 0 : kRowStep * stride);
  band.fill(input.data(), c.input, task.image, {task.group * c.input_channels, c.input_channels}, task.rows);
  std::fill_n(input.data() + size, lanes, 0.0F);
  for (int64_t pixel = 0; pixel < leftover; ++pixel)
    for (int64_t term = 0; term < depth; ++term)
      leftover_inputs[pixel * depth + term] = input[terms[term].b + in_vectors + pixel];

  // About eight terms on. Rows straddle cache lines, so it points at the last lane.
  const int64_t ahead = band.channel_size() * ceil_div(8, c.taps()) + lanes - 1;
  int64_t filters[kRowStep];
  float biases[kRowStep];
  for (int64_t first = task.channels.first; first < task.channels.end(); first += kRowStep) {
    const int64_t count = std::min(kRowStep, task.channels.end() - first),
                  channel = task.group * c.output_channels + first;
    for (int64_t index = 0; index < count; ++index) {
      filters[index] = task.group * c.weight_group_stride + (first + index) * c.weights.image_stride;
      biases[index] = c.bias.data ? c.bias(channel + index, 0) : 0;
    }
    Planes<float> output = c.output;
    output.data = &c.output.plane(task.image, channel)(task.rows.first, 0);
    const Matrix<float> results =
        in_place ? Matrix<float>{output.data, output.channel_stride} : Matrix<float>{staged.data(), stride};
    multiply_indexed(
        {count, in_vectors, depth, c.weights.data, filters, input.data(), terms, ahead, results, biases});
    if (leftover > 0) {
      kernels.multiply_by_dots({leftover,
                                count,
                                depth,
                                {leftover_inputs.data(), depth},
                                {c.weights.data + filters[0], 1, c.weights.image_stride},
                                results.from(0, in_vectors).transposed(),
                                {biases, 0}});
    }
    if (!in_place)
      copy_planes(count, task.rows.count, c.columns.outputs, {staged.data(), 0, stride, band.pitch(), 1},
                  output);
  }
}

}  // namespace

double CorrelationShape::cost() const {
  const auto outputs = static_cast<double>(images * groups * output_channels * pixels());
  return outputs * (static_cast<double>(input_channels * taps()) + 2 * kElementCost);
}

void correlate_across_pixels(const Correlation& c) {
  const int64_t threads = threads_for(c.cost());
  const TaskSize size = task_size(c, threads);
  const Band band(c.rows, c.columns, size.rows, band_form(c));
  const Scratch<Term> terms(c.input_channels * c.taps());
  list_terms(c, band, terms.data());
  const int64_t bands = ceil_div(c.rows.outputs, size.rows),
                parts = ceil_div(c.output_channels, size.channels);
  for_each_item(c.images * c.groups * parts * bands, threads, [&](int64_t item) {
    const int64_t plane = item / bands / parts;
    run_task(c, band, terms.data(),
             {plane / c.groups, plane % c.groups, piece(item % bands, size.rows, c.rows.outputs),
              piece(item / bands % parts, size.channels, c.output_channels)});
  });
}

}  // namespace rushlight::cpu
