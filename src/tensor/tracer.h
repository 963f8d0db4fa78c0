// What `jit` must be told while it traces a call.
#pragma once

#include "tensor/tensor_impl.h"

namespace rushlight {

struct Record;
class RecordFormulas;

/// Every tensor that a traced call makes or uses has formulas in its scope.
class Tracer : public SymbolScope {
 public:
  /// The call has made a tensor on a new storage.
  virtual void note_new(TensorImpl& tensor) = 0;
  /// A storage has got its memory, perhaps for the host to fill.
  virtual void note_allocated(Storage& storage) = 0;
  /// The call uses a tensor from before it for the first time.
  virtual void note_input(TensorImpl& tensor) = 0;
  virtual bool is_input(const TensorImpl& tensor) = 0;
  /// These come before the access that they tell of.
  virtual void note_grad(TensorImpl& tensor, bool is_assigned) = 0;
  virtual void note_rebound(TensorImpl& tensor) = 0;

  /// A record has closed. Gives whether to run it, which a branch that is not taken must not.
  virtual bool add_run(const Record& record, const RecordFormulas& formulas) = 0;
  /// The element at `position` of a tensor's storage, as a symbol. A float gives the bits of a double.
  virtual Size read(const Tensor& tensor, Size position, Range range) = 0;
  /// A copy of a contiguous tensor on another device, which each replay makes again.
  virtual Tensor transfer(const Tensor& source, Device* device, bool waits) = 0;
  /// Throws unless the storage holds the same in every call, so that the host may look at it.
  virtual void require_constant(const Tensor& tensor, const char* reason) = 0;

  /// Whether it is inside a branch or a loop, whose symbols mean nothing afterwards.
  bool is_in_block() const { return block_depth > 0; }

  uint64_t first_sequence = 0;  // Older nodes of the tape were made before the call.
  bool is_repeatable = true;
  int block_depth = 0;
};

/// One thread traces at a time.
inline Tracer* any_tracer = nullptr;

/// This thread's, if it is tracing.
inline Tracer* tracer() { return any_tracer && any_tracer->is_open() ? any_tracer : nullptr; }

}  // namespace rushlight
