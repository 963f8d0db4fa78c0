// Freed blocks wait in one stack for each size class. The cache never takes the process far past the most
// memory that it has had in use: before it would, the classes that have gone unused longest are given back.
#include "runtime/allocator.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <mutex>

#include "base/error.h"
#include "base/waiting.h"

namespace rushlight {
namespace {

// AddressSanitizer sees overruns and uses after free only in blocks that come straight from malloc.
#if defined(__SANITIZE_ADDRESS__)
constexpr bool kPassThrough = true;
#elif defined(__has_feature)
constexpr bool kPassThrough = __has_feature(address_sanitizer);
#else
constexpr bool kPassThrough = false;
#endif

constexpr size_t kAlignment = 64;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kSmallestMapped = size_t{128} << 10;
constexpr size_t kRegionBytes = size_t{32} << 20;
constexpr size_t kLargestBlock = size_t{1} << 56;
constexpr size_t kLeastSlack = size_t{32} << 20;

// Classes are 64 bytes apart up to 1 KiB; above that, each doubling has eight.
constexpr int kClassesPerDoubling = 8;

constexpr int class_of(size_t bytes) {
  const size_t last_line = (std::max<size_t>(bytes, 1) - 1) / kAlignment;
  const int shift = std::max(static_cast<int>(std::bit_width(last_line / kClassesPerDoubling)) - 1, 0);
  return shift * kClassesPerDoubling + static_cast<int>(last_line >> shift);
}

constexpr size_t capacity_of(int size_class) {
  const int shift = std::max(size_class / kClassesPerDoubling - 1, 0);
  return (static_cast<size_t>(size_class - shift * kClassesPerDoubling + 1) << shift) * kAlignment;
}

constexpr int kClassCount = class_of(kLargestBlock) + kClassesPerDoubling;
static_assert(capacity_of(class_of(0)) == 64 && capacity_of(class_of(1025)) == 1152);

struct Block {
  void* data = nullptr;
  size_t capacity = 0;
};

size_t round_up(size_t value, size_t step) { return (value + step - 1) / step * step; }
size_t whole_pages(size_t bytes) { return round_up(bytes, static_cast<size_t>(getpagesize())); }

/// Linux may grant more than the machine has, and kill the process when it is touched.
bool machine_can_hold(size_t bytes) {
  struct sysinfo machine {};
  if (bytes < kRegionBytes || sysinfo(&machine) != 0) return bytes <= kLargestBlock;
  return bytes / machine.mem_unit <= machine.totalram + machine.totalswap;
}

std::byte* map_huge_pages(size_t bytes) {
  void* mapping =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const auto address = reinterpret_cast<uintptr_t>(mapping);
  const size_t lead = round_up(address, kHugePage) - address;
  std::byte* aligned = static_cast<std::byte*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(aligned + bytes, kHugePage - lead);
  madvise(aligned, bytes, MADV_HUGEPAGE);
  return aligned;
}

/// Memory from the system. Middling blocks are cut from shared regions so that they too lie in huge pages.
class SystemMemory {
 public:
  void* obtain(size_t bytes) {
    void* data = nullptr;
    if (uses_malloc(bytes)) return posix_memalign(&data, kAlignment, bytes) == 0 ? data : nullptr;
    bytes = whole_pages(bytes);
    if (bytes > kRegionBytes / 4) return map_huge_pages(bytes);
    const std::lock_guard guard(lock);
    if (bytes > region_left_) {
      std::byte* region = map_huge_pages(kRegionBytes);
      if (!region) return map_huge_pages(bytes);
      if (region_left_ > 0) munmap(region_, region_left_);
      region_ = region;
      region_left_ = kRegionBytes;
    }
    region_left_ -= bytes;
    return std::exchange(region_, region_ + bytes);
  }

  static void give_back(Block block) {
    if (uses_malloc(block.capacity)) return std::free(block.data);
    munmap(block.data, whole_pages(block.capacity));
  }

  SpinLock lock;

 private:
  static bool uses_malloc(size_t bytes) { return kPassThrough || bytes < kSmallestMapped; }

