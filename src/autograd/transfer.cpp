#include "autograd/transfer.h"

#include "autograd/dispatch.h"
#include "base/permutation.h"
#include "tensor/geometry.h"
#include "tensor/meta.h"
#include "tensor/proxy.h"
#include "tensor/recorder.h"

namespace rushlight {
namespace {

class TransferNode : public GradNode {
 public:
  explicit TransferNode(Device* origin) : origin_(origin) {}

  std::string name() const override { return "ToCopyBackward0"; }
  Tensors apply(Tensors gradients, const Flags&) override { return {transferred(gradients[0], origin_)}; }

 private:
  Device* origin_;
};

Tensor plain_copy(const Tensor& source, Device* device, bool waits) {
  const GradModeScope no_grad(false);
  if (source->formulas && !tracer()) wait_for_sizes();
  const Ints order =
      source->is_contiguous || is_stretched(impl_of(source)) ? Ints() : order_of(impl_of(source));
  Tensor dense = order.empty() ? source : apply_view(source, {ViewStep::Kind::Permute, order});
  if (!is_surely_dense(impl_of(dense))) dense = copy_in_order(dense);
  Tensor copy;
  if (Tracer* trace = tracer()) {
    copy = trace->transfer(dense, device, waits);
  } else {
    if (is_pending(dense)) run_for_library("a copy to another device");
    settled_storage(dense, "a copy to another device");
    copy = copied_to(dense, device, waits);
  }
  if (order.empty()) return copy;
  copy = apply_view(copy, {ViewStep::Kind::Permute, inverse_of(order)});
  copy->base = {};
  return copy;
}

}  // namespace

Tensor transferred(const Tensor& source, Device* device, bool waits) {
  if (device_of(source) == device) return source;
  const Proxy* proxy = as_proxy(impl_of(source));
  Tensor copy = proxy ? proxy->moved(device, waits) : plain_copy(source, device, waits);
  if (grad_enabled && requires_grad(impl_of(source))) {
    Edge edge = edge_of(impl_of(source));  // It may make a node, which must be the older.
    copy->history.node = Ref<GradNode>(new TransferNode(device_of(source)));
    copy->history.node->edges.push_back(std::move(edge));
  }
  return copy;
}

Tensor on_host(const Tensor& source, const char* reason) {
  if (!device_of(source)) return source;
  settled_storage(source, reason);
  const GradModeScope no_grad(false);
  const bool is_dense = is_dense_in(impl_of(source), order_of(impl_of(source)));
  return transferred(is_dense ? source : copy_in_order(source), nullptr);
}

bool is_scattered(const Operands& operands) {
  return std::ranges::any_of(operands.tensors, [&](const TensorImpl* tensor) {
    return tensor->storage->device != operands.tensors[0]->storage->device;
  });
}

Operands gathered(const Signature& signature, Operands operands, Tensors& copies, bool writes_first) {
  const auto& tensors = operands.tensors;
  if (std::ranges::any_of(tensors, [](const TensorImpl* tensor) { return is_meta(*tensor); }))
    return operands;
  const TensorImpl& lead =
      **std::ranges::find_if(tensors, [](const TensorImpl* tensor) { return tensor->storage->device; });
  const bool takes_indices = signature.name == "index" || signature.name == "index_put";
  // A mask's coordinates are found where the mask is.
  Device* const device = takes_indices ? tensors[0]->storage->device : lead.storage->device;
  for (size_t index = 0; index < tensors.size(); ++index) {
    TensorImpl*& tensor = operands.tensors[index];
    if (tensor->storage->device == device) continue;
    const bool may_move = tensor->rank() == 0 || (takes_indices && !is_floating(tensor->dtype));
    if (tensor->storage->device || !may_move || (writes_first && index == 0)) {
      fail(
          "{}: Expected all tensors to be on the same device, but one of shape {} is on {} and another is on "
          "{}; move one with to()",
          signature.name, tensor->sizes, name_of(tensor->storage->device), name_of(device));
    }
    copies.push_back(transferred(handle_of(*tensor), device));
    tensor = &impl_of(copies.back());
  }
  return operands;
}

bool copy_directly(const Tensor& destination, const Tensor& source, bool waits) {
  const auto is_plain = [](const Tensor& x) {
    return x->is_contiguous && !x->storage->failure && !x->storage->saved_version &&
           !(grad_enabled && requires_grad(impl_of(x)));
  };
  if (is_compiling() || tracer() || !is_plain(destination) || !is_plain(source) ||
      destination->dtype != source->dtype || source->dtype == DType::Bool ||
      destination->sizes != source->sizes)
    return false;
  run_record();
  const int64_t size = item_size(source->dtype);
  copy_bytes(*destination->storage, destination->offset * size, *source->storage, source->offset * size,
             source->numel * size, waits);
  ++destination->storage->version;
  return true;
}

}  // namespace rushlight
