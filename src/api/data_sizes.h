// Sizes and numbers that come from a tensor's elements.
#pragma once

#include "autograd/dispatch.h"

namespace rushlight {

/// The value of a 0-d int64 tensor that is never negative. Under `compile` and `jit` it is a symbol, so
/// nothing waits for it.
Size count_in(const Tensor& count);

/// The coordinates of the elements that are not zero, one row each.
Tensor nonzero(const Tensor& source);

}  // namespace rushlight
