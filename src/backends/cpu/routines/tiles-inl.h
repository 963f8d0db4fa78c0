// Products as sums of outer products: a's elements are broadcast, so a is read in place in any layout.
#if defined(RUSHLIGHT_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUSHLIGHT_TILES_INL_H
#undef RUSHLIGHT_TILES_INL_H
#else
#define RUSHLIGHT_TILES_INL_H
#endif

#include <array>
#include <utility>

#include "backends/cpu/routines/kernels.h"
#include "backends/cpu/routines/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

// The largest tile is 6 x 4 vectors with 32 registers, and 6 x 2 with 16. Narrower ones are taller.
inline constexpr int kTileVectors = kRegisters / 8;
inline constexpr int kTallestTile = RUSHLIGHT_TILE_HEIGHT(8);
inline constexpr int64_t kRowsAhead = 4;
constexpr int tile_rows(int64_t vectors) { return std::min(vectors == kTileVectors ? 6 : 8, kTallestTile); }

template <class T, int kRows, int kVectors>
struct Tile {
  Vector<T> sums[kRows][kVectors];
  const T* a_rows[kRows];

  HWY_INLINE void start_row(int row, const T* a_row, T initial) {
    hide_from_optimizer(a_row);
    a_rows[row] = a_row;
    RUSHLIGHT_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) sums[row][v] = splat(initial);
  }

  template <bool kCopies = false, class B>
  HWY_INLINE void add_term(int64_t a_offset, const B* b_row, T* copy = nullptr) {
    Vector<T> b[kVectors];
    RUSHLIGHT_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      b[v] = load(b_row + v * kLanes<T>);
      if constexpr (kCopies) store(b[v], copy + v * kLanes<T>);
    }
    RUSHLIGHT_UNROLL(8)
    for (int row = 0; row < kRows; ++row) {
      const Vector<T> a = splat(a_rows[row][a_offset]);
      RUSHLIGHT_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) sums[row][v] = hn::MulAdd(a, b[v], sums[row][v]);
    }
  }

  /// A wide panel of b does not fit the first-level cache. A narrow one does, and has no time to spare.
  template <class B>
  HWY_INLINE void prefetch_row(const B* b_row, int64_t distance) const {
    if constexpr (kVectors > 2) {
      const uintptr_t address = reinterpret_cast<uintptr_t>(b_row) + distance * sizeof(B);
      RUSHLIGHT_UNROLL(4)
      for (size_t byte = 0; byte < kVectors * kLanes<T> * sizeof(B); byte += 64)
        prefetch<CacheLevel::First>(address + byte);
    }
  }

  /// Writes at most `columns` of each row. Adding the addend last makes sums blocked.
  HWY_INLINE void finish(Matrix<const T> addend, Matrix<T> c, int64_t columns) {
    constexpr int kLast = kVectors - 1;
    const int64_t last_lanes = std::min(columns - kLast * kLanes<T>, kLanes<T>);
    if (addend.data) {
      RUSHLIGHT_UNROLL(8)
      for (int row = 0; row < kRows; ++row) {
        const T* from = addend.data + row * addend.row_stride;
        RUSHLIGHT_UNROLL(4)
        for (int v = 0; v < kLast; ++v) sums[row][v] += load(from + v * kLanes<T>);
        sums[row][kLast] += load_first(from + kLast * kLanes<T>, last_lanes);
      }
    }
    RUSHLIGHT_UNROLL(8)
    for (int row = 0; row < kRows; ++row) {
      T* to = c.data + row * c.row_stride;
      RUSHLIGHT_UNROLL(4)
      for (int v = 0; v < kLast; ++v) store(sums[row][v], to + v * kLanes<T>);
      store_first(sums[row][kLast], to + kLast * kLanes<T>, last_lanes);
    }
  }
};

template <class T, class B>
struct StridedTiles {
  using Element = T;
  // A half operand that meets more rows is packed, and each further tile would lengthen the build.
  static constexpr int kTallest = kIsHalf<B> ? std::min(kTallestTile, 3) : kTallestTile;
  const Product<T, B>& product;
  Walk next;
  bool output_is_cold;

