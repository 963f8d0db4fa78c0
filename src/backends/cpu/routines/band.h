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
  enum class Form : uint8_t {
    Phased,
    Dense,  // A phase for every column tap. It is larger, but leaves no unused outputs between rows.
    Plain,  // For readers of single elements: phases only where they leave out unread inputs.
  };

  Band(const Axis& rows, const Axis& columns, int64_t most_rows, Form form = Form::Phased);

  int64_t pitch() const { return pitch_; }
  int64_t channel_size() const {
    return std::ssize(rows_.phases) * std::ssize(columns_.phases) * phase_size_;
  }
  int64_t tap_offset(int64_t row_tap, int64_t column_tap) const;
  /// The offset of each tap of each of so many channels.
  void list_taps(int64_t channels, int64_t* offsets) const;
  /// The offset of each output in so many rows of bands that lie `band_size` apart.
  void list_outputs(int64_t bands, int64_t band_size, int64_t rows, int64_t* offsets) const;
  /// From the first output of so many rows to the last, the unused ones between rows included.
  int64_t span(int64_t rows) const { return (rows - 1) * pitch_ + columns_.axis.outputs; }

  /// Fills `channels.count * channel_size()` elements.
  void fill(float* band, Planes<const float> input, int64_t image, Range channels, Range output_rows) const;
  /// As `fill`, but leaves the padding as it is.
  void fill_inside(float* band, Planes<const float> input, int64_t image, Range channels,
                   Range output_rows) const;

 private:
  struct PhasedAxis {
    PhasedAxis(const Axis& whole, Form form);

    /// The positions in a phase at which some outputs start.
    Range starts(Range some) const { return {some.first * stretch, (some.count - 1) * stretch + 1}; }

    /// Of the first `count` elements of a phase, from element `first`, those that lie inside the input.
    Range inside(int64_t phase, int64_t first, int64_t count) const;

    Axis axis;
    int64_t stretch = 1;  // From one output to the next within a phase.
    Ints phases;          // The input position of each one's first element.
    Ints tap_phases, tap_shifts;
    int64_t reach = 0;  // The greatest shift.
  };

  PhasedAxis rows_, columns_;
  SmallVector<Range, 8> columns_inside_;  // For each column phase.
  int64_t pitch_ = 0, phase_size_ = 0;
};

}  // namespace rushlight::cpu
