#include <map>

#include "compiler/passes/passes.h"

namespace rushlight {

MemoryPlan plan_memory(const Schedule& schedule, const std::vector<Group>& groups) {
  const std::vector<Buffer>& buffers = schedule.buffers;
  MemoryPlan plan{std::vector<Home>(buffers.size())};
  for (const Buffer& buffer : buffers) {
    if (buffer.input != kNoBuffer) plan.homes[buffer.memory] = {Home::Kind::Input, buffer.input};
    if (buffer.output != kNoBuffer) plan.homes[buffer.memory] = {Home::Kind::Output, buffer.output};
  }
  const auto for_each_memory = [&](const Group& group, const auto& visit) {
    for (const int32_t task : group.tasks) {
      schedule.tasks[task].for_each_read([&](int32_t buffer) { visit(buffers[buffer].memory); });
      schedule.tasks[task].for_each_written([&](int32_t buffer) { visit(buffers[buffer].memory); });
    }
  };
  std::vector<size_t> last_use(buffers.size());
  for (size_t index = 0; index < groups.size(); ++index) {
    for_each_memory(groups[index], [&](int32_t memory) { last_use[memory] = index; });
  }

  // The slot freed last is the one most likely to be in cache.
  std::map<std::pair<const SizeExpr*, int64_t>, std::vector<int32_t>> free_slots;
  const auto free_slots_of = [&](Size bytes) -> std::vector<int32_t>& {
    return free_slots[{bytes.expr(), bytes.hint()}];
  };
  for (size_t index = 0; index < groups.size(); ++index) {
    int32_t local_count = 0;
    for_each_memory(groups[index], [&](int32_t memory) {
      Home& home = plan.homes[memory];
      const Buffer& buffer = buffers[memory];
      if (home.kind != Home::Kind::Unused) return;
      if (last_use[memory] == index && groups[index].tasks.size() > 1 && !buffer.order.empty()) {
        home = {Home::Kind::Local, local_count++};
        return;
      }
      const Size bytes = buffer.element_count * item_size(buffer.dtype);
      std::vector<int32_t>& slots = free_slots_of(bytes);
      if (slots.empty()) {
        slots.push_back(static_cast<int32_t>(plan.arena_bytes.size()));
        plan.arena_bytes.push_back(bytes);
      }
      home = {Home::Kind::Arena, slots.back()};
      slots.pop_back();
    });
    for_each_memory(groups[index], [&](int32_t memory) {
      const Home& home = plan.homes[memory];
      if (home.kind != Home::Kind::Arena || last_use[memory] != index) return;
      last_use[memory] = groups.size();
      free_slots_of(plan.arena_bytes[home.index]).push_back(home.index);
    });
  }
  return plan;
}

}  // namespace rushlight
