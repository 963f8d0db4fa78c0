#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace rushlight {

/// The running totals behind `compiler.stats()`.
struct Counters {
  std::atomic<int64_t> compiles = 0;
  std::atomic<int64_t> kernels = 0;
  std::atomic<int64_t> breaks = 0;
  std::atomic<int64_t> cache_hits = 0;
  std::atomic<int64_t> compile_nanoseconds = 0;
};

inline Counters counters;

/// Adds its lifetime to the time spent compiling. Nested timers count once.
class CompileTimer {
 public:
  CompileTimer() { ++depth; }
  CompileTimer(const CompileTimer&) = delete;
  CompileTimer& operator=(const CompileTimer&) = delete;
  ~CompileTimer() {
    if (--depth == 0) counters.compile_nanoseconds += std::chrono::nanoseconds(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static inline thread_local int depth = 0;
  Clock::time_point start_ = Clock::now();
};

}  // namespace rushlight
