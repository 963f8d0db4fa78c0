#include "autograd/out_arguments.h"

#include "autograd/dispatch.h"
#include "tensor/geometry.h"

namespace rushlight {
namespace {

/// PyTorch's operators that only pick elements neither convert them, nor write where they read.
bool picks_elements(std::string_view name) {
  constexpr std::string_view kNames[] = {"amax", "amin",    "gather",      "index_select",  "kthvalue",
                                         "take", "scatter", "scatter_add", "masked_select", "nonzero"};
  return std::find(std::begin(kNames), std::end(kNames), name) != std::end(kNames);
}

/// Whether `a` has one of the `count` elements that start at `b`.
bool runs_into(const Tensor& a, const Tensor& b, int64_t count) {
  return a && a->storage.get() == b->storage.get() && a->is_contiguous && b->is_contiguous &&
         std::max(a->offset, b->offset) < std::min(a->offset + a->numel, b->offset + count);
}

void check_apart(std::string_view name, const Bound& arguments, const Tensor& out, int64_t count) {
  // A scatter may update its first argument.
  for (size_t index = name.starts_with("scatter") ? 1 : 0; index < arguments.size(); ++index) {
    bool overlaps = runs_into(arguments[index]->tensor, out, count);
    for (const Tensor& tensor : arguments[index]->tensors) overlaps |= runs_into(tensor, out, count);
    if (overlaps) fail("{}: out= shares memory with an argument; use the result instead", name);
  }
}

Tensors write_given(const Bound& arguments) {
  return write_out(arguments[0]->text, {arguments[3]}, std::span(arguments[1]->tensors),
                   std::span(arguments[2]->tensors));
}
RUSHLIGHT_NATIVE("_out", write_given, "name: str, results: Tensors, outs: Tensors, inputs: Tensors",
                 kReturnsList | kSymbolic, "The out= form of a function that is written in Python.");

}  // namespace

void check_result_fits(std::string_view name, DType result, DType destination) {
  if ((is_floating(result) && !is_floating(destination)) ||
      (result != DType::Bool && destination == DType::Bool)) {
    fail(
        "{}: the result is {}, which cannot be written to a {} tensor; convert that tensor first, or use the "
        "out-of-place operator",
        name, result, destination);
  }
}

Tensors write_out(std::string_view name, const Bound& arguments, const Tensors& results,
                  const Tensors& outs) {
  if (outs.size() != results.size() ||
      !std::all_of(outs.begin(), outs.end(), [](const Tensor& out) { return bool(out); }))
    fail(ErrorKind::Type, "{}: out= must hold a tensor for each of the {} results", name, results.size());
  for (size_t index = 0; index < outs.size(); ++index) {
    const Tensor &result = results[index], &out = outs[index];
    if (grad_enabled && (requires_grad(impl_of(result)) || requires_grad(impl_of(out))))
      fail("{}: out= does not support gradients, but an argument requires them; use the result instead",
           name);
    if (result->dtype != out->dtype && (outs.size() > 1 || picks_elements(name)))
      fail("{}: out= must be {}, as the result is, but is {}", name, result->dtype, out->dtype);
    check_result_fits(name, result->dtype, out->dtype);
    check_writable(impl_of(out), false);
    if (picks_elements(name) || name == "cat") check_apart(name, arguments, out, result->numel);
  }
  for (size_t index = 0; index < outs.size(); ++index) {
    const Tensor &result = results[index], &out = outs[index];
    if (same_sizes(impl_of(out), impl_of(result))) {
      assign(out, result);
    } else {
      // A result that is a view must not tie `out` to its source.
      const bool is_shared = result->dtype == out->dtype && result->storage->references > 1;
      set_data(impl_of(out), is_shared ? copy_in_order(result) : converted(result, out->dtype));
    }
  }
  return outs;
}

}  // namespace rushlight
