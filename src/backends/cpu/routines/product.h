// One matrix product, with any strides in its inputs and a unit column stride in its output.
#pragma once

#include "backends/cpu/routines/matrix.h"

namespace rushlight::cpu {

/// The time that `product` takes, in the units of `threads_for`.
template <class T>
double cost_of(const Product<T>& product);

/// The order of each sum follows from the sizes, the strides and `threads`, never from timing.
template <class T>
void multiply(const Product<T>& product, int64_t threads);

}  // namespace rushlight::cpu
