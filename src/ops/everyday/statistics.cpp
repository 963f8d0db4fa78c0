// Reductions that pass over NaN, and those that pick an element by its rank.
#include "ops/elementary.h"
#include "ops/everyday/doubling.h"

namespace rushlight {
namespace {

Value count_numbers(Value x, const Dims& dims) { return sum(cast(~is_nan(x), DType::Int64), dims); }

Value nan_sum(Value input, const std::optional<Ints>& dim, bool keepdim, std::optional<DType> dtype) {
  const Dims dims = reduced_dims(dim, input.rank());
  const Value x = cast(where(is_nan(input), 0, input),
                       dtype.value_or(is_floating(input.dtype()) ? input.dtype() : DType::Int64));
  return drop_unless(keepdim, reduce(x.dtype() == DType::Bool ? ScalarOp::Max : ScalarOp::Add, x, dims),
                     dims);
}
Value nan_mean(Value input, const std::optional<Ints>& dim, bool keepdim, std::optional<DType> dtype) {
  require_floating(input, "input", ErrorKind::Runtime);
  const Dims dims = reduced_dims(dim, input.rank());
  const Value x = cast(input, dtype.value_or(input.dtype()));
  require_floating(x, "dtype", ErrorKind::Runtime);
  const Value mean = sum(where(is_nan(x), 0, widen(x)), dims) / count_numbers(x, dims);
  return cast(drop_unless(keepdim, mean, dims), x.dtype());
}
constexpr const char* kOverDims =
    "input: Tensor, dim: ints? = None, keepdim: bool = False, *, dtype: dtype? = None";
RUSHLIGHT_OP("nansum", nan_sum, kOverDims, kGeneral, "The sum of the elements that are not NaN.");
RUSHLIGHT_OP("nanmean", nan_mean, kOverDims, kGeneral, "The mean of the elements that are not NaN.");

Value running_log_sum_exp(Value input, int64_t dim) {
  require_floating(input);
  dim = wrap_dim(dim, input.rank());
  if (input.rank() == 0) return input;
  const auto combine = [](Value a, Value b) { return log_add_exp(a, b); };
  return cast(scan_by_doubling(widen(input), dim, 0, combine), input.dtype());
}
RUSHLIGHT_OP("logcumsumexp", running_log_sum_exp, "input: Tensor, dim: int", kGeneral,
             "log(cumsum(exp(input))), without overflow.");

Value sorted_along(Value x, int64_t dim) { return take_along(x, dim, argsort(x, dim, false, x.size(dim))); }

/// The element along `dim` that `rank_of(x, dim)` numbers in sorted order, and its position.
template <class RankOf>
Values select_by_rank(Value input, int64_t dim, bool keepdim, RankOf rank_of) {
  dim = wrap_dim(dim, input.rank());
  const Value x = with_rank(input, 1);
  if (x.size(dim) == 0) fail(ErrorKind::Index, "input {} has no elements along dimension {}", x.shape(), dim);
  const Value rank = broadcast_to(cast(rank_of(x, dim), DType::Int64), with_size(x.shape(), dim, 1));
  const Value position = take_along(argsort(x, dim, false, x.size(dim)), dim, rank);
  keepdim &= input.rank() > 0;
  return {drop_unless(keepdim, take_along(x, dim, position), {dim}), drop_unless(keepdim, position, {dim})};
}

Values kth_value(Value input, Size k, int64_t dim, bool keepdim) {
  require_not_bool(input);
  return select_by_rank(input, dim, keepdim, [&](Value x, int64_t axis) {
    if (k < 1 || k > x.size(axis))
      fail("k is {}, but must be from 1 to {}, the size of dimension {}", k, x.size(axis), axis);
    return number(k - 1);
  });
}
RUSHLIGHT_OP("kthvalue", kth_value,
             "input: Tensor, k: Size, dim: int = -1, keepdim: bool = False -> values, indices", kGeneral,
             "The k-th least element along dim, counting from 1, and its position.");

template <bool kSkipsNan>
Values median_along(Value input, int64_t dim, bool keepdim) {
  require_not_bool(input);
  return select_by_rank(input, dim, keepdim, [](Value x, int64_t axis) {
    // NaNs sort last, so the count of numbers is the rank of the first NaN.
    const Value count = count_numbers(x, {axis}), middle = binary(ScalarOp::Div, count - 1, 2);
    return kSkipsNan ? middle : where(count < number(x.size(axis)), count, middle);
  });
}

// (x, one of its elements) -> that element. All that equal it share the gradient.
Values define_shared_element(const Values& inputs, const Ints&) { return {inputs[1]}; }
Values shared_element_derivative(const Backward& backward) {
  const Value x = backward.inputs[0], chosen = backward.outputs[0];
  const Value same = equal(x, chosen) | (is_nan(x) & is_nan(chosen));
  return {where(same, widen(backward.gradients[0]) / sum(cast(same, DType::Int64), {0}), 0)};
}
constexpr Function kSharedElement{"shared_element", define_shared_element, shared_element_derivative};

template <bool kSkipsNan>
Value median_of_all(Value input) {
  const Value x = merge_dims(input, 0, input.rank());
  if (x.size(0) == 0) return cast(std::nan(""), x.dtype());
  return call(kSharedElement, {x, median_along<kSkipsNan>(stop_gradient(x), 0, false)[0]})[0];
}

constexpr const char* kRankAlongDim = "input: Tensor, dim: int, keepdim: bool = False -> values, indices";
RUSHLIGHT_OP("median", median_of_all<false>, "input: Tensor", kGeneral,
             "The middle element, or the lower of two; along dim, with its position. NaN wins.");
RUSHLIGHT_OP("median", median_along<false>, kRankAlongDim, kGeneral, "");
RUSHLIGHT_OP("nanmedian", median_of_all<true>, "input: Tensor", kGeneral,
             "The median of the elements that are not NaN.");
RUSHLIGHT_OP("nanmedian", median_along<true>, kRankAlongDim, kGeneral, "");

Values commonest(Value input, int64_t dim, bool keepdim) {
  return select_by_rank(input, dim, keepdim, [](Value x, int64_t axis) {
    const Value rank = coordinates(x.shape(), axis), run = rank - run_starts(sorted_along(x, axis), axis);
    const Value is_longest = equal(run, reduce(ScalarOp::Max, run, {axis}));
    return reduce(ScalarOp::Min, where(is_longest, rank, number(x.size(axis))), {axis});
  });
}
RUSHLIGHT_OP("mode", commonest, "input: Tensor, dim: int = -1, keepdim: bool = False -> values, indices",
             kGeneral, "The least of the most frequent elements along dim, and where it last occurs.");

/// The values at fractional ranks in the last dimension of `sorted`.
Value between_ranks(Value sorted, Value ranks, std::string_view interpolation) {
  const auto at = [&](ScalarOp rounding) {
    return take_along(sorted, sorted.rank() - 1, cast(pointwise(rounding, ranks), DType::Int64));
  };
  if (interpolation == "lower") return at(ScalarOp::Floor);
  if (interpolation == "higher") return at(ScalarOp::Ceil);
  if (interpolation == "nearest") return at(ScalarOp::Round);
  if (interpolation != "linear" && interpolation != "midpoint")
    fail("interpolation must be 'linear', 'lower', 'higher', 'midpoint' or 'nearest', not '{}'",
         interpolation);
  const Value low = at(ScalarOp::Floor), high = at(ScalarOp::Ceil);
  const Value weight =
      cast(interpolation == "linear" ? ranks - pointwise(ScalarOp::Floor, ranks) : 0.5, low.dtype());
  return where(weight < 0.5, low + weight * (high - low), high - (1 - weight) * (high - low));
}

template <bool kSkipsNan>
Value quantile(Value input, Value q, std::optional<int64_t> dim, bool keepdim,
               std::string_view interpolation) {
  if (input.dtype() != DType::Float32 && input.dtype() != DType::Float64)
    fail("input must be float32 or float64, but is {}; convert it with .float()", input.dtype());
  if (!q.is_number()) require_same_dtype(input, "input", q, "q");
  if (q.rank() > 1) fail("q must be a number or 1-d, but has shape {}", q.shape());
  if (input.numel() == 0) fail("input {} has no elements", input.shape());
  q = cast(checked(q, (q >= 0) & (q <= 1), ErrorKind::Runtime, "q must be from 0 to 1, but is {0}"),
           input.dtype());

  const Dims dims = dim ? distinct_dims({*dim}, input.rank()) : dim_range(0, input.rank());
  Dims order;
  Shape shape = q.shape();
  for (const int64_t axis : dim_range(0, input.rank())) {
    const bool is_kept = dim && axis != dims[0];
    if (is_kept) order.push_back(axis);
    if (is_kept || keepdim) shape.push_back(is_kept ? input.size(axis) : 1);
  }
  const int64_t last = std::ssize(order);
  order.append(dims);
  const Value x = merge_dims(permute(input, order), last, input.rank());
  const Value count = count_numbers(x, {last}), top = number(x.size(last) - 1);
  // Ranks are rounded as PyTorch rounds them, while the dtype holds every rank.
  if (x.size(last) > int64_t{1} << 24) q = cast(q, DType::Float64);
  const Value ranks = with_rank(q, 1) * maximum(count - 1, 0);
  const Value found = between_ranks(sorted_along(x, last),
                                    kSkipsNan ? ranks : where(count <= top, top, ranks), interpolation);
  Dims q_first{last};
  q_first.append(dim_range(0, last));
  return regroup(permute(found, q_first), 0, last + 1, shape);
}
constexpr const char* kQuantiles =
    "input: Tensor, q: Operand, dim: int? = None, keepdim: bool = False, *, interpolation: str = 'linear'";
RUSHLIGHT_OP("quantile", quantile<false>, kQuantiles, kGeneral,
             "The values below which the fractions q of the elements lie, along dim or over everything.");
RUSHLIGHT_OP("nanquantile", quantile<true>, kQuantiles, kGeneral,
             "The quantiles of the elements that are not NaN.");

}  // namespace
}  // namespace rushlight
