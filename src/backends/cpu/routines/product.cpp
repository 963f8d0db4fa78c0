// Chooses a method for a product, and cuts the output into one block for each task. A block is complete and
// still in cache when its method returns.
#include "backends/cpu/routines/product.h"

#include <cstdlib>

#include "backends/cpu/routines/kernels.h"
#include "backends/cpu/routines/resources.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kMostDotRows = 24;
template <class B>
constexpr int64_t kMostStreamedRows = kIsHalf<B> ? 6 : 16;
constexpr int64_t kStreamedDepth = 16;
constexpr int64_t kPanelDepth = 384;
constexpr int64_t kDotDepth = 4096;
constexpr int64_t kFirstLevelBytes = 16 << 10;

template <class T>
constexpr int64_t kSize = sizeof(T);

/// Few rows against columns that lie along memory: b is read once, in place.
template <class T, class B>
void multiply_by_dots(const Product<T, B>& whole) {
  const MatrixKernels<T>& kernels = matrix_kernels<T>();
  for (int64_t first = 0; first < whole.depth; first += kDotDepth) {
    Product<T, B> p = whole.terms({first, std::min(kDotDepth, whole.depth - first)});
    if (p.a.column_stride == 1) {
      matrix_kernels<T, B>().multiply_by_dots(p);
      continue;
    }
    const int64_t stride = round_up(p.depth, kernels.lanes);
    const Scratch<T> packed(p.rows * stride);
    kernels.pack(p.rows, p.depth, p.a, packed.data(), stride);
    p.a = {packed.data(), stride};
    matrix_kernels<T, B>().multiply_by_dots(p);
  }
}

/// Runs `p` on a copy of b, which must fit one panel.
template <class T, class B>
void multiply_panel(Product<T, B> p, T* panel, const Lookahead& next) {
  const MatrixKernels<T, B>& kernels = matrix_kernels<T, B>();
  const int64_t stride = (p.columns + kernels.lanes - 1) & -kernels.lanes, done = kernels.packing_rows;
  if (p.b.column_stride == 1 && p.columns == kernels.panel_width && p.rows > done) {
    kernels.multiply_and_pack(p, panel);
    p = p.part({done, p.rows - done}, {0, p.columns});
  } else {
    kernels.pack(p.depth, p.columns, p.b, panel, stride);
  }
  matrix_kernels<T>().multiply(p.with_b({panel, stride}), next);
}

/// Read down its columns, a would bring in a cache line for every few elements, all in the same few sets.
template <class T, class B>
bool is_scattered(const Product<T, B>& p) {
  return std::abs(p.a.column_stride) > matrix_kernels<T>().panel_width && p.rows > kRowStep;
}

/// The general method: each panel of b is packed, and meets every row of a while the next is fetched.
/// The next product has `columns_after` more columns of the same b.
template <class T, class B>
void multiply_by_panels(const Product<T, B>& whole, int64_t columns_after = 0) {
  const MatrixKernels<T>& kernels = matrix_kernels<T>();
  const int64_t width = kernels.panel_width, panels = ceil_div(whole.columns, width);
  // A scattered a is packed if it meets several panels, and otherwise read a few columns at a time.
  const bool scattered = is_scattered(whole);
  const bool packs_a = scattered && panels > 1;
  const int64_t depth =
      even_piece(whole.depth, scattered && !packs_a ? 2 * kStreamedDepth : kPanelDepth, kernels.lanes);
  const int64_t steps = ceil_div(whole.depth, depth);
  const int64_t a_stride = depth + kernels.lanes;
  const Scratch<T> panel(depth * width), packed_a(packs_a ? whole.rows * a_stride : 0);
  for (int64_t step = 0; step < steps; ++step) {
    Product<T, B> p = whole.terms(piece(step, depth, whole.depth));
    if (packs_a) {
      kernels.pack(p.rows, p.depth, p.a, packed_a.data(), a_stride);
      p.a = {packed_a.data(), a_stride};
    }
    for (int64_t index = 0; index < panels; ++index) {
      const bool wraps = index + 1 == panels;
      const Range terms = piece(step + wraps, depth, whole.depth);
      const Range columns = piece(wraps ? 0 : index + 1, width, whole.columns);
      Lookahead next;
      if (terms.count > 0)
        next = lookahead_for(whole.b.from(terms.first, columns.first), terms.count, columns.count);
      else if (columns_after > 0)
        next = lookahead_for(whole.b.from(0, whole.columns), depth, std::min(width, columns_after));
      next.output_is_cold = true;
      multiply_panel(p.part({0, p.rows}, piece(index, width, p.columns)), panel.data(), next);
    }
  }
}

