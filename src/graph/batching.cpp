#include "graph/batching.h"

#include <map>

#include "graph/math.h"

namespace rushlight {
namespace {

std::map<std::string_view, CallBatching>& call_rules() {
  static auto& rules = *new std::map<std::string_view, CallBatching>;  // Never destroyed.
  return rules;
}

Shape led_by(Size first, ShapeSpan rest) {
  Shape shape{first};
  shape.append(rest);
  return shape;
}

/// Dimension numbers, once a dimension has come before them. A `by_index` stays.
Shape shifted(ShapeSpan dims) {
  Shape result;
  for (const Size dim : dims) result.push_back(dim.hint() < 0 ? dim : dim + 1);
  return result;
}

// A batch of calls that has no rule is a call too, so that it keeps the function's own derivative.
// Its attributes are the function's address, a bit for each batched input, and the function's attributes.

struct BatchedCall {
  BatchedCall(const Values& values, const Ints& encoded)
      : function(*std::bit_cast<const Function*>(encoded[0])),
        inputs{.values = values},
        attributes(IntSpan(encoded).subspan(2)) {
    for (size_t index = 0; index < values.size(); ++index) {
      inputs.is_batched.push_back(((encoded[1] >> index) & 1) != 0);
      if (inputs.is_batched.back()) inputs.count = values[index].size(0);
    }
  }

  const Function& function;
  Batch inputs;
  Ints attributes;
};

Values define_batched_call(const Values& inputs, const Ints& encoded) {
  const BatchedCall sample(inputs, encoded);
  return batched(sample.inputs,
                 [&](const Values& values) { return sample.function.define(values, sample.attributes); });
}

Values batched_call_derivative(const Backward& backward) {
  const BatchedCall sample(backward.inputs, backward.attributes);
  Batch all = sample.inputs;
  all.values.append(backward.outputs);
  all.values.append(backward.gradients);
  all.is_batched.resize(all.values.size(), true);
  return batched(all, [&](std::span<const Value> values) {
    const Values inputs = values.first(backward.inputs.size()),
                 outputs = values.subspan(inputs.size(), backward.outputs.size()),
                 gradients = values.last(backward.gradients.size());
    Values found =
        sample.function.derivative({inputs, outputs, gradients, sample.attributes, backward.needed});
    for (size_t index = 0; index < found.size(); ++index) {
      found[index] =
          found[index] && backward.needs(index) ? sum_to(found[index], inputs[index].shape()) : Value();
    }
    return found;
  });
}

Values batch_call(Value node, const Batch& inputs) {
  const auto& function = *static_cast<const Function*>(node->detail);
  const Ints attributes = hints_of(node->attributes);
  if (const auto rule = call_rules().find(function.name); rule != call_rules().end()) {
    if (std::optional<Values> results = rule->second(function, inputs, attributes)) return *results;
  }
  const Value result = Graph::current().results.at(node->id)[0];
  if (result && result->inputs[1]->primitive == Primitive::Hole && result->inputs[1]->id > node->id) {
    // Only a routine computes it, as with a factorisation, and those take any leading dimensions.
    Values spread;
    for (size_t index = 0; index < inputs.values.size(); ++index) spread.push_back(inputs.spread(index));
    return call(function, spread, attributes);
  }
  if (!function.derivative)
    return batched(inputs, [&](const Values& values) { return function.define(values, attributes); });

  static auto& functions = *new std::map<size_t, Function>;  // Never destroyed: graphs point into it.
  const Function made{"batched", define_batched_call, batched_call_derivative, function.auxiliary_outputs};
  Ints encoded{std::bit_cast<int64_t>(&function), 0};
  for (size_t index = 0; index < inputs.values.size(); ++index)
    encoded[1] |= int64_t{inputs.is_batched[index]} << index;
  encoded.append(attributes);
  return call(functions.try_emplace(made.auxiliary_outputs, made).first->second, inputs.values, encoded);
}

/// `node` with the batch's dimension in front.
Value batch_node(Value node, const Batch& given, const Values& inputs, const Shape& attributes) {
  Node copy = *node.node();
  const Shape shape = led_by(given.count, node->shape);
  copy.is_number = false;
  copy.shape = shape;
  copy.inputs = inputs;
  copy.attributes = attributes;
  return Graph::current().intern(copy);
}

/// The rule of each primitive but Call and Result.
Value batch_primitive(Value node, const Batch& given) {
  Values inputs;
  for (size_t index = 0; index < given.values.size(); ++index) inputs.push_back(given.spread(index));
  Shape attributes = node->attributes;
  const auto with_batch_first = [&](size_t start) {
    const Shape dims = led_by(0, shifted(node->attributes.subspan(start)));
    attributes.resize(start);
    attributes.append(dims);
  };
  switch (node->primitive) {
    case Primitive::Pointwise:
    case Primitive::Alias:
    case Primitive::StopGradient:
    case Primitive::Check: break;
    case Primitive::Permute: with_batch_first(0); break;
    case Primitive::Broadcast:
      inputs[0] = regroup(inputs[0], 1, 1, Shape(node.rank() - node->inputs[0].rank(), 1));
      [[fallthrough]];
    case Primitive::Reduce: attributes[0] = attributes[0] * 2; break;
    case Primitive::Slice:
    case Primitive::Window:
    case Primitive::Scan:
    case Primitive::ArgSort:
    case Primitive::Concat: attributes[0] = attributes[0] + 1; break;
    case Primitive::Reshape: attributes = led_by(1, led_by(1, shifted(attributes))); break;
    case Primitive::Strided:
      attributes = led_by(inputs[0].size(1), attributes);
      inputs[0] = regroup(inputs[0], 0, 2, {inputs[0].numel()});
      break;
    case Primitive::Overwrite:
      inputs[1] = hole(inputs[0]);
      for (const Value view : views_of(node->inputs[1]))
        inputs[1] = batch_primitive(view, {given.count, {inputs[1]}, {true}});
      if (attributes.size() > 1) with_batch_first(1);
      break;
    case Primitive::Gather:
      if (given.is_batched[0]) {
        with_batch_first(0);
      } else {
        inputs[0] = given.values[0];
        attributes = shifted(attributes);
      }
      break;
    case Primitive::Scatter: with_batch_first(1); break;
    default: fail("the result's size depends on the data, so the samples of a vmap cannot be stacked");
  }
  return batch_node(node, given, inputs, attributes);
}

/// Rebuilds what depends on some stand-ins for samples.
class Batcher {
 public:
  Batcher(Size count, size_t first) : count_(count), first_(first) {}

