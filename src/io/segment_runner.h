#pragma once

#include <list>

#include "io/buffer.h"
#include "io/segment.h"
#include "runtime/executor.h"

namespace rushlight::io {

/// The buffer, unless the path that this call took has not made it.
const Buffer& made_buffer(std::span<const Buffer> buffers, BufferId id);

/// Runs one segment on one device, and keeps its plans. One thread uses it at a time. On the CPU it touches
/// neither the recorder nor the plan cache, so other threads may do anything meanwhile.
class SegmentRunner {
 public:
  SegmentRunner(const CheckedSegment& segment, Device* device)
      : segment_(segment), record_(segment.record_for(device)) {}

  void run(IntSpan slots, std::span<Buffer> buffers, int64_t most_tensor_bytes);

 private:
  struct Variant {
    SegmentSizes sizes;
    std::optional<Executor> executor;  // A device's are in the plan cache.
  };

  void locate_loads(IntSpan slots, std::span<const Buffer> buffers);
  Variant& variant_for_call(int64_t most_tensor_bytes);

  const CheckedSegment& segment_;
  Record record_;
  std::list<Variant> variants_;  // The one used last comes first.
  std::vector<void*> addresses_;
  std::vector<int64_t> spans_;  // The bytes of each load.
};

}  // namespace rushlight::io
