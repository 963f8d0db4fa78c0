#include "graph/derivative.h"

#include <unordered_map>

#include "graph/math.h"

namespace rushlight {
namespace {

/// One backward sweep over the nodes from `first` on.
class Sweep {
 public:
  Sweep(const Values& variables, size_t first)
      : graph_(Graph::current()),
        first_(first),
        end_(graph_.size()),
        varies_(end_ - first),
        gradients_(end_ - first) {
    for (const Value variable : variables) {
      if (variable) varies_[variable->id - first] = true;
    }
    for (size_t id = first; id < end_; ++id) {
      const Value node = graph_[id];
      if (node->primitive == Primitive::StopGradient) continue;
      if (node->primitive != Primitive::Call && !is_floating(node.dtype())) continue;
      if (std::any_of(node->inputs.begin(), node->inputs.end(), [&](Value x) { return varies(x); })) {
        varies_[id - first] = true;
      }
    }
  }

  void add(Value target, Value gradient) {
    if (!gradient || !varies(target)) return;
    Value& total = gradients_[target->id - first_];
    total = total ? pointwise(ScalarOp::Add, total, gradient) : gradient;
  }

  void run() {
    for (size_t id = end_; id-- > first_;) {
      const Value node = graph_[id], gradient = gradients_[id - first_];
      if (node->primitive == Primitive::Call) {
        visit_call(node);
      } else if (gradient) {
        visit(node, gradient);
      }
    }
  }

  Value gradient_of(Value value) const { return value ? gradients_[value->id - first_] : Value(); }

 private:
  bool varies(Value value) const { return value && value->id >= first_ && varies_[value->id - first_]; }

  void visit(Value node, Value gradient) {
    if (node->primitive == Primitive::Result) return visit_result(node, gradient);
    Size start = 0;
    for (size_t index = 0; index < node->inputs.size(); ++index) {
      const Value input = node->inputs[index];
      if (varies(input)) add(input, rule(node, gradient, index, start));
      if (node->primitive == Primitive::Concat) start = start + input.size(node->attribute(0));
    }
  }

  static Value rule(Value node, Value gradient, size_t input, Size start) {
    switch (node->primitive) {
      case Primitive::Pointwise: return pointwise_derivative(node, gradient, input);
      case Primitive::Alias:
      case Primitive::Check: return gradient;
      case Primitive::Permute:
      case Primitive::Broadcast:
      case Primitive::Slice:
      case Primitive::Window:
      case Primitive::Reshape:
      case Primitive::Strided: return view_derivative(node, gradient);
      case Primitive::Reduce: return reduce_derivative(node, gradient);
      case Primitive::Scan: return scan_derivative(node, gradient);
      case Primitive::Concat: return concat_derivative(node, gradient, start, input);
      case Primitive::Overwrite: return overwrite_derivative(node, gradient, input);
      case Primitive::Gather: return gather_derivative(node, gradient);
      case Primitive::Scatter: return scatter_derivative(node, gradient, input);
      case Primitive::Input:
      case Primitive::Constant:
      case Primitive::SizeValue:
      case Primitive::Iota:
      case Primitive::Hole:
      case Primitive::StopGradient:
      case Primitive::ArgSort:
      case Primitive::Call:
      case Primitive::Result: break;
    }
    return {};
  }

  void visit_result(Value result, Value gradient) {
    const Value call = result->inputs[0];
    const auto& function = *static_cast<const Function*>(call->detail);
    const auto index = static_cast<size_t>(result->attribute(0)),
               count = static_cast<size_t>(result->attribute(1));
    if (!function.derivative || index + function.auxiliary_outputs >= count)
      return add(result->inputs[1], gradient);
    Values& arrived = call_gradients_[call->id];
    arrived.resize(count - function.auxiliary_outputs);
    arrived[index] = gradient;
  }

  void visit_call(Value node) {
    const auto found = call_gradients_.find(node->id);
    if (found == call_gradients_.end()) return;
    const auto& function = *static_cast<const Function*>(node->detail);
    const Values inputs = node->inputs;
    const Ints attributes = hints_of(node->attributes);
    const Values outputs = graph_.results.at(node->id);
    Values& gradients = found->second;
    for (size_t index = 0; index < gradients.size(); ++index) {
      if (!gradients[index] && outputs[index]) gradients[index] = zeros_like(outputs[index]);
    }
    uint64_t needed = 0;
    for (size_t index = 0; index < inputs.size(); ++index) needed |= uint64_t{varies(inputs[index])} << index;
    const Values results = function.derivative({inputs, outputs, gradients, attributes, needed});
    for (size_t index = 0; index < std::min(inputs.size(), results.size()); ++index) {
      if (!results[index] || !varies(inputs[index])) continue;
      add(inputs[index], cast(sum_to(results[index], inputs[index].shape()), inputs[index].dtype()));
    }
  }

  const Graph& graph_;
  size_t first_, end_;
  std::vector<bool> varies_;
  std::vector<Value> gradients_;
  std::unordered_map<uint32_t, Values> call_gradients_;
};

}  // namespace

Values differentiate(const Values& outputs, const Values& gradients, const Values& variables, size_t first) {
  Sweep sweep(variables, first);
  for (size_t index = 0; index < outputs.size(); ++index) sweep.add(outputs[index], gradients[index]);
  sweep.run();
  Values result;
  for (const Value variable : variables) result.push_back(sweep.gradient_of(variable));
  return result;
}

}  // namespace rushlight
