#pragma once

#include "ops/common.h"

namespace rushlight {

/// The norm of order `p` of a floating `x`. The dimensions stay, with size 1.
Value vector_norm(Value x, double p, const Dims& dims);

}  // namespace rushlight
