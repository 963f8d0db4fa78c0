#include "backends/cpu/routines/depthwise_kernels.h"

#include "backends/cpu/routines/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/routines/depthwise_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/routines/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

using Floats = Vector<float>;
constexpr int64_t kWidth = kLanes<float>;
constexpr int64_t kTapsTogether = 9;

void spread(const float* from, int64_t rows, int64_t columns, Matrix<float> to) {
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column, from += kWidth) store(load(from), &to(row, column));
}

void correlate_lanes(const LaneWindows& windows, const float* weights, const float* bias, float* results,
                     const Lookahead& next) {
  const auto [input, starts, outputs, taps, tap_count] = windows;
  Walk walk(next);
  const int64_t lines_each = ceil_div(walk.lines, ceil_div(outputs, kLaneOutputs));
  for (int64_t first = 0; first < outputs; first += kLaneOutputs) {
    walk.take(lines_each);
    const float* origins[kLaneOutputs];
    Floats sums[kLaneOutputs];
    // Past the end the last output is computed again.
    RUSHLIGHT_UNROLL(8)
    for (int64_t index = 0; index < kLaneOutputs; ++index) {
      origins[index] = input + starts[std::min(first + index, outputs - 1)];
      hide_from_optimizer(origins[index]);
      sums[index] = load(bias);
    }
    for (int64_t tap = 0; tap < tap_count; ++tap) {
      const Floats weight = load(weights + tap * kWidth);
      RUSHLIGHT_UNROLL(8)
      for (int64_t index = 0; index < kLaneOutputs; ++index)
        sums[index] = hn::MulAdd(weight, load(origins[index] + taps[tap]), sums[index]);
    }
    RUSHLIGHT_UNROLL(8)
    for (int64_t index = 0; index < kLaneOutputs; ++index)
      store(sums[index], results + (first + index) * kWidth);
  }
}

void add_weight_gradients(const LaneWindows& windows, const float* gradients, float* totals,
                          const Lookahead& next) {
  const auto [input, starts, outputs, taps, tap_count] = windows;
  Walk walk(next);
  const int64_t lines_each = ceil_div(walk.lines, outputs * ceil_div(tap_count, kTapsTogether));
  for (int64_t first = 0; first < tap_count; first += kTapsTogether) {
    const float* origins[kTapsTogether];
    Floats sums[kTapsTogether];
    RUSHLIGHT_UNROLL(9)
    for (int64_t index = 0; index < kTapsTogether; ++index) {
      origins[index] = input + taps[std::min(first + index, tap_count - 1)];
      hide_from_optimizer(origins[index]);
      sums[index] = splat(0.0F);
    }
    for (int64_t output = 0; output < outputs; ++output) {
      walk.take(lines_each);
      const Floats gradient = load(gradients + output * kWidth);
      RUSHLIGHT_UNROLL(9)
      for (int64_t index = 0; index < kTapsTogether; ++index)
        sums[index] = hn::MulAdd(gradient, load(origins[index] + starts[output]), sums[index]);
    }
    RUSHLIGHT_UNROLL(9)
    for (int64_t index = 0; index < kTapsTogether; ++index) {
      if (first + index >= tap_count) break;
      float* total = totals + (first + index) * kWidth;
      store(load(total) + sums[index], total);
    }
  }
}

}  // namespace

const DepthwiseKernels* depthwise_table() {
  static constexpr DepthwiseKernels kKernels = {spread, correlate_lanes, add_weight_gradients};
  return &kKernels;
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rushlight::cpu {

HWY_EXPORT(depthwise_table);

const DepthwiseKernels& depthwise_kernels() { return *HWY_DYNAMIC_DISPATCH(depthwise_table)(); }

}  // namespace rushlight::cpu
#endif
