// The tape's node for a whole replayed call.
#include "autograd/dispatch.h"
#include "autograd/saved_tensor.h"
#include "jit/replay.h"
#include "tensor/recorder.h"

namespace rushlight::jit {
namespace {

class ScriptNode : public GradNode {
 public:
  ScriptNode(std::shared_ptr<Script> script, const Call& call) : script_(std::move(script)) {
    const Derivative& derivative = *script_->derivative;
    output_count = static_cast<uint32_t>(derivative.seeds.size());
    for (const size_t input : derivative.inputs) edges.push_back(edge_of(impl_of(call.inputs[input])));
    if (derivative.failure) return;
    frame_.slots = call.frame.slots;
    frame_.cells.resize(script_->cell_count);
    for (const Cell cell : derivative.saved) {
      frame_.cells[cell] = call.frame.cells[cell];
      if (frame_.cells[cell]) versions_.emplace_back(cell, frame_.cells[cell]->version);
    }
  }

  std::string name() const override { return "JitBackward"; }

  Tensors apply(Tensors gradients, const Flags&) override {
    Derivative& derivative = *script_->derivative;
    check_usable(derivative);
    // Kept until the pass has run, since nothing else may hold the zeros and copies.
    Frame frame = frame_;
    for (size_t index = 0; index < gradients.size(); ++index) {
      const TensorForm& seed = derivative.seeds[index];
      gradients[index] = gradients[index] ? copy_in_order(gradients[index])
                                          : make_zeros(frame.values_of(seed.sizes), seed.dtype);
      frame.cells[seed.cell] = gradients[index]->storage;
    }
    for (const Tensor& gradient : gradients) readable_storage(gradient, "a backward pass through jit");
    run_record();
    run_steps(*script_, derivative.steps, frame);
    Tensors results;
    for (const TensorForm& form : derivative.gradients) results.push_back(frame.tensor(form));
    return results;
  }

  void release() override {
    is_released_ = !versions_.empty();
    if (is_released_) frame_.cells.clear();
  }

 private:
  void check_usable(const Derivative& derivative) const {
    if (derivative.failure) throw Error(*derivative.failure);
    if (is_released_) fail_released(*this);
    if (grad_enabled) {
      fail(ErrorKind::NotImplemented,
           "jit: Rushlight lacks create_graph=True through a jitted call; take both derivatives inside the "
           "function, or use compile");
    }
    for (const auto& [cell, version] : versions_) {
      if (frame_.cells[cell]->version == version) continue;
      fail(
          "a tensor that a jitted call needs for its gradient has been modified by an inplace operation; use "
          "the out-of-place operator, or clone the tensor before writing to it");
    }
  }

  std::shared_ptr<Script> script_;
  Frame frame_;
  std::vector<std::pair<Cell, uint32_t>> versions_;
  bool is_released_ = false;
};

}  // namespace

void attach_derivative(const std::shared_ptr<Script>& script, const Call& call, const Tensors& results) {
  // An edge may make a node, which must be the older.
  SmallVector<Edge, 4> edges;
  for (const size_t input : script->derivative->inputs) edges.push_back(edge_of(impl_of(call.inputs[input])));
  const Ref<GradNode> node(new ScriptNode(script, call));
  uint32_t output = 0;
  for (size_t index = 0; index < results.size(); ++index) {
    if (script->results[index].is_differentiable) results[index]->history = {node, output++};
  }
}

}  // namespace rushlight::jit
