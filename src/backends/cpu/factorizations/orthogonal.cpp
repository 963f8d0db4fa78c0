// The factorizations that reflect and rotate: QR, singular values and eigenvalues.
#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <Eigen/SVD>

#include "backends/cpu/factorizations/batch.h"

namespace rushlight::cpu {
namespace {

void require_converged(Eigen::ComputationInfo info, const char* name) {
  if (info != Eigen::Success) fail(ErrorKind::LinAlg, "{}: the iteration did not converge", name);
}

void require_finite(const Dense& a, const char* name) {
  if (!a.allFinite()) fail(ErrorKind::LinAlg, "{}: the matrix holds NaN or infinity; remove those", name);
}

/// Eigen 3.4.0's divide-and-conquer method goes wrong on a few matrices with clustered singular values.
bool reproduces(const Eigen::BDCSVD<Dense>& svd, const Dense& a) {
  constexpr double kTolerance = 1e-11;
  const Eigen::VectorXd& values = svd.singularValues();
  if (svd.info() != Eigen::Success) return false;
  if (values(0) == 0) return a.isZero(0);
  const double size = (a / values(0)).norm();
  if (!svd.computeU()) return std::abs((values / values(0)).norm() - size) <= kTolerance * size;
  const Dense scaled = svd.matrixU().leftCols(values.size()) * values.asDiagonal();
  const Dense right = svd.matrixV().leftCols(values.size()).transpose(), product = scaled * right;
  return ((product - a) / values(0)).norm() <= kTolerance * size;
}

}  // namespace

void householder_member(const BatchMember& member, IntSpan) {
  const Dense a = member.input(0);
  if (a.size() == 0) return;
  const Eigen::HouseholderQR<Dense> qr(a);
  member.output(0, qr.matrixQR());
  member.output(1, qr.hCoeffs());
}

void svd_member(const BatchMember& member, IntSpan attributes) {
  const Dense a = member.input(0);
  const bool has_vectors = member.output_count() > 1;
  require_finite(a, "svd");
  if (a.size() == 0) {
    if (!has_vectors || attributes[0] == 0) return;
    member.output(1, Dense::Identity(a.rows(), a.rows()));
    return member.output(2, Dense::Identity(a.cols(), a.cols()));
  }
  constexpr unsigned kFull = Eigen::ComputeFullU | Eigen::ComputeFullV;
  constexpr unsigned kThin = Eigen::ComputeThinU | Eigen::ComputeThinV;
  const unsigned wanted = !has_vectors ? 0 : attributes[0] != 0 ? kFull : kThin;
  const auto store = [&](const auto& svd) {
    member.output(0, svd.singularValues());
    if (!has_vectors) return;
    member.output(1, svd.matrixU());
    member.output(2, svd.matrixV());
  };
  if (const Eigen::BDCSVD<Dense> fast(a, wanted); reproduces(fast, a)) return store(fast);
  store(Eigen::JacobiSVD<Dense>(a, wanted));
}

void eigh_member(const BatchMember& member, IntSpan) {
  Dense a = member.input(0);
  const bool has_vectors = member.output_count() > 1;
  if (a.size() == 0) return;
  a.triangularView<Eigen::StrictlyUpper>().setZero();
  require_finite(a, "eigh");
  const Eigen::SelfAdjointEigenSolver<Dense> solver(
      a, has_vectors ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
  require_converged(solver.info(), "eigh");
  member.output(0, solver.eigenvalues());
  if (has_vectors) member.output(1, solver.eigenvectors());
}

void eig_member(const BatchMember& member, IntSpan) {
  const Dense a = member.input(0);
  if (a.size() == 0) return;
  require_finite(a, "eig");
  const Eigen::EigenSolver<Dense> solver(a);
  require_converged(solver.info(), "eig");
  Eigen::MatrixXcd vectors = solver.eigenvectors();
  for (int64_t column = 0; column < a.cols(); ++column) {
    if (solver.eigenvalues()(column).imag() == 0) continue;
    // As in LAPACK, a complex vector's largest element is real.
    Eigen::Index row = 0;
    vectors.col(column).cwiseAbs2().maxCoeff(&row);
    const double length = std::abs(vectors(row, column));
    vectors.col(column) *= std::conj(vectors(row, column)) / length;
    vectors(row, column) = length;
  }
  member.output(0, solver.eigenvalues().real());
  member.output(1, solver.eigenvalues().imag());
  member.output(2, vectors.real());
  member.output(3, vectors.imag());
}

}  // namespace rushlight::cpu
