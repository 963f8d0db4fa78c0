// Ways for one thread to wait for another.
#pragma once

#include <hwy/cache_control.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <thread>

namespace rushlight {

/// Polls for about `patience` at most, and says whether `ready()` came true.
template <class Ready>
bool spin_until(const Ready& ready, std::chrono::microseconds patience) {
  using Clock = std::chrono::steady_clock;
  constexpr int kPollsPerClockReading = 32;
  const auto poll = [&] {
    for (int turn = 0; turn < kPollsPerClockReading; ++turn) {
      if (ready()) return true;
      hwy::Pause();
    }
    return false;
  };
  if (poll()) return true;
  for (const auto deadline = Clock::now() + patience; Clock::now() < deadline;)
    if (poll()) return true;
  return false;
}

/// Lets threads sleep until a condition holds, at the price of one load to a waker when none sleeps.
/// The condition must be written and read with sequentially consistent operations.
class Bell {
 public:
  /// Returns at the next ring, or sooner.
  template <class Ready>
  void sleep_unless(const Ready& ready) {
    const uint32_t armed = state_.fetch_or(kArmed) | kArmed;
    if (!ready()) syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, armed, nullptr, nullptr, 0);
  }

  void ring() {
    uint32_t state = state_.load();
    if ((state & kArmed) && state_.compare_exchange_strong(state, state + 1))
      syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
  }

 private:
  static constexpr uint32_t kArmed = 1;  // The bits above it count rings.
  std::atomic<uint32_t> state_ = 0;
};

/// A lock for a few instructions' work: half the atomic operations of a mutex.
class SpinLock {
 public:
  void lock() {
    while (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
        const auto released = [&] { return !held_.load(std::memory_order_relaxed); };
        if (!spin_until(released, std::chrono::microseconds(2))) std::this_thread::yield();
      }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
};

}  // namespace rushlight
