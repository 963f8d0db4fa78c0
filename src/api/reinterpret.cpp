// Viewing a tensor's bytes as another dtype.
#include "api/reinterpret.h"

#include "tensor/geometry.h"
#include "tensor/meta.h"
#include "tensor/recorder.h"
#include "tensor/symbolic_tensor.h"

namespace rushlight {

Tensor reinterpreted(const Tensor& source, DType dtype, Geometry geometry) {
  const int64_t span = span_of(geometry), available = source->storage->bytes / item_size(dtype);
  if (geometry.offset < 0 || (span > 0 && span > available - geometry.offset)) {
    fail("shape {} with strides {} at offset {} does not fit a storage of {} {} elements", geometry.sizes,
         geometry.strides, geometry.offset, available, dtype);
  }
  // A record cannot follow a change of dtype, so the result joins one only as memory from outside.
  if (tracer() && dtype != DType::Bool) {
    run_record();
  } else if (!is_meta(impl_of(source))) {
    const std::byte* memory = settled_storage(source, "viewing memory as another dtype");
    if (reinterpret_cast<uintptr_t>(memory) % item_size(dtype) != 0)
      fail("the memory is not aligned for {}; clone() the tensor first", dtype);
    // The CPU's kernels rely on a bool being 0 or 1.
    if (dtype == DType::Bool && source->dtype != DType::Bool && !source->storage->device) {
      for_each_position(geometry, [&](int64_t position) {
        if (memory[position] > std::byte{1})
          fail("a byte of {} is not a bool; compare with 0 instead", static_cast<int>(memory[position]));
      });
    }
  }
  Tensor result = make_alias(source, std::move(geometry));
  result->dtype = dtype;
  return result;
}

Tensor view_as_dtype(const Tensor& source, DType dtype) {
  if (dtype == source->dtype) return make_twin(source);
  fix_geometry(impl_of(source));
  const int64_t from = item_size(source->dtype), to = item_size(dtype);
  Geometry view = impl_of(source);
  if (from == to) return reinterpreted(source, dtype, view);
  if (view.sizes.empty() || (view.strides.back() != 1 && view.sizes.back() > 1)) {
    fail("to view {} as {}, the last stride must be 1, but the strides are {}; use contiguous()",
         source->dtype, dtype, view.strides);
  }
  const auto rescale = [&](int64_t& count) {
    const int64_t bytes = checked_multiply(count, from);
    if (bytes % to != 0) {
      fail(
          "to view {} as {}, the last size, the other strides and the offset must be multiples of {}, but "
          "the "
          "shape is {}, the strides are {} and the offset is {}",
          source->dtype, dtype, to / from, source->sizes, source->strides, source->offset);
    }
    count = bytes / to;
  };
  rescale(view.sizes.back());
  rescale(view.offset);
  std::for_each(view.strides.begin(), view.strides.end() - 1, rescale);
  view.strides.back() = 1;
  return reinterpreted(source, dtype, view);
}

}  // namespace rushlight
