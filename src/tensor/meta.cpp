#include "tensor/meta.h"

namespace rushlight {

Tensor as_meta(Tensor tensor) {
  tensor->storage->failure = meta_failure;
  return tensor;
}

bool finish_on_meta(const Signature& signature, const Operands& operands, const Tensors& results) {
  const auto& tensors = operands.tensors;
  const auto on_meta = [](const TensorImpl* tensor) { return is_meta(*tensor); };
  if (tensors.empty() ? !creates_meta : std::none_of(tensors.begin(), tensors.end(), on_meta)) return false;
  // Single numbers, indices and masks may stay on the CPU, and so may the source of a copy.
  for (const TensorImpl* tensor : tensors) {
    if (on_meta(tensor) || tensor->rank() == 0 || !is_floating(tensor->dtype) ||
        signature.name.ends_with("assignment"))
      continue;
    fail(
        "{}: expected all tensors to be on the same device, but one of shape {} is on cpu and another is on "
        "meta; load the missing values, or move both with to('meta')",
        signature.name, tensor->sizes);
  }
  for (const Tensor& result : results) {
    if (result) as_meta(result);
  }
  return true;
}

}  // namespace rushlight
