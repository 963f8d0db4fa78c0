#pragma once

#include "ops/common.h"

namespace rushlight {

/// Philox2x32-10 of an int32 counter and key (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
std::pair<Value, Value> philox(Value first, Value second, Value key);

/// Factors of `shape`: 0 with probability `p`, and otherwise 1 / (1 - p). They depend only on the int64
/// `seed` and their position, so a backward pass recomputes them and no mask is stored.
Value dropout_factors(const Shape& shape, Value p, Value seed, DType dtype);

}  // namespace rushlight
