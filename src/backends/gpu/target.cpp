// The GPU as the compiler and the executor see it.
#include "backends/cpu/factorizations/factorizations.h"
#include "backends/gpu/gpu.h"
#include "backends/gpu/host_launch.h"
#include "backends/gpu/routines.h"
#include "compiler/plan.h"
#include "runtime/allocator.h"
#include "runtime/cache/entry.h"
#include "runtime/collectives.h"

namespace rushlight::gpu {
namespace {

struct GpuRoutine {
  enum class Takes : uint8_t { Float32, Floating, Any };

  std::string_view name;
  Takes takes;
  RoutineMaker make;
  Routine traits;
};

constexpr GpuRoutine kGpuRoutines[] = {
    {"matmul",
     GpuRoutine::Takes::Floating,
     matmul,
     {.widens_second_input = true, .widens_first_input = true}},
    {"conv2d", GpuRoutine::Takes::Floating, conv2d},
    {"conv2d_input_gradient", GpuRoutine::Takes::Floating, conv2d_input_gradient},
    {"conv2d_weight_gradient", GpuRoutine::Takes::Floating, conv2d_weight_gradient},
    {"attention", GpuRoutine::Takes::Float32, attention, {.permutes_outputs = true}},
    {"attention_backward", GpuRoutine::Takes::Float32, attention_backward, {.permutes_outputs = true}},
    {"lstm", GpuRoutine::Takes::Float32, lstm},
    {"lstm_backward", GpuRoutine::Takes::Float32, lstm_backward},
    {"gru", GpuRoutine::Takes::Float32, gru},
    {"gru_backward", GpuRoutine::Takes::Float32, gru_backward},
    {"scan", GpuRoutine::Takes::Any, scan},
    {"argsort", GpuRoutine::Takes::Any, argsort},
};

const GpuRoutine* find_gpu_routine(std::string_view name) {
  const auto* found = std::ranges::find(kGpuRoutines, name, &GpuRoutine::name);
  return found == std::end(kGpuRoutines) ? nullptr : found;
}

/// Takes the operands off the front of `parameters`, which leaves the attributes.
std::vector<Operand> take_operands(const RoutineCall& call, IntSpan& parameters) {
  std::vector<Operand> operands;
  for (const auto [dtype, rank] : call.operands) {
    operands.push_back({{static_cast<int32_t>(operands.size()), parameters[0] * item_size(dtype)},
                        dtype,
                        parameters.subspan(1, rank),
                        parameters.subspan(1 + rank, rank)});
    parameters = parameters.subspan(1 + 2 * rank);
  }
  return operands;
}

/// Compiling takes about a tenth of a second. So once a program has shown that it uses many operators in
/// eager mode, each is interpreted on small tensors until it has run often.
int64_t most_interpreted_steps(bool is_compiled, int64_t runs) {
  constexpr int64_t kLaunchesBeforeInterpreting = 24, kInterpretedRuns = 100, kMostSteps = int64_t{1} << 20;
  static const std::string& wanted = *new std::string(cache::setting("RUSHLIGHT_GPU_LOOPS"));
  static int64_t eager_launches = 0;
  if (wanted == "interpreted") return INT64_MAX;
  if (!wanted.empty() && wanted != "generated")
    fail("RUSHLIGHT_GPU_LOOPS must be 'generated' or 'interpreted', not '{}'", wanted);
  if (!wanted.empty() || is_compiled || runs >= kInterpretedRuns) return -1;
  if (runs == 0) ++eager_launches;
  return eager_launches > kLaunchesBeforeInterpreting ? kMostSteps : -1;
}

class RecipeLaunch final : public Launchable {
 public:
  using Make = std::function<void(Recipe&, IntSpan)>;
  RecipeLaunch(Gpu& gpu, bool is_compiled, Make make)
      : gpu_(gpu), is_compiled_(is_compiled), make_(std::move(make)) {}

  void run(std::span<void* const> buffers, IntSpan parameters) override {
    constexpr size_t kRemembered = 16;
    // What has been compiled is never interpreted again.
    most_interpreted_ = std::min(most_interpreted_, most_interpreted_steps(is_compiled_, runs_++));
    const auto known = std::ranges::find_if(known_, [&](const Known& other) {
      const Choices& choices = other.recipe.choices;
      return choices.most_interpreted_steps == most_interpreted_ &&
             choices.is_deterministic == is_deterministic && std::ranges::equal(other.parameters, parameters);
    });
    if (known == known_.end()) {
      Recipe recipe({gpu_.properties.compute_units, [this](DType dtype) { return gpu_.has_gemm(dtype); },
                     most_interpreted_, is_deterministic});
      make_(recipe, parameters);
      if (known_.size() == kRemembered) known_.pop_back();
      known_.push_front({{parameters.begin(), parameters.end()}, std::move(recipe)});
    } else {
      known_.splice(known_.begin(), known_, known);
    }
    gpu_.list(known_.front().recipe, buffers);
  }

 private:
  struct Known {
    std::vector<int64_t> parameters;
    Recipe recipe;
  };

