// Scaled dot-product attention.
#include "ops/dropout.h"
#include "ops/matmul.h"
#include "ops/softmax.h"

namespace rushlight {
namespace {

/// Operands of one dtype, as [batch, heads, rows, columns]. The mask is additive, or none.
struct Attention {
  Value query, key, value, scale, mask;
  bool causal = false;

  /// Reads the inputs and the attribute of a call; `first` points at the query.
  static Attention from(const Value* first, const Ints& attributes) {
    return {first[0], first[1], first[2], first[3], first[4], attributes[0] != 0};
  }
  Values inputs() const { return {query, key, value, scale, mask}; }

  Value scores() const {
    Value result = matrix_product(query, transposed(key)) * scale;
    if (mask) result = result + mask;
    return causal ? where(iota(key.size(2)) <= unsqueeze(iota(query.size(2)), 1), result, -kInfinity)
                  : result;
  }

  /// The softmax of the scores, and their log-sum-exp. A row that sees nothing gives zeros for both.
  Values weights() const {
    const Value all = scores(), peak = finite_peak(all, {3}), raised = exp(all - peak);
    const Value total = sum(raised, {3}), divisor = where(equal(total, 0), 1, total);
    return {raised / divisor, log(divisor) + peak};
  }

  Value score_gradient(Value weights, Value gradient, Value output) const {
    return weights * (matrix_product(gradient, transposed(value)) - sum(gradient * output, {3}));
  }
};

Values define_attention_backward(const Values& inputs, const Ints& attributes) {
  const Value gradient = inputs[0], output = inputs[1], log_sum = inputs[2];
  const Attention attention = Attention::from(&inputs[3], attributes);
  const Value weights = exp(attention.scores() - log_sum);
  const Value slopes = attention.score_gradient(weights, gradient, output) * attention.scale;
  return {matrix_product(slopes, attention.key), matrix_product(transposed(slopes), attention.query),
          matrix_product(transposed(weights), gradient)};
}
constexpr Function kAttentionBackward{"attention_backward", define_attention_backward};

Values define_attention(const Values& inputs, const Ints& attributes) {
  const Attention attention = Attention::from(inputs.data(), attributes);
  const Values weights = attention.weights();
  return {matrix_product(weights[0], attention.value), weights[1]};
}
Values attention_derivative(const Backward& backward) {
  const Value gradient = backward.gradients[0], output = backward.outputs[0], log_sum = backward.outputs[1];
  Values inputs{gradient, output, log_sum};
  inputs.append(backward.inputs);
  Values gradients = call(kAttentionBackward, inputs, backward.attributes);
  gradients.resize(backward.inputs.size());
  if (backward.needs(4)) {
    const Attention attention = Attention::from(backward.inputs.data(), backward.attributes);
    gradients[4] = attention.score_gradient(exp(attention.scores() - log_sum), gradient, output);
  }
  return gradients;
}
constexpr Function kAttention{"attention", define_attention, attention_derivative, 1};

/// Repeats each head of a key or value for the query heads that share it.
Value shared_heads(Value x, const char* name, Value query) {
  if (x.rank() < 3 || query.rank() < 3) fail(ErrorKind::Index, "enable_gqa needs a dimension of heads");
  const int64_t dim = x.rank() - 3;
  const Size heads = query.size(-3), group = floor_div(heads, max(x.size(dim), 1));
  if (group * x.size(dim) != heads) {
    fail("the {} heads of {} must divide the {} heads of query", x.size(dim), name, heads);
  }
  x = unsqueeze(x, dim + 1);
  return regroup(broadcast_to(x, with_size(x.shape(), dim + 1, group)), dim, dim + 2, {heads});
}

void require_attention_operands(Value query, Value key, Value value) {
  require_same_dtype(query, "query", key, "key");
  require_same_dtype(query, "query", value, "value");
  require_floating(query, "query", ErrorKind::Runtime);
  if (std::min({query.rank(), key.rank(), value.rank()}) < 2 || query.size(-1) != key.size(-1) ||
      key.size(-2) != value.size(-2)) {
    fail("query, key and value must be [..., L, E], [..., S, E] and [..., S, V], but are {}, {} and {}",
         query.shape(), key.shape(), value.shape());
  }
}

Value additive_mask(Value mask, Value query) {
  const DType dtype = compute_type(query.dtype());
  if (mask.dtype() == DType::Bool) return where(mask, cast(0, dtype), cast(-kInfinity, dtype));
  if (mask.dtype() != query.dtype() && mask.dtype() != DType::Float32) {
    fail("attn_mask must be bool or {}, but is {}; convert it with .bool()", query.dtype(), mask.dtype());
  }
  return cast(mask, dtype);
}

/// The user's arguments, checked and brought to four dimensions.
struct Request {
  Attention attention;
  Shape batch;  // The leading sizes of the result.
  DType dtype;

