#pragma once

#include "io/buffer.h"

namespace rushlight::io {

/// The value of each named size in this call. Throws BadInput unless the inputs are what the program
/// declares.
Ints sizes_in(const Contents& contents, std::span<const DenseTensor> inputs);

}  // namespace rushlight::io
