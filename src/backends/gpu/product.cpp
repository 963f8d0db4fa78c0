#include "backends/gpu/product.h"

#include "backends/gpu/nest.h"

namespace rushlight::gpu {
namespace {

constexpr int kTileSide = 16, kTilePadding = 4;

constexpr std::string_view kStageFactor = R"(    UNROLL for (int turn = 0; turn < $EACH; ++turn) {
      const int slot = THREAD + 256 * turn;
      const int deep = $IS_DEEP ? slot & 15 : slot / (16 * $EACH), side = $IS_DEEP ? slot >> 4 : slot % (16 * $EACH);
      const idx k = first_k + deep, $LINE = $FIRST + side;
      real value = 0;
      if (k < $END && $LINE < $LIMIT) { $LOAD }
      $TILE[deep * (16 * $EACH + 4) + side] = value;
    }
)";

constexpr std::string_view kTileLoop = R"(  for (idx first_k = $BEGIN; first_k < $END; first_k += 16) {
$FACTORS    BARRIER;
    UNROLL for (int deep = 0; deep < 16; ++deep) {
      real lefts[$HEIGHT], rights[$WIDTH];
      UNROLL for (int i = 0; i < $HEIGHT; ++i) lefts[i] = left_tile[deep * (16 * $HEIGHT + 4) + down * $HEIGHT + i];
      UNROLL for (int j = 0; j < $WIDTH; ++j) rights[j] = right_tile[deep * (16 * $WIDTH + 4) + along + 16 * j];
      UNROLL for (int i = 0; i < $HEIGHT; ++i)
        UNROLL for (int j = 0; j < $WIDTH; ++j) $SUMS[i][j] = $FMA(lefts[i], rights[j], $SUMS[i][j]);
    }
    BARRIER;
  }
)";

constexpr std::string_view kTiledProduct = R"(  typedef $REAL real;
$DECLARATIONS  const idx band = DIVIDE(BLOCK, across), sheet = DIVIDE(band, bands), item = DIVIDE(sheet, parts);
  const idx first_column = (BLOCK - band * across) * (16 * $SIDE), first_row = (band - sheet * bands) * (16 * $SIDE);
  const idx part = sheet - item * parts, begin = part * run, end = begin + run < depth ? begin + run : depth;
  $SETUP
  real sums[$SIDE][$SIDE] = {{0}};
$TILES  UNROLL for (int i = 0; i < $SIDE; ++i) {
    UNROLL for (int j = 0; j < $SIDE; ++j) {
      const idx row = first_row + down * $SIDE + i, column = first_column + along + 16 * j;
      if (row < rows && column < columns) out[part * count + $PLACE] = sums[i][j] + (part == 0 ? $ADDEND : 0);
    }
  }
)";

/// For products too thin for tiles: a team of neighbouring threads takes each element.
constexpr std::string_view kThinProduct = R"(  typedef $REAL real;
  SHARED real totals[256];
  const int team = 1 << team_shift, lane = THREAD & (team - 1);
  const idx task = BLOCK * (256 >> team_shift) + (THREAD >> team_shift);
  const idx line = DIVIDE(task, columns), sheet = DIVIDE(line, rows), item = DIVIDE(sheet, parts);
  const idx column = task - line * columns, row = line - sheet * rows, part = sheet - item * parts;
  const idx begin = part * run, end = item >= items ? 0 : begin + run < depth ? begin + run : depth;
  $SETUP
  real sum = 0;
  for (idx k = begin + lane; k < end; k += team) {
    real value = 0;
    { $LEFT }
    const real factor = value;
    value = 0;
    { $RIGHT }
    sum = $FMA(factor, value, sum);
  }
  totals[THREAD] = sum;
  BARRIER;
  if (lane == 0 && item < items) {
    for (int other = 1; other < team; ++other) sum += totals[THREAD + other];
    out[part * count + $PLACE] = sum + (part == 0 ? $ADDEND : 0);
  }
)";

std::string fma_text(DType dtype) { return fmt::format("MATH{}(fma)", 8 * item_size(dtype)); }

std::string product_body(const Product& product, DType dtype, int side) {
  const TileStep step{"sums",
                      "begin",
                      "end",
                      {"first_row", "rows", product.left, product.left_is_deep},
                      {"first_column", "columns", product.right, product.right_is_deep},
                      side,
                      side};
  return filled(side == 0 ? kThinProduct : kTiledProduct, {{"REAL", type_text(dtype)},
                                                           {"DECLARATIONS", tile_declarations(side, side)},
                                                           {"TILES", tile_text(step, dtype)},
                                                           {"SIDE", std::to_string(side)},
                                                           {"SETUP", product.setup},
                                                           {"LEFT", product.left},
                                                           {"RIGHT", product.right},
                                                           {"FMA", fma_text(dtype)},
                                                           {"PLACE", product.place},
                                                           {"ADDEND", product.addend}});
}

