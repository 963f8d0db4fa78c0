// One matrix product, with any strides in its inputs and a unit column stride in its output.
#pragma once

#include "backends/cpu/routines/matrix.h"
#include "backends/cpu/routines/resources.h"

namespace rushlight::cpu {

/// The time that `product` takes, in the units of `threads_for`.
template <class T, class B>
double cost_of(const Product<T, B>& product) {
  const double rows = product.rows, columns = product.columns, depth = product.depth;
  return (rows * columns * depth + kElementCost * (rows * depth + depth * columns + rows * columns)) *
         sizeof(T) / 4;
}

/// The order of each sum follows from the sizes, the strides and `threads`, never from timing.
template <class T, class B>
void multiply(const Product<T, B>& product, int64_t threads);

}  // namespace rushlight::cpu
