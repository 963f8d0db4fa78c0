// Writes at computed positions that combine the elements which meet there, or that follow a mask.
#include "ops/everyday/doubling.h"

namespace rushlight {
namespace {

/// `x`, with `values` stored or added at the positions along `dim` that `index`, of their shape, gives.
Value put_along(Value x, int64_t dim, Value index, Value values, bool accumulate) {
  Dims map = dim_range(0, x.rank());
  map[dim] = by_index(0);
  return scatter(x, {index}, map, values, accumulate);
}

/// For each element of `x`, how many of the `flags` that go there are set.
Value count_arrivals(Value x, int64_t dim, Value index, Value flags) {
  return put_along(full(x.shape(), 0, DType::Int64), dim, index, cast(flags, DType::Int64), true);
}

/// `x`, combined by `op` with the values that go to each element. Sorting brings those together.
Value combine_arrivals(ScalarOp op, Value x, int64_t dim, Value index, Value values) {
  const Size count = index.size(dim), length = x.size(dim);
  const Value order = argsort(index, dim, false, count), place = take_along(index, dim, order);
  const auto combine = [op](Value a, Value b) { return binary(op, a, b); };
  const Value totals = scan_by_doubling(take_along(values, dim, order), dim, run_starts(place, dim), combine);
  const Value next = take_slices(place, dim, minimum(iota(count) + 1, number(count - 1)));
  const Value is_last = not_equal(place, next) | equal(coordinates(place.shape(), dim), number(count - 1));
  // Partial totals go to a spare element, which is cut off.
  const Value neutral =
      broadcast_to(constant(identity_of(op, x.dtype()), x.dtype()), with_size(x.shape(), dim, length + 1));
  return combine(x, slice(put_along(neutral, dim, where(is_last, place, number(length)), totals, false), dim,
                          0, length));
}

// (x, index, values) -> the extremes. Attributes: ScalarOp, dim. Equal elements share the gradient.
Values define_scattered_extreme(const Values& inputs, const Ints& attributes) {
  return {
      combine_arrivals(static_cast<ScalarOp>(attributes[0]), inputs[0], attributes[1], inputs[1], inputs[2])};
}
Values scattered_extreme_derivative(const Backward& backward) {
  const int64_t dim = backward.attributes[1];
  const Value x = backward.inputs[0], index = backward.inputs[1], best = backward.outputs[0];
  const Value stays = equal(x, best), wins = equal(backward.inputs[2], take_along(best, dim, index));
  const Value share = backward.gradients[0] / maximum(count_arrivals(x, dim, index, wins) + stays, 1);
  return {where(stays, share, 0), Value(), where(wins, take_along(share, dim, index), 0)};
}
constexpr Function kScatteredExtreme{"scattered_extreme", define_scattered_extreme,
                                     scattered_extreme_derivative};

/// `index` is checked, and has the shape of `values`.
Value reduce_arrivals(Value input, int64_t dim, Value index, Value values, std::string_view how,
                      bool include_self) {
  const ScalarOp op = how == "prod"   ? ScalarOp::Mul
                      : how == "amax" ? ScalarOp::Max
                      : how == "amin" ? ScalarOp::Min
                                      : ScalarOp::Add;
  if (op == ScalarOp::Add && how != "sum" && how != "mean")
    fail("reduce must be 'sum', 'prod', 'mean', 'amax' or 'amin', not '{}'", how);
  const DType dtype = input.dtype() == DType::Bool ? DType::Int64 : compute_type(input.dtype());
  Value x = cast(with_rank(input, 1), dtype);
  values = cast(values, dtype);
  const Value arrivals = count_arrivals(x, dim, index, 1);
  if (!include_self) x = where(arrivals > 0, constant(identity_of(op, dtype), dtype), x);
  x = op == ScalarOp::Add   ? put_along(x, dim, index, values, true)
      : op == ScalarOp::Mul ? combine_arrivals(op, x, dim, index, values)
                            : call(kScatteredExtreme, {x, index, values}, {static_cast<int64_t>(op), dim})[0];
  if (how == "mean") {
    const Value count = include_self ? arrivals + 1 : maximum(arrivals, 1);
    x = is_floating(dtype) ? x / count : binary(ScalarOp::Div, where(x < 0, x - count + 1, x), count);
  }
  return cast(drop_unless(input.rank() > 0, x, {0}), input.dtype());
}

Value scatter_reduce(Value input, int64_t dim, Value index, Value src, std::string_view reduce,
                     bool include_self) {
  const auto [positions, values] = scattered_elements(input, dim, index, src);
  return reduce_arrivals(input, wrap_dim(dim, input.rank()), positions, values, reduce, include_self);
}
constexpr unsigned kWriting = kGeneral | kInPlace;
RUSHLIGHT_OP("scatter_reduce", scatter_reduce,
             "input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True",
             kWriting,
             "scatter, where elements that meet are combined by 'sum', 'prod', 'mean', 'amax' or 'amin'.");

Value scatter_combining(Value input, int64_t dim, Value index, Value src, std::string_view reduce) {
  if (reduce != "add" && reduce != "multiply") fail("reduce must be 'add' or 'multiply', not '{}'", reduce);
  if (src.is_number()) src = broadcast_to(element(src, input.dtype()), index.shape());
  return scatter_reduce(input, dim, index, src, reduce == "add" ? "sum" : "prod", true);
}
RUSHLIGHT_OP("scatter", scatter_combining,
             "input: Tensor, dim: int, index: Tensor, src: Operand, *, reduce: str", kWriting, "");
RUSHLIGHT_OP("scatter", scatter_combining,
             "input: Tensor, dim: int, index: Tensor, value: Number, *, reduce: str", kWriting, "");

Value index_reduce(Value input, int64_t dim, Value index, Value source, std::string_view reduce,
                   bool include_self) {
  if (reduce == "sum") fail("reduce must be 'prod', 'mean', 'amax' or 'amin'; for a sum use index_add");
  if (index.rank() > 1)
    fail(ErrorKind::Index, "index must be 1-d, but has shape {}; flatten it", index.shape());
  dim = wrap_dim(dim, input.rank());
  const Shape shape = with_size(with_rank(input, 1).shape(), dim, index.numel());
  if (!same_shape(with_rank(source, 1).shape(), shape))
    fail("source must have shape {}, a slice for each index, but has shape {}", shape, source.shape());
  const Value spread = broadcast_to(along(with_rank(index, 1), dim, std::ssize(shape)), shape);
  return scatter_reduce(input, dim, spread, source, reduce, include_self);
}
RUSHLIGHT_OP(
    "index_reduce", index_reduce,
    "input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True",
    kWriting, "index_add, where slices are combined by 'prod', 'mean', 'amax' or 'amin'.");

Value flattened(Value x) { return merge_dims(x, 0, x.rank()); }

Value masked_scatter(Value input, Value mask, Value source) {
  require_same_dtype(input, "input", source, "source");
  if (mask.dtype() != DType::Bool)
    fail("mask must be bool, but is {}; convert it with .bool()", mask.dtype());
  const Shape shape = broadcast_shapes(input.shape(), mask.shape());
  const Value chosen = flattened(broadcast_to(mask, shape));
  Value taken = scan(ScalarOp::Add, cast(chosen, DType::Int64), 0);
  taken = checked(taken, taken <= number(source.numel()), ErrorKind::Runtime,
                  "the mask selects at least {0} elements, but source has only {1}", {source.numel()});
  // Position 0 is read until the mask first holds, also if the source is empty.
  const Value supply = concat({full({1}, 0, source.dtype()), flattened(source)}, 0);
  return where(mask, regroup(take_slices(supply, 0, taken), 0, 1, shape), input);
}
RUSHLIGHT_OP("masked_scatter", masked_scatter, "input: Tensor, mask: Tensor, source: Tensor", kWriting,
             "input, with the elements of source, in order, where the mask holds.");

Value flat_index(Value index, Value input) {
  if (index.dtype() != DType::Int64)
    fail("index must be int64, but is {}; convert it with .long()", index.dtype());
  const Value count = number(input.numel());
  index = checked(index, (index >= -count) & (index < count), ErrorKind::Index,
                  "index {0} is out of bounds for a tensor of {1} elements", {input.numel()});
  return where(index < 0, index + count, index);
}

Value take_flat(Value input, Value index) {
  return take_slices(flattened(input), 0, flat_index(index, input));
}
RUSHLIGHT_OP("take", take_flat, "input: Tensor, index: Tensor", kGeneral,
             "The elements of the flattened input that index names.");

Value put_flat(Value input, Value index, Value source, bool accumulate) {
  require_same_dtype(input, "input", source, "source");
  if (index.numel() != source.numel())
    fail(ErrorKind::Index, "index has {} elements, but source has {}", index.numel(), source.numel());
  const Value x = flattened(input), positions = flattened(flat_index(index, input)),
              values = flattened(source);
  const DType dtype = x.dtype() == DType::Bool ? DType::Int64 : x.dtype();
  const Value written = put_along(cast(x, dtype), 0, positions, cast(values, dtype), accumulate);
  return regroup(cast(written, x.dtype()), 0, 1, input.shape());
}
RUSHLIGHT_OP("put", put_flat, "input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False",
             kWriting,
             "input, with source stored or added at the positions in its flattened form that index names.");

}  // namespace
}  // namespace rushlight
