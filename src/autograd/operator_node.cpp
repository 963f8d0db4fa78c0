#include "autograd/operator_node.h"

#include <cctype>

#include "autograd/dispatch.h"
#include "base/stats.h"
#include "graph/derivative.h"
#include "graph/math.h"

namespace rushlight {
namespace {

/// The gradients of the inputs in `needs`. `results` and `gradients` have a value or none for each result; a
/// result that is given is used instead of being computed again.
Values trace_gradients(const Signature& forward, TracedOperands operands, const Flags& needs,
                       const Values& results, const Values& gradients) {
  Graph& graph = Graph::current();
  const size_t first = graph.size(), check_count = graph.checks.size();
  std::vector<std::pair<Value, Value>> replacements;
  Values variables;
  for (size_t index = 0; index < needs.size(); ++index) {
    // One value may be passed twice, or derive from another argument; each place gets a gradient of its own.
    const Value given = std::exchange(operands.tensors[index], alias(operands.tensors[index]));
    replacements.emplace_back(operands.tensors[index], given);
    if (needs[index]) variables.push_back(operands.tensors[index]);
  }
  const Values computed = [&] {
    const Graph::Deeper deeper(graph.differentiating_depth);
    return forward.define(operands);
  }();
  Values seeds = gradients;
  for (size_t index = 0; index < computed.size(); ++index) {
    Value node = computed[index], saved = results[index];
    // Each pair has equal sizes; saying so lets their symbols be one.
    if (seeds[index]) seeds[index] = broadcast_to(seeds[index], node.shape());
    if (saved) saved = broadcast_to(saved, node.shape());
    // What a result merely reshapes is known too.
    while (saved && node->id >= first && node->primitive != Primitive::Alias &&
           node->primitive != Primitive::Call) {
      replacements.emplace_back(node, saved);
      if (node->primitive != Primitive::Reshape && node->primitive != Primitive::Permute) break;
      saved = view_derivative(node, saved);
      node = node->inputs[0];
    }
  }
  Values found = differentiate(computed, seeds, variables, first);
  for (size_t index = 0; index < found.size(); ++index) {
    if (!found[index]) found[index] = zeros_like(variables[index]);
  }
  found = substitute(found, first, replacements);
  // The forward pass made these checks. Those that guard an index which is used again stay, as its inputs.
  graph.checks.resize(check_count);
  return found;
}

/// Takes the saved inputs, the saved results and the gradients that are present. Its size arguments are the
/// forward's, and then the sizes of the inputs that were not saved.
Signature make_backward(const Signature& forward, const SavedSet& saved, const Flags& present,
                        const Operands& operands) {
  Signature backward{
      .name = forward.name + " (backward)", .size_count = operands.sizes.size(), .numbers = forward.numbers};
  backward.owner = forward.owner;
  for (const TensorImpl* tensor : operands.tensors)
    backward.tensors.push_back({tensor->dtype, tensor->rank()});
  backward.define = [&forward, saved, present](const TracedOperands& given) {
    const Value* next = given.tensors.data();
    ShapeSpan sizes = given.sizes;
    const auto take_sizes = [&](size_t count) {
      return Shape(std::exchange(sizes, sizes.subspan(count)).first(count));
    };
    TracedOperands original{.sizes = take_sizes(forward.size_count), .numbers = given.numbers};
    for (size_t index = 0; index < forward.tensors.size(); ++index) {
      const auto [dtype, rank] = forward.tensors[index];
      original.tensors.push_back(saved.inputs[index] ? *next++ : unknown(dtype, take_sizes(rank)));
    }
    Values results, gradients;
    for (const bool is_saved : saved.outputs) results.push_back(is_saved ? *next++ : Value());
    for (const bool is_present : present) gradients.push_back(is_present ? *next++ : Value());
    return trace_gradients(forward, std::move(original), saved.needs, results, gradients);
  };
  return backward;
}

}  // namespace

const SavedSet& saved_set_of(const Signature& signature, Specialization& specialization,
                             const Operands& operands, const Flags& needs) {
  for (const SavedSet& known : specialization.saved_sets) {
    if (known.needs == needs) return known;
  }
  const CompileTimer timer;
  SizeEnv sizes;
  Graph graph;
  const Graph::Scope scope(graph);
  const TracedOperands inputs = signature.stand_ins(operands, sizes);
  Values results, gradients;
  for (const Value result : signature.trace(inputs)) {
    const size_t index = results.size();
    const bool flows = index < signature.visible_results && specialization.results[index].is_differentiable;
    results.push_back(result ? unknown(result.dtype(), result.shape()) : result);
    gradients.push_back(flows ? unknown(result.dtype(), result.shape()) : Value());
  }

  SavedSet saved{needs};
  try {
    const std::vector<bool> is_used =
        reachable_from(trace_gradients(signature, inputs, needs, results, gradients));
    for (const Value input : inputs.tensors) saved.inputs.push_back(is_used[input->id]);
    for (const Value result : results) saved.outputs.push_back(result && is_used[result->id]);
  } catch (const Error& error) {
    // A missing derivative is an error only if a backward pass comes to ask for it.
    if (error.kind() != ErrorKind::NotImplemented) throw;
    saved = {needs, Flags(needs.size(), true), Flags(results.size(), false)};
  }
  return specialization.saved_sets.emplace_back(std::move(saved));
}

OperatorNode::OperatorNode(Signature& signature, const Operands& operands, const SavedSet& saved)
    : signature_(signature),
      saved_inputs_(saved.inputs),
      saved_results_(saved.outputs),
      sizes_(operands.sizes),
      numbers_(operands.numbers) {
  output_count = static_cast<uint32_t>(saved_results_.size());
  for (size_t index = 0; index < operands.tensors.size(); ++index) {
    TensorImpl& input = *operands.tensors[index];
    edges.push_back(saved.needs[index] ? edge_of(input) : Edge());
    if (saved_inputs_[index]) {
      saved_.push_back(SavedTensor::input(handle_of(input)));
    } else {
      sizes_.append(sizes_of(input));
    }
  }
}

void OperatorNode::save_results(const Tensors& results, const Flags& is_differentiable) {
  for (uint32_t index = 0; index < results.size(); ++index) {
    if (saved_results_[index])
      saved_.push_back(SavedTensor::output(results[index], index, is_differentiable[index]));
  }
}

std::string OperatorNode::name() const {
  std::string name;
  bool starts_word = true;
  for (const char letter : signature_.name) {
    const bool is_part = std::isalnum(static_cast<unsigned char>(letter)) != 0;
    if (is_part) name.push_back(starts_word ? static_cast<char>(std::toupper(letter)) : letter);
    starts_word = !is_part;
  }
  return name + "Backward0";
}

Tensors OperatorNode::apply(Tensors gradients, const Flags& wanted) {
  if (is_released_) fail_released(*this);
  Operands operands{.sizes = sizes_, .numbers = numbers_};
  SmallVector<Tensor, 6> unpacked;
  for (const SavedTensor& saved : saved_) unpacked.push_back(saved.unpack(*this));
  for (const Tensor& tensor : unpacked) operands.tensors.push_back(&impl_of(tensor));
  Flags present;
  for (const Tensor& gradient : gradients) {
    present.push_back(static_cast<bool>(gradient));
    if (gradient) operands.tensors.push_back(&impl_of(gradient));
  }

  Flags key = wanted;
  for (const Flags* part : {&saved_inputs_, &saved_results_, &present}) key.append(*part);
  auto& derived = signature_.derived;
  auto found =
      std::find_if(derived.begin(), derived.end(), [&](const auto& entry) { return entry.first == key; });
  if (found == derived.end()) {
    derived.emplace_back(key, std::make_unique<Signature>(make_backward(
                                  signature_, {wanted, saved_inputs_, saved_results_}, present, operands)));
    found = derived.end() - 1;
  }

  Tensors computed = apply_operator(*found->second, operands), result(edges.size());
  Tensor* next = computed.data();
  for (size_t index = 0; index < edges.size(); ++index) {
    if (wanted[index]) result[index] = std::move(*next++);
  }
  return result;
}

void OperatorNode::release() {
  is_released_ |= !saved_.empty();
  saved_.clear();
}

}  // namespace rushlight
