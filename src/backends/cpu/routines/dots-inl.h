// Products as dot products, which read a layer's [outputs, inputs] weights in place and waste no lanes
// on few rows.
#if defined(RUSHLIGHT_DOTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUSHLIGHT_DOTS_INL_H
#undef RUSHLIGHT_DOTS_INL_H
#else
#define RUSHLIGHT_DOTS_INL_H
#endif

#include "backends/cpu/routines/kernels.h"
#include "backends/cpu/routines/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

inline constexpr int kDotRows = RUSHLIGHT_TILE_HEIGHT(kRegisters == 32 ? 6 : 3);
inline constexpr int kDotColumns = 4;

/// Writes the sum of each vector's lanes, in whole vectors. Every round halves the lanes that a sum
/// occupies, and with them the number of vectors.
template <class T, int kCount, int64_t kLanesEach = kLanes<T>>
HWY_INLINE void sum_lanes(const Vector<T> (&vectors)[kCount], T* sums) {
  if constexpr (kLanesEach == 1) {
    RUSHLIGHT_UNROLL(24)
    for (int index = 0; index < kCount; ++index) store(vectors[index], sums + index * kLanes<T>);
  } else {
    Vector<T> folded[(kCount + 1) / 2];
    RUSHLIGHT_UNROLL(12)
    for (int index = 0; index < kCount; index += 2) {
      const Vector<T> first = vectors[index], second = vectors[index + 1 < kCount ? index + 1 : index];
      folded[index / 2] = even_lanes(first, second) + odd_lanes(first, second);
    }
    sum_lanes<T, (kCount + 1) / 2, kLanesEach / 2>(folded, sums);
  }
}

template <class T, class B, int kRows>
struct DotTile {
  Vector<T> sums[kRows * kDotColumns];
  const T* a_rows[kRows];
  const B* b_columns[kDotColumns];

  template <bool kWhole>
  HWY_INLINE void add_terms(int64_t offset, int64_t count) {
    Vector<T> a[kRows];
    RUSHLIGHT_UNROLL(6)
    for (int row = 0; row < kRows; ++row)
      a[row] = kWhole ? load(a_rows[row] + offset) : load_first(a_rows[row] + offset, count);
    RUSHLIGHT_UNROLL(4)
    for (int column = 0; column < kDotColumns; ++column) {
      const B* from = b_columns[column] + offset;
      const Vector<T> b = kWhole ? load(from) : load_first(from, count);
      RUSHLIGHT_UNROLL(6)
      for (int row = 0; row < kRows; ++row)
        sums[row * kDotColumns + column] = hn::MulAdd(a[row], b, sums[row * kDotColumns + column]);
    }
  }
};

/// `ahead` is the address of b's memory to fetch meanwhile; it advances by `pace` bytes for each vector.
template <class T, class B, int kRows>
void dot_tile(const Product<T, B>& p, int64_t row, int64_t column, uintptr_t ahead, int64_t pace) {
  const int64_t columns = std::min<int64_t>(p.columns - column, kDotColumns);
  DotTile<T, B, kRows> tile;
  RUSHLIGHT_UNROLL(24)
  for (int index = 0; index < kRows * kDotColumns; ++index) tile.sums[index] = splat(T{0});
  RUSHLIGHT_UNROLL(6)
  for (int r = 0; r < kRows; ++r) tile.a_rows[r] = &p.a(row + r, 0);
  // Past the edge the last column is computed again and dropped.
  RUSHLIGHT_UNROLL(4)
  for (int c = 0; c < kDotColumns; ++c)
    tile.b_columns[c] = &p.b(0, column + std::min<int64_t>(c, columns - 1));

  int64_t offset = 0;
  for (const int64_t whole = p.depth - p.depth % kLanes<T>; offset < whole;
       offset += kLanes<T>, ahead += pace) {
    if (pace > 0) {
      RUSHLIGHT_UNROLL(4)
      for (size_t byte = 0; byte < kDotColumns * kLanes<T> * sizeof(B); byte += 64) prefetch(ahead + byte);
    }
    tile.template add_terms<true>(offset, kLanes<T>);
  }
  if (offset < p.depth) tile.template add_terms<false>(offset, p.depth - offset);

  T sums[round_up(kRows * kDotColumns, kLanes<T>)];
  sum_lanes<T>(tile.sums, sums);
  if (columns == kDotColumns && p.c.column_stride == 1 && (!p.addend.data || p.addend.column_stride == 1)) {
    const hn::CappedTag<T, kDotColumns> narrow;
    for (int r = 0; r < kRows; ++r) {
      for (size_t c = 0; c < kDotColumns; c += hn::MaxLanes(narrow)) {
        auto sum = hn::LoadU(narrow, sums + r * kDotColumns + c);
        if (p.addend.data) sum += hn::LoadU(narrow, &p.addend(row + r, column) + c);
        hn::StoreU(sum, narrow, &p.c(row + r, column) + c);
      }
    }
    return;
  }
  for (int r = 0; r < kRows; ++r)
    for (int c = 0; c < columns; ++c)
      p.c(row + r, column + c) =
          sums[r * kDotColumns + c] + (p.addend.data ? p.addend(row + r, column + c) : 0);
}

template <class T, class B, int kRows = kDotRows>
HWY_INLINE void dot_tile_of(int64_t rows, const Product<T, B>& p, int64_t row, int64_t column,
                            uintptr_t ahead, int64_t pace) {
  if (rows == kRows) return dot_tile<T, B, kRows>(p, row, column, ahead, pace);
  if constexpr (kRows > 1) dot_tile_of<T, B, kRows - 1>(rows, p, row, column, ahead, pace);
}

template <class T, class B>
void multiply_by_dots(const Product<T, B>& p) {
  const int64_t tiles = ceil_div(p.rows, kDotRows), rows_each = tiles == 1 ? p.rows : ceil_div(p.rows, tiles);
  // The tiles that share some columns also share the fetching of the next ones, if those follow in memory.
  const int64_t pace =
      p.b.column_stride == p.depth ? ceil_div(kDotColumns * kLanes<T> * sizeof(B), tiles) : 0;
  constexpr int64_t kLeastDistance = 4096;
  const int64_t distance = std::max<int64_t>(kDotColumns * p.depth * sizeof(B), kLeastDistance);
  for (int64_t column = 0; column < p.columns; column += kDotColumns) {
    uintptr_t ahead = reinterpret_cast<uintptr_t>(&p.b(0, column)) + distance;
    for (int64_t row = 0; row < p.rows; row += rows_each, ahead += pace * (p.depth / kLanes<T>))
      dot_tile_of(std::min(rows_each, p.rows - row), p, row, column, ahead, pace);
  }
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
