// An operator with its structure fixed: dtypes, ranks, and the arguments that are not sizes or numbers.
#pragma once

#include <deque>

#include "graph/graph.h"
#include "symbolic/size_program.h"
#include "tensor/symbolic_tensor.h"

namespace rushlight {

/// What varies between calls of one signature.
struct Operands {
  SmallVector<TensorImpl*, 6> tensors;
  SizeList sizes;
  SizeList numbers;              // Their bits.
  Ref<Counted> signature_owner;  // Keeps the signature during the call.

  bool is_symbolic() const {
    return any_tracer || sizes.is_symbolic() || numbers.is_symbolic() ||
           std::any_of(tensors.begin(), tensors.end(),
                       [](const TensorImpl* x) { return x->formulas != nullptr; });
  }
};

/// The same while tracing.
struct TracedOperands {
  Values tensors;
  Shape sizes;
  Values numbers;
};

struct TensorType {
  DType dtype;
  int64_t rank;
};

/// For the tape: which tensors of a call a derivative reads.
struct SavedSet {
  Flags needs;  // Which inputs' gradients it is for.
  Flags inputs, outputs;
};

/// The result types of a signature, for all sizes that pass some guards.
struct Specialization {
  struct Result {
    bool exists = false;
    bool is_differentiable = false;
    DType dtype = DType::Float32;
    SmallVector<SizeProgram::Slot, 6> sizes;
  };

  SizeProgram formulas;  // Over the tensors' sizes, then the size arguments.
  std::vector<Result> results;
  bool checks_data = false;  // Whether running it can raise an error.
  Flags checked_tensors;     // Which operands its checks read; empty if it has none of its own.
  std::deque<SavedSet> saved_sets;
};

using Slots = SmallVector<int64_t, 96>;

/// Signatures are interned, so a pointer to one names it. Whoever keeps that pointer also holds its `owner`.
struct Signature {
  std::string name;
  std::vector<TensorType> tensors;
  size_t size_count = 0;
  std::vector<DType> numbers;
  std::function<Values(const TracedOperands&)> define;
  size_t visible_results = SIZE_MAX;
  unsigned traits = 0;
  Counted* owner = nullptr;  // A derived signature shares its parent's. Null if it is never freed.
  std::string settings;      // The structural arguments, for people: `dim=1, keepdim=True`.

  std::deque<Specialization> specializations;
  /// The signatures derived from this one, by a key of their maker's choosing.
  std::vector<std::pair<Flags, std::unique_ptr<Signature>>> derived;

  /// Runs the definition; its errors and checks carry the name.
  Values trace(const TracedOperands& operands) const;
  /// Fresh inputs and symbols, in the current graph, that stand for `operands`.
  TracedOperands stand_ins(const Operands& operands, SizeEnv& sizes) const;
  /// Finds or makes the specialization that accepts `operands`, and leaves its formulas' values in `slots`.
  Specialization& specialize(const Operands& operands, Slots& slots);
};

}  // namespace rushlight