  Request(Value query, Value key, Value value, Value mask, bool causal, Value scale, bool enable_gqa)
      : dtype(query.dtype()) {
    require_attention_operands(query, key, value);
    if (enable_gqa) {
      key = shared_heads(key, "key", query);
      value = shared_heads(value, "value", query);
    }
    batch = broadcast_shapes(broadcast_shapes(batch_of(query), batch_of(key)), batch_of(value));
    if (mask) {
      Shape scores = batch;
      scores.append(Shape{query.size(-2), key.size(-2)});
      if (mask.rank() > std::ssize(scores))
        fail("attn_mask {} does not broadcast to {}", mask.shape(), scores);
      mask = to_heads(broadcast_to(additive_mask(mask, query), scores));
    }
    if (!scale) scale = 1 / sqrt(cast(number(max(query.size(-1), 1)), DType::Float64));
    attention = {to_heads(query), to_heads(key), to_heads(value), cast(scale, compute_type(dtype)), mask,
                 causal};
  }

  Value to_heads(Value x) const {
    x = with_rank(with_batch(widen(x), batch), 4);
    return merge_dims(x, 0, x.rank() - 3);
  }
  Value from_heads(Value y) const { return cast(batch.size() == 2 ? y : regroup(y, 0, 2, batch), dtype); }
};

Values attend(Value query, Value key, Value value, Value attn_mask, bool is_causal, Value scale,
              bool enable_gqa) {
  const Request request(query, key, value, attn_mask, is_causal, scale, enable_gqa);
  const Values results = call(kAttention, request.attention.inputs(), {is_causal});
  return {request.from_heads(results[0]), results[1]};
}
RUSHLIGHT_OP("scaled_dot_product_attention", attend,
             "query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor? = None, is_causal: bool = False, "
             "scale: Number? = None, enable_gqa: bool = False -> output | log_sum",
             kKeepsLayout, "softmax(query @ key.mT * scale + attn_mask) @ value.");

// The two halves of attention, for a caller that keeps its own tape. The operands have four dimensions.

Values attend_keeping_log_sum(Value query, Value key, Value value, Value attn_mask, bool is_causal,
                              Value scale) {
  require_rank(query, "query", 4);
  const Values results = attend(query, key, value, attn_mask, is_causal, scale, false);
  return {results[0], squeeze(results[1], {3})};
}
RUSHLIGHT_OP("_attention_forward", attend_keeping_log_sum,
             "query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor?, is_causal: bool, scale: Number? "
             "-> output, log_sum",
             0, "scaled_dot_product_attention, and the log-sum-exp of each row of scores.");

Values attend_backward(Value gradient, Value output, Value log_sum, Value query, Value key, Value value,
                       Value attn_mask, bool is_causal, Value scale) {
  require_rank(query, "query", 4);
  const Request request(query, key, value, attn_mask, is_causal, scale, false);
  const Attention& attention = request.attention;
  const DType dtype = attention.query.dtype();
  const Shape shape = with_size(attention.query.shape(), 3, attention.value.size(3));
  if (!same_shape(gradient.shape(), shape) || !same_shape(output.shape(), shape) ||
      !same_shape(log_sum.shape(), sizes_of(output, 0, 3))) {
    fail("gradient {}, output {} and log_sum {} do not belong to a result of shape {}", gradient.shape(),
         output.shape(), log_sum.shape(), shape);
  }
  Values inputs{cast(gradient, dtype), cast(output, dtype), unsqueeze(cast(log_sum, dtype), 3)};
  inputs.append(attention.inputs());
  Values gradients = call(kAttentionBackward, inputs, {is_causal});
  for (Value& each : gradients) each = request.from_heads(each);
  return gradients;
}
RUSHLIGHT_OP("_attention_backward", attend_backward,
             "gradient: Tensor, output: Tensor, log_sum: Tensor, query: Tensor, key: Tensor, value: Tensor, "
             "attn_mask: Tensor?, is_causal: bool, scale: Number? -> query, key, value",
             0, "The gradients of `_attention_forward`.");

Value attend_with_dropout(Value query, Value key, Value value, Value attn_mask, bool is_causal, Value scale,
                          bool enable_gqa, Value p, Value seed) {
  const Request request(query, key, value, attn_mask, is_causal, scale, enable_gqa);
  const Value weights = request.attention.weights()[0];
  const Value kept = weights * dropout_factors(weights.shape(), p, seed, weights.dtype());
  return request.from_heads(matrix_product(kept, request.attention.value));
}
RUSHLIGHT_OP(
    "_attention_with_dropout", attend_with_dropout,
    "query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor?, is_causal: bool, scale: Number?, "
    "enable_gqa: bool, p: Number, seed: Number",
    0, "scaled_dot_product_attention with dropout on the weights, which it stores.");

}  // namespace
}  // namespace rushlight
