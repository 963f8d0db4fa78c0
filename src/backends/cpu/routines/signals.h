// The direct methods work on whole rows, which for a long signal would not fit in cache.
#pragma once

#include "backends/cpu/routines/correlation.h"
#include "base/small_vector.h"

namespace rushlight::cpu {

inline constexpr int64_t kFoldedRow = 512;

/// Some of a signal's outputs, as rows of an image. The rows of its input overlap.
struct Stretch {
  CorrelationShape shape;
  int64_t first_input = 0, first_output = 0;

  Planes<const float> of_input(Planes<const float> signal) const {
    return folded(signal, first_input, shape.columns.step);
  }
  template <class T>
  Planes<T> of_output(Planes<T> signal) const {
    return folded(signal, first_output, 1);
  }

 private:
  template <class T>
  static Planes<T> folded(Planes<T> signal, int64_t first, int64_t step) {
    signal.row_stride = kFoldedRow * step * signal.column_stride;
    return signal.from(0, 0, 0, first);
  }
};

/// The middle of a long signal, which meets no padding, and its ends. Nothing for any other shape.
inline SmallVector<Stretch, 3> stretches_of(const CorrelationShape& shape) {
  const Axis &rows = shape.rows, &all = shape.columns;
  if (rows.inputs != 1 || rows.outputs != 1 || rows.taps != 1 || rows.start != 0) return {};
  const int64_t reach = (all.taps - 1) * all.spacing + 1;
  const int64_t first = ceil_div(std::max<int64_t>(-all.start, 0), all.step);
  const int64_t end = std::min((all.inputs - all.start - reach + all.step) / all.step, all.outputs);
  const int64_t folds = (end - first) / kFoldedRow, last = first + folds * kFoldedRow;
  if (folds < 2) return {};
  Stretch middle{shape, all.start + first * all.step, first};
  middle.shape.rows = {folds, folds, 1};
  middle.shape.columns = {
      (kFoldedRow - 1) * all.step + reach, kFoldedRow, all.taps, all.step, 0, all.spacing};
  SmallVector<Stretch, 3> stretches{middle};
  for (const Range edge : {Range{0, first}, Range{last, all.outputs - last}}) {
    if (edge.count == 0) continue;
    stretches.push_back({shape, 0, edge.first});
    stretches.back().shape.columns = all.part(edge);
  }
  return stretches;
}

}  // namespace rushlight::cpu
