#pragma once

#include "ops/common.h"

namespace rushlight {

/// The greatest element over `dims`, to subtract before `exp`: 0 if it is infinite, and with no gradient.
Value finite_peak(Value x, const Dims& dims);
Value log_softmax_over(Value x, const Dims& dims);

}  // namespace rushlight
