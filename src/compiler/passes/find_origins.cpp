#include "compiler/passes/passes.h"

namespace rushlight {
namespace {

// Inlined arithmetic is bounded already, but a chain of views is not.
constexpr size_t kMostNodesPerLaunch = 4096;

}  // namespace

void find_origins(const Program& program, const Schedule& schedule, const std::vector<Group>& groups,
                  Plan& plan) {
  const Graph& graph = *program.graph;
  if (program.origins.size() != graph.size()) return;
  std::vector<bool> is_stored(graph.size());
  for (const Buffer& buffer : schedule.buffers) {
    if (buffer.node >= 0) is_stored[buffer.node] = true;
  }
  std::vector<size_t> seen_by(graph.size(), groups.size());
  std::vector<int32_t> nodes;
  for (size_t index = 0; index < groups.size(); ++index) {
    nodes.clear();
    const auto add = [&](int32_t node) {
      if (node >= 0 && std::exchange(seen_by[node], index) != index) nodes.push_back(node);
    };
    const auto add_holder = [&](int32_t buffer) { add(schedule.buffers[buffer].node); };
    bool computes = false;
    for (const int32_t place : groups[index].tasks) {
      const Task& task = schedule.tasks[place];
      if (task.is_commit || task.kind == Task::Kind::Check) {
        task.for_each_read(add_holder);
        continue;
      }
      computes |= task.kind == Task::Kind::Nest;
      for (const Write& write : task.writes) add_holder(write.access.buffer);
      for (const Operand& output : task.outputs) add_holder(output.access.buffer);
    }
    for (size_t next = 0; computes && next < std::min(nodes.size(), kMostNodesPerLaunch); ++next) {
      for (const Value input : graph[nodes[next]]->inputs) {
        // Constants and inputs are shared, and a routine's results come from a launch of their own.
        if (input && !is_stored[input->id] && !input->inputs.empty() &&
            input->primitive != Primitive::Result &&
            !(is_view(input->primitive) && input->inputs[0]->inputs.empty()))
          add(static_cast<int32_t>(input->id));
      }
    }
    std::vector<int32_t>& origins = plan.launches[index].origins;
    for (const int32_t node : nodes) origins.push_back(program.origins[node]);
    std::sort(origins.begin(), origins.end());
    origins.erase(std::unique(origins.begin(), origins.end()), origins.end());
  }
}

}  // namespace rushlight
