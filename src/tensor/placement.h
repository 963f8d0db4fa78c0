// Which device a tensor is on, and the passage of its bytes to and from there.
#pragma once

#include "runtime/device.h"
#include "tensor/tensor_impl.h"

namespace rushlight {

inline Device* device_of(const Tensor& tensor) { return tensor->storage->device; }

/// Where this thread puts what it makes from no tensor.
inline thread_local Device* creation_device = nullptr;

class CreationScope {
 public:
  explicit CreationScope(Device* device) : outer_(std::exchange(creation_device, device)) {}
  CreationScope(const CreationScope&) = delete;
  CreationScope& operator=(const CreationScope&) = delete;
  ~CreationScope() { creation_device = outer_; }

 private:
  Device* outer_;
};

/// Where an operator on these tensors runs. They are all on one device.
inline Device* device_for(std::span<TensorImpl* const> tensors) {
  return tensors.empty() ? creation_device : tensors[0]->storage->device;
}

/// Call before work on the current stream, or on the host, uses a storage's contents.
inline void prepare_to_use(Storage& storage) {
  if (storage.arrival) [[unlikely]]
    std::exchange(storage.arrival, nullptr)->wait();
  if (storage.device && storage.device->has_several_streams()) [[unlikely]]
    storage.device_memory.note_use(storage.device->current_stream());
}

// These know nothing of the record, whose work on the storages must be done.

/// With memory, unknown to any trace.
Ref<Storage> make_storage(int64_t bytes, Device* device);
void read_bytes(void* to, Storage& from, int64_t begin, int64_t bytes);
void fill_with_zeros(Storage& storage);
/// Unless it `waits`, a copy to or from pinned memory is only started.
void copy_bytes(Storage& to, int64_t to_begin, Storage& from, int64_t from_begin, int64_t bytes, bool waits);
/// A contiguous copy of a contiguous tensor. Unless it `waits`, a copy on the host is pinned.
Tensor copied_to(const Tensor& source, Device* device, bool waits);
/// A contiguous tensor on the host, in memory that `device` can copy by itself.
Tensor make_pinned(IntSpan sizes, DType dtype, Device& device);

}  // namespace rushlight
