// Sums of products, whose factors are given as source text. Matrix products and convolutions are both such.
#pragma once

#include "backends/gpu/recipe.h"

namespace rushlight::gpu {

/// A block is 16 x 16 threads. Thread (down, along) holds rows `down * height + i` and columns `along + 16 *
/// j`.
struct TileStep {
  struct Factor {
    std::string_view first, end;  // The tile's first row or column, and where they end.
    std::string_view load;        // Sets `value` from `k`, and `row` or `column`.
    std::string_view is_deep;     // Whether neighbouring threads should load along k.
  };

  std::string_view sums, begin, end;
  Factor left, right;
  int height = 4, width = 4;
};

/// Declares what `tile_text` needs, for elements of the type `real`.
std::string tile_declarations(int most_height, int most_width);
/// Adds the products over k to `sums`. All threads must reach it. It ends with a barrier, if it does
/// anything.
std::string tile_text(const TileStep& step, DType dtype);

struct Product {
  const char* title;
  int64_t items, rows, columns, depth;
  Arguments arguments;
  /// `setup` has `item`. The loads are as in TileStep. `place` and `addend` have `row` and `column`.
  std::string setup, left, right, place, addend;
  std::string_view left_is_deep, right_is_deep;
  /// Whether the larger factor lies along k in memory.
  bool runs_deep;
};

/// `output` must be dense. `place` is an index into it.
void add_product(Recipe& recipe, Product product, const Operand& output);

}  // namespace rushlight::gpu
