// The arithmetic that Gloo is given for its reductions.
#pragma once

#include <cstddef>

#include "base/collective.h"

namespace rushlight::distributed {

using Combine = void (*)(void* result, const void* left, const void* right, size_t count);

/// An average is combined as a sum.
Combine combiner_for(Collective::Reduction reduction, DType dtype);
void divide_all(void* data, size_t count, DType dtype, int divisor);

}  // namespace rushlight::distributed
