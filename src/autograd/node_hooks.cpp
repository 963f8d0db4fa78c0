#include "autograd/node_hooks.h"

namespace rushlight {
namespace {

void check_replacements(const GradNode& node, const Tensors& before, const Tensors& after) {
  if (after.size() != before.size())
    fail("a hook at {} returned {} gradients in place of {}", node.name(), after.size(), before.size());
  for (size_t index = 0; index < after.size(); ++index) {
    const Tensor &old = before[index], &replacement = after[index];
    if (replacement &&
        (!old || !same_sizes(impl_of(replacement), impl_of(old)) || replacement->dtype != old->dtype)) {
      fail("a hook at {} changed the shape or dtype of gradient {}, or gave one in place of None",
           node.name(), index);
    }
  }
}

void run_node_hooks(const GradNode& node, bool is_before, Tensors& arrived, Tensors& results) {
  for (const GradHook& entry : std::vector(node.hooks)) {  // A hook may remove itself.
    const auto* hook = entry.function.target<NodeHook>();
    if (!hook || hook->is_before != is_before) continue;
    Tensors& changing = is_before ? arrived : results;
    const Tensors before = changing;
    hook->function(arrived, results);
    check_replacements(node, before, changing);
  }
}

}  // namespace

uint64_t add_node_hook(std::vector<GradHook>& hooks, NodeHook hook) {
  static uint64_t last_key = uint64_t{1} << 62;
  hooks.push_back({++last_key, 0, std::move(hook)});
  return last_key;
}

Tensors apply_with_hooks(GradNode& node, TensorImpl* leaf, Tensors gradients, const Flags& wanted) {
  Tensors results;
  if (node.hooks.empty()) {
    results = node.apply(std::move(gradients), wanted);
  } else {
    run_node_hooks(node, true, gradients, results);
    const bool has_any = std::ranges::any_of(gradients, [](const Tensor& each) { return bool{each}; });
    results = has_any ? node.apply(gradients, wanted) : Tensors(wanted.size());
  }
  if (leaf) after_accumulating(*leaf);
  if (!node.hooks.empty()) run_node_hooks(node, false, gradients, results);
  if (after_each_node) after_each_node(node, results);
  return results;
}

void after_accumulating(TensorImpl& leaf) {
  if (!leaf.rare) return;
  for (const GradHook& entry : std::vector(leaf.rare->leaf_hooks)) {
    Tensors arrived{handle_of(leaf)}, results;
    if (const auto* hook = entry.function.target<NodeHook>()) hook->function(arrived, results);
  }
}

}  // namespace rushlight
