#include "backends/cpu/routines/winograd_kernels.h"

#include "backends/cpu/routines/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/routines/winograd_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/routines/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

using Floats = Vector<float>;
constexpr int64_t kWidth = kLanes<float>;

// Polynomials are evaluated at 0, a, -a, b, -b and infinity. These points, nearly reciprocal and exact in
// binary, give a fraction of the rounding error of the usual 1 and 2.
constexpr float kA = 0.625F, kB = 1.5F, kA2 = kA * kA, kB2 = kB * kB;
// The denominators of Lagrange interpolation at 0, a and b, inverted.
constexpr float kAt0 = 1 / (kA2 * kB2), kAtA = 1 / (2 * kA2 * (kA2 - kB2)),
                kAtB = 1 / (2 * kB2 * (kB2 - kA2));

HWY_INLINE Floats plus(Floats x, float factor, Floats y) { return hn::MulAdd(splat(factor), y, x); }
HWY_INLINE Floats minus(Floats x, float factor, Floats y) { return hn::NegMulAdd(splat(factor), y, x); }
HWY_INLINE Floats times(float factor, Floats x) { return splat(factor) * x; }

// The transforms in one dimension.

struct InputTransform {
  static constexpr int kFrom = 6, kTo = 6;
  static HWY_INLINE void apply(const Floats (&x)[kFrom], Floats (&y)[kTo]) {
    const Floats even_a = minus(x[4], kB2, x[2]), odd_a = minus(x[3], kB2, x[1]);
    const Floats even_b = minus(x[4], kA2, x[2]), odd_b = minus(x[3], kA2, x[1]);
    y[0] = plus(minus(x[4], kA2 + kB2, x[2]), kA2 * kB2, x[0]);
    y[1] = plus(even_a, kA, odd_a);
    y[2] = minus(even_a, kA, odd_a);
    y[3] = plus(even_b, kB, odd_b);
    y[4] = minus(even_b, kB, odd_b);
    y[5] = plus(minus(x[5], kA2 + kB2, x[3]), kA2 * kB2, x[1]);
  }
};

struct FilterTransform {
  static constexpr int kFrom = 3, kTo = 6;
  static HWY_INLINE void apply(const Floats (&x)[kFrom], Floats (&y)[kTo]) {
    const Floats even_a = plus(times(kAtA, x[0]), kAtA * kA2, x[2]),
                 even_b = plus(times(kAtB, x[0]), kAtB * kB2, x[2]);
    y[0] = times(kAt0, x[0]);
    y[1] = plus(even_a, kAtA * kA, x[1]);
    y[2] = minus(even_a, kAtA * kA, x[1]);
    y[3] = plus(even_b, kAtB * kB, x[1]);
    y[4] = minus(even_b, kAtB * kB, x[1]);
    y[5] = x[2];
  }
};

struct OutputTransform {
  static constexpr int kFrom = 6, kTo = 4;
  static HWY_INLINE void apply(const Floats (&x)[kFrom], Floats (&y)[kTo]) {
    const Floats even_a = x[1] + x[2], odd_a = x[1] - x[2], even_b = x[3] + x[4], odd_b = x[3] - x[4];
    y[0] = x[0] + even_a + even_b;
    y[1] = plus(times(kA, odd_a), kB, odd_b);
    y[2] = plus(times(kA2, even_a), kB2, even_b);
    y[3] = plus(plus(x[5], kA * kA2, odd_a), kB * kB2, odd_b);
  }
};

struct OutputTransformTransposed {
  static constexpr int kFrom = 4, kTo = 6;
  static HWY_INLINE void apply(const Floats (&x)[kFrom], Floats (&y)[kTo]) {
    const Floats even_a = plus(x[0], kA2, x[2]), odd_a = plus(x[1], kA2, x[3]);
    const Floats even_b = plus(x[0], kB2, x[2]), odd_b = plus(x[1], kB2, x[3]);
    y[0] = x[0];
    y[1] = plus(even_a, kA, odd_a);
    y[2] = minus(even_a, kA, odd_a);
    y[3] = plus(even_b, kB, odd_b);
    y[4] = minus(even_b, kB, odd_b);
    y[5] = x[3];
  }
};

struct FilterTransformTransposed {
  static constexpr int kFrom = 6, kTo = 3;
  static HWY_INLINE void apply(const Floats (&x)[kFrom], Floats (&y)[kTo]) {
    const Floats even_a = x[1] + x[2], even_b = x[3] + x[4];
    y[0] = plus(plus(times(kAt0, x[0]), kAtA, even_a), kAtB, even_b);
    y[1] = plus(times(kAtA * kA, x[1] - x[2]), kAtB * kB, x[3] - x[4]);
    y[2] = plus(plus(x[5], kAtA * kA2, even_a), kAtB * kB2, even_b);
  }
};

