#pragma once

#include "autograd/history.h"

namespace rushlight {

/// A user's function whose forward pass has run without gradients. None stands for an input that is not a
/// tensor, and for an output that is not differentiable.
struct CustomFunction {
  std::string name;
  /// From the saved tensors and each output's gradient or none, gives a gradient or none for each input.
  std::function<Tensors(const Tensors& saved, const Tensors& gradients)> backward;
  Tensors inputs, outputs, saved;
  Flags dirty;  // For each output, whether it is an input that was changed in place.
};

/// Puts it on the tape, and gives the outputs to return to the caller.
Tensors attach_function(CustomFunction function);

}  // namespace rushlight
