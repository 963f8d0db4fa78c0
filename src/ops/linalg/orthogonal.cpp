// QR, singular values, and what rests on them.
#include "ops/linalg/factorizations.h"

namespace rushlight {
namespace {

// "householder": R with the reflectors below it, and the reflectors' factors, as LAPACK's geqrf packs them.
Values define_householder(const Values& inputs, const Ints&) {
  const Value a = inputs[0];
  return {routine_result(a, {a.size(-2), a.size(-1)}), routine_result(a, {shorter_side(a)})};
}
Values householder_derivative(const Backward&) {
  fail(ErrorKind::NotImplemented, "geqrf has no derivative; use linalg.qr");
}
constexpr Function kHouseholder{"householder", define_householder, householder_derivative};

Values geqrf(Value a) {
  require_matrices(a, "input");
  return call(kHouseholder, {a});
}
RUSHLIGHT_OP("geqrf", geqrf, "input: Tensor -> a, tau", kGeneral,
             "R with the Householder reflectors below it, and the reflectors' factors.");

/// The first `count` columns of the reflectors' product, which is I - V T V' for a triangular T.
Value reflected_columns(Value packed, Value tau, Size count) {
  const Value wide = first_columns(cast(packed, DType::Float64), tau.size(-1));
  const Value vectors = lower_part(wide, -1) + identity_like(wide);
  const Value factors = as_column(cast(tau, DType::Float64));
  const Value overlaps = factors * matrix_product(transposed(vectors), vectors);
  const Value weights = solve_upper(where(equal(band_numbers(overlaps), 0), 1, overlaps),
                                    factors * transposed(first_rows(vectors, count)));
  const Value change = matrix_product(vectors, weights);
  return cast(identity_like(change) - change, packed.dtype());
}

Value householder_product(Value a, Value tau) {
  require_matrices(a);
  require_same_dtype(a, "A", tau, "tau");
  if (tau.rank() != a.rank() - 1 || !same_shape(batch_of(a), sizes_of(tau, 0, tau.rank() - 1)) ||
      a.size(-2) < a.size(-1) || a.size(-1) < tau.size(-1)) {
    fail("A must have shape [*, m, n] and tau [*, k], with m >= n >= k, but they are {} and {}", a.shape(),
         tau.shape());
  }
  return reflected_columns(a, tau, a.size(-1));
}
RUSHLIGHT_OP("linalg_householder_product", householder_product, "A: Tensor, tau: Tensor", 0,
             "The first columns of a product of Householder reflectors.");

// The attribute says whether Q is square.
Values define_qr(const Values& inputs, const Ints& attributes) {
  const Value a = inputs[0];
  const Values packed = call(kHouseholder, {cast(a, DType::Float64)});
  const Size count = attributes[0] != 0 ? a.size(-2) : shorter_side(a);
  return {cast(reflected_columns(packed[0], packed[1], count), a.dtype()),
          cast(upper_part(first_rows(packed[0], count)), a.dtype())};
}
Values qr_derivative(const Backward& backward) {
  const Value q = backward.outputs[0], r = backward.outputs[1];
  const Size side = r.size(-2), columns = r.size(-1);
  if (side > columns)
    fail(ErrorKind::NotImplemented, "mode='complete' has no derivative for more rows than columns");
  // Columns beyond the square are Q times those of R.
  const int64_t across = r.rank() - 1;
  const auto beyond = [&](Value x) { return slice(x, across, side, columns - side); };
  const Value to_r = upper_part(backward.gradients[1]), square = first_columns(r, side);
  Value to_q = backward.gradients[0];
  if (columns > side) to_q = to_q + triple_product(q, beyond(r), transposed(beyond(to_r)));
  const Value inner =
      matrix_product(square, transposed(first_columns(to_r, side))) - matrix_product(transposed(to_q), q);
  const Value numerator = matrix_product(q, where(band_numbers(inner) <= 0, inner, transposed(inner)), to_q);
  const Value result = transposed(solve_upper(square, transposed(numerator)));
  return {columns > side ? concat({result, matrix_product(q, beyond(to_r))}, across) : result};
}
constexpr Function kQr{"qr", define_qr, qr_derivative};

Values qr(Value a, bool complete) {
  require_matrices(a);
  return call(kQr, {a}, {int64_t{complete}});
}
RUSHLIGHT_OP("linalg_qr", qr, "A: Tensor, complete: bool -> Q, R", 0,
             "Orthonormal columns, and an upper triangle.");

/// A result that was not used has a zero gradient, which must not become NaN where `divisor` is zero too.
Value quotient_unless_unused(Value gradient, Value divisor) {
  return gradient / where(equal(divisor, 0) & equal(gradient, 0), 1, divisor);
}

/// The rate at which each pair of orthonormal `vectors` turns, divided by the gap between their `values`.
Value turning(Value vectors, Value gradient, Value values) {
  const Value overlaps = matrix_product(transposed(vectors), gradient);
  const Value gaps = where(equal(band_numbers(overlaps), 0), 1, as_row(values) - as_column(values));
  return quotient_unless_unused(overlaps - transposed(overlaps), gaps);
}

// The attribute says whether U and V are square.
Values define_svd(const Values& inputs, const Ints& attributes) {
  const Value a = inputs[0];
  const auto vectors = [&](Size length) {
    return routine_result(a, {length, attributes[0] != 0 ? length : shorter_side(a)});
  };
  return {routine_result(a, {shorter_side(a)}), vectors(a.size(-2)), vectors(a.size(-1))};
}
Values svd_derivative(const Backward& backward) {
  const Value values = backward.outputs[0], squares = values * values;
  const auto thin = [&](Value x) { return first_columns(x, values.size(-1)); };
  const Value u = thin(backward.outputs[1]), to_u = thin(backward.gradients[1]);
  const Value v = thin(backward.outputs[2]), to_v = thin(backward.gradients[2]);
  const Value inner =
      turning(u, to_u, squares) * as_row(values) + as_column(values) * turning(v, to_v, squares);
  const Value result =
      triple_product(u, inner + identity_like(inner) * as_row(backward.gradients[0]), transposed(v));
  // The longer vectors can also leave the space that they span.
  const auto leaving = [&](Value vectors, Value gradient, Value others) {
    const Value outside = gradient - matrix_product(vectors, matrix_product(transposed(vectors), gradient));
    return matrix_product(quotient_unless_unused(outside, as_row(values)), transposed(others));
  };
  if (u.size(-2) > v.size(-2)) return {result + leaving(u, to_u, v)};
  return {v.size(-2) > u.size(-2) ? result + transposed(leaving(v, to_v, u)) : result};
}
constexpr Function kSvd{"svd", define_svd, svd_derivative};

Values svd(Value a, bool full_matrices) {
  require_matrices(a);
  const Values factors = singular_factors(a, full_matrices);
  return {factors[1], factors[0], transposed(factors[2])};
}
RUSHLIGHT_OP("linalg_svd", svd, "A: Tensor, full_matrices: bool -> U, S, Vh", 0,
             "The singular value decomposition.");

Values define_values_only(const Values& inputs, const Ints&) {
  return {routine_result(inputs[0], {shorter_side(inputs[0])})};
}
Values svdvals_derivative(const Backward& backward) {
  const Values factors = singular_factors(backward.inputs[0], false);
  return {matrix_product(factors[1] * as_row(backward.gradients[0]), transposed(factors[2]))};
}
constexpr Function kSvdvals{"svdvals", define_values_only, svdvals_derivative};
RUSHLIGHT_OP("linalg_svdvals", singular_values, "A: Tensor", 0, "The singular values, descending.");

// "eigh": the ascending eigenvalues of a symmetric matrix, and its eigenvectors. "eigvalsh": only the first.
// Both read the lower triangle.
Values define_eigh(const Values& inputs, const Ints&) {
  const Value a = inputs[0];
  return {routine_result(a, {a.size(-1)}), routine_result(a, {a.size(-2), a.size(-1)})};
}
Values eigh_derivative(const Backward& backward) {
  const Value vectors = backward.outputs[1];
  const Value inner = 0.5 * turning(vectors, backward.gradients[1], backward.outputs[0]);
  return {triple_product(vectors, inner + identity_like(inner) * as_row(backward.gradients[0]),
                         transposed(vectors))};
}
constexpr Function kEigh{"eigh", define_eigh, eigh_derivative};

Values eigvalsh_derivative(const Backward& backward) {
  const Value vectors = call(kEigh, backward.inputs)[1];
  return {matrix_product(vectors * as_row(backward.gradients[0]), transposed(vectors))};
}
constexpr Function kEigvalsh{"eigvalsh", define_values_only, eigvalsh_derivative};

template <const Function& kDecomposition>
Values from_triangle(Value a, bool upper) {
  require_square(a);
  return call(kDecomposition, {upper ? transposed(a) : a});
}
RUSHLIGHT_OP("linalg_eigh", from_triangle<kEigh>, "A: Tensor, upper: bool -> eigenvalues, eigenvectors", 0,
             "The eigenvalues and eigenvectors of a symmetric matrix.");
RUSHLIGHT_OP("linalg_eigvalsh", from_triangle<kEigvalsh>, "A: Tensor, upper: bool", 0,
             "The eigenvalues of a symmetric matrix.");

// (a, atol, rtol): singular values up to atol, or up to rtol times the largest, count as zero.
Values define_pseudoinverse(const Values& inputs, const Ints&) {
  const Values factors = singular_factors(cast(inputs[0], DType::Float64), false);
  const Value values = as_row(factors[0]);
  const Value largest = maximum(reduce(ScalarOp::Max, values, {values.rank() - 1}), 0);
  const Value inverted = where(values > maximum(inputs[1], inputs[2] * largest), 1 / values, 0);
  return {cast(matrix_product(factors[2] * inverted, transposed(factors[1])), inputs[0].dtype())};
}
Values pseudoinverse_derivative(const Backward& backward) {
  const Value a = backward.inputs[0], inverse = backward.outputs[0], inverse_t = transposed(inverse);
  const Value gradient_t = transposed(backward.gradients[0]);
  const Value left = triple_product(gradient_t, inverse, inverse_t);
  const Value right = triple_product(inverse_t, inverse, gradient_t);
  return {left - triple_product(a, inverse, left) + right - triple_product(right, inverse, a) -
          triple_product(inverse_t, backward.gradients[0], inverse_t)};
}
constexpr Function kPseudoinverse{"pseudoinverse", define_pseudoinverse, pseudoinverse_derivative};

Value pseudoinverse(Value a, Value atol, Value rtol) {
  require_matrices(a);
  const auto for_each_matrix = [&](Value x) {
    return as_column(as_column(broadcast_to(cast(x, DType::Float64), batch_of(a))));
  };
  return call(kPseudoinverse, {a, for_each_matrix(atol), for_each_matrix(rtol)})[0];
}
RUSHLIGHT_OP("linalg_pinv", pseudoinverse, "A: Tensor, atol: Operand, rtol: Operand", 0,
             "The Moore-Penrose inverse.");

}  // namespace

Values singular_factors(Value a, bool full) { return call(kSvd, {a}, {int64_t{full}}); }

Value singular_values(Value a) {
  require_matrices(a);
  return call(kSvdvals, {a})[0];
}

Value nuclear_norm(Value x, const Dims& dims, bool keepdim) {
  if (dims.size() != 2) fail("the nuclear norm needs two dimensions, not {} of shape {}", dims, x.shape());
  Dims order;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (dim != dims[0] && dim != dims[1]) order.push_back(dim);
  }
  order.append(dims);
  const Dims last{x.rank() - 2};
  const Value total = squeeze(sum(singular_values(permute(x, order)), last), last);
  return keepdim ? unsqueeze(unsqueeze(total, dims[0]), dims[1]) : total;
}

}  // namespace rushlight