/// Rows of b that lie along memory are read in place: all at once if b is small, else a few at a time from
/// end to end, which is the order that hardware prefetches.
template <class T, class B>
void multiply_in_place(const Product<T, B>& whole) {
  const MatrixKernels<T>& kernels = matrix_kernels<T>();
  const int64_t ragged = whole.columns % kernels.lanes, columns = whole.columns - ragged;
  const bool streams =
      whole.columns > kernels.panel_width && whole.depth * whole.columns * kSize<T> > kFirstLevelBytes;
  const int64_t depth = streams ? kStreamedDepth : kPanelDepth;
  const Product<T, B> p = whole.part({0, whole.rows}, {0, columns});
  for (int64_t first = 0; first < p.depth && columns > 0; first += depth)
    matrix_kernels<T, B>().multiply(p.terms({first, std::min(depth, p.depth - first)}), {});
  if (ragged > 0) multiply_by_panels(whole.part({0, whole.rows}, {columns, ragged}));
}

enum class Method : uint8_t { Dots, InPlace, Panels };

template <class T, class B>
bool suits_dots(const Product<T, B>& p) {
  // Adding up the lanes of each result costs about as much as a depth of a few vectors.
  return p.b.row_stride == 1 && p.rows <= kMostDotRows && p.rows * 10 <= p.depth;
}

template <class T, class B>
Method method_for(const Product<T, B>& p) {
  if (suits_dots(p)) return Method::Dots;
  const bool small = !kIsHalf<B> && p.depth * std::abs(p.b.row_stride) * kSize<T> <= kFirstLevelBytes;
  const bool whole_vectors = p.columns % matrix_kernels<T>().lanes == 0;
  if (p.b.column_stride == 1 && (p.rows <= kMostStreamedRows<B> || (small && whole_vectors)))
    return Method::InPlace;
  return Method::Panels;
}

template <class T, class B>
void multiply_block(Product<T, B> p, Method method, int64_t columns_after = 0) {
  if (method == Method::Dots) return multiply_by_dots(p);
  if (p.addend.data && p.addend.column_stride != 1) {
    matrix_kernels<T>().copy(p.rows, p.columns, p.addend, p.c);
    p.addend = p.c;
  }
  method == Method::InPlace ? multiply_in_place(p) : multiply_by_panels(p, columns_after);
}

/// The stride of a dimension of size 1 means nothing; making it 1 opens the faster methods.
template <class T, class B>
Product<T, B> with_unit_strides(Product<T, B> p) {
  if (p.columns == 1) p.b.column_stride = p.c.column_stride = p.addend.column_stride = 1;
  return p;
}

template <class T, class B>
bool has_few_columns(const Product<T, B>& p) {
  return p.columns < p.rows && p.columns <= matrix_kernels<T>().lanes / 2;
}

/// With very few columns, the transposed product is the one that fills the vectors.
template <class T, class B>
bool is_better_transposed(const Product<T, B>& p) {
  if (!has_few_columns(p)) return false;
  return suits_dots(p.transposed()) || (p.columns == 1 && p.c.row_stride == 1 && p.a.row_stride == 1);
}

/// For these, choosing a method would take longer than the product does.
template <class T, class B>
bool multiply_if_tiny(const Product<T, B>& p) {
  constexpr int64_t kScalarSide = 4, kTinySide = 16;
  const int64_t side = std::max({p.rows, p.columns, p.depth});
  if (side <= kScalarSide) {
    for (int64_t row = 0; row < p.rows; ++row) {
      for (int64_t column = 0; column < p.columns; ++column) {
        T sum = 0;
        for (int64_t term = 0; term < p.depth; ++term) sum += p.a(row, term) * p.b(term, column);
        p.c(row, column) = p.addend.data ? sum + p.addend(row, column) : sum;
      }
    }
    return true;
  }
  if (side > kTinySide || (p.addend.data && p.addend.column_stride != 1)) return false;
  alignas(64) T panel[kTinySide * kTinySide];
  multiply_panel(p, panel, {});
  return true;
}

struct BlockSize {
  int64_t rows, columns;
};

