#include "backends/cpu/routines/planes.h"

#include "backends/cpu/routines/kernels.h"
#include "backends/cpu/routines/resources.h"

namespace rushlight::cpu {

void copy_planes(int64_t channels, int64_t rows, int64_t columns, Planes<const float> from,
                 Planes<float> to) {
  const auto copy = matrix_kernels<float>().copy;
  if (from.is_one_line(rows, columns) && to.is_one_line(rows, columns)) columns *= std::exchange(rows, 1);
  // Going across channels makes fewer calls when rows are few, and is a transposition when channels are last.
  constexpr int64_t kFewRows = 10;
  if (channels > 1 &&
      (from.channel_stride == 1 || to.channel_stride == 1 || (rows <= kFewRows && rows < channels))) {
    for (int64_t row = 0; row < rows; ++row)
      copy(channels, columns, {from.data + row * from.row_stride, from.channel_stride, from.column_stride},
           {to.data + row * to.row_stride, to.channel_stride, to.column_stride});
  } else {
    for (int64_t channel = 0; channel < channels; ++channel)
      copy(rows, columns, from.plane(0, channel), to.plane(0, channel));
  }
}

void pack_pixels(int64_t channels, int64_t rows, int64_t columns, Planes<const float> from, float* to,
                 int64_t stride) {
  const auto pack = matrix_kernels<float>().pack;
  if (from.is_one_line(rows, columns)) columns *= std::exchange(rows, 1);
  for (int64_t row = 0; row < rows; ++row)
    pack(columns, channels, {from.data + row * from.row_stride, from.column_stride, from.channel_stride},
         to + row * columns * stride, stride);
}

void unpack_pixels(int64_t channels, int64_t rows, int64_t columns, const float* from, int64_t stride,
                   Planes<float> to) {
  if (to.column_stride == 1 || to.channel_stride == 1)
    return copy_planes(channels, rows, columns, {from, 0, 1, columns * stride, stride}, to);
  const Scratch<float> memory(channels * rows * columns);
  const Planes<float> dense{memory.data(), 0, rows * columns, columns, 1};
  unpack_pixels(channels, rows, columns, from, stride, dense);
  copy_planes(channels, rows, columns, dense, to);
}

void pack_filters(int64_t outputs, int64_t inputs, int64_t rows, int64_t columns, Planes<const float> from,
                  float* to, int64_t stride) {
  const auto pack = matrix_kernels<float>().pack;
  const int64_t taps = rows * columns;
  const int64_t tap_stride = taps == 1      ? from.channel_stride
                             : columns == 1 ? from.row_stride
                                            : from.column_stride;
  const bool taps_in_line = columns == 1 || from.is_one_line(rows, columns);
  if (taps_in_line && from.channel_stride == taps * tap_stride)
    return pack(inputs * taps, outputs, {from.data, tap_stride, from.image_stride}, to, stride);
  for (int64_t input = 0; input < inputs; ++input, to += taps * stride) {
    const Matrix<const float> filter = from.plane(0, input);
    if (taps_in_line && tap_stride == -1) {
      // A gradient's filters are reversed, but only a forward read is a transposition.
      pack(taps, outputs, {filter.data - (taps - 1), 1, from.image_stride}, to + (taps - 1) * stride,
           -stride);
      continue;
    }
    for (int64_t row = 0; row < rows; ++row)
      pack(columns, outputs, {&filter(row, 0), filter.column_stride, from.image_stride},
           to + row * columns * stride, stride);
  }
}

}  // namespace rushlight::cpu
