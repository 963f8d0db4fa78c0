// Normalised exponentials. Each subtracts the greatest element first, so that nothing overflows.
#include "ops/softmax.h"

namespace rushlight {
namespace {

Value below_peak(Value x, const Dims& dims) { return x - stop_gradient(reduce(ScalarOp::Max, x, dims)); }

// The attributes of both are the dimensions.

Values define_softmax(const Values& inputs, const Ints& dims) {
  const Value weights = exp(below_peak(widen(inputs[0]), dims));
  return {cast(weights * (1 / sum(weights, dims)), inputs[0].dtype())};
}
Values softmax_derivative(const Backward& backward) {
  const Value y = widen(backward.outputs[0]), gradient = widen(backward.gradients[0]);
  return {y * (gradient - sum(gradient * y, backward.attributes))};
}
constexpr Function kSoftmax{"softmax", define_softmax, softmax_derivative};

Values define_log_softmax(const Values& inputs, const Ints& dims) {
  const Value shifted = below_peak(widen(inputs[0]), dims);
  return {cast(shifted - log(sum(exp(shifted), dims)), inputs[0].dtype())};
}
Values log_softmax_derivative(const Backward& backward) {
  const Value gradient = widen(backward.gradients[0]);
  return {gradient - exp(widen(backward.outputs[0])) * sum(gradient, backward.attributes)};
}
constexpr Function kLogSoftmax{"log_softmax", define_log_softmax, log_softmax_derivative};

template <const Function& kKind>
Value normalised(Value input, int64_t dim, std::optional<DType> dtype) {
  const Dims dims = distinct_dims({dim}, input.rank());
  const Value x = dtype ? cast(input, *dtype) : input;
  require_floating(x);
  return call(kKind, {x}, dims)[0];
}
RUSHLIGHT_OP("softmax", normalised<kSoftmax>, "input: Tensor, dim: int, dtype: dtype? = None", kGeneral,
             "exp(input), scaled to sum to 1 along dim.");
RUSHLIGHT_OP("log_softmax", normalised<kLogSoftmax>, "input: Tensor, dim: int, dtype: dtype? = None",
             kGeneral, "log(softmax(input)), without underflow.");

Value logsumexp(Value input, const Ints& dim, bool keepdim) {
  const Dims dims = reduced_dims(dim, input.rank());
  const Value real = to_floating(input), x = widen(real), peak = finite_peak(x, dims);
  return cast(drop_unless(keepdim, log(sum(exp(x - peak), dims)) + peak, dims), real.dtype());
}
RUSHLIGHT_OP("logsumexp", logsumexp, "input: Tensor, dim: ints, keepdim: bool = False", kGeneral,
             "log(sum(exp(input))), without overflow.");

}  // namespace

Value finite_peak(Value x, const Dims& dims) {
  const Value peak = stop_gradient(reduce(ScalarOp::Max, x, dims));
  return where(equal(abs(peak), kInfinity), 0, peak);
}

Value log_softmax_over(Value x, const Dims& dims) { return call(kLogSoftmax, {x}, dims)[0]; }

}  // namespace rushlight
