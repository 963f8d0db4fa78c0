#pragma once

#include "ops/common.h"

namespace rushlight {

/// x[..., index[..., i, ...], ...] along `dim`. The int64 `index` has x's rank and is in range.
Value take_along(Value x, int64_t dim, Value index);
/// `x` with dimension `dim` replaced by those of the int64 `index`, which is in range.
Value take_slices(Value x, int64_t dim, Value index);
/// Checks the arguments of a scatter. Gives the int64 index and the part of `src` that it covers, at least
/// 1-d.
std::pair<Value, Value> scattered_elements(Value input, int64_t dim, Value index, Value src);
/// Whether each element lies in [0, size).
inline Value in_range(Value index, Size size) { return (index >= 0) & (index < number(size)); }

}  // namespace rushlight
