#pragma once

#include "autograd/dispatch.h"

namespace rushlight {

/// `index` may count from the end. `shown_dim` is the dimension that an error names.
Tensor select(const Tensor& source, int64_t dim, int64_t index, int64_t shown_dim);
Tensor unsqueeze(const Tensor& source, int64_t dim);

}  // namespace rushlight
