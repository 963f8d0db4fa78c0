// The vector code beneath the routines. Each table is compiled for several instruction sets and chosen at
// run time; blocking and threading are plain C++ above it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/routines/matrix.h"
#include "base/element.h"

namespace rushlight::cpu {

/// A multiple of every register tile's height, so that blocks of this many rows leave no short tile.
inline constexpr int64_t kRowStep = 24;

/// Memory that will be needed next, to be fetched a little at a time during a product.
struct Lookahead {
  const void* start = nullptr;
  int64_t runs = 0, run_bytes = 0, stride_bytes = 0;
  bool output_is_cold = false;  // Whether the product's own output should be fetched first.
};

/// The memory of a matrix whose rows or columns are contiguous; otherwise nothing.
template <class T>
Lookahead lookahead_for(Matrix<T> matrix, int64_t rows, int64_t columns) {
  constexpr auto kSize = static_cast<int64_t>(sizeof(T));
  if (matrix.column_stride == 1) return {matrix.data, rows, columns * kSize, matrix.row_stride * kSize};
  if (matrix.row_stride == 1) return {matrix.data, columns, rows * kSize, matrix.column_stride * kSize};
  return {};
}

/// Where one term of every sum finds its factors, in elements from a's row and from b's column.
struct Term {
  int64_t a, b;
};

/// A product whose operands are found through tables, which is how a convolution becomes one:
/// c(i, j) = bias[i] + sum over terms of a[a_rows[i] + term.a] * b[term.b + j], added to c if `accumulate`.
struct IndexedProduct {
  int64_t rows = 0, columns = 0, depth = 0;
  const float* a = nullptr;
  const int64_t* a_rows = nullptr;
  const float* b = nullptr;
  const Term* terms = nullptr;
  int64_t b_ahead = 0;  // From where one term reads b to where a term soon after it will.
  Matrix<float> c;
  const float* bias = nullptr;
  bool accumulate = false;
  int64_t b_step = 0;  // From each term's b to the next, if that is always the same.
};

/// `B` is the type of a product's second operand, and of what is copied.
template <class T, class B = T>
struct MatrixKernels {
  int64_t lanes;
  int64_t panel_width;   // The columns of the widest register tile,
  int64_t packing_rows;  // and its rows.

  /// Needs unit column strides in b, c and the addend. Reads b's rows in whole vectors, past `columns`.
  void (*multiply)(const Product<T, B>& product, const Lookahead& next);
  /// Multiplies just one widest tile, and copies b to `panel` on the way, which then costs next to nothing.
  void (*multiply_and_pack)(const Product<T, B>& product, T* panel);
  /// Needs a and b to have unit strides along the depth, and reads nothing beyond them.
  void (*multiply_by_dots)(const Product<T, B>& product);
  void (*copy)(int64_t rows, int64_t columns, Matrix<const B> from, Matrix<T> to);
  /// Copies to rows `stride` apart, and fills the last vector of each with zeros.
  void (*pack)(int64_t rows, int64_t columns, Matrix<const B> from, T* to, int64_t stride);
};

template <class T, class B = T>
const MatrixKernels<T, B>& matrix_kernels();

/// Reads b in whole vectors, past `columns`. Needs a unit column stride in c.
void multiply_indexed(const IndexedProduct& product);

/// A block of attention scores with one row for each key and one lane for each query, so that softmax needs
/// no sums across lanes. Arrays with one element for each query are `width` long.
struct ScoreBlock {
  float* scores;
  int64_t keys;
  int64_t width;     // A whole number of vectors.
  int64_t diagonal;  // Key k is hidden from query q if k > q + diagonal.
};

struct SoftmaxKernels {
  /// `count` is a whole number of vectors.
  void (*scale)(float* values, int64_t count, float factor);
  /// The dot product of each column of `a` with the same column of `b`; rows are `width` long.
  void (*dot_columns)(const float* a, const float* b, int64_t rows, int64_t width, float* dots);
  /// Turns scores into weights relative to the new `peak`, and brings `total` and the `features` rows of
  /// `output` to that scale. `total` gains the block's weights.
  void (*fold_block)(const ScoreBlock& block, float* peak, float* total, float* output, int64_t features);
  /// Divides `output` by `total`, and leaves the log-sum-exp in `peak`.
  void (*finish)(int64_t width, float* peak, const float* total, float* output, int64_t features);
  /// Turns scores into probabilities, and their gradients into those of the scores before scaling.
  void (*differentiate)(const ScoreBlock& block, float* gradients, const float* log_sum_exp,
                        const float* expected_gradient, float scale);
  /// Turns one query's scores into probabilities, and returns their log-sum-exp. Writes whole vectors.
  float (*normalize_row)(float* scores, int64_t count);
};

const SoftmaxKernels& softmax_kernels();

}  // namespace rushlight::cpu
