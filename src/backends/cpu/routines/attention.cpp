// Attention, a block of queries against a block of keys at a time. Queries lie across the lanes, so only they
// are packed; keys and values are broadcast from where they are, whatever their strides.
#include <limits>

#include "backends/cpu/routines/kernels.h"
#include "backends/cpu/routines/product.h"
#include "backends/cpu/routines/resources.h"
#include "backends/cpu/routines/routines.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kKeyBlock = 96;
// With so few queries most lanes would idle, so each is taken alone with the keys across the lanes.
constexpr int64_t kMostLoneQueries = 3;

/// The matrix of one head, counting heads through the whole batch.
template <class T = const float>
Matrix<T> head_of(const Array& array, int64_t head) {
  const int64_t heads = array.sizes[1];
  T* data = static_cast<T*>(array.data) + head / heads * array.strides[0] + head % heads * array.strides[1];
  return {data, array.strides[2], array.sizes[3] == 1 ? 1 : array.strides[3]};
}

/// What the forward and backward passes share. Made from (q, k, v, scale, optional mask).
struct Attention {
  const Array &q, &k, &v;
  const Array* mask;
  float scale;
  bool causal;
  int64_t heads = q.sizes[0] * q.sizes[1], queries = q.sizes[2], keys = k.sizes[2];
  int64_t features = q.sizes[3], value_features = v.sizes[3];
  const MatrixKernels<float>& kernels = matrix_kernels<float>();
  const SoftmaxKernels& softmax = softmax_kernels();

  Attention(Arrays inputs, IntSpan attributes)
      : q(inputs[0]),
        k(inputs[1]),
        v(inputs[2]),
        mask(inputs.size() > 4 ? &inputs[4] : nullptr),
        scale(*static_cast<const float*>(inputs[3].data)),
        causal(attributes[0] != 0) {}

  int64_t threads() const {
    const double rows = static_cast<double>(queries) + kElementCost, exponential = 40;
    return threads_for(rows * static_cast<double>(heads * keys) *
                       (static_cast<double>(features + value_features) + exponential));
  }

  /// Narrower blocks skip more of a short causal triangle.
  int64_t query_block() const {
    const int64_t widest = std::max<int64_t>(kernels.panel_width, 16);
    return even_piece(queries, causal && queries <= 2 * widest ? std::max<int64_t>(widest / 2, 16) : widest,
                      kernels.lanes);
  }

  int64_t keys_seen_by(Range rows) const { return causal ? std::min(keys, rows.end()) : keys; }
};

/// Some queries of one head, scaled and transposed, and room for their scores.
class QueryBlock {
 public:
  QueryBlock(const Attention& attention, int64_t head, Range rows)
      : attention_(attention),
        head_(head),
        rows_(rows),
        width_(round_up(rows.count, attention.kernels.lanes)),
        queries_(attention.features * width_),
        scores_(kKeyBlock * width_) {
    pack_transposed(attention.q, queries_.data());
    attention.softmax.scale(queries_.data(), attention.features * width_, attention.scale);
  }

  int64_t width() const { return width_; }

  /// Copies this block's rows of `array` into columns.
  void pack_transposed(const Array& array, float* to) const {
    const Matrix<const float> from = head_of(array, head_).from(rows_.first, 0);
    attention_.kernels.pack(array.sizes[3], rows_.count, from.transposed(), to, width_);
  }

  void unpack_transposed(const float* from, const Array& array) const {
    attention_.kernels.copy(rows_.count, array.sizes[3], {from, 1, width_},
                            head_of<float>(array, head_).from(rows_.first, 0));
  }

  /// result [rows, width] = a [rows, depth] @ b [depth, width], added to the result if `accumulate`.
  void multiply(int64_t rows, int64_t depth, Matrix<const float> a, const float* b, float* result,
                bool accumulate) const {
    attention_.kernels.multiply(
        {rows, width_, depth, a, {b, width_}, {result, width_}, {accumulate ? result : nullptr, width_}}, {});
  }

