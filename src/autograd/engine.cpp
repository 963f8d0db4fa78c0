#include "autograd/engine.h"

#include <numeric>
#include <set>

#include "autograd/dispatch.h"
#include "autograd/node_hooks.h"
#include "autograd/transfer.h"
#include "tensor/meta.h"
#include "tensor/observers.h"
#include "tensor/recorder.h"

namespace rushlight {
namespace {

constexpr int32_t kNowhere = -1;

/// What is to be called when this thread's outermost backward pass ends. Null if there is no such pass.
thread_local std::vector<std::function<void()>>* final_callbacks = nullptr;

Tensor seed_for(const Tensor& output, const Tensor& given, size_t index) {
  if (!requires_grad(impl_of(output))) {
    fail(
        "backward: output {} does not require grad and has no grad_fn; it was computed under no_grad, after "
        "detach(), or from tensors that do not require grad",
        index);
  }
  if (!given) {
    if (numel_of(impl_of(output)) != 1) {
      fail(
          "backward: a gradient can be implied only for a scalar output, but this one has shape {}; reduce "
          "it, as "
          "with sum(), or pass a gradient",
          output->sizes);
    }
    if (is_meta(impl_of(output))) return as_meta(make_unallocated(output->sizes, output->dtype));
    return make_filled(sizes_of(impl_of(output)), 1, output->dtype, device_of(output));
  }
  if (!same_sizes(impl_of(given), impl_of(output))) {
    fail("backward: output {} has shape {}, but its gradient has shape {}", index, output->sizes,
         given->sizes);
  }
  if (given->rank() > 0 && device_of(given) != device_of(output)) {
    fail("backward: output {} is on {}, but its gradient is on {}; move that with to()", index,
         name_of(device_of(output)), name_of(device_of(given)));
  }
  return converted(transferred(given, device_of(output)), output->dtype);
}

bool is_beyond(const GradNode& node, uint64_t first_sequence) {
  return first_sequence != 0 &&
         (node.sequence < first_sequence || dynamic_cast<const AccumulateNode*>(&node));
}

class BackwardPass {
 public:
  explicit BackwardPass(const BackwardRequest& request)
      : request_(request), captured_(request.inputs.size()) {
    static uint64_t last_pass = 0;
    pass_ = ++last_pass;
    for (const Tensor& output : request.outputs) {
      const Edge edge = edge_of(impl_of(output));
      roots_.push_back({place_of(edge.node), edge.output});
    }
    discover();
    mark_wanted();
    if (tracer() && request.first_sequence == 0) check_within_trace();
  }

  bool is_compiled() const {
    return std::any_of(steps_.begin(), steps_.end(), [](const Step& step) { return step.node->is_compiled; });
  }

  Tensors run() {
    const GradModeScope mode(request_.create_graph);
    std::vector<std::function<void()>> callbacks;
    const std::unique_ptr<decltype(callbacks), void (*)(void*)> outermost(
        final_callbacks ? nullptr : final_callbacks = &callbacks, [](void*) { final_callbacks = nullptr; });
    for (size_t index = 0; index < roots_.size(); ++index) {
      Tensor seed = seed_for(request_.outputs[index], request_.gradients[index], index);
      deliver(roots_[index].first, roots_[index].second, std::move(seed));
    }
    for (const int32_t place : order_) {
      if (steps_[place].is_wanted) visit(steps_[place]);
    }
    // NOLINTNEXTLINE(modernize-loop-convert): a callback may add another.
    for (size_t index = 0; index < callbacks.size(); ++index) std::exchange(callbacks[index], {})();
    return std::move(captured_);
  }

 private:
  struct Step {
    Ref<GradNode> node;
    AccumulateNode* leaf_node = nullptr;
    uint64_t time = 0;                // Later times run first.
    SmallVector<int32_t, 4> targets;  // For each edge.
    Tensors gradients;
    SmallVector<std::pair<uint32_t, uint32_t>, 1> captures;  // Its output, and the request's input.
    bool is_wanted = false;
    bool runs = false;
  };

