#include <cstdlib>

#include "backends/cpu/loops/schedule.h"
#include "base/thread_pool.h"

namespace rushlight::cpu {
namespace {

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
    run_schedule(schedule_for(parameters), buffers);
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
    const char* limit = std::getenv("RUSHLIGHT_CPU");
    return choose_instruction_set(limit ? limit : "");
  }();
  return prepare_kernel(kernel, instruction_set);
}

}  // namespace rushlight::cpu
