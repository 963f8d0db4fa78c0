// A transform such as `grad` differentiates at leaves of its own. Its results need a history only if
// something outside it may differentiate them in turn.
#pragma once

#include "autograd/history.h"

namespace rushlight {

/// Says that only the transform which made this leaf will ask for its gradient.
void retire(TensorImpl& leaf);
/// Whether the history of any of `tensors` reaches a leaf that is not retired.
bool is_watched(const Tensors& tensors);

}  // namespace rushlight