  template <int kRows, int kVectors>
  void run(int64_t row, int64_t column) {
    constexpr int64_t kWidth = kVectors * kLanes<T>;
    const Product<T, B>& p = product;
    Tile<T, kRows, kVectors> tile;
    RUSHLIGHT_UNROLL(8)
    for (int r = 0; r < kRows; ++r) tile.start_row(r, &p.a(row + r, 0), 0);
    const int64_t a_step = p.a.column_stride, b_step = p.b.row_stride;
    const B* b = p.b.data + column;
    int64_t a_offset = 0, left = p.depth;
    const auto add_next_term = [&]() __attribute__((always_inline)) {
      tile.prefetch_row(b, kRowsAhead * b_step);
      tile.add_term(a_offset, b);
      a_offset += a_step;
      b += b_step;
      hide_from_optimizer(a_offset);
      hide_from_optimizer(b);
    };
    // Hardware prefetches a packed panel, and a core that is shared is short of issue slots.
    const auto add_four_packed_terms = [&]() __attribute__((always_inline)) {
      RUSHLIGHT_UNROLL(4)
      for (int term = 0; term < 4; ++term) {
        tile.add_term(a_offset, b + term * kWidth);
        a_offset += a_step;
        hide_from_optimizer(a_offset);
      }
      b += 4 * kWidth;
      hide_from_optimizer(b);
    };
    if constexpr (kRows >= 4 && kVectors > 1 && (kLanes < T >> 1)) {
      // Fetches this tile's part of c, and then some of what the caller needs next.
      Walk output(lookahead_for(p.c.from(row, column), output_is_cold ? kRows : 0, kWidth));
      const auto fetch_beside = [&](const auto& add_four_terms) __attribute__((always_inline)) {
        RUSHLIGHT_UNROLL(1)
        for (Walk* walk : {&output, &next}) {
          Walk in_registers = *walk;
          int64_t steps = std::min((walk->lines + 1) / 2, left / 4);
          walk->lines -= std::min(2 * steps, walk->lines);
          left -= 4 * steps;
          for (; steps > 0; --steps) {
            in_registers.step();
            in_registers.step();
            add_four_terms();
          }
          walk->address = in_registers.address;
          walk->run_end = in_registers.run_end;
        }
      };
      if (b_step == kWidth) {
        fetch_beside(add_four_packed_terms);
        for (; left >= 4; left -= 4) add_four_packed_terms();
      } else {
        fetch_beside([&]() __attribute__((always_inline)) {
          RUSHLIGHT_UNROLL(1)
          for (int pair = 0; pair < 2; ++pair) {
            add_next_term();
            add_next_term();
          }
        });
      }
    }
    for (; left > 0; --left) add_next_term();
    tile.finish(p.addend.from(row, column), p.c.from(row, column), p.columns - column);
  }
};

struct IndexedTiles {
  using Element = float;
  static constexpr int kTallest = kTallestTile;
  const IndexedProduct& product;

  template <int kRows, int kVectors>
  void run(int64_t row, int64_t column) {
    constexpr int64_t kWidth = kVectors * kLanes<float>;
    const IndexedProduct& p = product;
    Tile<float, kRows, kVectors> tile;
    RUSHLIGHT_UNROLL(8)
    for (int r = 0; r < kRows; ++r) tile.start_row(r, p.a + p.a_rows[row + r], p.bias ? p.bias[row + r] : 0);
    const float* b = p.b + column;
    const int64_t b_ahead = p.b_ahead;
    hide_from_optimizer(b);
    const Term *term = p.terms, *end = term + p.depth;
    const auto add_next_term = [&]() __attribute__((always_inline)) {
      const float* b_row = b + term->b;
      hide_from_optimizer(b_row);
      if (kRows >= 4) tile.prefetch_row(b_row, b_ahead);
      tile.add_term(term++->a, b_row);
    };
    if constexpr (kRows >= 4 && kVectors > 1 && (kLanes < float >> 1)) {
      // Rows of c are far apart, and stores that miss the cache complete one at a time.
      Walk output(lookahead_for(p.c.from(row, column), kRows, kWidth));
      for (int64_t lines = p.depth > output.lines ? output.lines : 0; lines > 0; --lines) {
        output.step();
        add_next_term();
      }
    }
    if (kRows >= 4 && kVectors > 1 && p.b_step == kWidth) {
      for (b += term == end ? 0 : term->b; end - term >= 2; term += 2, b += 2 * kWidth) {
        tile.add_term(term[0].a, b);
        tile.add_term(term[1].a, b + kWidth);
      }
      b = p.b + column;
    }
    while (term != end) add_next_term();
    tile.finish(p.accumulate ? p.c.from(row, column) : Matrix<float>{}, p.c.from(row, column),
                p.columns - column);
  }
};