  /// Calls `visit(key_range, scores)` for each block of keys that some query sees.
  template <class Visit>
  void for_each_key_block(const Visit& visit) const {
    const int64_t seen = attention_.keys_seen_by(rows_), block = even_piece(seen, kKeyBlock);
    for (int64_t index = 0; index * block < seen; ++index) {
      const Range keys = piece(index, block, seen);
      if (attention_.mask) {
        const Matrix<const float> mask = head_of(*attention_.mask, head_).from(rows_.first, keys.first);
        attention_.kernels.pack(keys.count, rows_.count, mask.transposed(), scores_.data(), width_);
      }
      multiply(keys.count, attention_.features, head_of(attention_.k, head_).from(keys.first, 0),
               queries_.data(), scores_.data(), attention_.mask != nullptr);
      visit(keys, ScoreBlock{scores_.data(), keys.count, width_,
                             attention_.causal ? rows_.first - keys.first : keys.count});
    }
  }

 private:
  const Attention& attention_;
  int64_t head_;
  Range rows_;
  int64_t width_;
  Scratch<float> queries_, scores_;
};

void attend_block(const Attention& attention, int64_t head, Range rows, Arrays outputs) {
  const QueryBlock block(attention, head, rows);
  const int64_t width = block.width(), features = attention.value_features;
  const Scratch<float> peak(width), total(width), output(features * width);
  std::fill_n(peak.data(), width, -std::numeric_limits<float>::infinity());
  std::fill_n(total.data(), width, 0.0F);
  if (attention.keys == 0) std::fill_n(output.data(), features * width, 0.0F);
  const Matrix<const float> values = head_of(attention.v, head);
  block.for_each_key_block([&](Range keys, const ScoreBlock& scores) {
    const bool continues = keys.first > 0;
    attention.softmax.fold_block(scores, peak.data(), total.data(), output.data(), continues ? features : 0);
    block.multiply(features, keys.count, values.from(keys.first, 0).transposed(), scores.scores,
                   output.data(), continues);
  });
  attention.softmax.finish(width, peak.data(), total.data(), output.data(), features);
  block.unpack_transposed(output.data(), outputs[0]);
  const Matrix<float> log_sum_exp = head_of<float>(outputs[1], head);
  for (int64_t row = 0; row < rows.count; ++row) log_sum_exp(rows.first + row, 0) = peak[row];
}

void attend_lone_query(const Attention& attention, int64_t head, int64_t row, Arrays outputs) {
  const int64_t keys = attention.keys_seen_by({row, 1}),
                padded_features = round_up(attention.features, attention.kernels.lanes);
  const Scratch<float> query(padded_features), scores(round_up(keys, attention.kernels.lanes));
  attention.kernels.pack(1, attention.features, head_of(attention.q, head).from(row, 0), query.data(), 0);
  attention.softmax.scale(query.data(), padded_features, attention.scale);
  const Matrix<const float> mask =
      attention.mask ? head_of(*attention.mask, head).from(row, 0) : Matrix<const float>{};
  multiply<float, float>({1,
                          keys,
                          attention.features,
                          {query.data()},
                          head_of(attention.k, head).transposed(),
                          {scores.data()},
                          mask},
                         1);
  head_of<float>(outputs[1], head)(row, 0) = attention.softmax.normalize_row(scores.data(), keys);
  multiply<float, float>({1,
                          attention.value_features,
                          keys,
                          {scores.data()},
                          head_of(attention.v, head),
                          head_of<float>(outputs[0], head).from(row, 0)},
                         1);
}

/// Where the gradients of one head's keys and values are summed.
struct KeyGradients {
  Matrix<float> keys, values;
};

