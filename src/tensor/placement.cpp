#include "tensor/placement.h"

namespace rushlight {

Ref<Storage> make_storage(int64_t bytes, Device* device) {
  Ref<Storage> storage(new Storage);
  storage->bytes = bytes;
  storage->device = device;
  give_memory(*storage);
  return storage;
}

void read_bytes(void* to, Storage& from, int64_t begin, int64_t bytes) {
  prepare_to_use(from);
  if (from.device) return from.device->download(to, from.data + begin, bytes);
  std::copy_n(from.data + begin, bytes, static_cast<std::byte*>(to));
}

void fill_with_zeros(Storage& storage) {
  if (storage.device)
    return storage.device->upload(storage.data, std::vector<std::byte>(storage.bytes).data(), storage.bytes);
  std::fill_n(storage.data, storage.bytes, std::byte{0});
}

void copy_bytes(Storage& to, int64_t to_begin, Storage& from, int64_t from_begin, int64_t bytes, bool waits) {
  if (bytes == 0) return;
  prepare_to_use(to);
  prepare_to_use(from);
  std::byte *const target = to.data + to_begin, *const source = from.data + from_begin;
  if (!to.device) {
    if (!from.device || waits || !Device::is_pinned(to.owner))
      return read_bytes(target, from, from_begin, bytes);
    to.arrival = from.device->copy_pinned(Device::Copy::Download, target, source, bytes, to.owner);
  } else if (to.device == from.device) {
    to.device->copy_within(target, source, bytes);
  } else if (from.device) {
    const Allocation between(bytes);
    read_bytes(between.data(), from, from_begin, bytes);
    to.device->upload(target, between.data(), bytes);
  } else if (!waits && Device::is_pinned(from.owner)) {
    to.device->copy_pinned(Device::Copy::Upload, target, source, bytes, from.owner);
  } else {
    to.device->upload(target, source, bytes);
  }
  // With one stream, all that could tell comes after the copy anyway.
  if (waits && to.device && to.device->has_several_streams()) to.device->current_stream().wait();
}

Tensor make_pinned(IntSpan sizes, DType dtype, Device& device) {
  Tensor tensor = make_unallocated(sizes, dtype);
  Storage& storage = *tensor->storage;
  storage.owner = device.pinned_memory(storage.bytes);
  storage.data = static_cast<std::byte*>(storage.owner.get());
  return tensor;
}

Tensor copied_to(const Tensor& source, Device* device, bool waits) {
  // Bytes that were never written may be any, but the CPU's kernels rely on a bool being 0 or 1.
  const bool has_loose_flags = !device && source->dtype == DType::Bool;
  waits |= has_loose_flags;
  const bool pins = !device && !waits && device_of(source);
  Tensor copy = pins ? make_pinned(source->sizes, source->dtype, *device_of(source))
                     : make_unallocated(source->sizes, source->dtype);
  Storage& storage = *copy->storage;
  storage.device = device;
  if (!pins) give_memory(storage);
  // In a branch that `jit` does not take, the source has no contents.
  if (!source->storage->data) return copy;
  copy_bytes(storage, 0, *source->storage, source->offset * item_size(source->dtype), storage.bytes, waits);
  for (std::byte& flag : std::span(storage.data, has_loose_flags ? storage.bytes : 0))
    flag = static_cast<std::byte>(flag != std::byte{0});
  return copy;
}

}  // namespace rushlight