  Value stand_in_for(Value batch) {
    const Shape shape = batch->shape.subspan(1);
    const Value sample = unknown(batch.dtype(), shape);
    rebuilt_[sample->id] = broadcast_to(batch, led_by(count_, shape));
    return sample;
  }

  Batch run(const Values& roots) {
    const Graph& graph = Graph::current();
    std::vector<bool> is_needed(graph.size() - first_);
    const auto need = [&](std::span<const Value> values) {
      for (const Value value : values) {
        if (value && value->id >= first_) is_needed[value->id - first_] = true;
      }
    };
    need(roots);
    for (size_t place = is_needed.size(); place-- > 0;) {
      if (is_needed[place]) need(sources_of(graph[first_ + place]));
    }
    for (size_t place = 0; place < is_needed.size(); ++place) {
      if (is_needed[place]) visit(graph[first_ + place]);
    }
    return batch_of(roots);
  }

 private:
  /// A call is made again, which brings the definitions of its results.
  static std::span<const Value> sources_of(Value node) {
    return node->primitive == Primitive::Result ? node->inputs.first(1) : node->inputs;
  }

  Batch batch_of(std::span<const Value> values) const {
    Batch batch{count_};
    for (const Value value : values) {
      const auto found = value ? rebuilt_.find(value->id) : rebuilt_.end();
      batch.is_batched.push_back(found != rebuilt_.end());
      batch.values.push_back(found != rebuilt_.end() ? found->second : value);
    }
    return batch;
  }

  void visit(Value node) {
    if (node->primitive == Primitive::Result) {
      const auto found = calls_.find(node->inputs[0]->id);
      if (found != calls_.end()) rebuilt_[node->id] = found->second[node->attribute(0)];
      return;
    }
    const Batch inputs = batch_of(node->inputs);
    if (std::find(inputs.is_batched.begin(), inputs.is_batched.end(), true) == inputs.is_batched.end())
      return;
    if (node->primitive == Primitive::Call) {
      calls_[node->id] = batch_call(node, inputs);
    } else {
      rebuilt_[node->id] = batch_primitive(node, inputs);
    }
  }

  Size count_;
  size_t first_;
  std::unordered_map<uint32_t, Value> rebuilt_;
  std::unordered_map<uint32_t, Values> calls_;
};

}  // namespace

Value Batch::spread(size_t index) const {
  const Value value = values[index];
  return !value || is_batched[index] ? value : broadcast_to(value, led_by(count, value->shape));
}

Values batched(const Batch& inputs, const std::function<Values(const Values&)>& define) {
  Graph& graph = Graph::current();
  const Graph::Deeper deeper(graph.batching_depth);
  const size_t check_count = graph.checks.size();
  Batcher batcher(inputs.count, graph.size());
  Values samples = inputs.values;
  for (size_t index = 0; index < samples.size(); ++index) {
    if (samples[index] && inputs.is_batched[index]) samples[index] = batcher.stand_in_for(samples[index]);
  }
  Values roots = define(samples);
  const size_t result_count = roots.size();
  roots.append(std::span(graph.checks).subspan(check_count));
  graph.checks.resize(check_count);

  const Batch all = batcher.run(roots);
  graph.checks.insert(graph.checks.end(), all.values.begin() + result_count, all.values.end());
  Values results;
  for (size_t index = 0; index < result_count; ++index) results.push_back(all.spread(index));
  return results;
}

bool register_batching(std::string_view name, CallBatching rule) {
  return call_rules().emplace(name, rule).second;
}

}  // namespace rushlight
