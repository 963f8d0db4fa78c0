// Attention by tiles of 64 queries and 64 keys, whose scores never leave the block. A block gives up to 128
// columns of its results, so that any width fits.
#include "backends/gpu/product.h"
#include "backends/gpu/routines.h"

namespace rushlight::gpu {
namespace {

constexpr int64_t kAttentionTile = 64;
// With so few queries the scores are no larger than the keys, and a tile would be nearly empty.
constexpr int64_t kMostUntiledQueries = 4;

constexpr std::string_view kAttentionStart = R"(  typedef float real;
$DECLARATIONS  SHARED float weights[64 * 65];
  const idx tile = DIVIDE(BLOCK, chunks), item = DIVIDE(tile, tiles), batch = DIVIDE(item, heads), head = item - batch * heads;
  const idx first_out = (BLOCK - tile * chunks) * (16 * $WIDTH), first_own = (tile - item * tiles) * 64;
  const float scale = scales[0], lowest = rl_float(0xFF800000u);
#define AT(x, row, column) x[batch * x##_0 + head * x##_1 + (row) * x##_2 + (column) * x##_3]
#define IS_SEEN(query, key) (query < queries && key < keys && (!is_causal || key <= query))
#define SCORE(product, query, key) (has_mask ? product * scale + AT(mask, query, key) : product * scale)
)";
constexpr std::string_view kAttentionEnd = "#undef AT\n#undef IS_SEEN\n#undef SCORE\n";

// Between products, the left tile holds each thread's share of its rows' maxima or totals.
constexpr std::string_view kAttentionForward =
    R"(  float peaks[4] = {lowest, lowest, lowest, lowest}, totals[4] = {0}, sums[4][$WIDTH] = {{0}};
  const idx last = is_causal && first_own + 64 < keys ? first_own + 64 : keys;
  for (idx first_other = 0; first_other < last; first_other += 64) {
    const idx others = last - first_other < 64 ? last - first_other : 64;
    float scores[4][4] = {{0}};
$SCORES    UNROLL for (int i = 0; i < 4; ++i) {
      float peak = lowest;
      UNROLL for (int j = 0; j < 4; ++j) {
        const idx query = first_own + down * 4 + i, key = first_other + along + 16 * j;
        scores[i][j] = IS_SEEN(query, key) ? SCORE(scores[i][j], query, key) : lowest;
        peak = scores[i][j] > peak ? scores[i][j] : peak;
      }
      left_tile[(down * 4 + i) * 17 + along] = peak;
    }
    BARRIER;
    UNROLL for (int i = 0; i < 4; ++i) {
      float peak = peaks[i];
      for (int other = 0; other < 16; ++other) {
        const float theirs = left_tile[(down * 4 + i) * 17 + other];
        peak = theirs > peak ? theirs : peak;
      }
      const float base = peak == lowest ? 0 : peak, shrink = MATH32(exp)(peaks[i] - base);
      peaks[i] = peak;
      totals[i] *= shrink;
      UNROLL for (int j = 0; j < $WIDTH; ++j) sums[i][j] *= shrink;
      UNROLL for (int j = 0; j < 4; ++j) {
        const float weight = MATH32(exp)(scores[i][j] - base);
        totals[i] += weight;
        weights[(down * 4 + i) * 65 + along + 16 * j] = weight;
      }
    }
    BARRIER;
$SUMS  }
  UNROLL for (int i = 0; i < 4; ++i) left_tile[(down * 4 + i) * 17 + along] = totals[i];
  BARRIER;
  UNROLL for (int i = 0; i < 4; ++i) {
    const idx query = first_own + down * 4 + i;
    float total = 0;
    for (int other = 0; other < 16; ++other) total += left_tile[(down * 4 + i) * 17 + other];
    if (total == 0) total = 1;
    if (query < queries && first_out + along == 0) AT(log_sum, query, 0) = MATH32(log)(total) + (peaks[i] == lowest ? 0 : peaks[i]);
    UNROLL for (int j = 0; j < $WIDTH; ++j) {
      const idx column = first_out + along + 16 * j;
      if (query < queries && column < value_width) AT(out, query, column) = sums[i][j] / total;
    }
  }
)";

