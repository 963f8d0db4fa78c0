// The tape's node for a whole replayed call.
#include "autograd/dispatch.h"
#include "autograd/saved_tensor.h"
#include "jit/replay.h"
#include "tensor/recorder.h"

namespace rushlight::jit {
namespace {

class ScriptNode : public GradNode {
 public:
  ScriptNode(std::shared_ptr<Script> script, const Call& call, SmallVector<Edge, 3> input_edges)
      : script_(std::move(script)) {
    const Derivative& derivative = *script_->derivative;
    output_count = static_cast<uint32_t>(derivative.seeds.size());
    edges = std::move(input_edges);
    if (derivative.together.failure && derivative.apart.empty()) return;
    frame_.slots = call.frame.slots;
    frame_.cells.resize(script_->cell_count);
    versions_.resize(script_->cell_count);
    save(derivative.together, call.frame);
    for (const Derivative::Pass& pass : derivative.apart) save(pass, call.frame);
  }

  std::string name() const override { return "JitBackward"; }

  Tensors apply(Tensors gradients, const Flags&) override {
    Derivative& derivative = *script_->derivative;
    if (grad_enabled) {
      fail(ErrorKind::NotImplemented,
           "jit: Rushlight lacks create_graph=True through a jitted call; take both derivatives inside the "
           "function, or use compile");
    }
    for (Tensor& gradient : gradients) gradient = gradient ? copy_in_order(gradient) : gradient;
    if (std::ranges::all_of(gradients, [](const Tensor& gradient) { return static_cast<bool>(gradient); }))
      return run(derivative.together, gradients);
    if (derivative.apart.empty()) {
      fail(ErrorKind::NotImplemented,
           "jit: of a call with over {} results that need gradients, Rushlight differentiates only all at "
           "once; stack them, detach some, or use compile",
           Derivative::kMostApart);
    }
    Tensors totals(edges.size());
    for (size_t output = 0; output < gradients.size(); ++output) {
      const Tensors parts = gradients[output] ? run(derivative.apart[output], gradients) : Tensors();
      for (size_t index = 0; index < parts.size(); ++index) {
        if (parts[index])
          totals[index] = totals[index] ? call("add", {totals[index], parts[index]}) : parts[index];
      }
    }
    return totals;
  }

  void release() override {
    is_released_ = true;
    for (Ref<Storage>& cell : frame_.cells) cell = {};
  }

 private:
  void save(const Derivative::Pass& pass, const Frame& frame) {
    for (const Cell cell : pass.saved) {
      frame_.cells[cell] = frame.cells[cell];
      if (frame.cells[cell]) versions_[cell] = frame.cells[cell]->version;
    }
  }

  Tensors run(Derivative::Pass& pass, const Tensors& gradients) {
    if (pass.failure) throw Error(*pass.failure);
    if (is_released_ && !pass.saved.empty()) fail_released(*this);
    for (const Cell cell : pass.saved) {
      if (!frame_.cells[cell] || frame_.cells[cell]->version == versions_[cell]) continue;
      fail(
          "a tensor that a jitted call needs for its gradient has been modified by an inplace operation; use "
          "the out-of-place operator, or clone the tensor before writing to it");
    }
    Frame frame = frame_;
    for (size_t index = 0; index < gradients.size(); ++index) {
      if (!gradients[index]) continue;
      settled_storage(gradients[index], "a backward pass through jit");
      frame.cells[script_->derivative->seeds[index].cell] = gradients[index]->storage;
    }
    run_record();
    run_steps(*script_, pass.steps, frame);
    Tensors results;
    for (const TensorForm& form : pass.gradients) results.push_back(frame.tensor(form));
    return results;
  }

  std::shared_ptr<Script> script_;
  Frame frame_;
  std::vector<uint32_t> versions_;  // For each cell.
  bool is_released_ = false;
};

}  // namespace

void attach_derivative(const std::shared_ptr<Script>& script, const Call& call, const Tensors& results) {
  // An edge may make a node, which must be the older.
  SmallVector<Edge, 3> edges;
  for (const size_t input : script->derivative->inputs) edges.push_back(edge_of(impl_of(call.inputs[input])));
  const Ref<GradNode> node(new ScriptNode(script, call, std::move(edges)));
  uint32_t output = 0;
  for (size_t index = 0; index < results.size(); ++index) {
    if (script->results[index].is_differentiable) results[index]->history = {node, output++};
  }
}

}  // namespace rushlight::jit
