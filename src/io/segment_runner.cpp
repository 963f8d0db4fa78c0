#include "io/segment_runner.h"

#include "backends/cpu/cpu_target.h"
#include "base/stats.h"
#include "compiler/pipeline.h"
#include "tensor/plan_cache.h"

namespace rushlight::io {
namespace {

constexpr size_t kMostVariants = 64;

}  // namespace

const Buffer& made_buffer(std::span<const Buffer> buffers, BufferId id) {
  if (buffers[id].bytes == kNothing) fail_damaged("buffer {} is used before it is made", id);
  return buffers[id];
}

void SegmentRunner::locate_loads(IntSpan slots, std::span<const Buffer> buffers) {
  addresses_.clear();
  spans_.clear();
  for (const auto [load, is_written] : segment_.loads) {
    const Buffer& buffer = made_buffer(buffers, load->buffer);
    const std::optional<int64_t> span =
        bytes_spanned(values_at(load->sizes, slots), values_at(load->strides, slots), load->dtype);
    const int64_t offset = span == 0 ? 0 : slots[load->offset];
    if (!span || offset < 0 || offset > buffer.bytes - *span ||
        (*span > 0 && reinterpret_cast<uintptr_t>(buffer.data + offset) % item_size(load->dtype) != 0))
      fail_damaged("a tensor does not lie within buffer {}", load->buffer);
    if (is_written && !buffer.is_writable)
      fail_damaged("it writes to buffer {}, which is constant", load->buffer);
    if (load->dtype == DType::Bool && !record_.device && !are_flags(buffer.data + offset, *span))
      fail_input("a bool tensor holds a byte other than 0 or 1");
    addresses_.push_back(buffer.data + offset);
    spans_.push_back(*span);
  }
  // A plan follows writes as values, which would not show through another name for the same memory.
  const auto start = [&](size_t load) { return reinterpret_cast<uintptr_t>(addresses_[load]); };
  for (size_t written = 0; written < spans_.size(); ++written) {
    for (size_t other = 0; segment_.loads[written].is_written && other < spans_.size(); ++other) {
      if (other != written && std::max(start(written), start(other)) <
                                  std::min(start(written) + spans_[written], start(other) + spans_[other]))
        fail_input("it writes to a tensor that shares memory with another; pass a copy of one");
    }
  }
}

SegmentRunner::Variant& SegmentRunner::variant_for_call(int64_t most_tensor_bytes) {
  for (auto variant = variants_.begin(); variant != variants_.end(); ++variant) {
    if (!variant->sizes.bind(record_.integers, most_tensor_bytes) ||
        (variant->executor && !variant->executor->bind(record_.integers)))
      continue;
    variants_.splice(variants_.begin(), variants_, variant);
    if (variant->executor) ++counters.cache_hits;
    return *variant;
  }
  const CompileTimer timer;
  SizeEnv env;
  const Program program = trace_checked(record_, env);
  std::list<Variant> made;
  Variant& variant = made.emplace_back(Variant{SegmentSizes(program, env)});
  bool fits = variant.sizes.bind(record_.integers, most_tensor_bytes);
  if (fits && !record_.device) {
    fits = variant.executor.emplace(compile_program(program, env, cpu_target()), cpu_target())
               .bind(record_.integers);
    ++counters.compiles;
  }
  if (!fits) fail("a size overflows int64; use smaller sizes");
  if (variants_.size() == kMostVariants) variants_.pop_back();
  variants_.splice(variants_.begin(), made);
  return variant;
}

void SegmentRunner::run(IntSpan slots, std::span<Buffer> buffers, int64_t most_tensor_bytes) {
  segment_.fill(record_, slots);
  locate_loads(slots, buffers);
  Variant& variant = variant_for_call(most_tensor_bytes);
  // Diagnostics tell tensors by their addresses.
  std::ranges::copy(addresses_, record_.buffers.begin());
  Executor& executor = variant.executor ? *variant.executor : executor_for(record_, true);

  for (Bits& number : record_.numbers) addresses_.push_back(&number);
  std::vector<std::pair<BufferId, Buffer>> fresh;
  for (size_t index = 0; index < segment_.outputs.size(); ++index) {
    const auto [buffer, load] = segment_.outputs[index];
    if (buffer != kNothing)
      fresh.emplace_back(buffer, new_buffer(variant.sizes.output_bytes(index), record_.device));
    void* const address = buffer == kNothing ? addresses_[load] : fresh.back().second.data;
    addresses_.push_back(address);
  }
  addresses_.resize(executor.plan().buffer_count());
  executor.run(addresses_);
  for (auto& [id, buffer] : fresh) buffers[id] = std::move(buffer);
}

}  // namespace rushlight::io
