#include "backends/cpu/routines/band.h"

namespace rushlight::cpu {

Band::PhasedAxis::PhasedAxis(const Axis& whole, Form form) : axis(whole) {
  if (form == Form::Plain && axis.taps >= axis.step) stretch = std::exchange(axis.step, 1);
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    reach = form == Form::Dense ? 0 : tap * axis.spacing / axis.step;
    const int64_t phase = axis.start + tap * axis.spacing - reach * axis.step;
    const int64_t index = std::find(phases.begin(), phases.end(), phase) - phases.begin();
    if (index == std::ssize(phases)) phases.push_back(phase);
    tap_phases.push_back(index);
    tap_shifts.push_back(reach);
  }
}

Range Band::PhasedAxis::inside(int64_t phase, int64_t first, int64_t count) const {
  const auto elements_before = [&](int64_t position) {
    return std::min(ceil_div(std::max<int64_t>(position - phase - first * axis.step, 0), axis.step), count);
  };
  const int64_t begin = elements_before(0);
  return {begin, elements_before(axis.inputs) - begin};
}

Band::Band(const Axis& rows, const Axis& columns, int64_t most_rows, Form form)
    : rows_(rows, form == Form::Dense ? Form::Phased : form), columns_(columns, form) {
  const int64_t width = columns_.starts({0, columns.outputs}).count + columns_.reach;
  int64_t shared_zeros = columns_.reach;
  for (const int64_t phase : columns_.phases) {
    const Range inside = columns_.inside(phase, 0, width);
    columns_inside_.push_back(inside);
    shared_zeros = std::min({shared_zeros, inside.first, width - inside.end()});
  }
  pitch_ = width - shared_zeros;
  phase_size_ = (rows_.starts({0, most_rows}).count + rows_.reach) * pitch_ + shared_zeros;
}

int64_t Band::tap_offset(int64_t row_tap, int64_t column_tap) const {
  const int64_t phase =
      rows_.tap_phases[row_tap] * std::ssize(columns_.phases) + columns_.tap_phases[column_tap];
  return phase * phase_size_ + rows_.tap_shifts[row_tap] * pitch_ + columns_.tap_shifts[column_tap];
}

void Band::list_taps(int64_t channels, int64_t* offsets) const {
  const int64_t taps = rows_.axis.taps * columns_.axis.taps, size = channel_size();
  for (int64_t row = 0; row < rows_.axis.taps; ++row)
    for (int64_t column = 0; column < columns_.axis.taps; ++column) *offsets++ = tap_offset(row, column);
  for (int64_t index = taps; index < channels * taps; ++index, ++offsets) *offsets = offsets[-taps] + size;
}

void Band::list_outputs(int64_t bands, int64_t band_size, int64_t rows, int64_t* offsets) const {
  for (int64_t band = 0; band < bands; ++band)
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < columns_.axis.outputs; ++column)
        *offsets++ = band * band_size + row * rows_.stretch * pitch_ + column * columns_.stretch;
}

void Band::fill(float* band, Planes<const float> input, int64_t image, Range channels,
                Range output_rows) const {
  std::fill_n(band, channels.count * channel_size(), 0.0F);
  fill_inside(band, input, image, channels, output_rows);
}

void Band::fill_inside(float* band, Planes<const float> input, int64_t image, Range channels,
                       Range output_rows) const {
  output_rows = rows_.starts(output_rows);
  const int64_t row_step = rows_.axis.step, column_step = columns_.axis.step, size = channel_size();
  for (const int64_t row_phase : rows_.phases) {
    const Range rows = rows_.inside(row_phase, output_rows.first, output_rows.count + rows_.reach);
    for (size_t index = 0; index < columns_.phases.size(); ++index) {
      const int64_t column_phase = columns_.phases[index];
      const Range columns = columns_inside_[index];
      float* to = band + rows.first * pitch_ + columns.first;
      band += phase_size_;
      if (rows.count == 0 || columns.count == 0) continue;
      const float* from =
          &input.plane(image, channels.first)(row_phase + (output_rows.first + rows.first) * row_step,
                                              column_phase + columns.first * column_step);
      copy_planes(
          channels.count, rows.count, columns.count,
          {from, 0, input.channel_stride, input.row_stride * row_step, input.column_stride * column_step},
          {to, 0, size, pitch_, 1});
    }
  }
}

}  // namespace rushlight::cpu
