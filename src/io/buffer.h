// Memory as an exported program sees it. Unlike a Storage, it can be used on any thread.
#pragma once

#include "io/contents.h"
#include "runtime/device.h"

namespace rushlight::io {

struct OwnedMemory {
  Allocation on_host;
  DeviceMemory on_device;
};

struct Buffer {
  std::byte* data = nullptr;
  int64_t bytes = kNothing;  // Until it is made.
  bool is_writable = false;
  std::shared_ptr<OwnedMemory> memory;  // Null if it is the caller's.
};

/// A dense, row-major tensor.
struct DenseTensor {
  DType dtype;
  Ints sizes;
  Buffer buffer;
};

inline Buffer new_buffer(int64_t bytes, Device* device) {
  auto memory = std::make_shared<OwnedMemory>();
  if (device) {
    memory->on_device = DeviceMemory(*device, bytes);
  } else {
    memory->on_host = Allocation(bytes);
  }
  std::byte* const data = device ? memory->on_device.data() : memory->on_host.data();
  return {data, bytes, true, std::move(memory)};
}

/// Between the host and a device, or within either.
inline void copy_between(std::byte* to, Device* to_device, const std::byte* from, Device* from_device,
                         int64_t bytes) {
  if (bytes == 0) return;
  if (to_device && from_device) return to_device->copy_within(to, from, bytes);
  if (to_device) return to_device->upload(to, from, bytes);
  if (from_device) return from_device->download(to, from, bytes);
  std::copy_n(from, bytes, to);
}

inline Buffer duplicate(const Buffer& source, Device* from, Device* to) {
  Buffer copy = new_buffer(source.bytes, to);
  copy_between(copy.data, to, source.data, from, source.bytes);
  return copy;
}

/// The CPU's kernels rely on a bool being 0 or 1.
inline bool are_flags(const std::byte* data, int64_t count) {
  std::byte all{};
  for (int64_t index = 0; index < count; ++index) all |= data[index];
  return all <= std::byte{1};
}

}  // namespace rushlight::io