/// The grid of blocks whose busiest thread finishes first. Every block packs its own part of b and fetches
/// its own rows of a, so square blocks do the least copying, and rows of a must fit in cache.
template <class T, class B>
BlockSize panel_block_size(const Product<T, B>& p, int64_t threads) {
  constexpr int64_t kPackingInRows = 20, kFetchingInColumns = 16;
  const int64_t width = matrix_kernels<T>().panel_width;
  const int64_t most_rows = kCacheBudgetBytes / kSize<T> / even_piece(p.depth, kPanelDepth);
  const int64_t fewest_bands = ceil_div(p.rows, most_rows);
  BlockSize best{};
  int64_t least_time = INT64_MAX;
  for (int64_t bands = fewest_bands; bands < fewest_bands + threads; ++bands) {
    const int64_t rows = ceil_div(p.rows, bands);
    for (const int64_t strips : {std::max<int64_t>(threads / bands, 1), ceil_div(threads, bands), threads}) {
      const int64_t columns = std::min(round_up(ceil_div(p.columns, strips), width), p.columns);
      const int64_t turns = ceil_div(bands * ceil_div(p.columns, columns), threads);
      const int64_t time = turns * (rows + kPackingInRows) * (columns + kFetchingInColumns);
      if (time >= least_time) continue;
      least_time = time;
      best = {rows, columns};
    }
  }
  return best;
}

template <class T, class B>
BlockSize block_size(const Product<T, B>& p, Method method, int64_t threads) {
  if (method == Method::Panels) return panel_block_size(p, threads);
  if (method == Method::InPlace && p.rows > kMostStreamedRows<B>)
    return {ceil_div(p.rows, threads), p.columns};
  // Streamed sums must stay in cache, but short runs of b would defeat prefetching.
  // Dots are cut finely so that idle threads can steal.
  constexpr int64_t kDotBlockElements = 1 << 18, kStreamedColumns = 2048;
  const int64_t most = method == Method::Dots ? kDotBlockElements / p.depth : kStreamedColumns;
  const int64_t blocks = round_up(ceil_div(p.columns, std::max<int64_t>(most, 1)), threads);
  return {p.rows, round_up(ceil_div(p.columns, blocks), matrix_kernels<T>().lanes)};
}

/// The columns of each task in a block. Spare tasks let a quick core help a slow one, and cost nothing as
/// long as each can read the block's rows of a from cache as they are.
template <class T, class B>
int64_t task_columns(const Product<T, B>& p, BlockSize block, Method method, int64_t threads) {
  constexpr int64_t kMostTasks = 8;
  if (method != Method::Panels || threads == 1 || is_scattered(p) ||
      block.rows * p.depth * kSize < T >> kCacheBudgetBytes)
    return block.columns;
  return round_up(ceil_div(block.columns, kMostTasks), matrix_kernels<T>().panel_width);
}

template <class T, class B>
void multiply_blocks(const Product<T, B>& p, Method method, int64_t threads) {
  const BlockSize size = block_size(p, method, threads);
  const int64_t strips = ceil_div(p.columns, size.columns), width = task_columns(p, size, method, threads);
  const int64_t tasks_each = ceil_div(size.columns, width);
  for_each_item(ceil_div(p.rows, size.rows) * strips * tasks_each, threads, [&](int64_t task) {
    const int64_t block = task / tasks_each;
    const Range strip = piece(block % strips, size.columns, p.columns),
                own = piece(task % tasks_each, width, strip.count);
    if (own.count <= 0) return;
    multiply_block(p.part(piece(block / strips, size.rows, p.rows), {strip.first + own.first, own.count}),
                   method, strip.count - own.end());
  });
}

}  // namespace

template <class T, class B>
void multiply(const Product<T, B>& product, int64_t threads) {
  if (product.rows == 0 || product.columns == 0) return;
  if (product.depth == 0) {
    const T zero = 0;
    const Matrix<const T> addend = product.addend.data ? product.addend : Matrix<const T>{&zero, 0, 0};
    return matrix_kernels<T>().copy(product.rows, product.columns, addend, product.c);
  }
  if (multiply_if_tiny(product)) return;
  Product<T, B> p = product;
  if constexpr (!kIsHalf<B>) {
    if (is_better_transposed(p)) p = p.transposed();
  } else if (has_few_columns(p)) {
    const Scratch<T> wide(p.columns * p.depth);
    matrix_kernels<T, B>().copy(p.columns, p.depth, p.b.transposed(), {wide.data(), p.depth});
    return multiply(p.with_b({wide.data(), 1, p.depth}), threads);
  }
  p = with_unit_strides(p);
  const Method method = method_for(p);
  if (threads == 1 && p.rows * (p.depth + p.columns) * kSize<T> <= kFirstLevelBytes * 4)
    return multiply_block(p, method);
  multiply_blocks(p, method, threads);
}

template void multiply(const Product<float>&, int64_t);
template void multiply(const Product<double>&, int64_t);
template void multiply(const Product<float, BFloat16>&, int64_t);
template void multiply(const Product<float, Float16>&, int64_t);

}  // namespace rushlight::cpu
