// Triangular systems, and the Cholesky and LU factorizations.
#include "graph/graph.h"
#include "ops/linalg/factorizations.h"

namespace rushlight {
namespace {

Values define_solve_lower(const Values& inputs, const Ints&) {
  return {unknown(inputs[1].dtype(), inputs[1].shape())};
}
Values solve_lower_derivative(const Backward& backward) {
  const Value back = solve_upper(transposed(backward.inputs[0]), backward.gradients[0]);
  return {backward.needs(0) ? lower_part(-matrix_product(back, transposed(backward.outputs[0]))) : Value(),
          back};
}
constexpr Function kSolveLower{"solve_lower", define_solve_lower, solve_lower_derivative};

Value with_unit_diagonal(Value x) { return where(equal(band_numbers(x), 0), 1, x); }

/// `b` must have as many rows as `a` if that is on the left, and else as many columns.
void require_system(Value a, Value b, bool left) {
  require_square(a);
  require_matrices(b, "B");
  require_same_dtype(a, "A", b, "B");
  if (a.size(-1) != b.size(left ? -2 : -1))
    fail("A {} and B {} do not fit the equation {} = B", a.shape(), b.shape(), left ? "AX" : "XA");
}

Value solve_triangular(Value a, Value b, bool upper, bool left, bool unitriangular) {
  require_system(a, b, left);
  if (!left) return transposed(solve_triangular(transposed(a), transposed(b), !upper, true, unitriangular));
  const Value triangle = batched_with(unitriangular ? with_unit_diagonal(a) : a, b);
  return (upper ? solve_upper : solve_lower)(triangle, batched_with(b, a));
}
RUSHLIGHT_OP("linalg_solve_triangular", solve_triangular,
             "A: Tensor, B: Tensor, upper: bool, left: bool, unitriangular: bool", 0,
             "X in AX = B, or in XA = B, for a triangular A.");

// "cholesky": the lower factor, from the lower triangle, and the int32 order of the first leading minor that
// is not positive-definite, or 0.
Values define_cholesky(const Values& inputs, const Ints&) {
  const Value a = inputs[0];
  return {routine_result(a, {a.size(-2), a.size(-1)}), routine_result(a, {}, DType::Int32)};
}
Values cholesky_derivative(const Backward& backward) {
  const Value upper = transposed(backward.outputs[0]);
  const Value inner = matrix_product(upper, lower_part(backward.gradients[0]));
  const Value symmetric = 0.5 * where(band_numbers(inner) <= 0, inner, transposed(inner));
  return {solve_upper(upper, transposed(solve_upper(upper, symmetric)))};
}
constexpr Function kCholesky{"cholesky", define_cholesky, cholesky_derivative, 1};

Values cholesky(Value a, bool upper, bool check_errors) {
  require_square(a);
  const Values results = call(kCholesky, {upper ? transposed(a) : a});
  if (check_errors) {
    checked(
        results[1], equal(results[1], 0), ErrorKind::LinAlg,
        "the input is not positive-definite (the leading minor of order {0} is not); if it should be, add "
        "a small multiple of the identity");
  }
  return {upper ? transposed(results[0]) : results[0], results[1]};
}
RUSHLIGHT_OP("linalg_cholesky_ex", cholesky, "A: Tensor, upper: bool, check_errors: bool -> L, info", 0,
             "The Cholesky factor, and where the factorization failed.");

Values define_lu(const Values& inputs, const Ints&) {
  const Value a = inputs[0];
  return {routine_result(a, {a.size(-2), a.size(-1)}), routine_result(a, {shorter_side(a)}, DType::Int32)};
}
Values lu_derivative(const Backward& backward) {
  // The square corner is a factorization of its own; what lies beside or below it solves a triangular system.
  const Value packed = backward.outputs[0], gradient = backward.gradients[0];
  const int64_t down = packed.rank() - 2, across = packed.rank() - 1;
  const Size side = shorter_side(packed), rows = packed.size(-2), columns = packed.size(-1);
  const auto corner = [&](Value x) { return first_rows(first_columns(x, side), side); };
  const auto beside = [&](Value x) { return slice(first_rows(x, side), across, side, columns - side); };
  const auto below = [&](Value x) { return slice(first_columns(x, side), down, side, rows - side); };
  const Value lower_t = transposed(with_unit_diagonal(lower_part(corner(packed))));
  const Value upper = upper_part(corner(packed));
  const auto divided_by_upper_t = [&](Value x) { return transposed(solve_upper(upper, transposed(x))); };
  Value to_lower = corner(gradient), to_upper = to_lower, rest;
  if (columns > rows) {
    rest = solve_upper(lower_t, beside(gradient));
    to_lower = to_lower - matrix_product(rest, transposed(beside(packed)));
  } else if (rows > columns) {
    rest = divided_by_upper_t(below(gradient));
    to_upper = to_upper - matrix_product(transposed(below(packed)), rest);
  }
  const Value inner = where(band_numbers(upper) < 0, matrix_product(lower_t, lower_part(to_lower, -1)),
                            matrix_product(upper_part(to_upper), transposed(upper)));
  Value result = solve_upper(lower_t, divided_by_upper_t(inner));
  if (rest) result = concat({result, rest}, columns > rows ? across : down);
  return {reorder_rows(result, row_order(backward.outputs[1], rows), true)};
}
constexpr Function kLu{"lu", define_lu, lu_derivative, 1};

// "row_order": (pivots, rows), both int32, gives the rows after each has been swapped with its pivot in turn.
Values define_row_order(const Values& inputs, const Ints&) {
  return {unknown(DType::Int32, inputs[1].shape())};
}
constexpr Function kRowOrder{"row_order", define_row_order};

/// The place, counting from 1, of the first zero on the factors' diagonal; or 0.
Value first_zero_pivot(Value packed, bool check_errors) {
  const Value diagonal = diagonal_of(packed);
  const Dims last{diagonal.rank() - 1};
  const Value beyond = number(diagonal.size(-1)) + 1;
  const Value places = where(equal(diagonal, 0), iota(diagonal.size(-1)) + 1, beyond);
  const Value first = squeeze(reduce(ScalarOp::Min, places, last), last);
  const Value info = cast(where(first < beyond, first, 0), DType::Int32);
  if (!check_errors) return info;
  return checked(info, equal(info, 0), ErrorKind::LinAlg,
                 "the matrix is singular: diagonal element {0} of its LU factorization is zero; use pinv or "
                 "lstsq for such matrices");
}

Values lu_factor(Value a, bool check_errors) {
  require_matrices(a);
  const Values factors = lu_factors(a);
  return {factors[0], factors[1], first_zero_pivot(factors[0], check_errors)};
}
RUSHLIGHT_OP("linalg_lu_factor_ex", lu_factor, "A: Tensor, check_errors: bool -> LU, pivots, info", 0,
             "The packed LU factors, the pivots, and the first pivot that is zero.");

/// The order of rows for pivots that a user gave.
Value checked_row_order(Value packed, Value pivots) {
  if (pivots.dtype() != DType::Int32)
    fail("pivots must be int32, as lu_factor gives, not {}", pivots.dtype());
  Shape expected = batch_of(packed);
  expected.push_back(shorter_side(packed));
  if (!same_shape(pivots.shape(), expected))
    fail("pivots must have shape {} for factors {}, not {}", expected, packed.shape(), pivots.shape());
  const Size rows = packed.size(-2);
  return row_order(checked(pivots, (pivots >= 1) & (pivots <= number(rows)), ErrorKind::Runtime,
                           "pivots must lie from 1 to {1}, but one is {0}", {rows}),
                   rows);
}

Values lu_unpack(Value packed, Value pivots) {
  require_matrices(packed, "LU_data");
  const Size side = shorter_side(packed);
  const Value order = checked_row_order(packed, pivots);
  return {cast(equal(as_column(iota(packed.size(-2))), as_row(order)), packed.dtype()),
          with_unit_diagonal(lower_part(first_columns(packed, side))), upper_part(first_rows(packed, side))};
}
RUSHLIGHT_OP("linalg_lu", lu_unpack, "LU_data: Tensor, LU_pivots: Tensor -> P, L, U", 0,
             "The three matrices that lu_factor packs.");

Value solve_factored(Value packed, Value order, Value b, bool adjoint) {
  const Value factors = batched_with(packed, b), lower = with_unit_diagonal(factors);
  const Value given = batched_with(b, packed);
  if (!adjoint) return solve_upper(factors, solve_lower(lower, reorder_rows(given, order)));
  return reorder_rows(solve_upper(transposed(lower), solve_lower(transposed(factors), given)), order, true);
}

Value lu_solve(Value packed, Value pivots, Value b, bool left, bool adjoint) {
  require_system(packed, b, left);
  const Value order = checked_row_order(packed, pivots);
  return left ? solve_factored(packed, order, b, adjoint)
              : transposed(solve_factored(packed, order, transposed(b), !adjoint));
}
RUSHLIGHT_OP("linalg_lu_solve", lu_solve, "LU: Tensor, pivots: Tensor, B: Tensor, left: bool, adjoint: bool",
             0, "X in AX = B, or in XA = B, from A's LU factors.");

Values wide_lu_factors(Value a) { return lu_factors(cast(a, DType::Float64)); }

// (a, b). The batch of `a` broadcasts to that of `b`, so that a shared matrix is factored once.
Values define_solve(const Values& inputs, const Ints&) {
  const Value a = inputs[0], b = cast(inputs[1], DType::Float64);
  const Values factors = wide_lu_factors(a);
  return {cast(solve_factored(factors[0], row_order(factors[1], a.size(-1)), b, false), a.dtype())};
}
Values solve_derivative(const Backward& backward) {
  const Value back = solve_general(transposed(backward.inputs[0]), backward.gradients[0]);
  return {backward.needs(0) ? -matrix_product(back, transposed(backward.outputs[0])) : Value(), back};
}
constexpr Function kSolve{"solve", define_solve, solve_derivative};

Values solve(Value a, Value b, bool left, bool check_errors) {
  require_square(a);
  const bool is_vector =
      b.rank() == 1 || (b.rank() == a.rank() - 1 && same_shape(b.shape(), sizes_of(a, 0, a.rank() - 1)));
  if (is_vector && !left) fail("with left=False, B must be a matrix, not a vector of shape {}", b.shape());
  const Value given = is_vector ? as_column(b) : b;
  require_system(a, given, left);
  const Value matrix = left ? a : transposed(a);
  const Value x = left ? solve_general(a, given) : transposed(solve_general(matrix, transposed(given)));
  return {is_vector ? squeeze(x, {x.rank() - 1}) : x,
          first_zero_pivot(wide_lu_factors(matrix)[0], check_errors)};
}
RUSHLIGHT_OP("linalg_solve_ex", solve, "A: Tensor, B: Tensor, left: bool, check_errors: bool -> result, info",
             0, "X in AX = B, or in XA = B, and the first pivot that is zero.");

Values define_inverse(const Values& inputs, const Ints&) {
  return {solve_general(inputs[0], identity_like(inputs[0]))};
}
Values inverse_derivative(const Backward& backward) {
  const Value inverse_t = transposed(backward.outputs[0]);
  return {-triple_product(inverse_t, backward.gradients[0], inverse_t)};
}
constexpr Function kInverse{"inverse", define_inverse, inverse_derivative};

Values invert(Value a, bool check_errors) {
  require_square(a);
  return {call(kInverse, {a})[0], first_zero_pivot(wide_lu_factors(a)[0], check_errors)};
}
RUSHLIGHT_OP("linalg_inv_ex", invert, "A: Tensor, check_errors: bool -> inverse, info", 0,
             "The inverse, and the first pivot that is zero.");

/// Factors whose product is the determinant: the pivots, negated where rows were swapped.
Value signed_pivots(Value packed, Value pivots) {
  const Value diagonal = diagonal_of(packed);
  return where(equal(pivots, iota(packed.size(-1)) + 1), diagonal, -diagonal);
}

Value over_last(ScalarOp op, Value x) { return squeeze(reduce(op, x, {x.rank() - 1}), {x.rank() - 1}); }

Values define_determinant(const Values& inputs, const Ints&) {
  const Values factors = wide_lu_factors(inputs[0]);
  return {cast(over_last(ScalarOp::Mul, signed_pivots(factors[0], factors[1])), inputs[0].dtype())};
}
Values determinant_derivative(const Backward& backward) {
  // The cofactors are polynomials, so for a singular matrix those of a very near one will do.
  const Values factors = wide_lu_factors(backward.inputs[0]);
  const Value is_zero_pivot = equal(band_numbers(factors[0]), 0) & equal(factors[0], 0);
  const Value packed = where(is_zero_pivot, std::numeric_limits<double>::epsilon(), factors[0]);
  const Value scale = backward.gradients[0] * over_last(ScalarOp::Mul, signed_pivots(packed, factors[1]));
  const Value scaled_identity = identity_like(packed) * as_column(as_column(scale));
  return {solve_factored(packed, row_order(factors[1], packed.size(-1)), scaled_identity, true)};
}
constexpr Function kDeterminant{"determinant", define_determinant, determinant_derivative};

Value determinant(Value a) {
  require_square(a);
  return call(kDeterminant, {a})[0];
}
RUSHLIGHT_OP("linalg_det", determinant, "A: Tensor", 0, "The determinant.");

Values define_log_determinant(const Values& inputs, const Ints&) {
  const Value pivots = diagonal_of(wide_lu_factors(inputs[0])[0]);
  return {cast(over_last(ScalarOp::Add, log(abs(pivots))), inputs[0].dtype())};
}
Values log_determinant_derivative(const Backward& backward) {
  return {as_column(as_column(backward.gradients[0])) * transposed(call(kInverse, backward.inputs)[0])};
}
constexpr Function kLogDeterminant{"log_determinant", define_log_determinant, log_determinant_derivative};

Values signed_log_determinant(Value a) {
  require_square(a);
  const Values factors = wide_lu_factors(a);
  const Value signs = over_last(ScalarOp::Mul, sign(signed_pivots(factors[0], factors[1])));
  return {cast(signs + 0.0, a.dtype()), call(kLogDeterminant, {a})[0]};  // The addition turns -0 into 0.
}
RUSHLIGHT_OP("linalg_slogdet", signed_log_determinant, "A: Tensor -> sign, logabsdet", 0,
             "The determinant's sign, and the logarithm of its magnitude.");

}  // namespace

Value solve_lower(Value lower, Value b) { return call(kSolveLower, {lower, b})[0]; }

Value solve_upper(Value upper, Value b) {
  const int64_t down = b.rank() - 2;
  return flip(solve_lower(flip(flip(upper, down), down + 1), flip(b, down)), down);
}

Values lu_factors(Value a) { return call(kLu, {a}); }

Value row_order(Value pivots, Size rows) {
  const int64_t last = pivots.rank() - 1;
  const Value in_order = cast(coordinates(with_size(pivots.shape(), last, rows), last), DType::Int32);
  return cast(call(kRowOrder, {pivots, in_order})[0], DType::Int64);
}

Value solve_general(Value a, Value b) { return call(kSolve, {a, batched_with(b, a)})[0]; }

}  // namespace rushlight
