#include "compiler/plan.h"

namespace rushlight {
namespace {

std::string buffer_name(const Plan& plan, size_t buffer) {
  if (buffer < plan.input_count) return fmt::format("in{}", buffer);
  buffer -= plan.input_count;
  if (buffer < plan.output_launches.size()) return fmt::format("out{}", buffer);
  return fmt::format("tmp{}", buffer - plan.output_launches.size());
}

}  // namespace

std::string title_of(const RoutineCall& call) {
  return call.goes_through_host ? call.name + " (through the host)" : call.name;
}

std::string to_string(const Plan& plan) {
  std::string text;
  for (const std::string& guard : plan.sizes.describe_guards()) text += fmt::format("guard {}\n", guard);
  for (size_t slot = 0; slot < plan.arena_bytes.size(); ++slot) {
    text += fmt::format("tmp{}: {} bytes\n", slot, plan.sizes.describe(plan.arena_bytes[slot]));
  }
  for (const Launch& launch : plan.launches) {
    SmallVector<std::string, 8> buffers;
    for (const int32_t buffer : launch.buffers) buffers.push_back(buffer_name(plan, buffer));
    if (const auto* kernel = std::get_if<Kernel>(&launch.work)) {
      text += fmt::format("launch kernel {}\n{}", buffers, to_string(*kernel));
    } else if (const auto* routine = std::get_if<RoutineCall>(&launch.work)) {
      text += fmt::format("launch {} {}\n{}", title_of(*routine), buffers, routine->code);
    } else {
      text += fmt::format("launch check for {} {}\n", std::get<DataCheck>(launch.work).origin, buffers);
    }
  }
  return text;
}

void verify(const Plan& plan) {
  for (const Launch& launch : plan.launches) {
    for (const int32_t buffer : launch.buffers) {
      ensure(buffer >= 0 && static_cast<size_t>(buffer) < plan.buffer_count(),
             "a launch names the plan's buffers");
    }
    for (const SizeProgram::Slot slot : launch.parameters)
      ensure(slot < plan.sizes.slot_count(), "a parameter has a formula");
    if (const auto* kernel = std::get_if<Kernel>(&launch.work)) {
      verify(*kernel);
      size_t count = kernel->locals.size() + (kernel->counts_scattered ? 1 : 0);
      for (const Stage& stage : kernel->stages)
        count += stage.nest.rank + stage.nest.access_count * (stage.nest.rank + 1);
      ensure(count == launch.parameters.size(), "a kernel gets all its parameters");
      ensure(static_cast<size_t>(kernel->buffer_count) == launch.buffers.size(),
             "a kernel gets all its buffers");
    } else if (const auto* routine = std::get_if<RoutineCall>(&launch.work)) {
      ensure(routine->operands.size() == launch.buffers.size(), "a routine gets all its operands");
    } else {
      ensure(launch.buffers.size() == 2, "a check has a flag and a witness");
    }
  }
}

}  // namespace rushlight
