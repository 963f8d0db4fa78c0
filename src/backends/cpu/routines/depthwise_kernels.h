// Correlations in which each pixel is a vector of channels, and each lane has its own filter.
#pragma once

#include "backends/cpu/routines/kernels.h"

namespace rushlight::cpu {

/// Results are written this many at a time.
inline constexpr int64_t kLaneOutputs = 8;

/// Output i reads the vectors at `input + starts[i] + taps[t]`.
struct LaneWindows {
  const float* input;
  const int64_t* starts;
  int64_t outputs;
  const int64_t* taps;
  int64_t tap_count;
};

struct DepthwiseKernels {
  /// Copies consecutive vectors to a grid.
  void (*spread)(const float* from, int64_t rows, int64_t columns, Matrix<float> to);
  /// `weights` has a vector for each tap.
  void (*correlate)(const LaneWindows& windows, const float* weights, const float* bias, float* results,
                    const Lookahead& next);
  /// `gradients` has a vector for each output, and `sums` one for each tap.
  void (*add_weight_gradients)(const LaneWindows& windows, const float* gradients, float* sums,
                               const Lookahead& next);
};

const DepthwiseKernels& depthwise_kernels();

}  // namespace rushlight::cpu
