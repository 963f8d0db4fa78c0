// Reverse-mode differentiation. Each rule lies beside its primitive's builder, and builds ordinary Values.
#pragma once

#include "graph/graph.h"

namespace rushlight {

/// The gradient of each of `variables`, given those of `outputs`; none stands for zero. The variables are
/// `alias` nodes, and they and everything computed from them have ids of `first` or more.
Values differentiate(const Values& outputs, const Values& gradients, const Values& variables, size_t first);

// Each rule gives the gradient of `node`'s input number `input` from `gradient`, which is that of `node`.
Value pointwise_derivative(Value node, Value gradient, size_t input);
Value view_derivative(Value node, Value gradient);
Value reduce_derivative(Value node, Value gradient);
Value scan_derivative(Value node, Value gradient);
Value concat_derivative(Value node, Value gradient, Size start, size_t input);
Value overwrite_derivative(Value node, Value gradient, size_t input);
Value gather_derivative(Value node, Value gradient);
Value scatter_derivative(Value node, Value gradient, size_t input);

}  // namespace rushlight
