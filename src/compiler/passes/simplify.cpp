#include "compiler/passes/passes.h"

namespace rushlight {
namespace {

Shape resolved(ShapeSpan sizes) {
  Shape result;
  for (const Size size : sizes) result.push_back(resolve(size));
  return result;
}

const Routine* routine_for(Value call, const Target& target) {
  if (!call->inputs[0]) return nullptr;
  return target.find_routine(static_cast<const Function*>(call->detail)->name, call->inputs[0].dtype());
}

/// A node's inputs, but for a cast that its routine makes as it reads.
Values inputs_of(Value node, const Target& target) {
  Values inputs(node->inputs);
  const Routine* routine = node->primitive == Primitive::Call ? routine_for(node, target) : nullptr;
  if (!routine || !routine->widens_second_input) return inputs;
  for (size_t index = routine->widens_first_input ? 0 : 1; index < 2; ++index) {
    const Value wide = inputs[index];
    const bool is_cast = wide->primitive == Primitive::Pointwise && wide->op == ScalarOp::Cast;
    if (is_cast && compute_type(wide->inputs[0].dtype()) == wide.dtype()) inputs[index] = wide->inputs[0];
  }
  return inputs;
}

/// The one input that a node merely stands for, if there is one.
Value stands_for(Value node, const Target& target, const std::vector<bool>& is_written) {
  switch (node->primitive) {
    case Primitive::StopGradient: return node->inputs[0];
    case Primitive::Alias: return is_written[node->id] ? Value() : node->inputs[0];
    case Primitive::Result: return routine_for(node->inputs[0], target) ? Value() : node->inputs[1];
    default: return {};
  }
}

/// `node` has its new inputs and resolved sizes. Gives an existing value that equals it, if one is at hand.
Value fold(const Node& node) {
  if (node.primitive == Primitive::SizeValue && node.attributes[0].is_constant())
    return number(node.attributes[0]);
  if (node.inputs.empty()) return {};
  const Value x = node.inputs[0];
  if (node.primitive == Primitive::Pointwise && node.op == ScalarOp::Cast && x.dtype() == node.dtype)
    return x;
  const bool only_reshapes = node.primitive == Primitive::Reshape || node.primitive == Primitive::Broadcast;
  if (only_reshapes && identical(node.shape, x->shape)) return x;
  if (node.primitive == Primitive::Reshape && x->primitive == Primitive::Reshape &&
      identical(node.shape, x->inputs[0]->shape)) {
    return x->inputs[0];
  }
  return {};
}

}  // namespace

Program simplify(const Program& program, const Target& target) {
  const Graph& graph = *program.graph;
  std::vector<bool> is_live(graph.size()), is_written(graph.size());
  for (const Value check : graph.checks) is_live[check->id] = true;
  for (const Program::Output& output : program.outputs) {
    is_live[output.value->id] = true;
    if (output.destination != Program::kFresh) is_written[output.value->id] = true;
  }
  std::vector<Value> sources(graph.size());
  for (size_t id = graph.size(); id-- > 0;) {
    if (!is_live[id]) continue;
    const Value node = graph[id];
    if ((sources[id] = stands_for(node, target, is_written))) {
      is_live[sources[id]->id] = true;
    } else if (node->primitive == Primitive::Result) {
      is_live[node->inputs[0]->id] = true;
    } else {
      for (const Value input : inputs_of(node, target)) {
        if (input) is_live[input->id] = true;
      }
    }
  }

  Program result;
  const Graph::Scope scope(*result.graph);
  std::vector<Value> rebuilt(graph.size());
  const auto rebuild = [&](Node node, const Values& inputs) {
    const Shape shape = resolved(node.shape), attributes = resolved(node.attributes);
    node.shape = shape;
    node.attributes = attributes;
    node.inputs = inputs;
    const Value folded = fold(node);
    return folded ? folded : result.graph->intern(node);
  };
  for (size_t id = 0; id < graph.size(); ++id) {
    if (!is_live[id]) continue;
    const Value node = graph[id];
    ensure(node->primitive != Primitive::Hole || node->attributes.empty(),
           "a value that is used was saved or defined");
    if (sources[id]) {
      rebuilt[id] = rebuilt[sources[id]->id];
    } else if (node->primitive == Primitive::Result) {
      rebuilt[id] = result.graph->results[rebuilt[node->inputs[0]->id]->id][node->attribute(0)];
    } else {
      Values inputs = inputs_of(node, target);
      for (Value& input : inputs) input = input ? rebuilt[input->id] : input;
      rebuilt[id] = rebuild(*node.node(), inputs);
    }
    if (node->primitive == Primitive::Call) {
      // A routine fills all its results, so all of them need a place.
      Values& results = result.graph->results[rebuilt[id]->id];
      results.clear();
      for (const Value old : graph.results.at(node->id))
        results.push_back(rebuild(*old.node(), {rebuilt[id], Value()}));
    }
    if (id < program.origins.size()) result.origins.resize(result.graph->size(), program.origins[id]);
  }

  for (const Program::Input& input : program.inputs) {
    result.inputs.push_back(
        {input.dtype, resolved(input.shape), resolved(input.strides), input.is_contiguous});
  }
  for (const Program::Output& output : program.outputs) {
    result.outputs.push_back({rebuilt[output.value->id], output.destination, output.order});
  }
  return result;
}

}  // namespace rushlight
