#pragma once

#include "backends/cpu/routines/correlation.h"
#include "base/small_vector.h"

namespace rushlight::cpu {

/// The layout of a padded copy of the input to some rows of output, in which every tap of a correlation is
/// a fixed offset: output (row, column) reads `tap_offset + row * pitch + column`.
///
/// With a step above 1, the input is split by position modulo the step into planes, called phases, so that
/// neighbouring outputs still read neighbouring elements. The zeros after one row are those before the next.
class Band {
 public:
  /// A dense band has a phase for every column tap. It is larger, but leaves no unused outputs between rows.
  Band(const Axis& rows, const Axis& columns, int64_t most_rows, bool dense = false);

  int64_t pitch() const { return pitch_; }
  int64_t channel_size() const {
    return std::ssize(rows_.phases) * std::ssize(columns_.phases) * phase_size_;
  }
  int64_t tap_offset(int64_t row_tap, int64_t column_tap) const;
  /// From the first output of so many rows to the last, the unused ones between rows included.
  int64_t span(int64_t rows) const { return (rows - 1) * pitch_ + columns_.axis.outputs; }

  /// Fills `channels.count * channel_size()` elements.
  void fill(float* band, Planes<const float> input, int64_t image, Range channels, Range output_rows) const;

 private:
  struct PhasedAxis {
    PhasedAxis(const Axis& whole, bool phase_for_each_tap);

    /// Of the first `count` elements of a phase, from element `first`, those that lie inside the input.
    Range inside(int64_t phase, int64_t first, int64_t count) const;

    Axis axis;
    Ints phases;  // The input position of each one's first element.
    Ints tap_phases, tap_shifts;
    int64_t reach = 0;  // The greatest shift.
  };

  PhasedAxis rows_, columns_;
  SmallVector<Range, 8> columns_inside_;  // For each column phase.
  int64_t pitch_ = 0, phase_size_ = 0;
};

}  // namespace rushlight::cpu
