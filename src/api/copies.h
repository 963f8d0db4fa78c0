#pragma once

#include "autograd/dispatch.h"

namespace rushlight {

/// Throws if a number would change its value, beyond rounding, in this dtype.
void check_number_fits(const Argument& number, DType dtype);

}  // namespace rushlight