/// Writes these queries' gradient, and adds their terms to `sums`.
void differentiate_block(const Attention& attention, Arrays inputs, int64_t head, Range rows,
                         const Array& query_gradient, const KeyGradients& sums) {
  const Array &gradient = inputs[0], &output = inputs[1];
  const MatrixKernels<float>& kernels = attention.kernels;
  const QueryBlock block(attention, head, rows);
  const int64_t width = block.width(), features = attention.features,
                value_features = attention.value_features;

  const Scratch<float> gradient_columns(value_features * width), expected(width), log_sum_exp(width);
  block.pack_transposed(gradient, gradient_columns.data());
  block.pack_transposed(inputs[2], log_sum_exp.data());
  {
    const Scratch<float> output_columns(value_features * width);
    block.pack_transposed(output, output_columns.data());
    attention.softmax.dot_columns(gradient_columns.data(), output_columns.data(), value_features, width,
                                  expected.data());
  }
  const int64_t query_stride = round_up(features, kernels.lanes),
                gradient_stride = round_up(value_features, kernels.lanes);
  const Scratch<float> query_rows(rows.count * query_stride), gradient_rows(rows.count * gradient_stride);
  kernels.pack(rows.count, features, head_of(attention.q, head).from(rows.first, 0), query_rows.data(),
               query_stride);
  kernels.pack(rows.count, value_features, head_of(gradient, head).from(rows.first, 0), gradient_rows.data(),
               gradient_stride);

  const Scratch<float> score_gradients(kKeyBlock * width), result(features * width);
  if (attention.keys == 0) std::fill_n(result.data(), features * width, 0.0F);
  block.for_each_key_block([&](Range keys, const ScoreBlock& scores) {
    block.multiply(keys.count, value_features, head_of(attention.v, head).from(keys.first, 0),
                   gradient_columns.data(), score_gradients.data(), false);
    attention.softmax.differentiate(scores, score_gradients.data(), log_sum_exp.data(), expected.data(),
                                    attention.scale);
    const Matrix<float> value_sums = sums.values.from(keys.first, 0),
                        key_sums = sums.keys.from(keys.first, 0);
    kernels.multiply({keys.count,
                      value_features,
                      rows.count,
                      {scores.scores, width},
                      {gradient_rows.data(), gradient_stride},
                      value_sums,
                      value_sums},
                     {});
    kernels.multiply({keys.count,
                      features,
                      rows.count,
                      {score_gradients.data(), width},
                      {query_rows.data(), query_stride},
                      key_sums,
                      key_sums},
                     {});
    block.multiply(features, keys.count, head_of(attention.k, head).from(keys.first, 0).transposed(),
                   score_gradients.data(), result.data(), keys.first > 0);
  });
  block.unpack_transposed(result.data(), query_gradient);
}

void fill_with_zeros(const Attention& attention, int64_t columns, Matrix<float> matrix) {
  const float zero = 0;
  attention.kernels.copy(attention.keys, columns, {&zero, 0, 0}, matrix);
}

void add_to(Matrix<float> sum, Matrix<float> term, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column) sum(row, column) += term(row, column);
}

}  // namespace

void attention(Arrays inputs, Arrays outputs, IntSpan attributes) {
  const Attention attention(inputs, attributes);
  const bool lone = attention.queries <= kMostLoneQueries;
  const int64_t block = lone ? 1 : attention.query_block(), blocks = ceil_div(attention.queries, block);
  for_each_item(attention.heads * blocks, attention.threads(), [&](int64_t item) {
    const int64_t head = item / blocks, index = item % blocks;
    lone ? attend_lone_query(attention, head, index, outputs)
         : attend_block(attention, head, piece(index, block, attention.queries), outputs);
  });
}

void attention_backward(Arrays inputs, Arrays outputs, IntSpan attributes) {
  const Attention attention(inputs.subspan(3), attributes);
  if (attention.heads == 0) return;
  const int64_t block = attention.query_block(), blocks = ceil_div(attention.queries, block),
                threads = attention.threads();
  // With too few heads to go round, each head's queries are dealt into parts that sum separately.
  const int64_t parts = std::max<int64_t>(std::min(parts_to_share(attention.heads, threads), blocks), 1);
  const int64_t stride = attention.features + attention.value_features, part_size = attention.keys * stride;
  const Allocation partial_sums(attention.heads * (parts - 1) * part_size * sizeof(float));
  const auto sums_of = [&](int64_t head, int64_t part) -> KeyGradients {
    if (part == 0) return {head_of<float>(outputs[1], head), head_of<float>(outputs[2], head)};
    float* data = partial_sums.data<float>() + (head * (parts - 1) + part - 1) * part_size;
    return {{data, stride}, {data + attention.features, stride}};
  };

  for_each_item(attention.heads * parts, threads, [&](int64_t item) {
    const int64_t head = item / parts, part = item % parts;
    const KeyGradients sums = sums_of(head, part);
    fill_with_zeros(attention, attention.features, sums.keys);
    fill_with_zeros(attention, attention.value_features, sums.values);
    for (int64_t index = part; index < blocks; index += parts)
      differentiate_block(attention, inputs, head, piece(index, block, attention.queries), outputs[0], sums);
  });
  if (parts == 1) return;
  for_each_item(attention.heads, threads, [&](int64_t head) {
    const KeyGradients total = sums_of(head, 0);
    for (int64_t part = 1; part < parts; ++part) {
      add_to(total.keys, sums_of(head, part).keys, attention.keys, attention.features);
      add_to(total.values, sums_of(head, part).values, attention.keys, attention.value_features);
    }
  });
}

}  // namespace rushlight::cpu
