// The start and the end of a Reduce that gathers in memory. `dtype` is the Reduce's, and the accumulators
// are of its `carried_type`.
#pragma once

#include <cstddef>

#include "base/scalar_op.h"

namespace rushlight::cpu {

void reset_accumulators(ScalarOp op, DType dtype, void* accumulators, int64_t length);

/// Combines `copies` arrays of accumulators, `copy_bytes` apart, in order. The first is overwritten.
void write_results(ScalarOp op, DType dtype, void* results, int64_t length, std::byte* accumulators,
                   int64_t copies = 1, size_t copy_bytes = 0);

}  // namespace rushlight::cpu
