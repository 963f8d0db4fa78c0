// Between a file's calls and this release's operators.
#pragma once

#include "io/contents.h"

namespace rushlight::io {

/// Why a file cannot name this operator; null if it can.
const char* why_not_exportable(const Operator& op);

/// The arguments of a recorded call. The functions give its tensors, sizes and numbers one after another.
struct OperandSource {
  std::function<TensorId()> tensor;
  std::function<SlotId()> size, number;
};
std::vector<NamedArgument> arguments_of(const CallForm& form, const OperandSource& next);

/// A run-time integer: in a slot, or fixed.
struct Amount {
  SlotId slot = kNothing;
  int64_t value = 0;
};

struct ResolvedCall {
  CallForm form;
  std::vector<TensorId> tensors;
  std::vector<Amount> sizes, numbers;
};

/// Finds the overload whose parameters fit, and fills in the defaults of any that the call does not name.
/// `type_of` vets each tensor. Throws BadFile.
ResolvedCall resolve_call(const Call& call, const std::function<TensorType(TensorId)>& type_of);

}  // namespace rushlight::io
