// A GPU's caching allocator. A block belongs to the stream that allocated it, which may reuse it as soon as
// it is freed, since its later work runs after its earlier.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

namespace rushlight {

class Device;
class Event;
class Stream;

/// A level, with its history.
struct Gauge {
  void add(int64_t change) {
    current += change;
    peak = std::max(peak, current);
    (change > 0 ? allocated : freed) += change > 0 ? change : -change;
  }

  int64_t current = 0, peak = 0, allocated = 0, freed = 0;
};

struct DeviceMemoryStats {
  Gauge allocated_bytes, reserved_bytes, blocks, segments;
  int64_t retries = 0, failures = 0;
};

/// It never falls, so an interpreter without reference counts can pace itself.
inline size_t total_allocated_on_devices = 0;

class DeviceAllocator {
 public:
  /// Tables are the few words that launches read. They have pools of their own, and are not counted.
  enum class Use : uint8_t { Data, Table };
  struct Block;

  explicit DeviceAllocator(Device& device) : device_(device) {}

  Block* allocate(size_t bytes, Use use);
  void free(Block* block) noexcept;
  /// The device must be idle.
  void release_free_segments();

  DeviceMemoryStats stats;
  int64_t most_reserved = INT64_MAX;

 private:
  struct SmallerFirst {
    bool operator()(const Block* a, const Block* b) const;
  };
  enum class PoolKind : uint8_t { Small, Large, Table };
  using Pool = std::set<Block*, SmallerFirst>;

  Block* new_segment(size_t bytes, PoolKind kind);
  void make_available(Block* block);
  void collect_finished();
  [[noreturn]] void fail_for(size_t bytes);

  Device& device_;
  std::map<std::pair<Stream*, PoolKind>, Pool> pools_;
  /// Freed blocks that other streams may still be using.
  std::vector<std::pair<Block*, std::vector<std::shared_ptr<Event>>>> waiting_;
};

/// Uninitialised memory on a device, aligned to 256 bytes. Even zero bytes have an address.
class DeviceMemory {
 public:
  DeviceMemory() = default;
  /// Throws an OutOfMemory error that gives the sizes.
  DeviceMemory(Device& device, size_t bytes, DeviceAllocator::Use use = DeviceAllocator::Use::Data);
  DeviceMemory(DeviceMemory&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  DeviceMemory& operator=(DeviceMemory&& other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~DeviceMemory() {
    if (block_) release();
  }

  std::byte* data() const;
  /// Once freed, it is not reused until that stream has done the work that it then has.
  void note_use(Stream& stream) const;

 private:
  void release() noexcept;

  DeviceAllocator::Block* block_ = nullptr;
};

}  // namespace rushlight
