// Hooks on a whole node of the tape. They lie in the lists of tensors' hooks, so nodes pay nothing for them.
#pragma once

#include "autograd/history.h"

namespace rushlight {

struct NodeHook {
  /// As a tensor's hook it does nothing.
  Tensor operator()(const Tensor&) const { return {}; }

  bool is_before;
  /// Before the node runs it may replace `arrived`, and afterwards `results`.
  std::function<void(Tensors& arrived, Tensors& results)> function;
};

/// Gives a key that no tensor's hook has.
uint64_t add_node_hook(std::vector<GradHook>& hooks, NodeHook hook);

/// Called after every node that runs, if set.
inline void (*after_each_node)(GradNode& node, const Tensors& results) = nullptr;

/// `node.apply` between the node's hooks, and then those of its leaf, if it is the node of one.
Tensors apply_with_hooks(GradNode& node, TensorImpl* leaf, Tensors gradients, const Flags& wanted);
/// Runs the hooks that wait for a leaf's `grad`.
void after_accumulating(TensorImpl& leaf);

}  // namespace rushlight
