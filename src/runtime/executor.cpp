#include "runtime/executor.h"

#include <fmt/args.h>

#include "runtime/allocator.h"
#include "runtime/launch_observer.h"

namespace rushlight {
namespace {

constexpr size_t kSlotAlignment = 64;

class RoutineLaunch : public Launchable {
 public:
  RoutineLaunch(const RoutineCall& call, const Target& target)
      : call_(call),
        routine_(target.find_routine(call.name, call.operands[0].dtype)),
        arrays_(call.operands.size()) {
    ensure(routine_ != nullptr, "the target has each of the plan's routines");
  }

  void run(std::span<void* const> buffers, IntSpan parameters) override {
    for (size_t index = 0; index < arrays_.size(); ++index) {
      const auto [dtype, rank] = call_.operands[index];
      arrays_[index] = {static_cast<std::byte*>(buffers[index]) + parameters[0] * item_size(dtype), dtype,
                        parameters.subspan(1, rank), parameters.subspan(1 + rank, rank)};
      parameters = parameters.subspan(1 + 2 * rank);
    }
    const std::span<const Array> arrays = arrays_;
    routine_->run(arrays.first(call_.input_count), arrays.subspan(call_.input_count), parameters);
  }

 private:
  const RoutineCall& call_;
  const Routine* routine_;
  std::vector<Array> arrays_;
};

class CheckLaunch : public Launchable {
 public:
  explicit CheckLaunch(const DataCheck& check) : check_(check) {}

  void run(std::span<void* const> buffers, IntSpan parameters) override {
    if (*static_cast<const uint8_t*>(buffers[0]) == 0) return;
    fmt::dynamic_format_arg_store<fmt::format_context> arguments;
    if (is_floating(check_.witness_dtype)) {
      arguments.push_back(static_cast<float>(*static_cast<const double*>(buffers[1])));
    } else {
      arguments.push_back(*static_cast<const int64_t*>(buffers[1]));
    }
    for (const int64_t size : parameters) arguments.push_back(size);
    fail(check_.kind, "{}: {}", check_.origin, fmt::vformat(check_.format, arguments));
  }

 private:
  const DataCheck& check_;
};

std::unique_ptr<Launchable> prepare(const Launch& launch, const Target& target) {
  if (const auto* kernel = std::get_if<Kernel>(&launch.work)) return target.prepare(*kernel);
  if (const auto* call = std::get_if<RoutineCall>(&launch.work))
    return std::make_unique<RoutineLaunch>(*call, target);
  return std::make_unique<CheckLaunch>(std::get<DataCheck>(launch.work));
}

}  // namespace

Executor::Executor(Plan plan, const Target& target)
    : plan_(std::move(plan)), slots_(plan_.sizes.slot_count()), arena_offsets_(plan_.arena_bytes.size() + 1) {
  size_t parameter_count = 0;
  for (const Launch& launch : plan_.launches) {
    steps_.push_back({prepare(launch, target), parameter_count});
    parameter_count += launch.parameters.size();
    launch_buffers_.resize(std::max(launch_buffers_.size(), launch.buffers.size()));
  }
  parameters_.resize(parameter_count);
}

bool Executor::bind(IntSpan integers) {
  if (is_bound_ && std::equal(integers.begin(), integers.end(), slots_.begin())) return true;
  std::copy(integers.begin(), integers.end(), slots_.begin());
  is_bound_ = false;
  if (!plan_.sizes.run(slots_.data())) return false;

  int64_t* parameter = parameters_.data();
  for (const Launch& launch : plan_.launches) {
    for (const SizeProgram::Slot slot : launch.parameters) *parameter++ = slots_[slot];
  }
  for (size_t slot = 0; slot < plan_.arena_bytes.size(); ++slot) {
    const int64_t end = checked_add(static_cast<int64_t>(arena_offsets_[slot] + kSlotAlignment - 1),
                                    slots_[plan_.arena_bytes[slot]]);
    arena_offsets_[slot + 1] = end / kSlotAlignment * kSlotAlignment;
  }
  return is_bound_ = true;
}

void Executor::launch(size_t index, std::span<void* const> buffers) {
  const LaunchSpan span(plan_, index);
  const Launch& launch = plan_.launches[index];
  void** next = launch_buffers_.data();
  for (const int32_t buffer : launch.buffers) *next++ = buffers[buffer];
  steps_[index].launchable->run(
      {launch_buffers_.data(), launch.buffers.size()},
      {parameters_.data() + steps_[index].first_parameter, launch.parameters.size()});
}

void Executor::run(std::span<void*> buffers) {
  launches_done_ = 0;
  const size_t slot_count = plan_.arena_bytes.size();
  const Allocation arena = slot_count == 0 ? Allocation() : Allocation(arena_offsets_.back());
  for (size_t slot = 0; slot < slot_count; ++slot)
    buffers.last(slot_count)[slot] = arena.data() + arena_offsets_[slot];
  try {
    for (; static_cast<size_t>(launches_done_) < steps_.size(); ++launches_done_)
      launch(launches_done_, buffers);
  } catch (const Error&) {
    commit_finished(buffers);
    throw;
  }
}

bool Executor::run_reading_sizes(std::span<void*> buffers, SizeReader& reader) {
  const size_t first_output = plan_.input_count, first_slot = first_output + plan_.output_launches.size();
  std::vector<Allocation> temporaries;
  const auto provide = [&](size_t buffer) {
    if (buffer < first_output || buffers[buffer]) return;
    buffers[buffer] = buffer < first_slot
                          ? reader.allocate_output(buffer - first_output)
                          : temporaries.emplace_back(slots_[plan_.arena_bytes[buffer - first_slot]]).data();
  };
  try {
    for (launches_done_ = 0; static_cast<size_t>(launches_done_) < steps_.size(); ++launches_done_) {
      const Launch& next = plan_.launches[launches_done_];
      for (const int32_t buffer : next.buffers) provide(buffer);
      const auto* check = std::get_if<DataCheck>(&next.work);
      if (!check || !check->format.empty()) {
        launch(launches_done_, buffers);
      } else if (!bind(reader.learn(*static_cast<const int64_t*>(buffers[next.buffers[1]])))) {
        return false;
      }
    }
  } catch (const Error&) {
    commit_finished(buffers);
    throw;
  }
  for (size_t buffer = first_output; buffer < first_slot; ++buffer) provide(buffer);
  return true;
}

void Executor::commit_finished(std::span<void* const> buffers) {
  for (size_t index = launches_done_ + 1; index < steps_.size(); ++index) {
    const int32_t source = plan_.launches[index].commits;
    if (source >= 0 && source < launches_done_) launch(index, buffers);
  }
}

}  // namespace rushlight
