#include "graph/graph.h"

namespace rushlight {
namespace {

thread_local Graph* current_graph = nullptr;

uint64_t hash_of(const Node& node) {
  uint64_t hash = static_cast<uint64_t>(node.primitive) << 16 | static_cast<uint64_t>(node.op) << 8 |
                  static_cast<uint64_t>(node.dtype);
  for (const Value input : node.inputs) hash = hash_mix(hash, input.node());
  for (const Size size : node.shape) hash = hash_mix(hash, size);
  for (const Size size : node.attributes) hash = hash_mix(hash, size);
  return hash_mix(hash, node.detail);
}

bool same_node(const Node& a, const Node& b) {
  return a.primitive == b.primitive && a.op == b.op && a.dtype == b.dtype && a.is_number == b.is_number &&
         a.detail == b.detail && identical(a.shape, b.shape) && identical(a.attributes, b.attributes) &&
         std::equal(a.inputs.begin(), a.inputs.end(), b.inputs.begin(), b.inputs.end(),
                    [](Value x, Value y) { return x.node() == y.node(); });
}

Shape next_serial() { return {static_cast<int64_t>(Graph::current().size())}; }

}  // namespace

Graph::Scope::Scope(Graph& graph) : outer_(std::exchange(current_graph, &graph)) {}
Graph::Scope::~Scope() { current_graph = outer_; }

Graph& Graph::current() {
  ensure(current_graph != nullptr, "Values are made only while tracing");
  return *current_graph;
}

Value Graph::intern(Node node) {
  const uint64_t hash = hash_of(node);
  if (const Node* found = table_.find(hash, [&](const Node& other) { return same_node(node, other); })) {
    return Value(found);
  }
  if (node.shape.size() > size_t{2} * kMaxRank)
    fail("too many dimensions: tensors have at most {}", kMaxRank);
  if (nodes_.size() == most_nodes) fail("the graph has more than {} nodes, which is the limit", most_nodes);
  const bool shares_shape =
      !node.inputs.empty() && node.inputs[0] && identical(node.shape, node.inputs[0]->shape);
  node.id = static_cast<uint32_t>(nodes_.size());
  node.shape = shares_shape ? node.inputs[0]->shape : arena_.copy(node.shape);
  node.inputs = arena_.copy(node.inputs);
  node.attributes = arena_.copy(node.attributes);
  nodes_.push_back(table_.insert(hash, arena_.make(node)));
  return Value(nodes_.back());
}

Size Value::size(int64_t dim) const {
  if (rank() == 0) fail(ErrorKind::Index, "dimension {} was given, but the tensor has no dimensions", dim);
  return node_->shape[wrap_dim(dim, rank())];
}

int64_t wrap_dim(int64_t dim, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  if (dim < -count || dim >= count) {
    fail(ErrorKind::Index, "dimension {} is out of range: expected one from {} to {}", dim, -count,
         count - 1);
  }
  return dim < 0 ? dim + count : dim;
}

Value input(int64_t index, DType dtype, const Shape& shape, bool is_number) {
  return Graph::current().intern({.primitive = Primitive::Input,
                                  .dtype = dtype,
                                  .is_number = is_number,
                                  .shape = shape,
                                  .attributes = Shape{index}});
}

Value unknown(DType dtype, const Shape& shape) {
  return Graph::current().intern(
      {.primitive = Primitive::Hole, .dtype = dtype, .shape = shape, .attributes = next_serial()});
}

Value alias(Value x) {
  return Graph::current().intern({.primitive = Primitive::Alias,
                                  .dtype = x.dtype(),
                                  .is_number = x.is_number(),
                                  .shape = x->shape,
                                  .inputs = Values{x},
                                  .attributes = next_serial()});
}

Value with_inputs(const Node& node, const Values& inputs) {
  Node copy = node;
  copy.inputs = inputs;
  return Graph::current().intern(copy);
}

std::vector<bool> reachable_from(std::span<const Value> roots) {
  const Graph& graph = Graph::current();
  std::vector<bool> reached(graph.size());
  const auto mark = [&](std::span<const Value> values) {
    for (const Value value : values) {
      if (value) reached[value->id] = true;
    }
  };
  mark(roots);
  for (size_t id = graph.size(); id-- > 0;) {
    if (reached[id]) mark(graph[id]->inputs);
  }
  return reached;
}

Values substitute(const Values& roots, size_t first, std::span<const std::pair<Value, Value>> replacements) {
  Graph& graph = Graph::current();
  const size_t end = graph.size();
  std::vector<Value> rebuilt(end - first);
  std::vector<bool> is_needed(end - first);
  for (const auto& [old_value, new_value] : replacements) rebuilt[old_value->id - first] = new_value;
  const auto is_new = [&](Value value) { return value && value->id >= first; };
  const auto need = [&](std::span<const Value> values) {
    for (const Value value : values) {
      if (is_new(value) && !rebuilt[value->id - first]) is_needed[value->id - first] = true;
    }
  };
  need(roots);
  for (size_t id = end; id-- > first;) {
    if (!is_needed[id - first]) continue;
    // A call is traced again on its new inputs, which brings all its results and their definitions.
    need(graph[id]->primitive == Primitive::Result ? graph[id]->inputs.first(1) : graph[id]->inputs);
  }

  const auto rebuilt_all = [&](std::span<const Value> values) {
    Values result;
    for (const Value value : values) result.push_back(is_new(value) ? rebuilt[value->id - first] : value);
    return result;
  };
  for (size_t id = first; id < end; ++id) {
    const Value node = graph[id];
    if (!is_needed[id - first] || node->primitive == Primitive::Call) continue;
    rebuilt[id - first] =
        node->primitive == Primitive::Result
            ? call_again(node->inputs[0], rebuilt_all(node->inputs[0]->inputs))[node->attribute(0)]
            : with_inputs(*node.node(), rebuilt_all(node->inputs));
  }
  return rebuilt_all(roots);
}

Values call_again(Value call_node, const Values& inputs) {
  return call(*static_cast<const Function*>(call_node->detail), inputs, hints_of(call_node->attributes));
}

}  // namespace rushlight
