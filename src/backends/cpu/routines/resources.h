// The threads and the working memory that a routine may use.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/routines/matrix.h"
#include "base/thread_pool.h"
#include "runtime/allocator.h"

namespace rushlight::cpu {

/// What a task's reused operands may occupy: about half of a second-level cache.
inline constexpr int64_t kCacheBudgetBytes = 400 << 10;

/// How many threads pay for themselves on work that takes as long as this many multiply-adds in a large
/// product. Moving one element through memory counts as `kElementCost`.
inline int64_t threads_for(double multiply_adds) {
  constexpr double kLeastPerThread = 250'000;
  return static_cast<int64_t>(std::clamp<double>(multiply_adds / kLeastPerThread, 1, thread_count()));
}
inline constexpr double kElementCost = 12;

/// Calls `body(item)` for each item in [0, count), in a few runs for each of `threads`.
template <class Body>
void for_each_item(int64_t count, int64_t threads, const Body& body) {
  constexpr int64_t kRunsPerThread = 8;
  const int64_t runs = std::min(count, threads == 1 ? 1 : threads * kRunsPerThread);
  parallel_for(runs, [&](int64_t run) {
    const int64_t end = count * (run + 1) / runs;
    for (int64_t item = count * run / runs; item < end; ++item) body(item);
  });
}

/// Into how many parts to cut each of `items` so that `threads` are evenly loaded.
inline int64_t parts_to_share(int64_t items, int64_t threads) {
  int64_t parts = 1;
  while (items * parts % threads != 0 && items * parts < 4 * threads) ++parts;
  return parts;
}

/// Lets several tasks each write their own part of a sum of arrays. Adding them in order repeats exactly.
template <class T>
class PartialSums {
 public:
  PartialSums(T* total, int64_t size, int64_t parts)
      : total_(total), size_(size), parts_(parts), others_((parts - 1) * size * sizeof(T)) {}

  T* part(int64_t index) const { return index == 0 ? total_ : others_.data<T>() + (index - 1) * size_; }

  void add_up() const {
    if (parts_ == 1) return;
    constexpr int64_t kChunk = 4096;
    const int64_t threads = threads_for(4 * kElementCost * static_cast<double>(size_ * parts_));
    for_each_item(ceil_div(size_, kChunk), threads, [&](int64_t chunk) {
      const Range range = piece(chunk, kChunk, size_);
      for (int64_t index = 1; index < parts_; ++index) {
        const T* terms = part(index);
        for (int64_t at = range.first; at < range.end(); ++at) total_[at] += terms[at];
      }
    });
  }

 private:
  T* total_;
  int64_t size_, parts_;
  Allocation others_;
};

/// Uninitialised working memory for one scope. Each thread keeps its own, so it stays in that core's cache.
class ScratchBytes {
 public:
  explicit ScratchBytes(size_t bytes);
  ScratchBytes(const ScratchBytes&) = delete;
  ScratchBytes& operator=(const ScratchBytes&) = delete;
  ~ScratchBytes();

  void* data() const { return data_; }

 private:
  void* data_ = nullptr;
  Allocation oversized_;
};

template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : bytes_(static_cast<size_t>(count) * sizeof(T)) {}

  T* data() const { return static_cast<T*>(bytes_.data()); }
  T& operator[](int64_t index) const { return data()[index]; }

 private:
  ScratchBytes bytes_;
};

}  // namespace rushlight::cpu
