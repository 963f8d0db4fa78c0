// A PJRT device as the executor and tensors see it. It has one queue, which all its streams stand for.
#include "backends/xla/device.h"

#include <chrono>

#include "backends/gpu/host_launch.h"
#include "backends/xla/memory.h"
#include "backends/xla/planning.h"
#include "base/element.h"

namespace rushlight::xla {
namespace {

// No processor maps these, so a mistaken read of one cannot give a wrong number.
constexpr uintptr_t kFirstAddress = uintptr_t{1} << 62;

class XlaDevice final : public Device, public Target {
 public:
  XlaDevice(std::unique_ptr<Client> client, int index)
      : Device(DeviceKind::Xla, index), client_(std::move(client)) {}

  const Target& target(bool) override { return *this; }
  void submit() override {}
  void discard_listed() noexcept override {}

  bool plan_whole(const Program& program, const SizeEnv& sizes, Plan& plan) const override {
    plan = plan_for_xla(program, sizes);
    return true;
  }
  std::unique_ptr<Launchable> prepare(const Kernel&) const override {
    fail_internal("XLA is given no loops");
  }
  const Routine* find_routine(std::string_view, DType) const override { return nullptr; }
  std::unique_ptr<Launchable> prepare_routine(const RoutineCall& call) const override {
    if (call.goes_through_host) return gpu::make_host_launch(self_, call);
    return std::make_unique<ExecutableLaunch>(self_, call);
  }

  void* obtain(size_t bytes) override {
    if (bytes > memory_left().first) return nullptr;
    return std::bit_cast<void*>(std::exchange(next_address_, next_address_ + bytes));
  }
  void give_back(void*) override {}
  std::pair<size_t, size_t> memory_left() override {
    const size_t total = client_->memory_bytes;
    return {total - std::min<size_t>(total, allocator.stats.reserved_bytes.current), total};
  }
  bool has_opaque_memory() const override { return true; }
  void note_allocated(std::byte* address, size_t bytes) override { memory_.add(address, bytes); }
  void note_freed(std::byte* address) noexcept override {
    memory_.remove(address);
    has_work_ = true;
  }

 private:
  using Clock = std::chrono::steady_clock;

  class ExecutableLaunch final : public Launchable {
   public:
    ExecutableLaunch(XlaDevice& device, const RoutineCall& call)
        : device_(device), operands_(call.operands), executable_(device.executables_.get(call.code)) {}

    void run(std::span<void* const> buffers, IntSpan parameters) override {
      std::vector<Buffer> arguments;
      std::vector<Memory::Range> written;
      std::vector<std::pair<size_t, Memory::Range>> lent;
      std::vector<int64_t> integers;
      std::vector<double> reals;
      for (size_t index = 0; index < operands_.size(); ++index, parameters = parameters.subspan(2)) {
        const auto role = static_cast<Role>(parameters[0]);
        const Memory::Range range{buffers[index], operands_[index].dtype, parameters[1]};
        if (role == Role::Number) {
          const Bits bits = *static_cast<const Bits*>(range.first);
          range.dtype == DType::Float64 ? reals.push_back(from_bits<double>(bits))
                                        : integers.push_back(decode<int64_t>(bits, range.dtype));
          continue;
        }
        if (role == Role::Replaced) lent.emplace_back(arguments.size(), range);
        if (role != Role::Made)
          arguments.push_back(role == Role::Read ? device_.memory_.read(range) : nullptr);
        if (role != Role::Read) written.push_back(range);
      }
      // These come last, so that a buffer which is also read is seen to be shared.
      for (const auto& [place, range] : lent) arguments[place] = device_.memory_.lend(range);
      integers.insert(integers.end(), parameters.begin(), parameters.end());
      device_.has_work_ = true;
      std::vector<Buffer> results = device_.client_->execute(executable_, arguments, integers, reals);
      arguments.clear();
      for (size_t index = 0; index < written.size(); ++index)
        device_.memory_.write(written[index], std::move(results[index]));
    }

   private:
    XlaDevice& device_;
    std::vector<RoutineCall::Operand> operands_;
    Executable executable_;
  };

  void* obtain_pinned(size_t bytes) override { return std::aligned_alloc(64, bytes); }
  void give_back_pinned(void* memory) override { std::free(memory); }
  void start_copy(Copy kind, void* to, const void* from, size_t bytes, Handle) override {
    if (kind == Copy::Upload) return memory_.upload(to, from, bytes);
    if (kind == Copy::Download) {
      has_work_ &= !memory_.download(to, from, bytes);
      return;
    }
    has_work_ = true;
    memory_.copy(to, from, bytes);
  }

  Handle create_stream(int) override { return nullptr; }
  void wait_for_stream(Handle) override {
    if (std::exchange(has_work_, false)) client_->wait();
  }
  void hold_stream(Handle, Handle) override {}

  // PJRT tells no times, so a timed event waits and reads the host's clock.
  Handle record_event(Handle stream, bool is_timed) override {
    if (!is_timed) return nullptr;
    wait_for_stream(stream);
    return new Clock::time_point(Clock::now());
  }
  void destroy_event(Handle event) noexcept override { delete static_cast<Clock::time_point*>(event); }
  bool is_event_done(Handle event) override {
    wait_for_event(event);
    return true;
  }
  void wait_for_event(Handle event) override {
    if (!event) wait_for_stream(nullptr);
  }
  double milliseconds_between(Handle first, Handle second) override {
    ensure(first && second, "only timed events are compared");
    const auto between = *static_cast<Clock::time_point*>(second) - *static_cast<Clock::time_point*>(first);
    return std::chrono::duration<double, std::milli>(between).count();
  }

  XlaDevice& self_ = *this;  // A Target is const, but what it prepares is not.
  std::unique_ptr<Client> client_;
  Executables executables_{*client_};
  Memory memory_{*client_, executables_};
  uintptr_t next_address_ = kFirstAddress;
  bool has_work_ = false;
};

}  // namespace

Device& open_device(std::unique_ptr<Client> client, int index) {
  Device& device = *new XlaDevice(std::move(client), index);
  device.stream(0);
  return device;
}

}  // namespace rushlight::xla
