// The one operation beneath a convolution and its gradients.
#pragma once

#include "backends/cpu/routines/planes.h"

namespace rushlight::cpu {

/// Along one direction, output i is the sum over taps t of weight[t] * input[i * step + start + t * spacing].
/// Inputs outside [0, inputs) are zero.
struct Axis {
  int64_t inputs = 0, outputs = 0, taps = 0;
  int64_t step = 1, start = 0, spacing = 1;

  /// Some of the outputs.
  Axis part(Range some) const { return {inputs, some.count, taps, step, start + some.first * step, spacing}; }
};

struct CorrelationShape {
  int64_t images = 0, groups = 0;
  int64_t input_channels = 0, output_channels = 0;  // In each group.
  Axis rows, columns;

  int64_t taps() const { return rows.taps * columns.taps; }
  int64_t pixels() const { return rows.outputs * columns.outputs; }
  /// In the units of `threads_for`.
  double cost() const;
};

struct Correlation : CorrelationShape {
  Planes<const float> input, weights;
  int64_t weight_group_stride = 0;
  Planes<float> output;
  Matrix<const float> bias;  // One column, or absent.
};

// The direct methods. Every size must be positive.

void correlate_across_pixels(const Correlation& correlation);
void correlate_across_channels(const Correlation& correlation);

bool suits_spreading(const CorrelationShape& shape, Planes<const float> gradient,
                     Planes<const float> weights);
/// Adds the gradient of the input to `result`.
void spread_gradient(const CorrelationShape& shape, Planes<const float> gradient, Planes<const float> weights,
                     Planes<float> result);

/// Writes the contiguous gradient of the weights.
void correlate_for_weights(const CorrelationShape& shape, Planes<const float> input,
                           Planes<const float> gradient, float* result);

}  // namespace rushlight::cpu
