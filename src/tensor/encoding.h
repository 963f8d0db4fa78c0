// The structure of a call: all that a Signature fixes of its operator's arguments.
#pragma once

#include "tensor/binding.h"

namespace rushlight {

/// One argument of a signature: its structure, and how many operands it takes.
struct ArgumentForm {
  enum Tag : uint8_t { kNone, kTensors, kNumber, kLiteral, kSizes, kInts, kReal, kText };

  Tag tag;
  size_t count = 0;  // Of a number or a literal, its dtype.
  Ints ints;         // Of tensors, each one's `type_word`.
  std::string text;
};

inline int64_t type_word(TensorType type) { return type.rank << 8 | static_cast<int64_t>(type.dtype); }

/// The `define` of a signature that is not derived from another.
struct CallForm {
  Values operator()(const TracedOperands& operands) const;

  const Operator* op;
  const Overload* overload;
  std::vector<ArgumentForm> arguments;  // For each parameter.
  DType default_float;
};

/// It is not interned, and has no owner. Safe on any thread.
Signature signature_of(CallForm form);
/// What a parameter takes when it is left out. Any operands go to `operands`. Safe on any thread.
ArgumentForm default_form(const Overload& overload, size_t parameter, Operands& operands);

}  // namespace rushlight
