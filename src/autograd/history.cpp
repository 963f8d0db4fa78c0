#include "autograd/history.h"

#include "autograd/batched.h"
#include "autograd/dispatch.h"
#include "autograd/transfer.h"
#include "tensor/geometry.h"
#include "tensor/recorder.h"

namespace rushlight {
namespace {

constexpr uint64_t kRetainingKey = 0;

void attach_retainer(TensorImpl& tensor) {
  GradNode* node = tensor.history.node.get();
  node->hooks.push_back(
      {kRetainingKey, tensor.history.output, [node, slot = tensor.rare->retainer](const Tensor& gradient) {
         // After a write in place, the tensor's gradient arrives at a later node.
         if (*slot && (*slot)->history.node.get() == node) accumulate_grad(**slot, gradient);
         return Tensor();
       }});
}

void store_grad(TensorImpl& tensor, Tensor gradient) {
  if (Tracer* trace = tracer()) trace->note_grad(tensor, true);
  tensor.grad = std::move(gradient);
}

bool owns_its_memory(const Tensor& gradient) {
  return gradient->references == 1 && !gradient->base && gradient->storage->references == 1 &&
         !gradient->storage->is_exposed &&
         gradient->storage->bytes == gradient->numel * item_size(gradient->dtype);
}

}  // namespace

void set_requires_grad(TensorImpl& tensor, bool required) {
  formulas_of(tensor);  // A trace must meet the tensor as it was.
  if (history_of(tensor).node) {
    if (required) return;
    fail("requires_grad can be turned off only on a leaf; use detach() to get a tensor without history");
  }
  if (required && !is_floating(tensor.dtype)) {
    fail("only floating-point tensors can require gradients, but this one is {}; convert it with float()",
         tensor.dtype);
  }
  if (required && !tensor.is_grad_leaf) ++tensor.history_changes;  // Its views now require gradients too.
  tensor.is_grad_leaf = required;
  if (required) tensor.base = {};
}

Edge edge_of(TensorImpl& tensor) {
  if (!tensor.is_grad_leaf) return history_of(tensor);
  if (!tensor.accumulator) tensor.accumulator = new AccumulateNode(handle_of(tensor));
  return {Ref<GradNode>(tensor.accumulator)};
}

void set_history(TensorImpl& tensor, Edge edge) {
  tensor.history = std::move(edge);
  ++tensor.history_changes;
  if (tensor.base) tensor.base_history_seen = tensor.base->history_changes;
  if (tensor.rare && tensor.rare->retainer && tensor.history.node) attach_retainer(tensor);
}

void forget_history(TensorImpl& tensor) {
  if (tensor.base) fail("detach_: a view cannot be detached in place; use detach()");
  follow_batch(tensor, make_twin(handle_of(tensor)));
  tensor.is_grad_leaf = false;
  tensor.history = {};
}

void set_grad(TensorImpl& tensor, const Tensor& gradient) {
  if (gradient && (!same_sizes(impl_of(gradient), tensor) || gradient->dtype != tensor.dtype)) {
    fail("grad: a {} tensor of shape {} cannot take a {} gradient of shape {}", tensor.dtype, tensor.sizes,
         gradient->dtype, gradient->sizes);
  }
  if (gradient && device_of(gradient) != tensor.storage->device) {
    fail("grad: a tensor on {} cannot take a gradient on {}; move that with to()",
         name_of(tensor.storage->device), name_of(device_of(gradient)));
  }
  if (gradient && &impl_of(gradient) == &tensor)
    fail("grad: a tensor cannot be its own gradient; assign a clone");
  store_grad(tensor, gradient);
}

void accumulate_grad(TensorImpl& tensor, Tensor gradient) {
  if (!same_sizes(impl_of(gradient), tensor)) {
    fail("backward: a gradient of shape {} reached a tensor whose data now has shape {}", gradient->sizes,
         tensor.sizes);
  }
  if (gradient->dtype != tensor.dtype) gradient = converted(gradient, tensor.dtype);
  if (device_of(gradient) != tensor.storage->device) gradient = transferred(gradient, tensor.storage->device);
  if (!grad_of(tensor)) {
    // In a record the copy costs nothing, and makes plans independent of who else holds the gradient.
    const Ints order = tensor.is_contiguous ? Ints() : order_of(tensor);
    const bool can_keep =
        !is_compiling() && owns_its_memory(gradient) && is_dense_in(impl_of(gradient), order);
    store_grad(tensor, can_keep ? std::move(gradient) : copy_in_order(gradient, order));
  } else if (grad_enabled) {
    store_grad(tensor, call("add", {tensor.grad, gradient}));
  } else {
    call("add_", {tensor.grad, gradient});
  }
}

void retain_grad(TensorImpl& tensor) {
  if (!requires_grad(tensor)) fail("retain_grad: the tensor does not require gradients");
  if (tensor.is_grad_leaf || tensor.extras().retainer) return;
  tensor.rare->retainer = std::make_shared<TensorImpl*>(&tensor);
  attach_retainer(tensor);
}

uint64_t add_hook(TensorImpl& tensor, std::function<Tensor(const Tensor&)> hook) {
  static uint64_t last_key = kRetainingKey;
  if (!requires_grad(tensor))
    fail("register_hook: the tensor does not require gradients, so no hook would run");
  std::vector<GradHook>& hooks =
      tensor.is_grad_leaf ? tensor.extras().leaf_hooks : tensor.history.node->hooks;
  // A retained gradient is the one that all hooks have seen.
  const auto place = std::find_if(hooks.begin(), hooks.end(),
                                  [](const GradHook& other) { return other.key == kRetainingKey; });
  hooks.insert(place, {++last_key, tensor.history.output, std::move(hook)});
  return last_key;
}

void remove_hook(TensorImpl& tensor, uint64_t key) {
  const auto has_key = [&](const GradHook& hook) { return hook.key == key; };
  if (tensor.rare) std::erase_if(tensor.rare->leaf_hooks, has_key);
  if (tensor.history.node) std::erase_if(tensor.history.node->hooks, has_key);
}

Tensors AccumulateNode::apply(Tensors gradients, const Flags&) {
  if (!edges.empty()) return gradients;  // Its leaf stood in for another, under `jit`.
  if (leaf->is_grad_leaf) accumulate_grad(impl_of(leaf), std::move(gradients[0]));
  return {};
}

}  // namespace rushlight
