#include "api/data_sizes.h"

#include "tensor/geometry.h"
#include "tensor/recorder.h"

namespace rushlight {
namespace {

Size count_set(const Tensor& flags) {
  if (!tracer() && !flags->storage->device && !is_pending(flags)) {
    const std::byte* data = readable_storage(flags, "nonzero()");
    if (flags->is_contiguous && flags->numel > 0)
      return flags->numel -
             std::count(data + flags->offset, data + flags->offset + flags->numel, std::byte{0});
    int64_t count = 0;
    for_each_position(impl_of(flags), [&](int64_t position) { count += data[position] != std::byte{0}; });
    return count;
  }
  if (tracer() && tracer()->is_in_block()) return count_in(call("sum", {flags}));
  // One mask gives one symbol, so that what it selects from several tensors is known to match.
  TensorExtras& extras = flags->extras();
  const Storage* storage = flags->storage.get();
  const bool is_counted =
      extras.set_count.is_symbolic() && extras.counted == std::pair(storage, storage->version);
  if (is_counted && !extras.set_count.formula(0).is_constant()) return extras.set_count.formula(0);
  extras.set_count = {count_in(call("sum", {flags}))};
  extras.counted = {storage, storage->version};
  return extras.set_count.formula(0);
}

Tensors find_nonzero(const Bound& arguments) { return {nonzero(arguments[0]->tensor)}; }
RUSHLIGHT_NATIVE("nonzero", find_nonzero, "input: Tensor", kGeneral | kSymbolic,
                 "The coordinates of the elements that are not zero, one row each.");

Tensors repeat_owners(const Bound& arguments) {
  const Tensor& counts = arguments[0]->tensor;
  // A negative count is the next operator's to report.
  const Size total = count_in(call("sum", {call("clamp", {counts, 0})}));
  return {call("_repeat_positions", {counts, argument_of(total)})};
}
RUSHLIGHT_NATIVE("_repeat_owners", repeat_owners, "repeats: Tensor", kSymbolic,
                 "Each position, as many times as its count says.");

}  // namespace

Size count_in(const Tensor& count) {
  if (Tracer* trace = tracer()) return trace->read(count, geometry_of(impl_of(count)).offset, {.low = 0});
  if (const std::optional<Size> size = is_pending(count) ? add_late_size() : std::nullopt) {
    call("_read_size", {count});
    return current(*size);
  }
  return from_bits<int64_t>(single_element(count, "a size that depends on data"));
}

Tensor nonzero(const Tensor& source) {
  const Tensor flags = converted(source, DType::Bool);
  return call("_nonzero", {flags, argument_of(count_set(flags))});
}

}  // namespace rushlight
