// Triangular factors, and the matrix exponential. Eigen's own LU takes only square matrices, and its Cholesky
// does not say where it failed, so both are recursions over its products and triangular solver.
#include <cmath>

#include "backends/cpu/factorizations/batch.h"

namespace rushlight::cpu {
namespace {

/// The order of the first leading minor that is not positive-definite, or 0.
int64_t factor_positive(DenseBlock a) {
  const int64_t size = a.rows(), half = size / 2, rest = size - half;
  if (size == 0) return 0;
  if (size == 1) {
    if (!(a(0, 0) > 0)) return 1;
    a(0, 0) = std::sqrt(a(0, 0));
    return 0;
  }
  DenseBlock first = a.topLeftCorner(half, half), below = a.bottomLeftCorner(rest, half);
  DenseBlock last = a.bottomRightCorner(rest, rest);
  if (const int64_t failure = factor_positive(first)) return failure;
  Dense solved = below.transpose();
  first.triangularView<Eigen::Lower>().solveInPlace(solved);
  below = solved.transpose();
  last.noalias() -= below * solved;
  const int64_t failure = factor_positive(last);
  return failure == 0 ? 0 : half + failure;
}

/// Factors `count` columns from `first` on, swapping whole rows of `a`. Pivots count from 1.
void factor_columns(Dense& a, Dense& pivots, int64_t first, int64_t count) {
  const int64_t rows = a.rows();
  if (count == 1) {
    int64_t best = first;
    for (int64_t row = first + 1; row < rows; ++row) {
      if (std::abs(a(row, first)) > std::abs(a(best, first))) best = row;
    }
    pivots(first) = static_cast<double>(best + 1);
    if (best != first) a.row(first).swap(a.row(best));
    if (const double pivot = a(first, first); pivot != 0) a.col(first).tail(rows - first - 1) /= pivot;
    return;
  }
  const int64_t half = count / 2, rest = count - half, middle = first + half;
  factor_columns(a, pivots, first, half);
  DenseBlock corner = a.block(first, first, half, half), beside = a.block(first, middle, half, rest);
  DenseBlock below = a.block(middle, first, rows - middle, half);
  DenseBlock remainder = a.block(middle, middle, rows - middle, rest);
  corner.triangularView<Eigen::UnitLower>().solveInPlace(beside);
  remainder.noalias() -= below * beside;
  factor_columns(a, pivots, middle, rest);
}

}  // namespace

void cholesky_member(const BatchMember& member, IntSpan) {
  Dense a = member.input(0);
  member.fill(1, static_cast<double>(factor_positive(a)));
  a.triangularView<Eigen::StrictlyUpper>().setZero();
  member.output(0, a);
}

void lu_member(const BatchMember& member, IntSpan) {
  Dense a = member.input(0);
  const int64_t count = std::min(a.rows(), a.cols());
  Dense pivots(count, 1);
  if (count > 0) factor_columns(a, pivots, 0, count);
  if (count > 0 && a.cols() > count) {
    DenseBlock corner = a.leftCols(count), beside = a.rightCols(a.cols() - count);
    corner.triangularView<Eigen::UnitLower>().solveInPlace(beside);
  }
  member.output(0, a);
  member.output(1, pivots);
}

void row_order_member(const BatchMember& member, IntSpan) {
  const Dense pivots = member.input(0);
  Dense order = member.input(1);
  for (int64_t row = 0; row < pivots.rows(); ++row)
    std::swap(order(row), order(static_cast<int64_t>(pivots(row)) - 1));
  member.output(0, order);
}

void solve_lower_member(const BatchMember& member, IntSpan) {
  const Dense lower = member.input(0);
  Dense solution = member.input(1);
  if (solution.size() > 0) lower.triangularView<Eigen::Lower>().solveInPlace(solution);
  member.output(0, solution);
}

void matrix_exp_member(const BatchMember& member, IntSpan) {
  constexpr int kTerms = 18;  // Enough for a norm below 1.
  Dense a = member.input(0);
  if (a.size() == 0) return;
  const double norm = a.cwiseAbs().colwise().sum().maxCoeff();
  if (!a.allFinite() || !std::isfinite(norm)) return member.fill(0, NAN);
  const int squarings = norm < 1 ? 0 : std::ilogb(norm) + 1;
  a *= std::ldexp(1.0, -squarings);
  Dense power = Dense::Identity(a.rows(), a.cols());
  for (int term = kTerms; term > 0; --term) {
    power = a * power;
    power /= term;
    power.diagonal().array() += 1;
  }
  for (int count = 0; count < squarings; ++count) power = power * power;
  member.output(0, power);
}

}  // namespace rushlight::cpu
