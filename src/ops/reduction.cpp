// Sums, products, moments and norms, whole or running.
#include "ops/reduction.h"

#include "ops/elementary.h"
#include "ops/linalg/factorizations.h"

namespace rushlight {
namespace {

using OptionalDims = std::optional<Ints>;
constexpr const char* kTypedReduction =
    "input: Tensor, dim: ints? = None, keepdim: bool = False, *, dtype: dtype? = None";

/// Unless told otherwise, integers and bool accumulate in int64.
Value accumulable(Value input, std::optional<DType> dtype) {
  return cast(input, dtype.value_or(is_floating(input.dtype()) ? input.dtype() : DType::Int64));
}

/// For bool, a sum is an or and a product is an and.
ScalarOp accumulator(ScalarOp op, Value x) {
  return x.dtype() != DType::Bool ? op : op == ScalarOp::Add ? ScalarOp::Max : ScalarOp::Min;
}

template <ScalarOp kOp>
Value accumulate(Value input, const OptionalDims& dim, bool keepdim, std::optional<DType> dtype) {
  const Dims dims = reduced_dims(dim, input.rank());
  const Value x = accumulable(input, dtype);
  return drop_unless(keepdim, reduce(accumulator(kOp, x), x, dims), dims);
}
RUSHLIGHT_OP("sum", accumulate<ScalarOp::Add>, kTypedReduction, kGeneral,
             "The sum over dim, or over everything.");
RUSHLIGHT_OP("prod", accumulate<ScalarOp::Mul>, kTypedReduction, kGeneral,
             "The product over dim, or over everything.");

Value mean(Value input, const OptionalDims& dim, bool keepdim, std::optional<DType> dtype) {
  const Value x = dtype ? cast(input, *dtype) : input;
  require_floating(x, "input", ErrorKind::Runtime);
  const Dims dims = reduced_dims(dim, x.rank());
  return cast(drop_unless(keepdim, mean_over(widen(x), dims), dims), x.dtype());
}
RUSHLIGHT_OP("mean", mean, kTypedReduction, kGeneral, "The mean over dim, or over everything.");

Value count_nonzero(Value input, const OptionalDims& dim) {
  return accumulate<ScalarOp::Add>(truth(input), dim, false, std::nullopt);
}
RUSHLIGHT_OP("count_nonzero", count_nonzero, "input: Tensor, dim: ints? = None", kGeneral,
             "How many elements are not zero.");

template <ScalarOp kOp>
Value quantify(Value input, const OptionalDims& dim, bool keepdim) {
  const Dims dims = dim ? distinct_dims(*dim, input.rank()) : dim_range(0, input.rank());
  const Value holds = drop_unless(keepdim, reduce(kOp, truth(input), dims), dims);
  return input.dtype() == DType::UInt8 ? cast(holds, DType::UInt8) : holds;
}
RUSHLIGHT_OP("any", quantify<ScalarOp::Max>, "input: Tensor, dim: ints? = None, keepdim: bool = False",
             kGeneral, "Whether some element is not zero.");
RUSHLIGHT_OP("all", quantify<ScalarOp::Min>, "input: Tensor, dim: ints? = None, keepdim: bool = False",
             kGeneral, "Whether no element is zero.");

enum Spread : uint8_t { kVariance, kDeviation };

template <Spread kSpread>
Values spread_and_mean(Value input, const OptionalDims& dim, std::optional<bool> unbiased, bool keepdim,
                       Value correction) {
  require_floating(input, "input", ErrorKind::Runtime);
  if (unbiased && correction) fail(ErrorKind::Type, "give unbiased or correction, not both");
  if (!correction) correction = unbiased.value_or(true) ? 1 : 0;
  const Dims dims = reduced_dims(dim, input.rank());
  // In float32 the squares could underflow or overflow although their root does not.
  const Value x = cast(input, DType::Float64);
  // Over a whole tensor PyTorch centres on what mean() gives, and its rounding shows under a large offset.
  const Value centre = mean_over(std::ssize(dims) == input.rank() ? widen(input) : x, dims);
  const Value offset = x - cast(centre, DType::Float64);
  const Value variance = sum(offset * offset, dims) / maximum(number(count_over(x, dims)) - correction, 0);
  const auto result = [&](Value kept) { return cast(drop_unless(keepdim, kept, dims), input.dtype()); };
  return {result(kSpread == kDeviation ? root(variance, 2) : variance), result(centre)};
}

template <Spread kSpread>
Value spread(Value input, const OptionalDims& dim, std::optional<bool> unbiased, bool keepdim,
             Value correction) {
  return spread_and_mean<kSpread>(input, dim, unbiased, keepdim, correction)[0];
}

template <Spread kSpread>
Value spread_of_all(Value input, bool unbiased) {
  return spread<kSpread>(input, std::nullopt, unbiased, false, {});
}

template <Spread kSpread>
Values spread_and_mean_of_all(Value input, bool unbiased) {
  return spread_and_mean<kSpread>(input, std::nullopt, unbiased, false, {});
}

#define RUSHLIGHT_SPREAD_PARAMETERS                                                                          \
  "input: Tensor, dim: ints? = None, unbiased: bool? = None, keepdim: bool = False, *, correction: Number? " \
  "= None"
RUSHLIGHT_OP("var", spread<kVariance>, RUSHLIGHT_SPREAD_PARAMETERS, kGeneral,
             "The variance, dividing by the count less correction, which is 1 by default.");
RUSHLIGHT_OP("var", spread_of_all<kVariance>, "input: Tensor, unbiased: bool", kGeneral, "");
RUSHLIGHT_OP("std", spread<kDeviation>, RUSHLIGHT_SPREAD_PARAMETERS, kGeneral, "The square root of var.");
RUSHLIGHT_OP("std", spread_of_all<kDeviation>, "input: Tensor, unbiased: bool", kGeneral, "");
RUSHLIGHT_OP("var_mean", spread_and_mean<kVariance>, RUSHLIGHT_SPREAD_PARAMETERS " -> var, mean", kFunction,
             "var and mean together.");
RUSHLIGHT_OP("std_mean", spread_and_mean<kDeviation>, RUSHLIGHT_SPREAD_PARAMETERS " -> std, mean", kFunction,
             "std and mean together.");
RUSHLIGHT_OP("var_mean", spread_and_mean_of_all<kVariance>, "input: Tensor, unbiased: bool -> var, mean",
             kFunction, "");
RUSHLIGHT_OP("std_mean", spread_and_mean_of_all<kDeviation>, "input: Tensor, unbiased: bool -> std, mean",
             kFunction, "");
#undef RUSHLIGHT_SPREAD_PARAMETERS

Value norm(Value input, std::optional<double> p, const OptionalDims& dim, bool keepdim,
           std::optional<DType> dtype) {
  require_floating(input, "input", ErrorKind::Runtime);
  const Value x = dtype ? cast(input, *dtype) : input;
  require_floating(x, "dtype", ErrorKind::Runtime);
  const Dims dims = reduced_dims(dim, x.rank());
  return cast(drop_unless(keepdim, vector_norm(widen(x), p.value_or(2), dims), dims), x.dtype());
}
Value named_norm(Value input, std::string_view p, const OptionalDims& dim, bool keepdim,
                 std::optional<DType> dtype) {
  if (p == "nuc")
    return nuclear_norm(dtype ? cast(input, *dtype) : input, reduced_dims(dim, input.rank()), keepdim);
  if (p != "fro") fail("p must be a number, 'fro' or 'nuc', not '{}'", p);
  return norm(input, 2, dim, keepdim, dtype);
}
RUSHLIGHT_OP("norm", norm,
             "input: Tensor, p: float? = 2, dim: ints? = None, keepdim: bool = False, dtype: dtype? = None",
             kGeneral, "The vector norm of order p over dim, or over everything.");
RUSHLIGHT_OP("norm", named_norm,
             "input: Tensor, p: str, dim: ints? = None, keepdim: bool = False, dtype: dtype? = None",
             kGeneral, "");

Value to_unit_length(Value x, double p, const Dims& dims, Value eps) {
  const Value length = vector_norm(x, p, dims);
  return x / where(length < eps, eps, length);
}

Value normalize(Value input, double p, const Ints& dim, Value eps) {
  require_floating(input, "input", ErrorKind::Runtime);
  return cast(to_unit_length(widen(input), p, reduced_dims(dim, input.rank()), eps), input.dtype());
}
RUSHLIGHT_OP("normalize", normalize, "input: Tensor, p: float = 2.0, dim: ints = 1, eps: Number = 1e-12",
             kKeepsLayout, "input divided by its norm along dim, or by eps if that is greater.");

Value cosine_similarity(Value x1, Value x2, int64_t dim, Value eps) {
  const DType dtype = result_type({x1, x2});
  const Shape shape = broadcast_shapes(x1.shape(), x2.shape());
  const Dims dims = distinct_dims({dim}, std::ssize(shape));
  const auto unit = [&](Value x) {
    const Value wide = broadcast_to(operand(x, dtype), shape);
    require_floating(wide, "input", ErrorKind::Runtime);
    return to_unit_length(wide, 2, dims, eps);
  };
  return cast(squeeze(sum(unit(x1) * unit(x2), dims), dims), dtype);
}
RUSHLIGHT_OP("cosine_similarity", cosine_similarity,
             "x1: Tensor, x2: Tensor, dim: int = 1, eps: Number = 1e-08", kFunction,
             "The cosine of the angle between the vectors along dim.");

Value sum_from_here(Value x, int64_t dim) { return flip(scan(ScalarOp::Add, flip(x, dim), dim), dim); }

Value running_product(Value x, int64_t dim);
Values define_running_product(const Values& inputs, const Ints& attributes) {
  return {scan(ScalarOp::Mul, inputs[0], attributes[0])};
}
Values running_product_derivative(const Backward& backward) {
  // Each factor is divided out of the products that hold it. That fails for a zero: the first one is
  // left out of the products instead, and nothing depends on the elements after it.
  const int64_t dim = backward.attributes[0];
  const Value x = backward.inputs[0], gradient = backward.gradients[0], zero = equal(x, 0);
  const Value first_zero = zero & equal(scan(ScalarOp::Add, cast(zero, DType::Int64), dim), 1);
  return {where(first_zero, sum_from_here(gradient * running_product(where(first_zero, 1, x), dim), dim),
                sum_from_here(gradient * backward.outputs[0], dim) / where(zero, 1, x))};
}
constexpr Function kRunningProduct{"running_product", define_running_product, running_product_derivative};
Value running_product(Value x, int64_t dim) { return call(kRunningProduct, {x}, {dim})[0]; }

template <ScalarOp kOp>
Value running(Value input, int64_t dim, std::optional<DType> dtype) {
  dim = wrap_dim(dim, input.rank());
  const Value x = accumulable(input, dtype);
  require_not_bool(x);
  if (x.rank() == 0) return x;
  return cast(kOp == ScalarOp::Add ? scan(kOp, widen(x), dim) : running_product(widen(x), dim), x.dtype());
}
RUSHLIGHT_OP("cumsum", running<ScalarOp::Add>, "input: Tensor, dim: int, *, dtype: dtype? = None",
             kGeneral | kInPlace, "The running sum along dim.");
RUSHLIGHT_OP("cumprod", running<ScalarOp::Mul>, "input: Tensor, dim: int, *, dtype: dtype? = None",
             kGeneral | kInPlace, "The running product along dim.");

}  // namespace

Value vector_norm(Value x, double p, const Dims& dims) {
  if (p == 2) return root(sum(x * x, dims), 2);
  if (p == 1) return sum(abs(x), dims);
  if (p == 0) return sum(cast(truth(x), x.dtype()), dims);
  if ((p < 0 || p == kInfinity) && count_over(x, dims) == 0) {
    fail("the norm of order {} needs at least one element, but input has shape {}", p, x.shape());
  }
  if (std::isinf(p)) return reduce(p > 0 ? ScalarOp::Max : ScalarOp::Min, abs(x), dims);
  return root(sum(root(abs(x), 1 / p), dims), p);
}

}  // namespace rushlight