/// Into how many runs to cut the sums, when there is `work` for a device that wants `wanted`.
int64_t parts_for(int64_t depth, int64_t shortest_run, int64_t work, int64_t wanted, int64_t count) {
  constexpr int64_t kRunsInAccurateSum = 64, kMostPartialSums = int64_t{1} << 24;
  const int64_t for_speed = std::min(wanted / work, depth / shortest_run);
  const int64_t for_accuracy =
      std::min(depth / (kRunsInAccurateSum * shortest_run), kMostPartialSums / count);
  return std::max({for_speed, for_accuracy, int64_t{1}});
}

}  // namespace

std::string tile_declarations(int most_height, int most_width) {
  return fmt::format(
      "  SHARED real left_tile[{}];\n  SHARED real right_tile[{}];\n  const int down = THREAD >> 4, along = "
      "THREAD & 15;\n",
      kTileSide * (kTileSide * most_height + kTilePadding),
      kTileSide * (kTileSide * most_width + kTilePadding));
}

std::string tile_text(const TileStep& step, DType dtype) {
  const std::string height = std::to_string(step.height), width = std::to_string(step.width);
  const auto staged = [](const TileStep::Factor& factor, const std::string& each, const char* line,
                         const char* tile) {
    return filled(kStageFactor, {{"EACH", each},
                                 {"IS_DEEP", factor.is_deep},
                                 {"LINE", line},
                                 {"FIRST", factor.first},
                                 {"LIMIT", factor.end},
                                 {"LOAD", factor.load},
                                 {"TILE", tile}});
  };
  return filled(kTileLoop, {{"FACTORS", staged(step.left, height, "row", "left_tile") +
                                            staged(step.right, width, "column", "right_tile")},
                            {"BEGIN", step.begin},
                            {"END", step.end},
                            {"HEIGHT", height},
                            {"WIDTH", width},
                            {"SUMS", step.sums},
                            {"FMA", fma_text(dtype)}});
}

void add_product(Recipe& recipe, Product product, const Operand& output) {
  constexpr int64_t kMostThinSide = 6, kShortestTiledRun = 64, kShortestThinRun = 32, kLargestTeam = 32;
  const int64_t count = output.count(), units = recipe.choices.compute_units;
  if (count == 0) return;
  const int64_t rows = product.rows, columns = product.columns, depth = product.depth;
  Arguments& arguments = product.arguments;
  int side = 0;
  int64_t parts = 1, step = kTileSide, blocks = 0;
  if (std::min(rows, columns) <= kMostThinSide) {
    const auto team = static_cast<int64_t>(
        product.runs_deep ? std::bit_floor<uint64_t>(std::clamp<int64_t>(depth / 4, 1, kLargestTeam)) : 1);
    parts = parts_for(depth, kShortestThinRun * team, count * team, recipe.choices.busy_threads(), count);
    step = team;
    blocks = divided_up(count * parts * team, kThreads);
    arguments.integer("team_shift", std::countr_zero<uint64_t>(team));
    arguments.integer("items", product.items);
  } else {
    const auto tiles_of = [&](int64_t each) {
      return product.items * divided_up(rows, kTileSide * each) * divided_up(columns, kTileSide * each);
    };
    // Larger tiles load less, but need enough work to fill the device, and would not fit with float64.
    constexpr int64_t kFewestLargeTiles = 128;
    const bool is_large = output.dtype == DType::Float32 && std::min(rows, columns) >= 8 * kTileSide &&
                          tiles_of(8) >= std::max(units, kFewestLargeTiles);
    side = is_large ? 8 : 4;
    parts = parts_for(depth, kShortestTiledRun, tiles_of(side), 2 * units, count);
    blocks = tiles_of(side) * parts;
    arguments.divisor("across", divided_up(columns, int64_t{kTileSide} * side));
    arguments.divisor("bands", divided_up(rows, int64_t{kTileSide} * side));
  }
  const ScratchScope scope(recipe);
  const Address sums = parts == 1 ? output.at : recipe.scratch(output.dtype, Ints{parts, count}).at;
  arguments.output("out", sums, output.dtype);
  arguments.divisor("rows", rows);
  arguments.divisor("columns", columns);
  arguments.divisor("parts", parts);
  arguments.integer("depth", depth);
  arguments.integer("run", divided_up(depth, parts * step) * step);
  arguments.integer("count", count);
  arguments.reach(parts * count);
  recipe.launch(product.title, std::to_string(side) + product.addend, blocks, std::move(arguments),
                [&] { return product_body(product, output.dtype, side); });
  if (parts > 1) add_fold(recipe, ScalarOp::Add, output.dtype, output.at, sums, parts, count);
}

}  // namespace rushlight::gpu
