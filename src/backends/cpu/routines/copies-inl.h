// Copies between layouts.
#if defined(RUSHLIGHT_COPIES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUSHLIGHT_COPIES_INL_H
#undef RUSHLIGHT_COPIES_INL_H
#else
#define RUSHLIGHT_COPIES_INL_H
#endif

#include "backends/cpu/routines/matrix.h"
#include "backends/cpu/routines/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

/// Each round rotates the bits of an element's position by one, until those of row and lane have swapped.
template <class T, int64_t kRounds = kLanes<T>>
HWY_INLINE void transpose(Vector<T> (&square)[kLanes<T>]) {
  if constexpr (kRounds > 1) {
    constexpr int kHalf = kLanes<T> / 2;
    Vector<T> next[kLanes<T>];
    RUSHLIGHT_UNROLL(8)
    for (int pair = 0; pair < kHalf; ++pair) {
      next[pair] = even_lanes(square[2 * pair], square[2 * pair + 1]);
      next[kHalf + pair] = odd_lanes(square[2 * pair], square[2 * pair + 1]);
    }
    RUSHLIGHT_UNROLL(16)
    for (int row = 0; row < kLanes<T>; ++row) square[row] = next[row];
    transpose<T, kRounds / 2>(square);
  }
}

/// Writes `rows` rows of `written` lanes from `columns` runs of the source; lanes past those are zero.
template <class T, class B>
HWY_INLINE void transpose_square(int64_t rows, int64_t columns, int64_t written, const B* from,
                                 int64_t from_stride, T* to, int64_t to_stride) {
  Vector<T> square[kLanes<T>];
  RUSHLIGHT_UNROLL(16)
  for (int column = 0; column < kLanes<T>; ++column)
    square[column] = column < columns ? load_first(from + column * from_stride, rows) : splat(T{0});
  transpose<T>(square);
  RUSHLIGHT_UNROLL(16)
  for (int row = 0; row < kLanes<T>; ++row)
    if (row < rows) store_first(square[row], to + row * to_stride, written);
}

template <class T, class B>
void copy_transposing(int64_t rows, int64_t columns, int64_t width, Matrix<const B> from, Matrix<T> to) {
  constexpr int64_t kSide = kLanes<T>;
  for (int64_t column = 0; column < columns; column += kSide) {
    for (int64_t row = 0; row < rows; row += kSide) {
      const B* source = from.data + column * from.column_stride + row;
      T* target = to.data + row * to.row_stride + column;
      if (row + kSide <= rows && column + kSide <= columns) {
        transpose_square(kSide, kSide, kSide, source, from.column_stride, target, to.row_stride);
      } else {
        transpose_square(std::min(rows - row, kSide), columns - column, std::min(width - column, kSide),
                         source, from.column_stride, target, to.row_stride);
      }
    }
  }
}

/// The first `count` of the elements `kStride` apart; the other lanes are zero.
template <int kStride, class T, class B>
HWY_INLINE Vector<T> load_spaced(const B* from, int64_t count) {
  if constexpr (kStride == 0) return hn::IfThenElseZero(first_lanes<T>(count), splat<T>(*from));
  if constexpr (kStride == 1) return load_first(from, count);
  const int64_t span = 2 * count - 1;
  if (span <= kLanes<T>) return even_lanes(load_first(from, span), splat(T{0}));
  return even_lanes(load(from), load_first(from + kLanes<T>, span - kLanes<T>));
}

template <int kStride, class T, class B>
void copy_rows(int64_t rows, int64_t columns, int64_t width, Matrix<const B> from, Matrix<T> to) {
  const int64_t last = (columns - 1) / kLanes<T> * kLanes<T>;
  for (int64_t row = 0; row < rows; ++row) {
    const B* source = from.data + row * from.row_stride;
    T* target = to.data + row * to.row_stride;
    for (int64_t column = 0; column < last; column += kLanes<T>)
      store(load_spaced<kStride, T>(source + column * kStride, kLanes<T>), target + column);
    store_first(load_spaced<kStride, T>(source + last * kStride, columns - last), target + last,
                width - last);
  }
}

/// Writes every other element, and leaves those between them untouched.
template <class T, class B>
void copy_spreading(int64_t rows, int64_t columns, Matrix<const B> from, Matrix<T> to) {
  constexpr int64_t kHalf = kLanes<T> / 2;
  using Index = hwy::MakeSigned<T>;
  const Vector<Index> lane = hn::Iota(kTag<Index>, 0);
  const auto sources = hn::IndicesFromVec(kTag<T>, hn::ShiftRight<1>(lane));
  const auto even = hn::RebindMask(kTag<T>, (lane & splat(Index{1})) == splat(Index{0}));
  for (int64_t column = 0; column < columns; column += kHalf) {
    const int64_t count = std::min(kHalf, columns - column);
    const auto written = hn::And(even, first_lanes<T>(2 * count));
    for (int64_t row = 0; row < rows; ++row)
      hn::BlendedStore(hn::TableLookupLanes(load_first(&from(row, column), count), sources), written, kTag<T>,
                       &to(row, column));
  }
}

/// Writes zeros from `columns` to `width`, which must end within the same vector.
template <class T, class B>
void copy_padding(int64_t rows, int64_t columns, int64_t width, Matrix<const B> from, Matrix<T> to) {
  if (rows == 0 || columns == 0) return;
  if (to.column_stride == 1) {
    if (from.column_stride == 1) return copy_rows<1>(rows, columns, width, from, to);
    if (from.column_stride == 0) return copy_rows<0>(rows, columns, width, from, to);
    if (from.row_stride == 1) return copy_transposing(rows, columns, width, from, to);
    if (from.column_stride == 2) return copy_rows<2>(rows, columns, width, from, to);
  }
  // Elsewhere a blended store also writes back what it skips, and AVX2's is slow on AMD's processors.
  if constexpr (HWY_TARGET == HWY_AVX3 && std::is_same_v<B, float>) {
    if (to.column_stride == 2 && from.column_stride == 1) return copy_spreading(rows, columns, from, to);
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) to(row, column) = from(row, column);
    for (int64_t column = columns; column < width; ++column) to(row, column) = 0;
  }
}

template <class T, class B>
void copy(int64_t rows, int64_t columns, Matrix<const B> from, Matrix<T> to) {
  if (to.column_stride != 1 && to.row_stride == 1)
    return copy_padding(columns, rows, rows, from.transposed(), to.transposed());
  copy_padding(rows, columns, columns, from, to);
}

template <class T, class B>
void pack(int64_t rows, int64_t columns, Matrix<const B> from, T* to, int64_t stride) {
  copy_padding<T, B>(rows, columns, round_up(columns, kLanes<T>), from, {to, stride});
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
