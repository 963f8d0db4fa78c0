#pragma once

#include "tensor/tensor_impl.h"

namespace rushlight {

/// Called, if set, as each node of the tape starts to be constructed.
inline void (*on_new_node)(GradNode& node) = nullptr;

}  // namespace rushlight
