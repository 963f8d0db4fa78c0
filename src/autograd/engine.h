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
  /// If not 0, the pass ends at leaves and at nodes with a lower sequence number, and runs none of their
  /// hooks.
  uint64_t first_sequence = 0;
};

/// Where a backward pass from `outputs` leaves the nodes from `first_sequence` on, each edge once.
std::vector<Edge> boundary_of(const Tensors& outputs, uint64_t first_sequence);
/// The gradient, or none, that reaches each edge of that boundary. The tape is kept.
Tensors gradients_at(const std::vector<Edge>& boundary, uint64_t first_sequence, const Tensors& outputs,
                     const Tensors& gradients);

bool is_in_backward();
/// Calls it at the end of the outermost pass that is running, unless that fails.
void call_after_backward(std::function<void()> callback);

/// Unless it accumulates, gives a gradient for each input, or none where it was not used. The pass is
/// compiled if any of its nodes was made by compiled code.
Tensors run_backward(const BackwardRequest& request);

}  // namespace rushlight