// A block owns some queries and gives their gradients, or else some keys and gives theirs and the values'.
constexpr std::string_view kAttentionBackward =
    R"(  float sums[4][$WIDTH] = {{0}}, value_sums[4][$WIDTH] = {{0}};
  const idx last = $OWNS_KEYS ? queries : is_causal && first_own + 64 < keys ? first_own + 64 : keys;
  for (idx first_other = $OWNS_KEYS && is_causal ? first_own : 0; first_other < last; first_other += 64) {
    const idx others = last - first_other < 64 ? last - first_other : 64;
    float scores[4][4] = {{0}}, slopes[4][4] = {{0}};
$SCORES$SLOPES    UNROLL for (int i = 0; i < 4; ++i) {
      UNROLL for (int j = 0; j < 4; ++j) {
        const idx own = first_own + down * 4 + i, other = first_other + along + 16 * j;
        const idx query = $OWNS_KEYS ? other : own, key = $OWNS_KEYS ? own : other;
        float weight = 0, slope = 0;
        if (IS_SEEN(query, key)) {
          weight = MATH32(exp)(SCORE(scores[i][j], query, key) - AT(log_sum, query, 0));
          slope = weight * (slopes[i][j] - AT(drift, query, 0)) * scale;
        }
        scores[i][j] = weight;
        weights[(down * 4 + i) * 65 + along + 16 * j] = slope;
      }
    }
    BARRIER;
$SUMS#if $OWNS_KEYS
    UNROLL for (int i = 0; i < 4; ++i)
      UNROLL for (int j = 0; j < 4; ++j) weights[(down * 4 + i) * 65 + along + 16 * j] = scores[i][j];
    BARRIER;
$VALUE_SUMS#endif
  }
  UNROLL for (int i = 0; i < 4; ++i) {
    UNROLL for (int j = 0; j < $WIDTH; ++j) {
      const idx own = first_own + down * 4 + i, column = first_out + along + 16 * j;
      if (own < ($OWNS_KEYS ? keys : queries) && column < key_width) AT(out, own, column) = sums[i][j];
#if $OWNS_KEYS
      if (own < keys && column < value_width) AT(value_out, own, column) = value_sums[i][j];
#endif
    }
  }
)";

/// Adds the products of rows of the block's own array with rows of the other.
std::string rows_by_rows(const char* sums, const char* own, const char* other, const char* width,
                         bool owns_keys) {
  const std::string left = fmt::format("value = AT({}, row, k);", own),
                    right = fmt::format("value = AT({}, column, k);", other);
  return tile_text({sums,
                    "0",
                    width,
                    {"first_own", owns_keys ? "keys" : "queries", left, "1"},
                    {"first_other", owns_keys ? "queries" : "keys", right, "1"}},
                   DType::Float32);
}

/// Adds the product of the tile of weights with the other's rows.
std::string weights_by_rows(const char* sums, const char* other, const char* other_width, int width) {
  const std::string right = fmt::format("value = AT({}, first_other + k, column);", other);
  return tile_text({sums,
                    "0",
                    "others",
                    {"0", "64", "value = weights[row * 65 + k];", "0"},
                    {"first_out", other_width, right, "0"},
                    4,
                    width},
                   DType::Float32);
}

struct AttentionOperands {
  AttentionOperands(Operands inputs, IntSpan attributes)
      : query(inputs[0]),
        key(inputs[1]),
        value(inputs[2]),
        scale(inputs[3]),
        mask(inputs.size() > 4 ? &inputs[4] : nullptr),
        is_causal(attributes[0] != 0) {}

  /// Launches blocks that each own a tile of `owned` rows, and give `columns` columns between them.
  template <class MakeBody>
  void launch(Recipe& recipe, const char* title, Arguments arguments, int64_t owned, int64_t columns,
              const MakeBody& make_body) const {
    const int width = columns <= kAttentionTile ? 4 : 8;
    const int64_t tiles = divided_up(owned, kAttentionTile),
                  chunks = std::max<int64_t>(divided_up(columns, int64_t{16} * width), 1);
    arguments.strided("queried", query);
    arguments.strided("keyed", key);
    arguments.strided("valued", value);
    arguments.strided("mask", mask ? *mask : query);
    arguments.input("scales", scale.at, scale.dtype);
    arguments.integer("has_mask", mask ? 1 : 0);
    arguments.integer("is_causal", is_causal ? 1 : 0);
    arguments.integer("queries", query.sizes[2]);
    arguments.integer("keys", key.sizes[2]);
    arguments.integer("key_width", key.sizes[3]);
    arguments.integer("value_width", value.sizes[3]);
    arguments.divisor("heads", query.sizes[1]);
    arguments.divisor("tiles", tiles);
    arguments.divisor("chunks", chunks);
    recipe.launch(title, std::to_string(width), query.sizes[0] * query.sizes[1] * tiles * chunks,
                  std::move(arguments), [&] {
                    return filled(
                        std::string(kAttentionStart).append(make_body(width)).append(kAttentionEnd),
                        {{"DECLARATIONS", tile_declarations(4, width)}, {"WIDTH", std::to_string(width)}});
                  });
  }

  const Operand &query, &key, &value, &scale;
  const Operand* mask;
  bool is_causal;
};

