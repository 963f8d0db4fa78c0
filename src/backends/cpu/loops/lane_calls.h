// The C++ that generated code calls for work that has no good vector form.
#pragma once

#include "backends/cpu/loops/vector_ir.h"

namespace rushlight::cpu {

/// Registers as they lie in memory: values, and after them a second operand or int64 indices.
struct LaneBuffer {
  std::byte first[kMaxVectorBytes];
  std::byte second[2 * kMaxVectorBytes];
};

/// Overwrites each of the first lanes with its result.
void evaluate_lanes(LaneBuffer* buffer, int64_t count, ScalarOp op, DType result,
                    VectorType operand) noexcept;

/// Adds each lane, in order, to the element `stride` bytes after the last one's, moved on by its index.
void add_lanes(const LaneBuffer* buffer, int64_t count, std::byte* start, int64_t stride, DType dtype,
               bool indexed) noexcept;

}  // namespace rushlight::cpu
