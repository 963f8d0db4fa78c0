// The one operation beneath a convolution and its gradients.
#pragma once

#include "backends/cpu/routines/matrix.h"

namespace rushlight::cpu {

/// Four dimensions: images, channels, rows and columns. In weights, the first two are outputs and inputs.
template <class T>
struct Planes {
  T* data = nullptr;
  int64_t image_stride = 0, channel_stride = 0, row_stride = 0, column_stride = 0;

  Matrix<T> plane(int64_t image, int64_t channel) const {
    return {data + image * image_stride + channel * channel_stride, row_stride, column_stride};
  }
  operator Planes<const T>() const requires(!std::is_const_v<T>) {
    return {data, image_stride, channel_stride, row_stride, column_stride};
  }
};

/// Copies the first image.
void copy_planes(int64_t channels, int64_t rows, int64_t columns, Planes<const float> from, Planes<float> to);

/// Along one direction, output i is the sum over taps t of weight[t] * input[i * step + start + t * spacing].
/// Inputs outside [0, inputs) are zero.
struct Axis {
  int64_t inputs = 0, outputs = 0, taps = 0;
  int64_t step = 1, start = 0, spacing = 1;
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

/// Every size must be positive.
void correlate(const Correlation& correlation);

/// Writes the contiguous gradient of the weights. Every size must be positive.
void correlate_for_weights(const CorrelationShape& shape, Planes<const float> input,
                           Planes<const float> gradient, float* result);

}  // namespace rushlight::cpu