  std::byte* region_ = nullptr;
  size_t region_left_ = 0;
};

class Cache {
 public:
  /// A cached block for `bytes`, if there is one. A large one may be up to twice the size: reusing it is far
  /// cheaper than faulting in new pages.
  Block take(size_t bytes) {
    const int first = class_of(bytes), choices = bytes < kSmallestMapped ? 1 : kClassesPerDoubling;
    const std::lock_guard guard(lock);
    for (int size_class = first; size_class < first + choices; ++size_class) {
      if (!stacks_[size_class].top) continue;
      const Block block = pop(size_class);
      count_use(block.capacity);
      return block;
    }
    return {};
  }

  void add_new(Block block) {
    const std::lock_guard guard(lock);
    count_use(block.capacity);
  }

  void put(Block block) {
    const std::lock_guard guard(lock);
    stats_.in_use -= block.capacity;
    if constexpr (kPassThrough) return SystemMemory::give_back(block);
    Stack& stack = stacks_[class_of(block.capacity)];
    stack.top = new (block.data) Link{stack.top};
    stack.last_use = stats_.total_allocated;
    stats_.cached += block.capacity;
  }

  void make_room_for(size_t bytes) {
    evict_while([&] {
      const size_t needed = stats_.in_use + bytes, peak = std::max(peak_in_use_, needed);
      return needed + stats_.cached > peak + std::max(peak / 4, kLeastSlack);
    });
  }

  void clear() {
    evict_while([] { return true; });
    const std::lock_guard guard(lock);
    peak_in_use_ = stats_.in_use;
  }

  MemoryStats stats() {
    const std::lock_guard guard(lock);
    return stats_;
  }

  SpinLock lock;

 private:
  struct Link {
    Link* next;
  };
  struct Stack {
    Link* top = nullptr;
    size_t last_use = 0;  // On the clock of bytes allocated.
  };

  Block pop(int size_class) {
    Link*& top = stacks_[size_class].top;
    stats_.cached -= capacity_of(size_class);
    return {std::exchange(top, top->next), capacity_of(size_class)};
  }

  void count_use(size_t bytes) {
    stats_.in_use += bytes;
    stats_.total_allocated += bytes;
    peak_in_use_ = std::max(peak_in_use_, stats_.in_use);
  }

  int stalest_class() const {
    const auto staler = [](const Stack& a, const Stack& b) {
      return a.top && (!b.top || a.last_use < b.last_use);
    };
    return static_cast<int>(std::min_element(stacks_.begin(), stacks_.end(), staler) - stacks_.begin());
  }

  template <class Condition>
  void evict_while(const Condition& too_full) {
    std::unique_lock guard(lock);
    for (int size_class = -1; stats_.cached > 0 && too_full();) {
      if (size_class < 0 || !stacks_[size_class].top) size_class = stalest_class();
      const Block block = pop(size_class);
      guard.unlock();
      SystemMemory::give_back(block);
      guard.lock();
    }
  }

  MemoryStats stats_;
  size_t peak_in_use_ = 0;
  std::array<Stack, kClassCount> stacks_{};
};

// Neither has a destructor, so tensors may be made and freed at any stage of start-up and exit.
constinit SystemMemory system_memory;
constinit Cache cache;

void lock_for_fork() {
  cache.lock.lock();
  system_memory.lock.lock();
}
void unlock_after_fork() {
  system_memory.lock.unlock();
  cache.lock.unlock();
}
[[maybe_unused]] const int fork_handlers =
    pthread_atfork(lock_for_fork, unlock_after_fork, unlock_after_fork);

[[gnu::noinline]] Block new_block(size_t bytes) {
  Block block;
  if (machine_can_hold(bytes)) {
    block.capacity = kPassThrough ? std::max<size_t>(bytes, 1) : capacity_of(class_of(bytes));
    cache.make_room_for(block.capacity);
    block.data = system_memory.obtain(block.capacity);
    if (!block.data) {
      cache.clear();
      block.data = system_memory.obtain(block.capacity);
    }
  }
  if (!block.data) {
    fail(ErrorKind::OutOfMemory,
         "not enough memory: tried to allocate {} bytes, with {} bytes already in use", bytes,
         cache.stats().in_use);
  }
  cache.add_new(block);
  return block;
}

}  // namespace

Allocation::Allocation(size_t bytes) {
  Block block = bytes <= kLargestBlock ? cache.take(bytes) : Block{};
  if (!block.data) block = new_block(bytes);
  data_ = block.data;
  capacity_ = block.capacity;
}

void Allocation::release() noexcept { cache.put({data_, capacity_}); }

MemoryStats memory_stats() { return cache.stats(); }

void empty_cache() { cache.clear(); }

}  // namespace rushlight