  Gpu& gpu_;
  bool is_compiled_;
  Make make_;
  std::list<Known> known_;
  int64_t runs_ = 0, most_interpreted_ = INT64_MAX;
};

/// Copies the inputs to the host, runs the CPU's routine, and copies its results back.
class HostLaunch final : public Launchable {
 public:
  HostLaunch(Device& gpu, RoutineCall call) : gpu_(gpu), call_(std::move(call)) {}

  void run(std::span<void* const> buffers, IntSpan parameters) override {
    const std::vector<Operand> operands = take_operands(call_, parameters);
    struct Copy {
      std::byte* original;
      size_t bytes;
      Allocation memory;
    };
    std::vector<Copy> copies;
    std::vector<Array> arrays;
    for (const Operand& operand : operands) {
      int64_t lead = 0;  // Negative strides put elements before the first.
      for (int64_t dim = 0; dim < operand.rank() && operand.count() > 0; ++dim)
        lead +=
            (operand.sizes[dim] - 1) * std::max<int64_t>(-operand.strides[dim], 0) * item_size(operand.dtype);
      const size_t bytes = operand.count() == 0 ? 0 : operand.span() * item_size(operand.dtype);
      const Copy& copy = copies.emplace_back(
          Copy{static_cast<std::byte*>(buffers[operand.at.buffer]) + operand.at.bytes - lead, bytes,
               Allocation(bytes)});
      if (arrays.size() < call_.input_count) gpu_.download(copy.memory.data(), copy.original, bytes);
      arrays.push_back({copy.memory.data() + lead, operand.dtype, operand.sizes, operand.strides});
    }
    const std::span<const Array> all = arrays;
    cpu::find_factorization(call_.name)
        ->run(all.first(call_.input_count), all.subspan(call_.input_count), parameters);
    for (const Copy& copy : std::span(copies).subspan(call_.input_count))
      gpu_.upload(copy.original, copy.memory.data(), copy.bytes);
  }

 private:
  Device& gpu_;
  RoutineCall call_;
};

class CollectiveLaunch final : public Launchable {
 public:
  CollectiveLaunch(Gpu& gpu, RoutineCall call) : gpu_(gpu), call_(std::move(call)) {}

  void run(std::span<void* const> buffers, IntSpan parameters) override {
    const std::vector<Operand> operands = take_operands(call_, parameters);
    std::vector<Array> arrays;
    for (const Operand& operand : operands) {
      arrays.push_back({static_cast<std::byte*>(buffers[operand.at.buffer]) + operand.at.bytes, operand.dtype,
                        operand.sizes, operand.strides});
    }
    const std::span<const Array> all = arrays;
    run_collective_routine(call_.name, all.first(call_.input_count), all.subspan(call_.input_count),
                           parameters, &gpu_);
  }

 private:
  Gpu& gpu_;
  RoutineCall call_;
};

class GpuTarget final : public Target {
 public:
  GpuTarget(Gpu& gpu, bool is_compiled) : gpu_(gpu), is_compiled_(is_compiled) {}

  std::unique_ptr<Launchable> prepare(const Kernel& kernel) const override {
    return std::make_unique<RecipeLaunch>(gpu_, is_compiled_, [kernel](Recipe& recipe, IntSpan parameters) {
      add_kernel(recipe, kernel, parameters);
    });
  }

  std::unique_ptr<Launchable> prepare_routine(const RoutineCall& call) const override {
    if (find_collective_routine(call.name, true)) return std::make_unique<CollectiveLaunch>(gpu_, call);
    const GpuRoutine* routine = find_gpu_routine(call.name);
    if (!routine) return std::make_unique<HostLaunch>(gpu_, call);
    return std::make_unique<RecipeLaunch>(
        gpu_, is_compiled_, [call, routine](Recipe& recipe, IntSpan parameters) {
          const std::vector<Operand> operands = take_operands(call, parameters);
          routine->make(recipe, Operands(operands).first(call.input_count),
                        Operands(operands).subspan(call.input_count), parameters);
        });
  }

  const Routine* find_routine(std::string_view name, DType dtype) const override {
    using enum GpuRoutine::Takes;
    static constexpr Routine kOnHost{.goes_through_host = true};
    const GpuRoutine* routine = find_gpu_routine(name);
    if (!routine) return cpu::find_factorization(name) ? &kOnHost : find_collective_routine(name, true);
    const bool is_taken = routine->takes == Any || dtype == DType::Float32 ||
                          (routine->takes == Floating && is_floating(dtype));
    return is_taken ? &routine->traits : nullptr;
  }

 private:
  Gpu& gpu_;
  bool is_compiled_;
};

}  // namespace

std::unique_ptr<Launchable> make_host_launch(Device& device, const RoutineCall& call) {
  return std::make_unique<HostLaunch>(device, call);
}

std::unique_ptr<Target> make_target(Gpu& gpu, bool is_compiled) {
  return std::make_unique<GpuTarget>(gpu, is_compiled);
}

}  // namespace rushlight::gpu
