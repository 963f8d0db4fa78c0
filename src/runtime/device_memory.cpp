// Blocks are cut from segments by best fit, and join their free neighbours again when freed.
#include "runtime/device_memory.h"

#include "runtime/device.h"

namespace rushlight {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;
constexpr size_t kBlockStep = 512, kSegmentStep = 2 * kMebibyte;
// Small blocks are kept apart, so that a long-lived one never holds a large segment.
constexpr size_t kMostSmallBytes = kMebibyte, kLeastLargeSegment = 16 * kMebibyte;
constexpr size_t kMostDeviceBytes = size_t{1} << 56;
constexpr const char* kPlatformTitles[] = {"CPU", "CUDA", "OpenCL", "XLA"};

size_t in_steps_of(size_t step, size_t bytes) { return std::max((bytes + step - 1) / step * step, step); }

std::string readable_bytes(size_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / kMebibyte;
  return mebibytes < 1024 ? fmt::format("{:.2f} MiB", mebibytes)
                          : fmt::format("{:.2f} GiB", mebibytes / 1024);
}

}  // namespace

struct DeviceAllocator::Block {
  std::byte* address = nullptr;
  size_t bytes = 0;
  Stream* stream = nullptr;
  PoolKind kind = PoolKind::Small;
  bool is_available = false;
  Block *before = nullptr, *after = nullptr;  // In its segment.
  std::vector<Stream*> other_users;
};

bool DeviceAllocator::SmallerFirst::operator()(const Block* a, const Block* b) const {
  return std::pair(a->bytes, a->address) < std::pair(b->bytes, b->address);
}

DeviceAllocator::Block* DeviceAllocator::allocate(size_t bytes, Use use) {
  Device::require_own_process();
  if (bytes > kMostDeviceBytes) fail_for(bytes);
  bytes = in_steps_of(kBlockStep, bytes);
  const PoolKind kind = use == Use::Table          ? PoolKind::Table
                        : bytes <= kMostSmallBytes ? PoolKind::Small
                                                   : PoolKind::Large;
  collect_finished();
  Pool& pool = pools_[{&device_.current_stream(), kind}];
  const auto find = [&] {
    Block wanted{.bytes = bytes};
    const auto fit = pool.lower_bound(&wanted);
    return fit == pool.end() ? new_segment(bytes, kind) : pool.extract(fit).value();
  };
  Block* block = find();
  if (!block) {
    ++stats.retries;
    device_.empty_cache();
    block = find();
  }
  if (!block) fail_for(bytes);

  block->is_available = false;
  if (block->bytes - bytes >= (kind == PoolKind::Large ? kMostSmallBytes : kBlockStep)) {
    auto* rest = new Block{
        block->address + bytes, block->bytes - bytes, block->stream, kind, true, block, block->after};
    if (rest->after) rest->after->before = rest;
    block->after = rest;
    block->bytes = bytes;
    pool.insert(rest);
  }
  if (kind != PoolKind::Table) {
    stats.allocated_bytes.add(static_cast<int64_t>(block->bytes));
    stats.blocks.add(1);
    total_allocated_on_devices += block->bytes;
  }
  return block;
}

DeviceAllocator::Block* DeviceAllocator::new_segment(size_t bytes, PoolKind kind) {
  const size_t least = in_steps_of(kSegmentStep, bytes);
  for (const size_t size : {kind == PoolKind::Large ? std::max(least, kLeastLargeSegment) : least, least}) {
    const bool is_counted = kind != PoolKind::Table;
    if (is_counted && static_cast<int64_t>(size) > most_reserved - stats.reserved_bytes.current) continue;
    void* const memory = device_.obtain(size);
    if (!memory) continue;
    if (is_counted) {
      stats.reserved_bytes.add(static_cast<int64_t>(size));
      stats.segments.add(1);
    }
    return new Block{static_cast<std::byte*>(memory), size, &device_.current_stream(), kind};
  }
  return nullptr;
}

void DeviceAllocator::free(Block* block) noexcept {
  if (block->kind != PoolKind::Table) {
    stats.allocated_bytes.add(-static_cast<int64_t>(block->bytes));
    stats.blocks.add(-1);
  }
  if (block->other_users.empty()) return make_available(block);
  try {
    std::vector<std::shared_ptr<Event>> ends;
    for (Stream* user : std::exchange(block->other_users, {})) ends.push_back(std::make_shared<Event>(*user));
    waiting_.emplace_back(block, std::move(ends));
  } catch (const Error&) {
    make_available(block);  // The device cannot be used any more, so nothing can race for the block.
  }
}

void DeviceAllocator::make_available(Block* block) {
  Pool& pool = pools_[{block->stream, block->kind}];
  const auto absorb_next = [](Block* first) {
    const std::unique_ptr<Block> next(first->after);
    first->bytes += next->bytes;
    first->after = next->after;
    if (first->after) first->after->before = first;
  };
  if (block->after && block->after->is_available) {
    pool.erase(block->after);
    absorb_next(block);
  }
  if (block->before && block->before->is_available) {
    block = block->before;
    pool.erase(block);
    absorb_next(block);
  }
  block->is_available = true;
  pool.insert(block);
}

void DeviceAllocator::collect_finished() {
  std::erase_if(waiting_, [&](const auto& entry) {
    if (!std::ranges::all_of(entry.second, &Event::is_done)) return false;
    make_available(entry.first);
    return true;
  });
}

void DeviceAllocator::release_free_segments() {
  collect_finished();
  for (auto& [owner, pool] : pools_) {
    for (auto next = pool.begin(); next != pool.end();) {
      if ((*next)->before || (*next)->after) {
        ++next;
        continue;
      }
      const std::unique_ptr<Block> segment(*next);
      next = pool.erase(next);
      device_.give_back(segment->address);
      if (segment->kind == PoolKind::Table) continue;
      stats.reserved_bytes.add(-static_cast<int64_t>(segment->bytes));
      stats.segments.add(-1);
    }
  }
}

void DeviceAllocator::fail_for(size_t bytes) {
  ++stats.failures;
  const auto [left, total] = device_.memory_left();
  fail(ErrorKind::OutOfMemory,
       "{} out of memory: tried to allocate {} on {}, which has {} in all and {} free{}; tensors hold {}, of "
       "{} that this process has reserved. Use a smaller batch, or free some tensors",
       kPlatformTitles[static_cast<int>(device_.kind)], readable_bytes(bytes), name_of(&device_),
       readable_bytes(total), readable_bytes(left),
       most_reserved == INT64_MAX ? "" : fmt::format(", with a limit of {}", readable_bytes(most_reserved)),
       readable_bytes(stats.allocated_bytes.current), readable_bytes(stats.reserved_bytes.current));
}

DeviceMemory::DeviceMemory(Device& device, size_t bytes, DeviceAllocator::Use use)
    : block_(device.allocator.allocate(bytes, use)) {
  device.note_allocated(block_->address, bytes);
}

std::byte* DeviceMemory::data() const { return block_ ? block_->address : nullptr; }

void DeviceMemory::note_use(Stream& stream) const {
  if (!block_ || block_->stream == &stream || std::ranges::count(block_->other_users, &stream) > 0) return;
  block_->other_users.push_back(&stream);
}

void DeviceMemory::release() noexcept {
  Device& device = block_->stream->device;
  device.note_freed(block_->address);
  device.allocator.free(block_);
}

}  // namespace rushlight
