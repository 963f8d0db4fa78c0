#include <cmath>
#include <limits>

#include "backends/cpu/routines/kernels.h"
#include "backends/cpu/routines/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/routines/softmax_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/routines/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

using Floats = Vector<float>;
constexpr int64_t kWidth = kLanes<float>;
constexpr float kHidden = -std::numeric_limits<float>::infinity();

/// What to subtract from scores. While every score is hidden it is 0, so that the weights are 0 and not NaN.
HWY_INLINE Floats reference_for(Floats peak) { return hn::IfThenZeroElse(peak == splat(kHidden), peak); }

void hide_later_keys(const ScoreBlock& block) {
  for (int64_t key = std::max<int64_t>(block.diagonal + 1, 0); key < block.keys; ++key) {
    const int64_t hidden = std::min(key - block.diagonal, block.width);
    for (int64_t query = 0; query < hidden; query += kWidth) {
      float* at = block.scores + key * block.width + query;
      store(hn::IfThenElse(first_lanes<float>(std::min(hidden - query, kWidth)), splat(kHidden), load(at)),
            at);
    }
  }
}

void scale_rows(float* column, int64_t rows, int64_t stride, Floats factor) {
  for (int64_t row = 0; row < rows; ++row) store(load(column + row * stride) * factor, column + row * stride);
}

void scale(float* values, int64_t count, float factor) {
  scale_rows(values, count / kWidth, kWidth, splat(factor));
}

void dot_columns(const float* a, const float* b, int64_t rows, int64_t width, float* dots) {
  for (int64_t column = 0; column < width; column += kWidth) {
    Floats sum = splat(0.0F);
    for (int64_t at = column; at < rows * width; at += width)
      sum = hn::MulAdd(load(a + at), load(b + at), sum);
    store(sum, dots + column);
  }
}

void fold_block(const ScoreBlock& block, float* peak, float* total, float* output, int64_t features) {
  hide_later_keys(block);
  const int64_t keys = block.keys, width = block.width;
  for (int64_t query = 0; query < width; query += kWidth) {
    float* scores = block.scores + query;
    const Floats old_peak = load(peak + query);
    // Two chains, as one would wait on its own latency.
    Floats even_peak = old_peak, odd_peak = load(scores + (keys - 1) * width);
    for (int64_t key = 0; key + 1 < keys; key += 2) {
      even_peak = hn::Max(even_peak, load(scores + key * width));
      odd_peak = hn::Max(odd_peak, load(scores + (key + 1) * width));
    }
    const Floats new_peak = hn::Max(even_peak, odd_peak), reference = reference_for(new_peak);
    Floats sum = splat(0.0F);
    for (int64_t key = 0; key < keys; ++key) {
      const Floats weight = exp_or_zero(load(scores + key * width) - reference);
      store(weight, scores + key * width);
      sum += weight;
    }
    const Floats rescale = exp_or_zero(old_peak - reference);
    store(new_peak, peak + query);
    store(hn::MulAdd(load(total + query), rescale, sum), total + query);
    scale_rows(output + query, features, width, rescale);
  }
}

void finish(int64_t width, float* peak, const float* total, float* output, int64_t features) {
  for (int64_t query = 0; query < width; query += kWidth) {
    const Floats sum = load(total + query);
    scale_rows(output + query, features, width, hn::IfThenZeroElse(sum == splat(0.0F), splat(1.0F) / sum));
  }
  for (int64_t query = 0; query < width; ++query)
    peak[query] = total[query] == 0 ? 0 : peak[query] + std::log(total[query]);
}

void differentiate(const ScoreBlock& block, float* gradients, const float* log_sum_exp,
                   const float* expected_gradient, float scale) {
  hide_later_keys(block);
  float* scores = block.scores;
  const int64_t width = block.width, size = block.keys * width;
  for (int64_t query = 0; query < width; query += kWidth) {
    const Floats reference = load(log_sum_exp + query), expected = load(expected_gradient + query);
    for (int64_t at = query; at < size; at += width) {
      const Floats probability = exp_or_zero(load(scores + at) - reference);
      store(probability, scores + at);
      store(probability * ((load(gradients + at) - expected) * splat(scale)), gradients + at);
    }
  }
}

float normalize_row(float* scores, int64_t count) {
  const int64_t padded = round_up(count, kWidth);
  for (int64_t key = count; key < padded; ++key) scores[key] = kHidden;
  Floats peak = splat(kHidden), sum = splat(0.0F);
  for (int64_t key = 0; key < padded; key += kWidth) peak = hn::Max(peak, load(scores + key));
  const Floats reference = reference_for(hn::MaxOfLanes(kTag<float>, peak));
  for (int64_t key = 0; key < padded; key += kWidth) {
    const Floats weight = exp_or_zero(load(scores + key) - reference);
    store(weight, scores + key);
    sum += weight;
  }
  const float total = hn::GetLane(hn::SumOfLanes(kTag<float>, sum));
  if (total == 0) return 0;
  scale(scores, padded, 1 / total);
  return hn::GetLane(reference) + std::log(total);
}

}  // namespace

const SoftmaxKernels* softmax_table() {
  static constexpr SoftmaxKernels kKernels = {scale,  dot_columns,   fold_block,
                                              finish, differentiate, normalize_row};
  return &kKernels;
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rushlight::cpu {

HWY_EXPORT(softmax_table);

const SoftmaxKernels& softmax_kernels() { return *HWY_DYNAMIC_DISPATCH(softmax_table)(); }

}  // namespace rushlight::cpu
#endif
