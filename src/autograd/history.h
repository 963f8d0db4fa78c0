// What a tensor remembers of how it was made.
#pragma once

#include "tensor/symbolic_tensor.h"

namespace rushlight {

inline thread_local bool grad_enabled = true;

class GradModeScope {
 public:
  explicit GradModeScope(bool enabled) : outer_(std::exchange(grad_enabled, enabled)) {}
  GradModeScope(const GradModeScope&) = delete;
  GradModeScope& operator=(const GradModeScope&) = delete;
  ~GradModeScope() { grad_enabled = outer_; }

 private:
  bool outer_;
};

/// Gives a view a history that follows from its base's, after a write changed that.
void rebase_view(TensorImpl& view);

/// The node that made a tensor; none for a leaf.
inline const Edge& history_of(TensorImpl& tensor) {
  if (tensor.base && tensor.base_history_seen != tensor.base->history_changes) [[unlikely]]
    rebase_view(tensor);
  return tensor.history;
}

inline bool requires_grad(TensorImpl& tensor) { return tensor.is_grad_leaf || history_of(tensor).node; }
void set_requires_grad(TensorImpl& tensor, bool required);

/// Where a tensor's gradient goes: to its history, to its own `grad`, or nowhere.
Edge edge_of(TensorImpl& tensor);
void set_history(TensorImpl& tensor, Edge edge);
void forget_history(TensorImpl& tensor);

inline const Tensor& grad_of(TensorImpl& tensor) {
  if (Tracer* trace = tracer()) trace->note_grad(tensor, false);
  return tensor.grad;
}
void set_grad(TensorImpl& tensor, const Tensor& gradient);
/// Adds to `tensor.grad`, which takes the tensor's layout.
void accumulate_grad(TensorImpl& tensor, Tensor gradient);
void retain_grad(TensorImpl& tensor);

uint64_t add_hook(TensorImpl& tensor, std::function<Tensor(const Tensor&)> hook);
void remove_hook(TensorImpl& tensor, uint64_t key);

/// The end of the tape for a leaf.
struct AccumulateNode : GradNode {
  explicit AccumulateNode(Tensor tensor) : leaf(std::move(tensor)) { is_compiled = false; }
  ~AccumulateNode() override { leaf->accumulator = nullptr; }

  std::string name() const override { return "AccumulateGrad"; }
  Tensors apply(Tensors gradients, const Flags& wanted) override;

  Tensor leaf;
};

inline Tensor handle_of(TensorImpl& tensor) { return Tensor(Ref<TensorImpl>(&tensor)); }

}  // namespace rushlight
