// The functions that copy, fill or convert whole tensors.
#include "api/copies.h"

#include "tensor/geometry.h"
#include "tensor/recorder.h"

namespace rushlight {
namespace {

DType dtype_of(const Argument& argument) { return static_cast<DType>(argument.integer); }

Ints order_from(const Argument& argument, const Tensor& x) {
  Ints order = ints_of(argument), sorted = order;
  std::sort(sorted.begin(), sorted.end());
  bool is_permutation = sorted.size() == x->sizes.size();
  for (size_t index = 0; index < sorted.size(); ++index)
    is_permutation &= sorted[index] == static_cast<int64_t>(index);
  if (!is_permutation) fail("the memory format {} does not suit a tensor of shape {}", order, x->sizes);
  return order == sorted ? Ints() : order;
}

Tensors copy_into(const Bound& arguments) {
  assign(arguments[0]->tensor, *arguments[1]);
  return {arguments[0]->tensor};
}
RUSHLIGHT_NATIVE("copy_", copy_into, "input: Tensor, src: Operand, non_blocking: bool = False", kMethod,
                 "Takes the elements of `src`, broadcast and converted.");

Tensors fill(const Bound& arguments) {
  check_number_fits(*arguments[1], arguments[0]->tensor->dtype);
  return copy_into(arguments);
}
RUSHLIGHT_NATIVE("fill_", fill, "input: Tensor, value: Number", kGeneral, "Sets every element.");

Tensors zero(const Bound& arguments) {
  assign(arguments[0]->tensor, 0);
  return {arguments[0]->tensor};
}
RUSHLIGHT_NATIVE("zero_", zero, "input: Tensor", kGeneral, "Sets every element to zero.");

Tensors full(const Bound& arguments) {
  check_number_fits(*arguments[1], dtype_of(*arguments[2]));
  checked_numel(ints_of(*arguments[0]));
  return {call("_filled", {*arguments[0], *arguments[1], *arguments[2]})};
}
RUSHLIGHT_NATIVE("_full", full, "size: Sizes, value: Number, dtype: dtype", 0, "A tensor of one value.");

Tensors to_dtype(const Bound& arguments) {
  return {converted(arguments[0]->tensor, dtype_of(*arguments[1]))};
}
RUSHLIGHT_NATIVE("_to_dtype", to_dtype, "input: Tensor, dtype: dtype", kMethod,
                 "The tensor itself, or a converted copy.");

Tensors clone(const Bound& arguments) {
  const Tensor& x = arguments[0]->tensor;
  if (arguments[1]->kind == Argument::Kind::None) return {call("_convert", {x, x->dtype})};
  return {copy_in_order(x, order_from(*arguments[1], x))};
}
RUSHLIGHT_NATIVE("_clone", clone, "input: Tensor, order: ints? = None", kMethod,
                 "A copy, by default in the same layout.");

Tensors contiguous(const Bound& arguments) {
  const Tensor& x = arguments[0]->tensor;
  const Ints order = arguments[1]->kind == Argument::Kind::None ? Ints() : order_from(*arguments[1], x);
  return {is_dense_in(impl_of(x), order) ? x : copy_in_order(x, order)};
}
RUSHLIGHT_NATIVE("_contiguous", contiguous, "input: Tensor, order: ints? = None", kMethod,
                 "The tensor itself if it is dense in this order, else such a copy.");

Tensors find_nonzero(const Bound& arguments) { return {nonzero(arguments[0]->tensor)}; }
RUSHLIGHT_NATIVE("nonzero", find_nonzero, "input: Tensor", kGeneral,
                 "The coordinates of the elements that are not zero, one row each.");

}  // namespace

void check_number_fits(const Argument& number, DType dtype) {
  if (dtype == DType::Bool || (number.kind != Argument::Kind::Int && number.kind != Argument::Kind::Float))
    return;
  if (number.kind == Argument::Kind::Int && dtype == DType::Int64) return;
  const double value = number.kind == Argument::Kind::Int ? static_cast<double>(number.integer) : number.real;
  bool fits = !std::isfinite(value) || std::isfinite(decode<double>(encode(value, dtype), dtype));
  if (is_integer(dtype)) {
    // As in PyTorch, uint8 takes negative ints modulo 256.
    const double limit =
        std::ldexp(1.0, static_cast<int>(8 * item_size(dtype)) - (dtype == DType::UInt8 ? 0 : 1));
    fits = value < limit && (dtype != DType::UInt8                ? value >= -limit
                             : number.kind == Argument::Kind::Int ? value > -limit
                                                                  : value >= 0);
  }
  if (!fits) fail("the value {} cannot be converted to {} without overflow; use a wider dtype", value, dtype);
}

Tensor nonzero(const Tensor& source) {
  const Tensor flags = converted(source, DType::Bool);
  const std::byte* data = readable_storage(flags, "nonzero() or a boolean mask");
  int64_t count = 0;
  for_each_position(impl_of(flags),
                    [&](int64_t position) { count += data[position] != std::byte{0} ? 1 : 0; });
  Tensor coordinates = make_empty(Ints{count, source->rank()}, DType::Int64);
  auto* row = reinterpret_cast<int64_t*>(coordinates->storage->data);
  Ints index(source->sizes.size(), 0);
  for_each_position(impl_of(flags), [&](int64_t position) {
    if (data[position] != std::byte{0}) row = std::copy(index.begin(), index.end(), row);
    for (size_t dim = index.size(); dim-- > 0 && ++index[dim] == source->sizes[dim];) index[dim] = 0;
  });
  return coordinates;
}

}  // namespace rushlight