/// Applies a transform down the columns and then along the rows of a square of vectors. `finish` sees each
/// result, and returns what to store.
template <class Transform, class Finish>
HWY_INLINE void transform_square(Matrix<const float> from, Matrix<float> to, Finish& finish) {
  constexpr int kFrom = Transform::kFrom, kTo = Transform::kTo;
  Floats halfway[kTo][kFrom], line[kFrom], result[kTo];
  RUSHLIGHT_UNROLL(6)
  for (int column = 0; column < kFrom; ++column) {
    RUSHLIGHT_UNROLL(6)
    for (int row = 0; row < kFrom; ++row)
      line[row] = load(from.data + row * from.row_stride + column * from.column_stride);
    Transform::apply(line, result);
    RUSHLIGHT_UNROLL(6)
    for (int row = 0; row < kTo; ++row) halfway[row][column] = result[row];
  }
  RUSHLIGHT_UNROLL(6)
  for (int row = 0; row < kTo; ++row) {
    Transform::apply(halfway[row], result);
    RUSHLIGHT_UNROLL(6)
    for (int column = 0; column < kTo; ++column)
      store(finish(result[column]), to.data + row * to.row_stride + column * to.column_stride);
  }
}

struct Unchanged {
  HWY_INLINE Floats operator()(Floats value) const { return value; }
};

/// Adds a bias, and sums all that it sees: the sum is finite only if every value is.
struct BiasAndCheck {
  Floats bias, sum;

  HWY_INLINE Floats operator()(Floats value) {
    sum += value;
    return value + bias;
  }
  HWY_INLINE bool all_finite() const { return hn::AllTrue(kTag<float>, sum - sum == splat(0.0F)); }
};

/// Row `item` of a matrix, seen as a square.
template <class T>
HWY_INLINE Matrix<T> square_of(Matrix<T> items, int64_t item, int64_t side) {
  return {items.data + item * items.row_stride, side * items.column_stride, items.column_stride};
}

template <class T>
HWY_INLINE Matrix<T> tile_of(T* image, TileGrid grid, int64_t row, int64_t column) {
  return {image + (row * grid.pitch + column) * kTileSide * kWidth, grid.pitch * kWidth, kWidth};
}

template <class Transform>
void transform_tiles(const float* image, TileGrid grid, Spectra to) {
  Unchanged unchanged;
  for (int64_t row = 0; row < grid.rows; ++row)
    for (int64_t column = 0; column < grid.columns; ++column)
      transform_square<Transform>(tile_of(image, grid, row, column),
                                  square_of(to, row * grid.columns + column, kWindowSide), unchanged);
}

void transform_filters(Matrix<const float> filters, int64_t count, Spectra to) {
  Unchanged unchanged;
  for (int64_t filter = 0; filter < count; ++filter)
    transform_square<FilterTransform>(square_of(filters, filter, 3), square_of(to, filter, kWindowSide),
                                      unchanged);
}

bool restore_outputs(Spectra from, TileGrid grid, const float* bias, float* image) {
  BiasAndCheck finish{load(bias), splat(0.0F)};
  for (int64_t row = 0; row < grid.rows; ++row)
    for (int64_t column = 0; column < grid.columns; ++column)
      transform_square<OutputTransform>(square_of(from, row * grid.columns + column, kWindowSide),
                                        tile_of(image, grid, row, column), finish);
  return finish.all_finite();
}

bool restore_filter_gradients(Spectra from, int64_t count, Matrix<float> filters) {
  BiasAndCheck finish{splat(0.0F), splat(0.0F)};
  for (int64_t filter = 0; filter < count; ++filter)
    transform_square<FilterTransformTransposed>(square_of(from, filter, kWindowSide),
                                                square_of(filters, filter, 3), finish);
  return finish.all_finite();
}

}  // namespace

const WinogradKernels* winograd_table() {
  static constexpr WinogradKernels kKernels = {transform_tiles<InputTransform>, transform_filters,
                                               restore_outputs, transform_tiles<OutputTransformTransposed>,
                                               restore_filter_gradients};
  return &kKernels;
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rushlight::cpu {

HWY_EXPORT(winograd_table);

const WinogradKernels& winograd_kernels() { return *HWY_DYNAMIC_DISPATCH(winograd_table)(); }

}  // namespace rushlight::cpu
#endif
