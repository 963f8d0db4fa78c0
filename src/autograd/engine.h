#pragma once

#include "autograd/history.h"

namespace rushlight {

struct BackwardRequest {
  Tensors outputs;
  Tensors gradients;        // For each output; none stands for 1, if it is a scalar.
  Tensors inputs;           // If there are none, every leaf.
  bool accumulates = true;  // Into `grad`, instead of being returned.
  bool retain_graph = false;
  bool create_graph = false;
};

/// Unless it accumulates, gives a gradient for each input, or none where it was not used. The pass is
/// compiled if any of its nodes was made by compiled code.
Tensors run_backward(const BackwardRequest& request);

}  // namespace rushlight
