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

/// The time spent compiling, with what is under way. Any thread may read it.
class CompileClock {
 public:
  using Clock = std::chrono::steady_clock;

  void start(Clock::time_point now) { word_ += 1 - (microseconds(now) << kCountBits); }
  void stop(Clock::time_point now) { word_ -= 1 - (microseconds(now) << kCountBits); }
  double seconds() const {
    const uint64_t word = word_, running = word & ((1U << kCountBits) - 1);
    return static_cast<double>((word + (running * microseconds(Clock::now()) << kCountBits)) >> kCountBits) *
           1e-6;
  }

 private:
  static constexpr int kCountBits = 12;
  static uint64_t microseconds(Clock::time_point time) {
    return std::chrono::duration_cast<std::chrono::microseconds>(time.time_since_epoch()).count();
  }

  // The low bits count the threads that are compiling. The rest is the sum of all ends less all starts.
  std::atomic<uint64_t> word_ = 0;
};

inline CompileClock compile_clock;

/// Adds its lifetime to the time spent compiling. Nested timers count once.
class CompileTimer {
 public:
  CompileTimer() {
    if (depth++ == 0) compile_clock.start(start_);
  }
  CompileTimer(const CompileTimer&) = delete;
  CompileTimer& operator=(const CompileTimer&) = delete;
  ~CompileTimer() {
    if (--depth > 0) return;
    const Clock::time_point end = Clock::now();
    compile_clock.stop(end);
    counters.compile_nanoseconds += std::chrono::nanoseconds(end - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static inline thread_local int depth = 0;
  Clock::time_point start_ = Clock::now();
};

}  // namespace rushlight
