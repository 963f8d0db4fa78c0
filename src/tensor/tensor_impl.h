#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/small_vector.h"
#include "runtime/allocator.h"
#include "runtime/device_memory.h"
#include "rushlight/tensor.h"
#include "tensor/formulas.h"

namespace rushlight {

using detail::Counted;
using detail::Ref;
using Tensors = SmallVector<Tensor, 4>;

/// Where something stands in the open record. It means nothing once that record has run.
struct RecordMark {
  uint64_t record = 0;
  int32_t index = 0;
};

struct SavedVersion;

/// Memory, with all that views of it share.
struct Storage : Counted {
  Allocation memory;
  std::shared_ptr<void> owner;  // Keeps foreign memory alive.
  std::byte* data = nullptr;    // Null while its contents are only recorded.
  Device* device = nullptr;     // If there is one, `data` is an address there.
  DeviceMemory device_memory;
  std::shared_ptr<Event> arrival;  // The end of a copy from a device, until the host has waited for it.
  int64_t bytes = 0;
  uint32_t version = 0;     // Counts writes.
  bool is_exposed = false;  // Something outside can read or write it at any time.
  uint64_t loans = 0;       // Why it is exposed. Only those made for NumPy and DLPack ever end.
  RecordMark mark;
  RecordMark cell;                        // The same for the trace that `jit` is making.
  SavedVersion* saved_version = nullptr;  // While the tape needs its present contents.
  std::shared_ptr<const Error> failure;   // Why its contents were never computed.
  /// Gives the same contents again, on a storage of their own, so that the tape need not keep them.
  std::unique_ptr<std::function<Tensor()>> refill;
};

struct GradNode;

/// Where a gradient goes: one output of a node, or nowhere.
struct Edge {
  Ref<GradNode> node;
  uint32_t output = 0;
};

/// May replace a gradient; returning no tensor keeps it.
struct GradHook {
  uint64_t key;
  uint32_t output;
  std::function<Tensor(const Tensor&)> function;
};

using Flags = SmallVector<bool, 16>;

/// A step of the tape. Its edges lead to older nodes.
struct GradNode : Counted {
  GradNode();

  virtual std::string name() const = 0;
  /// From a gradient, or none, for each output, gives one for each edge that is `wanted`.
  virtual Tensors apply(Tensors gradients, const Flags& wanted) = 0;
  /// Frees what was saved for `apply`.
  virtual void release() {}

  static inline uint64_t next_sequence = 1;

  SmallVector<Edge, 3> edges;
  uint32_t output_count = 1;
  bool is_compiled;
  uint64_t sequence;
  std::vector<GradHook> hooks;
  // The engine's notes on the backward pass that reached it last.
  uint64_t pass = 0;
  uint32_t place = 0;
};

struct Geometry {
  Ints sizes, strides;
  int64_t offset = 0;
};

/// What only a few tensors have.
struct TensorExtras {
  std::vector<GradHook> leaf_hooks;
  std::shared_ptr<TensorImpl*>
      retainer;  // Lets the tape find a tensor that keeps its gradient, while it lives.
  // For a mask: how many elements were set, in this storage at this version.
  SizeList set_count;
  std::pair<const Storage*, uint32_t> counted;
};

struct TensorImpl : Counted, Geometry {
  ~TensorImpl() override;

  int64_t rank() const { return static_cast<int64_t>(sizes.size()); }
  /// Call after changing the geometry.
  void refresh_layout();
  TensorExtras& extras();

  Ref<Storage> storage;
  DType dtype = DType::Float32;
  bool is_contiguous = true;
  uint32_t static_dims = 0;  // A bit for each size that compiled plans take as a constant.
  int64_t numel = 1;
  RecordMark mark;
  std::unique_ptr<TensorFormulas> formulas;

  bool is_data_alias = false;  // It came from `.data`, whose writes must not make backward passes fail.
  bool is_grad_leaf = false;
  Edge history;
  uint32_t history_changes = 0;
  Tensor grad;
  GradNode* accumulator = nullptr;  // A leaf's node, while any tape holds it.
  Tensor base;                      // Of a view,
  uint32_t base_history_seen = 0;   // and how many changes of the base's history its own reflects.
  std::unique_ptr<TensorExtras> rare;

  void* wrapper = nullptr;  // Its Python object, if it has one now.
};

inline TensorImpl& impl_of(const Tensor& tensor) { return *tensor.operator->(); }
inline bool same_tensor(const Tensor& a, const Tensor& b) {
  return a.operator->().get() == b.operator->().get();
}

/// A dense tensor with a storage that has no memory yet. Sizes are checked.
/// `order` lists dimensions from outermost to innermost; empty is row-major.
Tensor make_unallocated(IntSpan sizes, DType dtype, const Ints& order = {});
Tensor make_empty(IntSpan sizes, DType dtype, const Ints& order = {});
/// On its device. The first also tells any trace.
void allocate(Storage& storage);
void give_memory(Storage& storage);
Tensor make_on_storage(Ref<Storage> storage, DType dtype, Geometry geometry);
/// A tensor on the same storage, with no history and no place in the record. If the source has formulas, pass
/// the alias's too; otherwise the source's are fixed at their values.
Tensor make_alias(const Tensor& source, Geometry geometry, const SymbolicGeometry* formulas = nullptr);
/// A tensor on foreign memory.
Tensor make_borrowed(void* address, DType dtype, Geometry geometry, std::shared_ptr<void> owner);

}  // namespace rushlight
