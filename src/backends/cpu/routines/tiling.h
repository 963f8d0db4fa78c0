// Moves blocks of tiles between images and Winograd's transformed domain.
#pragma once

#include "backends/cpu/routines/correlation.h"
#include "backends/cpu/routines/kernels.h"
#include "backends/cpu/routines/patches.h"
#include "backends/cpu/routines/resources.h"
#include "backends/cpu/routines/winograd_kernels.h"

namespace rushlight::cpu {

/// One matrix for each of the 36 points, with a row for each tile or filter and a column for each channel.
struct PointMatrices {
  float* data;
  int64_t rows, stride;

  /// The extra cache line keeps an item's 36 points from all falling in the same cache set.
  int64_t point_stride() const { return (round_up(rows * stride, 16) | 16); }
  int64_t size() const { return kPoints * point_stride(); }
  Matrix<float> at(int64_t point) const { return {data + point * point_stride(), stride}; }
  Spectra spectra(int64_t row, int64_t column) const {
    return {data + row * stride + column, stride, point_stride()};
  }
};

class PointScratch : public PointMatrices {
 public:
  PointScratch(int64_t row_count, int64_t channels)
      : PointMatrices{nullptr, row_count, round_up(channels, matrix_kernels<float>().lanes)},
        memory_(size()) {
    data = memory_.data();
  }

 private:
  Scratch<float> memory_;
};

/// Cuts a correlation's output into blocks of tiles: several whole images, or a rectangle of one.
class Tiling {
 public:
  Tiling(const CorrelationShape& shape, int64_t most_tiles);

  int64_t blocks() const { return patches_.count(); }
  int64_t most_tiles() const { return patches_.largest(); }
  int64_t tiles_in(int64_t block) const { return patches_[block].size(); }

  /// The memory of a block's rows in some planes, if it is simple enough to describe. Empty past the last
  /// block.
  Lookahead lookahead(int64_t block, Planes<const float> planes, Range channels, bool is_input) const;

  void transform_inputs(int64_t block, Planes<const float> input, Range channels,
                        const PointMatrices& to) const;
  void transform_output_gradients(int64_t block, Planes<const float> gradient, Range channels,
                                  const PointMatrices& to) const;
  /// Returns whether every result is finite.
  bool restore_outputs(int64_t block, const PointMatrices& from, Range channels, Matrix<const float> bias,
                       Planes<float> output) const;

 private:
  /// How the pixels that a transform reads lie around the tiles.
  struct Window {
    int64_t rows, columns, first_row, first_column, overlap;
  };

  void transform(int64_t block, Planes<const float> planes, const Window& window, Range channels,
                 void (*kernel)(const float*, TileGrid, Spectra), const PointMatrices& to) const;

  const CorrelationShape& shape_;
  Patches patches_;  // Counted in tiles.
};

}  // namespace rushlight::cpu
