#include "autograd/out_arguments.h"

#include "autograd/dispatch.h"
#include "tensor/placement.h"

namespace rushlight {
namespace {

Tensors write_given(const Bound& arguments) {
  return write_out(arguments[0]->text, std::span(arguments[1]->tensors), std::span(arguments[2]->tensors));
}
RUSHLIGHT_NATIVE("_out", write_given, "name: str, results: Tensors, outs: Tensors", kReturnsList | kSymbolic,
                 "The out= form of a function that is written in Python.");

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

Tensors write_out(std::string_view name, const Tensors& results, const Tensors& outs) {
  if (outs.size() != results.size() ||
      !std::all_of(outs.begin(), outs.end(), [](const Tensor& out) { return bool(out); }))
    fail(ErrorKind::Type, "{}: out= must hold a tensor for each of the {} results", name, results.size());
  for (size_t index = 0; index < outs.size(); ++index) {
    const Tensor &result = results[index], &out = outs[index];
    if (grad_enabled && (requires_grad(impl_of(result)) || requires_grad(impl_of(out))))
      fail("{}: out= does not support gradients, but an argument requires them; use the result instead",
           name);
    if (result->dtype != out->dtype && outs.size() > 1)
      fail("{}: out= must be {}, as the result is, but is {}", name, result->dtype, out->dtype);
    if (device_of(result) != device_of(out) && result->rank() > 0)
      fail("{}: out= is on {}, but the result is on {}", name, name_of(device_of(out)),
           name_of(device_of(result)));
    check_result_fits(name, result->dtype, out->dtype);
    check_writable(impl_of(out), false);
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
