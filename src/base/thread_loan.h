#pragma once

#include <cstdint>

namespace rushlight {

/// While it lives, this thread's parallel work runs on another library's threads. Two pools in one process
/// would each spin on the cores that the other needs.
class ThreadLoan {
 public:
  using Work = void (*)(int64_t begin, int64_t end, void* context);
  /// Cuts [begin, end) into runs of at least `grain`, calls `work` on each, and waits. Gives 0 on success.
  using ParallelFor = int32_t (*)(int64_t begin, int64_t end, int64_t grain, Work work, void* context);

  ThreadLoan(ParallelFor parallel_for, int threads);
  ThreadLoan(const ThreadLoan&) = delete;
  ThreadLoan& operator=(const ThreadLoan&) = delete;
  ~ThreadLoan();

  ParallelFor parallel_for() const { return parallel_for_; }
  int threads() const { return threads_; }

 private:
  ParallelFor parallel_for_;
  int threads_;
  const ThreadLoan* outer_;
};

}  // namespace rushlight
