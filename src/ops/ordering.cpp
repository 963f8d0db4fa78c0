// Extremes, their positions, and sorting. NaN counts as the extreme, and the first of equal elements wins.
#include "ops/indexing.h"

namespace rushlight {
namespace {

void require_elements(Value x, const Dims& dims, ErrorKind kind) {
  if (count_over(x, dims) != 0) return;
  fail(kind, "input {} has no elements along dimensions {}, so it has no extreme", x.shape(), dims);
}

// (x) -> its extreme. Attributes: ScalarOp, then the dimensions. Unlike max(), which gives a NaN the
// gradient, it makes the gradient NaN for all that was compared with one.
Values define_shared_extreme(const Values& inputs, const Ints& attributes) {
  return {reduce(static_cast<ScalarOp>(attributes[0]), inputs[0], IntSpan(attributes).subspan(1))};
}
Values shared_extreme_derivative(const Backward& backward) {
  const Value x = backward.inputs[0], wins = cast(equal(x, backward.outputs[0]), x.dtype());
  return {backward.gradients[0] / sum(wins, IntSpan(backward.attributes).subspan(1)) * wins};
}
constexpr Function kSharedExtreme{"shared_extreme", define_shared_extreme, shared_extreme_derivative};

template <ScalarOp kOp>
Value extreme(Value input, const std::optional<Ints>& dim, bool keepdim) {
  const Dims dims = reduced_dims(dim, input.rank());
  require_elements(input, dims, dim && !dim->empty() ? ErrorKind::Index : ErrorKind::Runtime);
  Ints attributes{static_cast<int64_t>(kOp)};
  attributes.append(dims);
  return drop_unless(keepdim, call(kSharedExtreme, {input}, attributes)[0], dims);
}
RUSHLIGHT_OP("amax", extreme<ScalarOp::Max>, "input: Tensor, dim: ints? = None, keepdim: bool = False",
             kGeneral, "The greatest element over dim. Equal ones share the gradient.");
RUSHLIGHT_OP("amin", extreme<ScalarOp::Min>, "input: Tensor, dim: ints? = None, keepdim: bool = False",
             kGeneral, "The least element over dim. Equal ones share the gradient.");

Values aminmax(Value input, const std::optional<Ints>& dim, bool keepdim) {
  return {extreme<ScalarOp::Min>(input, dim, keepdim), extreme<ScalarOp::Max>(input, dim, keepdim)};
}
RUSHLIGHT_OP("aminmax", aminmax, "input: Tensor, *, dim: ints? = None, keepdim: bool = False -> min, max",
             kGeneral, "amin and amax together.");

/// The row-major position among `dims` of the first element that is `best`.
Value position_of(Value best, Value x, const Dims& dims) {
  const Value found = is_floating(x.dtype()) ? equal(x, best) | is_nan(x) : equal(x, best);
  const Value position = flat_position(x.shape(), dims, DType::Int64);
  return reduce(ScalarOp::Min, where(found, position, number(count_over(x, dims))), dims);
}

template <ScalarOp kOp>
Value extreme_position(Value input, std::optional<int64_t> dim, bool keepdim) {
  require_not_bool(input, ErrorKind::Runtime);
  const Dims dims = dim ? distinct_dims({*dim}, input.rank()) : dim_range(0, input.rank());
  require_elements(input, dims, ErrorKind::Index);
  return drop_unless(keepdim, position_of(reduce(kOp, input, dims), input, dims), dims);
}
RUSHLIGHT_OP("argmax", extreme_position<ScalarOp::Max>,
             "input: Tensor, dim: int? = None, keepdim: bool = False", kGeneral,
             "The position of the first greatest element along dim, or in the flattened input.");
RUSHLIGHT_OP("argmin", extreme_position<ScalarOp::Min>,
             "input: Tensor, dim: int? = None, keepdim: bool = False", kGeneral,
             "The position of the first least element along dim, or in the flattened input.");

// (x) -> its extreme and the position, which alone gets the gradient. Attributes: ScalarOp, dim, keepdim.
Values define_located_extreme(const Values& inputs, const Ints& attributes) {
  const Dims dims{attributes[1]};
  const bool keepdim = attributes[2] != 0;
  const Value best = reduce(static_cast<ScalarOp>(attributes[0]), inputs[0], dims);
  return {drop_unless(keepdim, best, dims), drop_unless(keepdim, position_of(best, inputs[0], dims), dims)};
}
Values located_extreme_derivative(const Backward& backward) {
  const int64_t dim = backward.attributes[1];
  const auto kept = [&](Value x) { return backward.attributes[2] != 0 ? x : unsqueeze(x, dim); };
  const Value chosen = equal(coordinates(backward.inputs[0].shape(), dim), kept(backward.outputs[1]));
  return {where(chosen, kept(backward.gradients[0]), 0)};
}
constexpr Function kLocatedExtreme{"located_extreme", define_located_extreme, located_extreme_derivative, 1};

template <ScalarOp kOp>
Values extreme_along(Value input, int64_t dim, bool keepdim) {
  dim = wrap_dim(dim, input.rank());
  if (input.rank() == 0) return {input, cast(0, DType::Int64)};
  require_elements(input, {dim}, ErrorKind::Index);
  return call(kLocatedExtreme, {input}, {static_cast<int64_t>(kOp), dim, keepdim});
}

template <ScalarOp kOp>
Value extreme_of_all(Value input) {
  const Dims dims = dim_range(0, input.rank());
  require_elements(input, dims, ErrorKind::Runtime);
  return drop_unless(false, reduce(kOp, input, dims), dims);
}

constexpr const char* kAlongDim = "input: Tensor, dim: int, keepdim: bool = False -> values, indices";
RUSHLIGHT_OP(
    "max", extreme_of_all<ScalarOp::Max>, "input: Tensor", kGeneral,
    "The greatest element; the greater of two tensors; or the greatest along dim, with its position.");
RUSHLIGHT_OP("max", maximum, "input: Tensor, other: Tensor", kGeneral | kKeepsLayout, "");
RUSHLIGHT_OP("max", extreme_along<ScalarOp::Max>, kAlongDim, kGeneral, "");
RUSHLIGHT_OP("min", extreme_of_all<ScalarOp::Min>, "input: Tensor", kGeneral,
             "The least element; the lesser of two tensors; or the least along dim, with its position.");
RUSHLIGHT_OP("min", minimum, "input: Tensor, other: Tensor", kGeneral | kKeepsLayout, "");
RUSHLIGHT_OP("min", extreme_along<ScalarOp::Min>, kAlongDim, kGeneral, "");

template <ScalarOp kOp>
Values running_extreme(Value input, int64_t dim) {
  dim = wrap_dim(dim, input.rank());
  if (input.rank() == 0) return {input, cast(0, DType::Int64)};
  const Value x = widen(stop_gradient(input)), leads = equal(x, scan(kOp, x, dim)) | is_nan(x);
  const Value position = scan(ScalarOp::Max, where(leads, coordinates(x.shape(), dim), 0), dim);
  return {take_along(input, dim, position), position};
}
RUSHLIGHT_OP("cummax", running_extreme<ScalarOp::Max>, "input: Tensor, dim: int -> values, indices", kGeneral,
             "The greatest element so far along dim, and where it last occurred.");
RUSHLIGHT_OP("cummin", running_extreme<ScalarOp::Min>, "input: Tensor, dim: int -> values, indices", kGeneral,
             "The least element so far along dim, and where it last occurred.");

Size length_along(Value x, int64_t dim) { return with_rank(x, 1).size(dim); }

Values first_sorted(Value input, int64_t dim, bool descending, Size count) {
  dim = wrap_dim(dim, input.rank());
  if (input.rank() == 0) return {input, cast(0, DType::Int64)};
  const Value order = argsort(input, dim, descending, count);
  return {take_along(input, dim, order), order};
}

Values sort(Value input, int64_t dim, bool descending, std::optional<bool> /*stable*/) {
  return first_sorted(input, dim, descending, length_along(input, dim));
}
Value sorted_order(Value input, int64_t dim, bool descending, bool stable) {
  return sort(input, dim, descending, stable)[1];
}
RUSHLIGHT_OP(
    "sort", sort,
    "input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool? = None -> values, indices",
    kGeneral, "Sorts along dim. It is always stable, and NaN is the greatest.");
RUSHLIGHT_OP("argsort", sorted_order,
             "input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False", kGeneral,
             "The positions that sort along dim.");

Values topk(Value input, Size k, int64_t dim, bool largest, bool /*sorted*/) {
  if (k < 0 || k > length_along(input, dim)) {
    fail("cannot take {} of the {} elements along dimension {} of input {}", k, length_along(input, dim), dim,
         input.shape());
  }
  return first_sorted(input, dim, largest, k);
}
RUSHLIGHT_OP(
    "topk", topk,
    "input: Tensor, k: Size, dim: int = -1, largest: bool = True, sorted: bool = True -> values, indices",
    kGeneral, "The k greatest or least elements along dim, always in order, and their positions.");

}  // namespace
}  // namespace rushlight
