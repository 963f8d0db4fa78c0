#pragma once

#include "autograd/dispatch.h"

namespace rushlight {

/// `position`, counted from the end if it is negative.
Size wrap_position(Size position, Size size);

/// `index` may count from the end. `shown_dim` is the dimension that an error names.
Tensor select(const Tensor& source, int64_t dim, Size index, int64_t shown_dim);
Tensor unsqueeze(const Tensor& source, int64_t dim);

}  // namespace rushlight
