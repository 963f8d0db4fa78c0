#pragma once

#include <memory>
#include <memory_resource>
#include <span>
#include <type_traits>

namespace rushlight {

/// Owns many small objects that need no destructor, and frees them together.
class Arena {
 public:
  template <class T>
  std::span<const T> copy(std::span<const T> items) {
    static_assert(std::is_trivially_destructible_v<T>);
    if (items.empty()) return {};
    T* memory = static_cast<T*>(memory_.allocate(items.size_bytes(), alignof(T)));
    std::uninitialized_copy(items.begin(), items.end(), memory);
    return {memory, items.size()};
  }

  template <class T>
  const T* make(const T& item) {
    return copy(std::span(&item, 1)).data();
  }

 private:
  std::pmr::monotonic_buffer_resource memory_{4096};
};

}  // namespace rushlight