  int32_t place_of(const Ref<GradNode>& node) {
    if (!node) return kNowhere;
    if (node->pass != pass_) {
      node->pass = pass_;
      node->place = static_cast<uint32_t>(steps_.size());
      auto* leaf_node = node->edges.empty() ? dynamic_cast<AccumulateNode*>(node.get()) : nullptr;
      steps_.push_back(
          {.node = node, .leaf_node = leaf_node, .time = leaf_node ? UINT64_MAX : 2 * node->sequence});
    }
    return static_cast<int32_t>(node->place);
  }

  void discover() {
    steps_.reserve(64);
    for (size_t place = 0; place < steps_.size(); ++place) {
      GradNode& node = *steps_[place].node;
      if (is_beyond(node, request_.first_sequence)) continue;
      for (const Edge& edge : node.edges) {
        const int32_t target = place_of(edge.node);
        steps_[place].targets.push_back(target);
        // A leaf comes right after its last user, however old its node is, so that every pass records alike.
        if (target != kNowhere && steps_[target].leaf_node)
          steps_[target].time = std::min(steps_[target].time, 2 * node.sequence - 1);
      }
    }
    order_.resize(steps_.size());
    std::iota(order_.begin(), order_.end(), 0);
    std::sort(order_.begin(), order_.end(), [&](int32_t a, int32_t b) {
      return std::pair(steps_[a].time, b) > std::pair(steps_[b].time, a);
    });
  }

  void mark_wanted() {
    for (uint32_t index = 0; index < request_.inputs.size(); ++index) {
      const Edge edge = edge_of(impl_of(request_.inputs[index]));
      if (!edge.node) fail("grad: input {} does not require grad", index);
      if (edge.node->pass == pass_) steps_[edge.node->place].captures.push_back({edge.output, index});
    }
    for (auto place = order_.rbegin(); place != order_.rend(); ++place) {
      Step& step = steps_[*place];
      step.runs = request_.inputs.empty() ||
                  std::any_of(step.targets.begin(), step.targets.end(),
                              [&](int32_t target) { return target != kNowhere && steps_[target].is_wanted; });
      step.is_wanted = step.runs || !step.captures.empty();
    }
  }

  /// A replay knows nothing of the tape behind its inputs, so no gradient may have to pass through that.
  void check_within_trace() const {
    const bool asks_for_outer_leaf = std::ranges::any_of(request_.inputs, [](const Tensor& input) {
      return input->is_grad_leaf && tracer()->is_input(impl_of(input));
    });
    for (const Step& step : steps_) {
      if (step.leaf_node || step.node->sequence >= tracer()->first_sequence ||
          !(step.runs || asks_for_outer_leaf))
        continue;
      fail(ErrorKind::NotImplemented,
           "jit: this backward pass reaches {}, which was made before the call; detach() that input, or use "
           "compile instead",
           step.node->name());
    }
  }

  void deliver(int32_t place, uint32_t output, Tensor gradient) {
    Step& step = steps_[place];
    step.gradients.resize(step.node->output_count);
    Tensor& total = step.gradients[output];
    total = total ? call("add", {total, gradient}) : std::move(gradient);
  }

  static void run_hooks(const GradNode& node, const std::vector<GradHook>& registered, Tensors& gradients) {
    if (registered.empty()) return;
    for (const GradHook& hook : std::vector(registered)) {  // A hook may remove itself.
      Tensor& gradient = gradients[hook.output];
      const Tensor replacement = gradient ? hook.function(gradient) : Tensor();
      if (!replacement) continue;
      if (!same_sizes(impl_of(replacement), impl_of(gradient)) || replacement->dtype != gradient->dtype) {
        fail("a hook at {} changed a {} gradient of shape {} to a {} one of shape {}", node.name(),
             gradient->dtype, gradient->sizes, replacement->dtype, replacement->sizes);
      }
      gradient = replacement;
    }
  }

