// The eigenvalues of any matrix, the matrix exponential and the Fourier transform. Complex results are pairs
// along a last dimension of 2.
#include "ops/linalg/factorizations.h"

namespace rushlight {
namespace {

/// The real matrix that multiplies as the complex one does. Its transpose stands for the conjugate transpose.
Value embedded(Value real, Value imaginary) {
  const int64_t across = real.rank() - 1;
  return concat({concat({real, -imaginary}, across), concat({imaginary, real}, across)}, across - 1);
}

// "eig": the real and imaginary parts of the eigenvalues, then those of the unit eigenvectors.
Values define_eig(const Values& inputs, const Ints&) {
  const Value a = inputs[0];
  const Size side = a.size(-1);
  return {routine_result(a, {side}), routine_result(a, {side}), routine_result(a, {side, side}),
          routine_result(a, {side, side})};
}
Values eig_derivative(const Backward& backward) {
  const Values &outputs = backward.outputs, &gradients = backward.gradients;
  const Size side = outputs[0].size(-1);
  const int64_t down = outputs[2].rank() - 2;
  const Value adjoint = transposed(embedded(outputs[2], outputs[3]));
  // A change of a vector's length has no effect, as it is normalized.
  const Value along = sum(outputs[2] * gradients[2] + outputs[3] * gradients[3], {down});
  const Value overlaps = matrix_product(
      adjoint, concat({gradients[2] - outputs[2] * along, gradients[3] - outputs[3] * along}, down));
  const Value real = first_rows(overlaps, side), imaginary = slice(overlaps, down, side, side);
  // Each is divided by the conjugate of the gap between two eigenvalues.
  const Value gap_real = as_row(outputs[0]) - as_column(outputs[0]);
  const Value gap_imaginary = as_row(outputs[1]) - as_column(outputs[1]);
  const Value on_diagonal = equal(band_numbers(real), 0);
  const Value gap = gap_real * gap_real + gap_imaginary * gap_imaginary;
  const Value square = where(on_diagonal | (equal(gap, 0) & equal(real, 0) & equal(imaginary, 0)), 1, gap);
  const Value inner = embedded(
      where(on_diagonal, as_row(gradients[0]), (real * gap_real - imaginary * gap_imaginary) / square),
      where(on_diagonal, as_row(gradients[1]), (real * gap_imaginary + imaginary * gap_real) / square));
  return {first_rows(solve_general(adjoint, matrix_product(inner, first_columns(adjoint, side))), side)};
}
constexpr Function kEig{"eig", define_eig, eig_derivative};

Values eig(Value a) {
  require_square(a);
  const Values parts = call(kEig, {a});
  const auto paired = [](Value real, Value imaginary) {
    return concat({as_column(real), as_column(imaginary)}, real.rank());
  };
  return {paired(parts[0], parts[1]), paired(parts[2], parts[3])};
}
RUSHLIGHT_OP("linalg_eig", eig, "A: Tensor -> eigenvalues, eigenvectors", 0,
             "The eigenvalues and eigenvectors, as pairs of real and imaginary parts.");

Values define_same_shape(const Values& inputs, const Ints&) {
  return {routine_result(inputs[0], {inputs[0].size(-2), inputs[0].size(-1)})};
}

Value exponential_of(Value a);
Values matrix_exp_derivative(const Backward& backward) {
  // It is the upper right block of the exponential of [[A', G], [0, A']].
  const Value a_t = transposed(backward.inputs[0]);
  const int64_t across = a_t.rank() - 1;
  const Size side = a_t.size(-1);
  const Value blocks = concat(
      {concat({a_t, backward.gradients[0]}, across), concat({zeros_like(a_t), a_t}, across)}, across - 1);
  return {slice(first_rows(exponential_of(blocks), side), across, side, side)};
}
constexpr Function kMatrixExp{"matrix_exp", define_same_shape, matrix_exp_derivative};
Value exponential_of(Value a) { return call(kMatrixExp, {a})[0]; }

Value matrix_exp(Value a) {
  require_square(widen(a));
  return cast(exponential_of(widen(a)), a.dtype());
}
RUSHLIGHT_OP("matrix_exp", matrix_exp, "input: Tensor", kGeneral, "The exponential of a square matrix.");

// "fourier": the unscaled transform of [..., n, 2]. The attribute says whether it is the inverse one.
Value fourier(Value pairs, bool inverse);
Values fourier_derivative(const Backward& backward) {
  return {fourier(backward.gradients[0], backward.attributes[0] == 0)};
}
constexpr Function kFourier{"fourier", define_same_shape, fourier_derivative};

Value fourier(Value pairs, bool inverse) {
  require_matrices(pairs, "input");
  if (pairs.size(-1) != 2) fail("input must end in a dimension of 2, but has shape {}", pairs.shape());
  return call(kFourier, {pairs}, {int64_t{inverse}})[0];
}
RUSHLIGHT_OP("fft", fourier, "input: Tensor, inverse: bool", 0,
             "The unscaled Fourier transform of a sequence of real and imaginary parts.");

}  // namespace
}  // namespace rushlight
