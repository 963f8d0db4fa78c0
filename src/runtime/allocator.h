#pragma once

#include <cstddef>
#include <utility>

namespace rushlight {

/// Uninitialised memory from the caching allocator, aligned to 64 bytes. Safe on any thread and after fork.
class Allocation {
 public:
  Allocation() = default;
  /// Throws an OutOfMemory error that gives the size. Even zero bytes have an address.
  explicit Allocation(size_t bytes);
  Allocation(Allocation&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), capacity_(other.capacity_) {}
  Allocation& operator=(Allocation&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }
  ~Allocation() {
    if (data_) release();
  }

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }

 private:
  void release() noexcept;

  void* data_ = nullptr;
  size_t capacity_ = 0;
};

struct MemoryStats {
  size_t in_use = 0;
  size_t cached = 0;
  size_t total_allocated = 0;  // Never falls, so an interpreter without reference counts can pace itself.
};

MemoryStats memory_stats();

/// Returns every cached block to the system.
void empty_cache();

}  // namespace rushlight
