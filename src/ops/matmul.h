#pragma once

#include "ops/common.h"

namespace rushlight {

/// a [..., M, K] @ b [..., K, N] + addend. Dtypes and leading sizes are equal; the addend broadcasts.
Value matrix_product(Value a, Value b, Value addend = {});
/// Swaps the last two dimensions.
inline Value transposed(Value x) { return transpose(x, x.rank() - 2, x.rank() - 1); }
/// Broadcasts all but the last two dimensions to `batch`.
Value with_batch(Value x, Shape batch);
inline Shape batch_of(Value x) { return sizes_of(x, 0, x.rank() - 2); }

}  // namespace rushlight
