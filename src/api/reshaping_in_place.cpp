// What `squeeze_`, `t_`, `resize_` and their like have in common.
#include "autograd/dispatch.h"
#include "tensor/binding.h"

namespace rushlight {
namespace {

Tensors become_view(const Bound& arguments) {
  const Tensor &tensor = arguments[0]->tensor, &view = arguments[1]->tensor;
  TensorImpl& self = impl_of(tensor);
  if (grad_enabled && (self.is_grad_leaf || (self.base && self.base->is_grad_leaf)))
    fail(
        "a leaf tensor that requires grad, or a view of one, cannot be reshaped in place; use the form "
        "without _");
  if (!grad_enabled && history_of(self).node)
    fail("a tensor with a grad_fn cannot be reshaped in place under no_grad(); use the form without _");
  const Edge history = history_of(impl_of(view));
  const Tensor base = view->storage.get() == self.storage.get() ? self.base : Tensor();
  set_data(self, view);
  self.base = base;
  if (history.node) set_history(self, history);
  // The tape may hold this very tensor, and must not compute a gradient from its new shape.
  if (!self.is_data_alias) ++self.storage->version;
  return {tensor};
}
RUSHLIGHT_NATIVE("_reshape_in_place", become_view, "input: Tensor, view: Tensor", kSymbolic,
                 "Makes input what view, which was taken from it, is.");

}  // namespace
}  // namespace rushlight
