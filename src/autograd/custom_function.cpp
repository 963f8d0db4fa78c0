#include "autograd/custom_function.h"

#include "autograd/batched.h"
#include "autograd/dispatch.h"
#include "autograd/saved_tensor.h"
#include "tensor/recorder.h"

namespace rushlight {
namespace {

struct CustomNode : GradNode {
  std::string name() const override { return function_name; }

  Tensors apply(Tensors gradients, const Flags& wanted) override {
    if (is_released) fail_released(*this);
    Tensors unpacked;
    for (const SavedTensor& tensor : saved) unpacked.push_back(tensor.unpack(*this));
    Tensors results = backward(unpacked, gradients);
    if (results.size() != edges.size()) {
      fail("{} returned {} gradients for {} inputs; return one, or None, for each", name(), results.size(),
           edges.size());
    }
    for (size_t index = 0; index < results.size(); ++index) {
      if (wanted[index] && results[index]) results[index] = fitted(results[index], index);
    }
    return results;
  }

  Tensor fitted(const Tensor& gradient, size_t index) const {
    auto [sizes, dtype] = input_types[index];
    const Shape given = shape_of(impl_of(gradient)), wanted = sizes.formulas();
    if (same_sizes(given, wanted)) return converted(gradient, dtype);
    sizes.refresh();
    const bool was_broadcast =
        sizes.size() <= gradient->sizes.size() &&
        std::equal(sizes.begin(), sizes.end(), gradient->sizes.end() - sizes.size(),
                   [](int64_t ours, int64_t theirs) { return ours == theirs || ours == 1; });
    if (!was_broadcast)
      fail("{} returned a gradient of shape {} for input {}, of shape {}", name(), gradient->sizes, index,
           Ints(sizes));
    return converted(call("_sum_to", {gradient, argument_of(sizes)}), dtype);
  }

  void release() override {
    is_released |= !saved.empty();
    saved.clear();
  }

  std::string function_name;
  decltype(CustomFunction::backward) backward;
  std::vector<std::pair<SizeList, DType>> input_types;
  std::vector<SavedTensor> saved;
  bool is_released = false;
};

}  // namespace

Tensors attach_function(CustomFunction function) {
  SmallVector<Edge, 3> edges;
  for (const Tensor& input : function.inputs)
    edges.push_back(input && grad_enabled ? edge_of(impl_of(input)) : Edge());
  if (std::none_of(edges.begin(), edges.end(), [](const Edge& edge) { return static_cast<bool>(edge.node); }))
    return function.outputs;

  const Ref<CustomNode> node(new CustomNode);
  node->function_name = std::move(function.name);
  node->backward = std::move(function.backward);
  node->edges = std::move(edges);
  node->output_count = static_cast<uint32_t>(function.outputs.size());
  for (const Tensor& input : function.inputs)
    node->input_types.emplace_back(input ? sizes_of(impl_of(input)) : SizeList(),
                                   input ? input->dtype : DType::Bool);

  Tensors outputs = function.outputs;
  for (uint32_t index = 0; index < outputs.size(); ++index) {
    Tensor& output = outputs[index];
    if (!output || !is_floating(output->dtype)) continue;
    const Edge edge{Ref<GradNode>(node.get()), index};
    if (function.dirty[index]) {
      check_writable(impl_of(output), true);
      note_write(impl_of(output), edge);
      continue;
    }
    // A tensor that the function did not make keeps its own history.
    const auto is_it = [&](const Tensor& input) { return same_tensor(input, output); };
    if (output->base || requires_grad(impl_of(output)) ||
        std::any_of(function.inputs.begin(), function.inputs.end(), is_it)) {
      output = twin_for_tape(output);
    }
    set_history(impl_of(output), edge);
  }

  for (const Tensor& tensor : function.saved) {
    const auto is_it = [&](const Tensor& other) { return tensor && same_tensor(other, tensor); };
    const auto index = static_cast<uint32_t>(
        std::find_if(function.outputs.begin(), function.outputs.end(), is_it) - function.outputs.begin());
    const bool is_output =
        index < outputs.size() &&
        (function.dirty[index] || std::none_of(function.inputs.begin(), function.inputs.end(), is_it));
    node->saved.push_back(is_output ? SavedTensor::output(tensor, index, is_floating(tensor->dtype))
                                    : SavedTensor::input(tensor));
  }
  return outputs;
}

}  // namespace rushlight