void attend_untiled(Recipe& recipe, const AttentionOperands& given, const Operand& out,
                    const Operand& log_sum) {
  using enum ScalarOp;
  const ScratchScope scope(recipe);
  const Ints sizes{out.sizes[0], out.sizes[1], out.sizes[2], given.key.sizes[2]};
  const Operand scores = recipe.scratch(DType::Float32, sizes);
  const Operand peaks = recipe.scratch(DType::Float32, log_sum.sizes),
                totals = recipe.scratch(DType::Float32, log_sum.sizes);
  add_matmul(recipe, scores, given.query, given.key.transposed());

  constexpr double kLowest = -std::numeric_limits<double>::infinity();
  const auto unless = [](NestBuilder::Term x, double odd, double instead) {
    return x.apply(Equal, x.like(odd)).choose(x.like(instead), x);
  };
  NestBuilder scaling(sizes), raising(sizes), dividing(sizes), ending(log_sum.sizes);
  auto score = scaling.load(scores) * scaling.load({given.scale.at, DType::Float32, Ints(4, 1), Ints(4, 0)});
  if (given.mask) score = score + scaling.load(*given.mask);
  if (given.is_causal) {
    const auto key = scaling.coordinate(3);
    score = key.apply(LessEqual, scaling.coordinate(2)).choose(score, score.like(kLowest));
  }
  scaling.store(scores, score);
  scaling.reduce(Max, 3, peaks, score);
  const auto raised = (raising.load(scores) - unless(raising.load(peaks), kLowest, 0)).apply(Exp);
  raising.store(scores, raised);
  raising.reduce(Add, 3, totals, raised);
  dividing.store(scores, dividing.load(scores) / unless(dividing.load(totals), 0, 1));
  ending.store(log_sum,
               unless(ending.load(totals), 0, 1).apply(Log) + unless(ending.load(peaks), kLowest, 0));
  std::vector<Nest> stages{scaling.nest, raising.nest, dividing.nest, ending.nest};
  for (Nest& stage : stages) stage.band = {0, 1, 2};
  add_nests(recipe, std::move(stages));
  add_matmul(recipe, out, scores, given.value);
}

}  // namespace

void attention(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes) {
  const AttentionOperands given(inputs, attributes);
  const int64_t queries = given.query.sizes[2];
  if (queries <= kMostUntiledQueries) return attend_untiled(recipe, given, outputs[0], outputs[1]);
  Arguments arguments;
  arguments.strided("out", outputs[0], true);
  arguments.strided("log_sum", outputs[1], true);
  given.launch(recipe, "attention", std::move(arguments), queries, given.value.sizes[3], [](int width) {
    return filled(kAttentionForward,
                  {{"SCORES", rows_by_rows("scores", "queried", "keyed", "key_width", false)},
                   {"SUMS", weights_by_rows("sums", "valued", "value_width", width)}});
  });
}

void attention_backward(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes) {
  const AttentionOperands given(inputs.subspan(3), attributes);
  const Operand &gradient = inputs[0], &log_sum = inputs[2];
  const ScratchScope scope(recipe);
  const Operand drift = recipe.scratch(DType::Float32, log_sum.sizes);
  NestBuilder drifting(gradient.sizes);
  const auto slope = drifting.load(gradient);
  drifting.reduce(ScalarOp::Add, 3, drift, slope * drifting.load(inputs[1]));
  drifting.add_to(recipe);

  for (const bool owns_keys : {false, true}) {
    const Operand& out = outputs[owns_keys ? 1 : 0];
    Arguments arguments;
    arguments.strided("gradient", gradient);
    arguments.strided("log_sum", log_sum);
    arguments.strided("drift", drift);
    arguments.strided("out", out, true);
    if (owns_keys) arguments.strided("value_out", outputs[2], true);
    const int64_t columns = std::max(out.sizes[3], owns_keys ? outputs[2].sizes[3] : 0);
    given.launch(recipe, "attention_backward", std::move(arguments), out.sizes[2], columns, [&](int width) {
      const char *own = owns_keys ? "keyed" : "queried", *other = owns_keys ? "queried" : "keyed";
      return filled(kAttentionBackward,
                    {{"OWNS_KEYS", owns_keys ? "1" : "0"},
                     {"SCORES", rows_by_rows("scores", own, other, "key_width", owns_keys)},
                     {"SLOPES", rows_by_rows("slopes", owns_keys ? "valued" : "gradient",
                                             owns_keys ? "gradient" : "valued", "value_width", owns_keys)},
                     {"SUMS", weights_by_rows("sums", other, "key_width", width)},
                     {"VALUE_SUMS", weights_by_rows("value_sums", "gradient", "value_width", width)}});
    });
  }
}

}  // namespace rushlight::gpu
