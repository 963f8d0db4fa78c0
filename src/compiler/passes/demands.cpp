#include "compiler/passes/demands.h"

namespace rushlight {

std::vector<Demand> find_demands(const Program& program) {
  const Graph& graph = *program.graph;
  std::vector<Demand> demands(graph.size());
  for (size_t index = 0; index < program.outputs.size(); ++index) {
    Demand& demand = demands[program.outputs[index].value->id];
    demand.outputs.push_back(static_cast<int32_t>(index));
    ++demand.uses;
  }
  for (size_t id = 0; id < graph.size(); ++id) {
    const Value node = graph[id];
    demands[id].is_region = node->primitive == Primitive::Hole ||
                            (is_view(node->primitive) && demands[node->inputs[0]->id].is_region);
  }
  for (size_t id = graph.size(); id-- > 0;) {
    const Primitive primitive = graph[id]->primitive;
    const auto inputs = graph[id]->inputs;
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (!inputs[index]) continue;
      Demand& demand = demands[inputs[index]->id];
      if (is_view(primitive)) {
        demand.uses += demands[id].uses;
        demand.needs_memory |= demands[id].needs_memory;
        demand.is_repeated |=
            demands[id].is_repeated || primitive == Primitive::Broadcast || primitive == Primitive::Window;
      } else if (index == 0 || inputs[index].node() != inputs[index - 1].node()) {
        ++demand.uses;
        demand.needs_memory |= primitive == Primitive::Call || primitive == Primitive::Scan ||
                               primitive == Primitive::ArgSort ||
                               (primitive == Primitive::Gather && index == 0);
      }
    }
  }
  return demands;
}

}  // namespace rushlight
