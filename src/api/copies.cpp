// The functions that copy, fill or convert whole tensors.
#include "api/copies.h"

#include "autograd/write_checks.h"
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

Tensors copy_apart(const Bound& arguments) {
  check_overlap("src", arguments[0]->tensor, arguments[1]->tensor);
  assign(arguments[0]->tensor, *arguments[1], arguments[2]->integer == 0);
  return {arguments[0]->tensor};
}
RUSHLIGHT_NATIVE("copy_", copy_apart, "input: Tensor, src: Operand, non_blocking: bool = False",
                 kMethod | kSymbolic, "Takes the elements of `src`, broadcast and converted.");

Tensors fill(const Bound& arguments) {
  check_number_fits(*arguments[1], arguments[0]->tensor->dtype);
  assign(arguments[0]->tensor, *arguments[1]);
  return {arguments[0]->tensor};
}
RUSHLIGHT_NATIVE("fill_", fill, "input: Tensor, value: Number", kGeneral | kSymbolic, "Sets every element.");

Tensors zero(const Bound& arguments) {
  assign(arguments[0]->tensor, 0);
  return {arguments[0]->tensor};
}
RUSHLIGHT_NATIVE("zero_", zero, "input: Tensor", kGeneral | kSymbolic, "Sets every element to zero.");

Tensors full(const Bound& arguments) {
  check_number_fits(*arguments[1], dtype_of(*arguments[2]));
  const SizeList sizes = sizes_of(*arguments[0]);
  checked_numel(sizes);
  return {call("_filled", {argument_of(sizes), *arguments[1], *arguments[2]})};
}
RUSHLIGHT_NATIVE("_full", full, "size: Sizes, value: Number, dtype: dtype", kSymbolic,
                 "A tensor of one value.");

Tensors to_dtype(const Bound& arguments) {
  return {converted(arguments[0]->tensor, dtype_of(*arguments[1]))};
}
RUSHLIGHT_NATIVE("_to_dtype", to_dtype, "input: Tensor, dtype: dtype", kMethod | kSymbolic,
                 "The tensor itself, or a converted copy.");

Tensors clone(const Bound& arguments) {
  const Tensor& x = arguments[0]->tensor;
  if (arguments[1]->kind == Argument::Kind::None) return {call("_convert", {x, x->dtype})};
  return {copy_in_order(x, order_from(*arguments[1], x))};
}
RUSHLIGHT_NATIVE("_clone", clone, "input: Tensor, order: ints? = None", kMethod | kSymbolic,
                 "A copy, by default in the same layout.");

Tensors contiguous(const Bound& arguments) {
  const Tensor& x = arguments[0]->tensor;
  const Ints order = arguments[1]->kind == Argument::Kind::None ? Ints() : order_from(*arguments[1], x);
  if (order.empty()) return {made_contiguous(x)};
  return {is_surely_dense(impl_of(x), order) ? x : copy_in_order(x, order)};
}
RUSHLIGHT_NATIVE("_contiguous", contiguous, "input: Tensor, order: ints? = None", kMethod | kSymbolic,
                 "The tensor itself if it is dense in this order, else such a copy.");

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

}  // namespace rushlight
