#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace rushlight {

constexpr uint64_t hash_mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15ULL;
  return hash ^ (hash >> 29);
}

inline uint64_t hash_mix(uint64_t hash, const void* pointer) {
  return hash_mix(hash, reinterpret_cast<uintptr_t>(pointer));
}

/// Finds objects that live elsewhere by their hash. It only grows.
template <class T>
class InternTable {
 public:
  template <class Matches>
  T* find(uint64_t hash, const Matches& matches) const {
    if (slots_.empty()) return nullptr;
    for (size_t at = hash & mask(); slots_[at].item; at = (at + 1) & mask()) {
      if (slots_[at].hash == hash && matches(*slots_[at].item)) return slots_[at].item;
    }
    return nullptr;
  }

  T* insert(uint64_t hash, T* item) {
    if (2 * ++count_ > slots_.size()) {
      std::vector<Slot> old(slots_.empty() ? 64 : 4 * slots_.size());
      old.swap(slots_);
      for (const Slot& slot : old) {
        if (slot.item) place(slot);
      }
    }
    place({hash, item});
    return item;
  }

 private:
  struct Slot {
    uint64_t hash = 0;
    T* item = nullptr;
  };

  size_t mask() const { return slots_.size() - 1; }
  void place(const Slot& slot) {
    size_t at = slot.hash & mask();
    while (slots_[at].item) at = (at + 1) & mask();
    slots_[at] = slot;
  }

  std::vector<Slot> slots_;
  size_t count_ = 0;
};

}  // namespace rushlight
