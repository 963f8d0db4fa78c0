// The graph's printer and verifier.
#include "graph/graph.h"

namespace rushlight {
namespace {

bool same_shape(ShapeSpan a, ShapeSpan b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](Size x, Size y) { return x.hint() == y.hint(); });
}

bool same_type(Value a, Value b) { return a.dtype() == b.dtype() && same_shape(a->shape, b->shape); }

bool is_well_typed(Value value) {
  const auto inputs = value->inputs;
  const auto indices_fit = [&](size_t first, Value like) {
    return std::all_of(inputs.begin() + static_cast<ptrdiff_t>(first), inputs.end(), [&](Value index) {
      return index.dtype() == DType::Int64 && same_shape(index->shape, like->shape);
    });
  };
  switch (value->primitive) {
    case Primitive::Input:
    case Primitive::Hole: return inputs.empty();
    case Primitive::Constant:
    case Primitive::SizeValue: return value.rank() == 0;
    case Primitive::Iota: return value.rank() == 1;
    case Primitive::Pointwise:
      return static_cast<int>(inputs.size()) == arity(value->op) &&
             accepts(value->op, inputs.back().dtype()) &&
             std::all_of(inputs.begin(), inputs.end(),
                         [&](Value x) { return same_shape(x->shape, value->shape); });
    case Primitive::Alias:
    case Primitive::StopGradient:
    case Primitive::Scan: return same_type(value, inputs[0]);
    case Primitive::Check: return same_type(value, inputs[0]) && same_shape(value->shape, inputs[1]->shape);
    case Primitive::Permute:
    case Primitive::Reshape:
      return value.dtype() == inputs[0].dtype() && value.numel().hint() == inputs[0].numel().hint();
    case Primitive::Broadcast: return value.dtype() == inputs[0].dtype() && value.rank() >= inputs[0].rank();
    case Primitive::Window: return value.dtype() == inputs[0].dtype() && value.rank() == inputs[0].rank() + 1;
    case Primitive::Strided: return value.dtype() == inputs[0].dtype() && inputs[0].rank() == 1;
    case Primitive::Slice:
    case Primitive::Reduce:
    case Primitive::Concat:
      return std::all_of(inputs.begin(), inputs.end(),
                         [&](Value x) { return x.dtype() == value.dtype() && x.rank() == value.rank(); });
    case Primitive::ArgSort: return value.dtype() == DType::Int64 && value.rank() == inputs[0].rank();
    case Primitive::Overwrite: return same_type(value, inputs[0]) && same_type(inputs[1], inputs[2]);
    case Primitive::Gather: return value.dtype() == inputs[0].dtype() && indices_fit(1, value);
    case Primitive::Scatter:
      return same_type(value, inputs[0]) && inputs[1].dtype() == value.dtype() && indices_fit(2, inputs[1]);
    case Primitive::Call: return value->detail != nullptr;
    case Primitive::Result:
      return inputs[0]->primitive == Primitive::Call && (!inputs[1] || same_type(value, inputs[1]));
  }
  return false;
}

std::string describe(Value value) {
  std::string text =
      fmt::format("%{}: {}{} = {}", value->id, value.dtype(), formula_of(value->shape),
                  value->primitive == Primitive::Pointwise ? name_of(value->op) : name_of(value->primitive));
  if (value->primitive == Primitive::Constant) {
    return text + fmt::format(" {}", decode<double>(value->attribute(0), value.dtype()));
  }
  if (value->primitive == Primitive::Reduce || value->primitive == Primitive::Scan) {
    text += fmt::format(" {}", name_of(value->op));
  }
  if (value->primitive == Primitive::Call)
    text += fmt::format(" {}", static_cast<const Function*>(value->detail)->name);
  for (const Value input : value->inputs) text += input ? fmt::format(" %{}", input->id) : " none";
  return value->attributes.empty() ? text : text + " " + formula_of(value->attributes);
}

}  // namespace

std::string_view name_of(Primitive primitive) {
  constexpr std::string_view kNames[] = {
      "input", "constant", "size",      "iota",      "hole",   "pointwise", "alias",   "stop_gradient",
      "check", "permute",  "broadcast", "slice",     "window", "reshape",   "strided", "reduce",
      "scan",  "argsort",  "concat",    "overwrite", "gather", "scatter",   "call",    "result"};
  static_assert(std::size(kNames) == static_cast<size_t>(Primitive::Result) + 1);
  return kNames[static_cast<int>(primitive)];
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (size_t id = 0; id < graph.size(); ++id) text += describe(graph[id]) + "\n";
  return text;
}

void verify(const Graph& graph) {
  for (size_t id = 0; id < graph.size(); ++id) {
    const Value value = graph[id];
    const bool ordered = std::all_of(value->inputs.begin(), value->inputs.end(), [&](Value input) {
      return !input || (input->id < id && graph[input->id].node() == input.node());
    });
    if (!ordered || !is_well_typed(value)) fail(ErrorKind::Internal, "ill-formed node {}", describe(value));
  }
}

}  // namespace rushlight
