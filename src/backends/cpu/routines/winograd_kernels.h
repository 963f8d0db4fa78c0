// The transforms of Winograd's F(4 x 4, 3 x 3), which takes 36 multiplications for a tile of 16 outputs
// where the direct method takes 144. Channels lie across the lanes: each element below is one vector.
#pragma once

#include <cstdint>

#include "backends/cpu/routines/matrix.h"

namespace rushlight::cpu {

inline constexpr int64_t kTileSide = 4;
inline constexpr int64_t kWindowSide = 6;
inline constexpr int64_t kPoints = kWindowSide * kWindowSide;
inline constexpr int64_t kFilterTaps = 9;

/// Items in the transformed domain: a matrix with a row for each item and a column for each point.
using Spectra = Matrix<float>;

/// Tiles side by side, in an image whose rows are `pitch` vectors apart.
struct TileGrid {
  int64_t rows, columns, pitch;
};

struct WinogradKernels {
  /// Transforms the overlapping 6 x 6 windows.
  void (*transform_inputs)(const float* image, TileGrid grid, Spectra to);
  /// Transforms filters, whose taps are given in `Matrix{first, filter stride, tap stride}`.
  void (*transform_filters)(Matrix<const float> filters, int64_t count, Spectra to);
  /// Turns sums of products into tiles and adds `bias`. Returns whether every result is finite.
  bool (*restore_outputs)(Spectra from, TileGrid grid, const float* bias, float* image);

  /// The transposes of the last two, for the gradient of the filters.
  void (*transform_output_gradients)(const float* image, TileGrid grid, Spectra to);
  bool (*restore_filter_gradients)(Spectra from, int64_t count, Matrix<float> filters);
};

const WinogradKernels& winograd_kernels();

}  // namespace rushlight::cpu
