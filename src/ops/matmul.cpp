// Matrix products.
#include "ops/matmul.h"

namespace rushlight {
namespace {

Values define_matmul(const Values& inputs, const Ints&) {
  const int64_t inner = inputs[0].rank() - 1;
  const Value terms = unsqueeze(inputs[0], inner + 1) * unsqueeze(inputs[1], inner - 1);
  const Value product = squeeze(sum(terms, {inner}), {inner});
  return {inputs[2] ? product + inputs[2] : product};
}
Values matmul_derivative(const Backward& backward) {
  const Value a = backward.inputs[0], b = backward.inputs[1], gradient = backward.gradients[0];
  return {backward.needs(0) ? matrix_product(gradient, transposed(b)) : Value(),
          backward.needs(1) ? matrix_product(transposed(a), gradient) : Value(),
          backward.needs(2) ? gradient : Value()};
}
constexpr Function kMatmul{"matmul", define_matmul, matmul_derivative};

// (rows, weight, bias). Its own derivative gives the weight's gradient in the weight's layout.
Values define_linear(const Values& inputs, const Ints&) {
  return {matrix_product(inputs[0], transposed(inputs[1]), inputs[2])};
}
Values linear_derivative(const Backward& backward) {
  const Value rows = backward.inputs[0], weight = backward.inputs[1], gradient = backward.gradients[0];
  return {backward.needs(0) ? matrix_product(gradient, weight) : Value(),
          backward.needs(1) ? matrix_product(transposed(gradient), rows) : Value(),
          backward.needs(2) ? gradient : Value()};
}
constexpr Function kLinear{"linear", define_linear, linear_derivative};

/// All leading dimensions as the rows of one matrix, which makes one large product of many small ones.
Value as_rows(Value x) { return merge_dims(x, 0, x.rank() - 1); }
Value restore_rows(Value rows, Value like) { return regroup(rows, 0, 1, sizes_of(like, 0, like.rank() - 1)); }

void require_multipliable(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0)
    fail("cannot multiply {} by {}: use * for a 0-d tensor", a.shape(), b.shape());
  const Size inner = b.size(b.rank() == 1 ? 0 : -2);
  if (a.size(-1) != inner) {
    fail("cannot multiply {} by {}: the inner sizes {} and {} differ", a.shape(), b.shape(), a.size(-1),
         inner);
  }
  require_same_dtype(a, "the first operand", b, "the second");
  require_not_bool(a);
}

Value matmul(Value input, Value other) {
  require_multipliable(input, other);
  const Value b = other.rank() == 1 ? unsqueeze(other, 1) : other;
  Value product;
  if (b.rank() == 2) {
    product = restore_rows(matrix_product(as_rows(input), b), input);
  } else {
    const Value a = with_rank(input, 2);
    const Shape batch = broadcast_shapes(batch_of(a), batch_of(b));
    // Widened first, a broadcast operand's gradient is summed before it is rounded.
    product = cast(matrix_product(with_batch(widen(a), batch), with_batch(widen(b), batch)), a.dtype());
    if (input.rank() == 1) product = squeeze(product, {product.rank() - 2});
  }
  return other.rank() == 1 ? squeeze(product, {product.rank() - 1}) : product;
}
RUSHLIGHT_OP("matmul", matmul, "input: Tensor, other: Tensor", kGeneral,
             "input @ other. Leading dimensions broadcast, and a 1-d operand is a vector.");

template <int kFirstRank, int kSecondRank>
void require_factors(Value a, Value b) {
  require_rank(a, "the first operand", kFirstRank);
  require_rank(b, "the second operand", kSecondRank);
  if (kFirstRank == 3 && a.size(0) != b.size(0))
    fail("the batch sizes of {} and {} differ", a.shape(), b.shape());
  require_multipliable(a, b);
}

template <int kFirstRank, int kSecondRank>
Value product_of_ranks(Value a, Value b) {
  require_factors<kFirstRank, kSecondRank>(a, b);
  return matmul(a, b);
}
constexpr auto kDot = product_of_ranks<1, 1>, kMv = product_of_ranks<2, 1>;
constexpr auto kMm = product_of_ranks<2, 2>, kBmm = product_of_ranks<3, 3>;
RUSHLIGHT_OP("dot", kDot, "input: Tensor, tensor: Tensor", kGeneral, "The inner product of two vectors.");
RUSHLIGHT_OP("mv", kMv, "input: Tensor, vec: Tensor", kGeneral, "The product of a matrix and a vector.");
RUSHLIGHT_OP("mm", kMm, "input: Tensor, mat2: Tensor", kGeneral, "The product of two matrices.");
RUSHLIGHT_OP("bmm", kBmm, "input: Tensor, mat2: Tensor", kGeneral,
             "The products of two batches of matrices.");

template <int kRank>
Value add_product(Value input, Value a, Value b, Value beta, Value alpha) {
  require_factors<kRank, kRank>(a, b);
  require_same_dtype(a, "the first operand", input, "input");
  const Shape shape = with_size(a.shape(), kRank - 1, b.size(-1));
  if (input.rank() > kRank)
    fail("input {} does not broadcast to the product's shape {}", input.shape(), shape);
  const DType dtype = compute_type(a.dtype());
  Value addend = widen(input);
  // A zero beta ignores the input, even its NaNs.
  if (literal_of(beta) != 1.0) addend = where(equal(beta, 0), 0, addend * cast(beta, dtype));
  if (literal_of(alpha) == 1.0) return matrix_product(a, b, addend);
  return cast(matrix_product(widen(a), widen(b)) * cast(alpha, dtype) + broadcast_to(addend, shape),
              a.dtype());
}
RUSHLIGHT_OP("addmm", add_product<2>,
             "input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1",
             kGeneral | kInPlace, "beta * input + alpha * (mat1 @ mat2).");
RUSHLIGHT_OP("baddbmm", add_product<3>,
             "input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1",
             kGeneral | kInPlace, "beta * input + alpha * (batch1 @ batch2).");

Value addmm_in_old_order(Value input, Value beta, Value alpha, Value mat1, Value mat2) {
  return add_product<2>(input, mat1, mat2, beta, alpha);
}
RUSHLIGHT_OP("addmm", addmm_in_old_order,
             "input: Tensor, beta: Number, alpha: Number, mat1: Tensor, mat2: Tensor", kMethod | kInPlace,
             "The older order of arguments.");

Value outer(Value input, Value vec2) {
  require_rank(input, "input", 1);
  require_rank(vec2, "vec2", 1);
  return unsqueeze(input, 1) * vec2;
}
RUSHLIGHT_OP("outer", outer, "input: Tensor, vec2: Tensor", kGeneral,
             "The matrix of all products of two vectors.");

Value linear(Value input, Value weight, Value bias) {
  if (input.rank() == 0) fail("input must have a last dimension of features, but is 0-d");
  if (weight.rank() != 1) require_rank(weight, "weight", 2);
  if (input.size(-1) != weight.size(-1)) {
    fail("input {} has {} features but weight {} expects {}; build the layer with in_features={}",
         input.shape(), input.size(-1), weight.shape(), weight.size(-1), input.size(-1));
  }
  require_same_dtype(input, "input", weight, "weight");
  require_same_dtype(input, "input", bias, "bias");
  require_not_bool(input);
  if (weight.rank() == 1 || (bias && bias.rank() > 1)) {
    const Value product = matmul(input, weight.rank() == 1 ? weight : transposed(weight));
    return bias ? product + broadcast_to(bias, product.shape()) : product;
  }
  return restore_rows(call(kLinear, {as_rows(input), weight, bias})[0], input);
}
RUSHLIGHT_OP("linear", linear, "input: Tensor, weight: Tensor, bias: Tensor? = None", 0,
             "input @ weight.T + bias.");

}  // namespace

Value matrix_product(Value a, Value b, Value addend) {
  if (addend) addend = broadcast_to(widen(addend), with_size(a.shape(), a.rank() - 1, b.size(-1)));
  return cast(call(kMatmul, {widen(a), widen(b), addend})[0], a.dtype());
}

Value with_batch(Value x, Shape batch) {
  batch.append(sizes_of(x, x.rank() - 2, x.rank()));
  return broadcast_to(x, batch);
}

}  // namespace rushlight