  void visit(Step& step) {
    Tensors gradients = std::move(step.gradients);
    if (gradients.empty()) return;
    GradNode& node = *step.node;
    const OperatorSpan span(node);
    const bool is_end = is_beyond(node, request_.first_sequence);
    if (!is_end) run_hooks(node, node.hooks, gradients);
    if (!is_end && step.leaf_node && step.leaf_node->leaf->rare)
      run_hooks(node, step.leaf_node->leaf->rare->leaf_hooks, gradients);
    for (const auto& [output, input] : step.captures) {
      TensorImpl& tensor = impl_of(request_.inputs[input]);
      if (!request_.accumulates) {
        captured_[input] = gradients[output];
      } else if (gradients[output] && !(tensor.rare && tensor.rare->retainer)) {
        accumulate_grad(tensor, gradients[output]);
        after_accumulating(tensor);
      }
    }
    if (!step.runs) return;

    Flags wanted;
    for (const int32_t target : step.targets)
      wanted.push_back(target != kNowhere && steps_[target].is_wanted);
    TensorImpl* const leaf = step.leaf_node ? &impl_of(step.leaf_node->leaf) : nullptr;
    Tensors results = apply_with_hooks(node, leaf, std::move(gradients), wanted);
    if (!request_.retain_graph) node.release();
    for (size_t index = 0; index < wanted.size(); ++index) {
      if (wanted[index] && results[index])
        deliver(step.targets[index], node.edges[index].output, std::move(results[index]));
    }
  }

  const BackwardRequest& request_;
  uint64_t pass_;
  std::vector<Step> steps_;
  std::vector<int32_t> order_;
  SmallVector<std::pair<int32_t, uint32_t>, 2> roots_;
  Tensors captured_;
};

}  // namespace

std::vector<Edge> boundary_of(const Tensors& outputs, uint64_t first_sequence) {
  std::vector<Edge> boundary, waiting;
  std::set<std::pair<const GradNode*, uint32_t>> seen;
  for (const Tensor& output : outputs) waiting.push_back(edge_of(impl_of(output)));
  while (!waiting.empty()) {
    const Edge edge = std::move(waiting.back());
    waiting.pop_back();
    if (!edge.node) continue;
    const bool is_end = is_beyond(*edge.node, first_sequence);
    if (!seen.emplace(edge.node.get(), is_end ? edge.output : 0).second) continue;
    if (is_end) {
      boundary.push_back(edge);
    } else {
      waiting.insert(waiting.end(), edge.node->edges.begin(), edge.node->edges.end());
    }
  }
  return boundary;
}

Tensors gradients_at(const std::vector<Edge>& boundary, uint64_t first_sequence, const Tensors& outputs,
                     const Tensors& gradients) {
  if (boundary.empty() || outputs.empty()) return Tensors(boundary.size());
  BackwardRequest request{.outputs = outputs,
                          .gradients = gradients,
                          .accumulates = false,
                          .retain_graph = true,
                          .first_sequence = first_sequence};
  for (const Edge& edge : boundary) {
    request.inputs.push_back(make_unallocated({}, DType::Float32));
    request.inputs.back()->history = edge;
  }
  return run_backward(request);
}

bool is_in_backward() { return final_callbacks != nullptr; }

void call_after_backward(std::function<void()> callback) {
  if (!final_callbacks)
    fail("queue_callback: no backward pass is running; call it from a hook or a backward()");
  final_callbacks->push_back(std::move(callback));
}

Tensors run_backward(const BackwardRequest& request) {
  if (request.gradients.size() != request.outputs.size()) {
    fail("backward: {} outputs were given with {} gradients", request.outputs.size(),
         request.gradients.size());
  }
  BackwardPass pass(request);
  if (!pass.is_compiled()) return pass.run();
  Tensors gradients;
  run_compiled({}, [&] { gradients = pass.run(); });
  return gradients;
}

}  // namespace rushlight
