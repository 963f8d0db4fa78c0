// Batching: a computation on one sample, rewritten to work on a new first dimension of samples.
#pragma once

#include <functional>
#include <optional>

#include "graph/graph.h"

namespace rushlight {

/// Values, some of which have a first dimension of `count` samples. The others serve every sample.
struct Batch {
  Size count;
  Values values;
  SmallVector<bool, 16> is_batched;

  /// A value, with that first dimension whether it had one or not. None stays none.
  Value spread(size_t index) const;
};

/// What `define` gives for each sample of `inputs`, stacked in a first dimension. Its checks are kept.
Values batched(const Batch& inputs, const std::function<Values(const Values&)>& define);

/// Restates a batch of calls so that routines still serve it. Each result has the batch's dimension first.
/// It gives nothing to have the function's definition and derivative batched instead.
using CallBatching = std::optional<Values> (*)(const Function& function, const Batch& inputs,
                                               const Ints& attributes);

/// Gives the Function of this name a rule.
bool register_batching(std::string_view name, CallBatching rule);

}  // namespace rushlight
