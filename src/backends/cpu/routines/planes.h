// Batches of images and of filters, and copies between their layouts.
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
  /// The part that starts at this element.
  Planes from(int64_t image, int64_t channel, int64_t row = 0, int64_t column = 0) const {
    return {&plane(image, channel)(row, column), image_stride, channel_stride, row_stride, column_stride};
  }
  /// Whether so many rows and columns of a plane are evenly spaced.
  bool is_one_line(int64_t rows, int64_t columns) const {
    return rows == 1 || row_stride == columns * column_stride;
  }
  operator Planes<const T>() const requires(!std::is_const_v<T>) {
    return {data, image_stride, channel_stride, row_stride, column_stride};
  }
};

// These copy from or to the first image.

void copy_planes(int64_t channels, int64_t rows, int64_t columns, Planes<const float> from, Planes<float> to);
/// To one row for each pixel, `stride` apart. Zeros fill the last vector of each.
void pack_pixels(int64_t channels, int64_t rows, int64_t columns, Planes<const float> from, float* to,
                 int64_t stride);
void unpack_pixels(int64_t channels, int64_t rows, int64_t columns, const float* from, int64_t stride,
                   Planes<float> to);

/// To one row for each tap of each input, `stride` apart, with a column for each output.
void pack_filters(int64_t outputs, int64_t inputs, int64_t rows, int64_t columns, Planes<const float> from,
                  float* to, int64_t stride);

}  // namespace rushlight::cpu
