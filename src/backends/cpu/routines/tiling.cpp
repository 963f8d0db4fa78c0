#include "backends/cpu/routines/tiling.h"

namespace rushlight::cpu {
namespace {

/// The part of `range` within [0, limit).
Range clipped(Range range, int64_t limit) {
  const int64_t first = std::max<int64_t>(range.first, 0);
  return {first, std::max<int64_t>(std::min(range.end(), limit) - first, 0)};
}

}  // namespace

Tiling::Tiling(const CorrelationShape& shape, int64_t most_tiles)
    : shape_(shape),
      patches_(shape.images, ceil_div(shape.rows.outputs, kTileSide),
               ceil_div(shape.columns.outputs, kTileSide), most_tiles) {}

Lookahead Tiling::lookahead(int64_t block, Planes<const float> planes, Range channels, bool is_input) const {
  if (block >= blocks() || !patches_.keeps_rows_whole() || planes.column_stride != 1 ||
      planes.row_stride <= 0)
    return {};

  const Patch patch = patches_[block];
  Range rows{patch.rows.first * kTileSide, patch.rows.count * kTileSide};
  rows = is_input ? clipped({rows.first + shape_.rows.start, rows.count + kWindowSide - kTileSide},
                            shape_.rows.inputs)
                  : clipped(rows, shape_.rows.outputs);
  if (rows.count == 0) return {};
  const bool images_follow = planes.image_stride == channels.count * planes.channel_stride;
  const int64_t width =
      std::min(planes.row_stride, is_input ? shape_.columns.inputs : shape_.columns.outputs);
  const Matrix<const float> runs{&planes.plane(patch.images.first, channels.first)(rows.first, 0),
                                 planes.channel_stride};
  return lookahead_for(runs, channels.count * (images_follow ? patch.images.count : 1), rows.count * width);
}

void Tiling::transform(int64_t block, Planes<const float> planes, const Window& window, Range channels,
                       void (*kernel)(const float*, TileGrid, Spectra), const PointMatrices& to) const {
  const MatrixKernels<float>& kernels = matrix_kernels<float>();
  const int64_t lanes = kernels.lanes;
  const Patch patch = patches_[block];
  const Range wanted_rows{patch.rows.first * kTileSide + window.first_row,
                          patch.rows.count * kTileSide + window.overlap};
  const Range wanted_columns{patch.columns.first * kTileSide + window.first_column,
                             patch.columns.count * kTileSide + window.overlap};
  const Range rows = clipped(wanted_rows, window.rows), columns = clipped(wanted_columns, window.columns);
  const TileGrid grid{patch.rows.count, patch.columns.count, wanted_columns.count};
  // A vector of channels for each pixel. The padding is written once, and the rest for each vector.
  const Scratch<float> pixels(wanted_rows.count * grid.pitch * lanes);
  std::fill_n(pixels.data(), wanted_rows.count * grid.pitch * lanes, 0.0F);
  for (int64_t image = 0; image < patch.images.count; ++image) {
    for (int64_t channel = 0; channel < channels.count; channel += lanes) {
      const Matrix<const float> plane = planes.plane(patch.images.first + image, channels.first + channel);
      for (int64_t row = rows.first; row < rows.end() && columns.count > 0; ++row) {
        const int64_t pixel = (row - wanted_rows.first) * grid.pitch + columns.first - wanted_columns.first;
        kernels.pack(columns.count, std::min(lanes, channels.count - channel),
                     {&plane(row, columns.first), plane.column_stride, planes.channel_stride},
                     &pixels[pixel * lanes], lanes);
      }
      kernel(pixels.data(), grid, to.spectra(image * grid.rows * grid.columns, channel));
    }
  }
}

void Tiling::transform_inputs(int64_t block, Planes<const float> input, Range channels,
                              const PointMatrices& to) const {
  const Window window{shape_.rows.inputs, shape_.columns.inputs, shape_.rows.start, shape_.columns.start,
                      kWindowSide - kTileSide};
  transform(block, input, window, channels, winograd_kernels().transform_inputs, to);
}

void Tiling::transform_output_gradients(int64_t block, Planes<const float> gradient, Range channels,
                                        const PointMatrices& to) const {
  const Window window{shape_.rows.outputs, shape_.columns.outputs, 0, 0, 0};
  transform(block, gradient, window, channels, winograd_kernels().transform_output_gradients, to);
}

bool Tiling::restore_outputs(int64_t block, const PointMatrices& from, Range channels,
                             Matrix<const float> bias, Planes<float> output) const {
  const MatrixKernels<float>& kernels = matrix_kernels<float>();
  const int64_t lanes = kernels.lanes;
  const Patch patch = patches_[block];
  const TileGrid grid{patch.rows.count, patch.columns.count, patch.columns.count * kTileSide};
  const Range rows = clipped({patch.rows.first * kTileSide, grid.rows * kTileSide}, shape_.rows.outputs);
  const Range columns = clipped({patch.columns.first * kTileSide, grid.pitch}, shape_.columns.outputs);
  const Scratch<float> pixels(grid.rows * kTileSide * grid.pitch * lanes), biases(lanes);
  std::fill_n(biases.data(), lanes, 0.0F);
  for (int64_t image = 0; image < patch.images.count; ++image) {
    for (int64_t channel = 0; channel < channels.count; channel += lanes) {
      const int64_t count = std::min(lanes, channels.count - channel);
      if (bias.data)
        kernels.pack(1, count, bias.from(channels.first + channel, 0).transposed(), biases.data(), lanes);
      const Spectra sums = from.spectra(image * grid.rows * grid.columns, channel);
      if (!winograd_kernels().restore_outputs(sums, grid, biases.data(), pixels.data())) return false;
      const Matrix<float> plane = output.plane(patch.images.first + image, channels.first + channel);
      for (int64_t row = 0; row < rows.count; ++row)
        kernels.copy(count, columns.count, {&pixels[row * grid.pitch * lanes], 1, lanes},
                     {&plane(rows.first + row, columns.first), output.channel_stride, plane.column_stride});
    }
  }
  return true;
}

}  // namespace rushlight::cpu
