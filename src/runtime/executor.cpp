#include "runtime/executor.h"

#include <fmt/args.h>

#include "runtime/allocator.h"
#include "runtime/launch_observer.h"

namespace rushlight {
namespace {

constexpr size_t kSlotAlignment = 64, kDeviceSlotAlignment = 256;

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
  CheckLaunch(const DataCheck& check, Device* device) : check_(check), device_(device) {}

  void run(std::span<void* const> buffers, IntSpan parameters) override {
    if (read<uint8_t>(buffers[0]) == 0) return;
    fmt::dynamic_format_arg_store<fmt::format_context> arguments;
    if (is_floating(check_.witness_dtype)) {
      arguments.push_back(static_cast<float>(read<double>(buffers[1])));
    } else {
      arguments.push_back(read<int64_t>(buffers[1]));
    }
    for (const int64_t size : parameters) arguments.push_back(size);
    fail(check_.kind, "{}: {}", check_.origin, fmt::vformat(check_.format, arguments));
  }

 private:
  template <class T>
  T read(const void* buffer) const {
    if (!device_) return *static_cast<const T*>(buffer);
    T value{};
    device_->download(&value, buffer, sizeof(value));
    return value;
  }

  const DataCheck& check_;
  Device* device_;
};

std::unique_ptr<Launchable> prepare(const Launch& launch, const Target& target, Device* device) {
  if (const auto* kernel = std::get_if<Kernel>(&launch.work)) return target.prepare(*kernel);
  if (const auto* call = std::get_if<RoutineCall>(&launch.work)) {
    std::unique_ptr<Launchable> own = target.prepare_routine(*call);
    return own ? std::move(own) : std::make_unique<RoutineLaunch>(*call, target);
  }
  return std::make_unique<CheckLaunch>(std::get<DataCheck>(launch.work), device);
}

bool needs_host(const Launch& launch) {
  const auto* call = std::get_if<RoutineCall>(&launch.work);
  return call ? call->goes_through_host : std::holds_alternative<DataCheck>(launch.work);
}

}  // namespace

Executor::Executor(Plan plan, const Target& target, Device* device, size_t number_count)
    : plan_(std::move(plan)),
      slots_(plan_.sizes.slot_count()),
      arena_offsets_(plan_.arena_bytes.size() + 1),
      device_(device),
      sent_numbers_(device && !device->has_opaque_memory() ? number_count : 0) {
  size_t parameter_count = 0;
  for (const Launch& launch : plan_.launches) {
    steps_.push_back({prepare(launch, target, device), parameter_count, needs_host(launch)});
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
  const size_t alignment = device_ ? kDeviceSlotAlignment : kSlotAlignment;
  for (size_t slot = 0; slot < plan_.arena_bytes.size(); ++slot) {
    const int64_t end = checked_add(static_cast<int64_t>(arena_offsets_[slot] + alignment - 1),
                                    slots_[plan_.arena_bytes[slot]]);
    arena_offsets_[slot + 1] = end & ~(alignment - 1);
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
  if (device_ && launch_observer && launch_observer->wants_exact_times()) {
    device_->submit();
    device_->current_stream().wait();
  }
}

void Executor::run(std::span<void*> buffers) {
  launches_done_ = 0;
  if (device_) return run_on_device(buffers);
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

void Executor::send_numbers(std::span<void*> numbers) {
  if (numbers.empty()) return;
  const std::span given(static_cast<const Bits*>(numbers[0]), numbers.size());
  const Stream* const stream = &device_->current_stream();
  // The place stays the same from run to run, so that a graph can read it.
  if (stream != numbers_stream_ || !std::ranges::equal(given, sent_numbers_)) {
    if (std::exchange(numbers_stream_, nullptr) != stream)
      numbers_ = DeviceMemory(*device_, given.size_bytes(), DeviceAllocator::Use::Table);
    device_->upload(numbers_.data(), given.data(), given.size_bytes());
    std::ranges::copy(given, sent_numbers_.begin());
    numbers_stream_ = stream;
  }
  for (size_t index = 0; index < numbers.size(); ++index)
    numbers[index] = numbers_.data() + index * sizeof(Bits);
}

void Executor::run_on_device(std::span<void*> buffers) {
  send_numbers(buffers.first(plan_.input_count).last(sent_numbers_.size()));
  const size_t slot_count = plan_.arena_bytes.size();
  const bool has_arena = slot_count > 0 && !device_->has_opaque_memory();
  const DeviceMemory arena = has_arena ? DeviceMemory(*device_, arena_offsets_.back()) : DeviceMemory();
  std::vector<DeviceMemory> separate;
  for (size_t slot = 0; slot < slot_count; ++slot) {
    buffers.last(slot_count)[slot] =
        has_arena ? arena.data() + arena_offsets_[slot]
                  : separate.emplace_back(*device_, slots_[plan_.arena_bytes[slot]]).data();
  }
  try {
    for (size_t index = 0; index <= steps_.size(); ++index) {
      if (index == steps_.size() || steps_[index].needs_host) {
        device_->submit();
        launches_done_ = static_cast<int32_t>(index);
      }
      if (index < steps_.size()) launch(index, buffers);
    }
  } catch (...) {
    device_->discard_listed();
    commit_finished(buffers);
    device_->submit();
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
