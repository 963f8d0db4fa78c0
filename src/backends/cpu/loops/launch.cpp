#include <atomic>
#include <cstdlib>

#include "backends/cpu/loops/code_memory.h"
#include "backends/cpu/loops/schedule.h"
#include "base/thread_pool.h"
#include "base/warning.h"

namespace rushlight::cpu {
namespace {

/// A sandbox may close at any time, so this is learnt by trying.
std::atomic<bool> code_is_refused = false;

void warn_of_evaluator(std::string_view reason) {
  print_warning(fmt::format(
      "{}, so loops run on the evaluator, which is far slower; RUSHLIGHT_CPU=evaluator hides this message",
      reason));
}

class EvaluatedKernel final : public Launchable {
 public:
  explicit EvaluatedKernel(const Kernel& kernel) : kernel_(kernel) {}
  void run(std::span<void* const> buffers, IntSpan parameters) override {
    evaluate_kernel(kernel_, buffers, parameters);
  }

 private:
  Kernel kernel_;
};

class GeneratedKernel final : public Launchable {
 public:
  GeneratedKernel(const Kernel& kernel, InstructionSet instruction_set) : kernel_(kernel) {
    for (const Stage& stage : kernel.stages)
      codes_.push_back(shared_codes_.emplace_back(NestCode::of(stage.nest, instruction_set)).get());
  }

  void run(std::span<void* const> buffers, IntSpan parameters) override {
    if (!code_is_refused.load(std::memory_order_relaxed)) [[likely]] {
      try {
        return run_schedule(schedule_for(parameters), buffers);
      } catch (const CodeRefused& refusal) {  // From scheduling, before anything has been written.
        if (!code_is_refused.exchange(true))
          warn_of_evaluator(fmt::format("the system refuses executable memory ({})", refusal.what()));
      }
    }
    evaluate_kernel(kernel_, buffers, parameters);
  }

 private:
  /// An eager operator's kernel serves every call with its dtypes and ranks, so several shapes take turns.
  static constexpr size_t kRememberedSchedules = 16;

  const Schedule& schedule_for(IntSpan parameters) {
    const int threads = thread_count();
    const auto matches = [&](const Schedule& schedule) {
      // With a predicate this is no call to memcmp, and other sizes differ within the first few.
      return schedule.threads == threads &&
             std::ranges::equal(schedule.parameters, parameters, std::equal_to());
    };
    if (!schedules_.empty() && matches(schedules_[latest_])) return schedules_[latest_];
    latest_ = std::ranges::find_if(schedules_, matches) - schedules_.begin();
    if (latest_ == schedules_.size()) {
      latest_ = made_++ % kRememberedSchedules;
      if (latest_ >= schedules_.size()) schedules_.resize(latest_ + 1);
      make_schedule(kernel_, codes_, parameters, threads, schedules_[latest_]);
    }
    return schedules_[latest_];
  }

  Kernel kernel_;
  std::vector<std::shared_ptr<const NestCode>> shared_codes_;
  std::vector<const NestCode*> codes_;
  std::vector<Schedule> schedules_;
  size_t latest_ = 0;
  size_t made_ = 0;
};

}  // namespace

std::unique_ptr<Launchable> prepare_kernel(const Kernel& kernel, InstructionSet instruction_set) {
  if (instruction_set == InstructionSet::Evaluator) return std::make_unique<EvaluatedKernel>(kernel);
  return std::make_unique<GeneratedKernel>(kernel, instruction_set);
}

std::unique_ptr<Launchable> prepare_kernel(const Kernel& kernel) {
  static const InstructionSet instruction_set = [] {
    const char* setting = std::getenv("RUSHLIGHT_CPU");
    const std::string_view limit = setting ? setting : "";
    const InstructionSet chosen = choose_instruction_set(limit);
    if (chosen == InstructionSet::Evaluator && limit != "evaluator")
      warn_of_evaluator("this processor has neither AVX2 nor AArch64's NEON");
    return chosen;
  }();
  return prepare_kernel(kernel, instruction_set);
}

}  // namespace rushlight::cpu
