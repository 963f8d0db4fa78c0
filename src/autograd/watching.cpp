#include "autograd/watching.h"

#include <unordered_set>

#include "autograd/batched.h"

namespace rushlight {
namespace {

/// It lies among a leaf's hooks, and does nothing as one.
struct Retirement {
  Tensor operator()(const Tensor&) const { return {}; }
};

bool is_retired(const TensorImpl& leaf) {
  return leaf.rare && std::ranges::any_of(leaf.rare->leaf_hooks, [](const GradHook& hook) {
           return hook.function.target<Retirement>() != nullptr;
         });
}

}  // namespace

void retire(TensorImpl& leaf) {
  if (leaf.is_grad_leaf) add_hook(leaf, Retirement());
}

bool is_watched(const Tensors& tensors) {
  std::vector<Edge> starts;  // A leaf's node lives only while something holds it.
  std::unordered_set<const GradNode*> seen{nullptr};
  std::vector<const GradNode*> waiting;
  const auto reach = [&](const Edge& edge) {
    if (seen.insert(edge.node.get()).second) waiting.push_back(edge.node.get());
  };
  for (const Tensor& tensor : tensors) {
    if (tensor) reach(starts.emplace_back(edge_of(impl_of(tensor))));
  }
  while (!waiting.empty()) {
    const GradNode* node = waiting.back();
    waiting.pop_back();
    std::ranges::for_each(node->edges, reach);
    if (!node->edges.empty()) continue;
    if (const auto* batch = dynamic_cast<const BatchNode*>(node)) reach(batch->of_batch);
    const auto* end = dynamic_cast<const AccumulateNode*>(node);
    if (end && !is_retired(impl_of(end->leaf))) return true;
  }
  return false;
}

}  // namespace rushlight
