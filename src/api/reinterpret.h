#pragma once

#include "tensor/tensor_impl.h"

namespace rushlight {

/// Any tensor on `source`'s storage, with no history. Under `compile` it is a break if the storage is
/// pending.
Tensor reinterpreted(const Tensor& source, DType dtype, Geometry geometry);
/// The same bytes, with the last dimension resized to suit `dtype`.
Tensor view_as_dtype(const Tensor& source, DType dtype);

}  // namespace rushlight