/// The next piece of `left`. The last two share what remains, since a thin tile cannot keep the units busy.
constexpr int64_t next_extent(int64_t left, int64_t most) {
  return left <= most ? left : left < 2 * most ? (left + 1) / 2 : most;
}

template <class Tiles, int kRows, int kVectors>
void run_tile(Tiles& tiles, int64_t row, int64_t column) {
  if constexpr (kRows <= tile_rows(kVectors)) tiles.template run<kRows, kVectors>(row, column);
}

template <class Tiles, int... kShapes>
constexpr auto tile_table(std::integer_sequence<int, kShapes...>) {
  return std::array{&run_tile<Tiles, kShapes % Tiles::kTallest + 1, kShapes / Tiles::kTallest + 1>...};
}

template <class Tiles>
void cover_with_tiles(Tiles& tiles) {
  static constexpr auto kTable =
      tile_table<Tiles>(std::make_integer_sequence<int, kTileVectors * Tiles::kTallest>());
  constexpr int64_t kWidth = kLanes<typename Tiles::Element>;
  const int64_t all_rows = tiles.product.rows, all_vectors = ceil_div(tiles.product.columns, kWidth);
  for (int64_t vector = 0, vectors = 0; vector < all_vectors; vector += vectors) {
    vectors = next_extent(all_vectors - vector, kTileVectors);
    for (int64_t row = 0, rows = 0; row < all_rows; row += rows) {
      rows = next_extent(all_rows - row, std::min(tile_rows(vectors), Tiles::kTallest));
      kTable[(vectors - 1) * Tiles::kTallest + rows - 1](tiles, row, vector * kWidth);
    }
  }
}

template <class T, class B>
void multiply(const Product<T, B>& product, const Lookahead& next) {
  StridedTiles<T, B> tiles{product, Walk(next), next.output_is_cold};
  cover_with_tiles(tiles);
}

template <class T, class B>
void multiply_and_pack(const Product<T, B>& p, T* panel) {
  constexpr int kRows = tile_rows(kTileVectors);
  constexpr int64_t kWidth = kTileVectors * kLanes<T>, kRowsFarAhead = 24;
  Tile<T, kRows, kTileVectors> tile;
  RUSHLIGHT_UNROLL(8)
  for (int row = 0; row < kRows; ++row) tile.start_row(row, &p.a(row, 0), 0);
  const int64_t a_step = p.a.column_stride, b_step = p.b.row_stride;
  const B* b = p.b.data;
  for (int64_t left = p.depth, a_offset = 0; left > 0;
       --left, a_offset += a_step, b += b_step, panel += kWidth) {
    hide_from_optimizer(a_offset);
    const uintptr_t ahead = reinterpret_cast<uintptr_t>(b) + kRowsFarAhead * b_step * sizeof(B);
    RUSHLIGHT_UNROLL(4)
    for (size_t byte = 0; byte < kWidth * sizeof(B); byte += 64) prefetch(ahead + byte);
    tile.prefetch_row(b, kRowsAhead * b_step);
    tile.template add_term<true>(a_offset, b, panel);
  }
  tile.finish(p.addend, p.c, kWidth);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
