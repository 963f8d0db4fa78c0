// Strided views that the routines pass among themselves.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

namespace rushlight::cpu {

constexpr int64_t ceil_div(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t round_up(int64_t value, int64_t step) { return ceil_div(value, step) * step; }

/// The length of equal pieces, none much longer than `limit`, that cover `total`; a multiple of `step`.
constexpr int64_t even_piece(int64_t total, int64_t limit, int64_t step = 1) {
  total = std::max<int64_t>(total, 1);

  return round_up(ceil_div(total, ceil_div(total, std::max(limit, step))), step);
}

struct Range {
  int64_t first = 0, count = 0;

  int64_t end() const { return first + count; }
};

/// Piece number `index` when `total` is cut into pieces of `length`.
constexpr Range piece(int64_t index, int64_t length, int64_t total) {
  return {index * length, std::min(length, total - index * length)};
}

template <class T>
struct Matrix {
  T* data = nullptr;
  int64_t row_stride = 0, column_stride = 1;

  T& operator()(int64_t row, int64_t column) const { return data[row * row_stride + column * column_stride]; }
  /// The part that starts at this element. An absent matrix stays absent.
  Matrix from(int64_t row, int64_t column) const {
    return {data ? &(*this)(row, column) : nullptr, row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
  operator Matrix<const T>() const requires(!std::is_const_v<T>) { return {data, row_stride, column_stride}; }
};

/// c = a @ b + addend. The addend may be absent, or c itself. `B` is `T`, or a half type.
template <class T, class B = T>
struct Product {
  int64_t rows = 0, columns = 0, depth = 0;
  Matrix<const T> a;
  Matrix<const B> b;
  Matrix<T> c;
  Matrix<const T> addend;

  Product part(Range row_range, Range column_range) const {
    const int64_t row = row_range.first, column = column_range.first;
    return {row_range.count,     column_range.count,      depth, a.from(row, 0), b.from(0, column),
            c.from(row, column), addend.from(row, column)};
  }
  /// Some of the terms of each sum, added to those before them.
  Product terms(Range range) const {
    const Matrix<const T> earlier = range.first == 0 ? addend : c;
    return {rows, columns, range.count, a.from(0, range.first), b.from(range.first, 0), c, earlier};
  }
  /// The same product, with its second operand in another place.
  Product<T> with_b(Matrix<const T> copy) const { return {rows, columns, depth, a, copy, c, addend}; }
  Product transposed() const {
    return {columns, rows, depth, b.transposed(), a.transposed(), c.transposed(), addend.transposed()};
  }
};

}  // namespace rushlight::cpu
