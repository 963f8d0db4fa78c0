// The device-neutral form of a fused kernel. It holds no sizes: every extent, offset and stride arrives at
// launch, so one nest serves all shapes and all layers of the same structure.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "base/scalar_op.h"

namespace rushlight {

inline constexpr int kMaxLoopRank = 32;
inline constexpr int kMaxLoopAccesses = 48;

/// One step of a loop body. Its result is named by its position, and operands name earlier steps.
///
/// At the point (i0, i1, ...) an *access* stands for the number offset + i0 * stride0 + i1 * stride1 + ...,
/// which counts elements. Each access belongs to exactly one step.
struct LoopStep {
  enum class Kind : uint8_t {
    Constant,  // `bits`.
    Position,  // The access's number itself, as int64 or (wrapped) int32.
    Load,      // The element at the access, moved on by the int64 operand 0 if there is one.
    Compute,   // `op` on the operands.
    Store,     // Writes operand 0 at the access, moved on by the int64 operand 1 if there is one.
    AddTo,     // As Store, but adds (for bool, ors). Points may share an element.
    Reduce,    // Combines operand 0 over the axes in the mask `bits` by `op`: Add, Mul, Max or Min.
  };
  static constexpr int32_t kNone = -1;

  Kind kind = Kind::Constant;
  ScalarOp op = ScalarOp::Cast;
  DType dtype = DType::Float32;  // Of the result, or of what is written.
  std::array<int32_t, 3> operands = {kNone, kNone, kNone};
  int32_t access = kNone;
  Bits bits = 0;

  bool writes() const { return kind >= Kind::Store; }
  bool operator==(const LoopStep&) const = default;
};

/// A body that runs once at each point of a box, in any order.
///
/// - Every access is in bounds at every point, and nowhere else: a back end may not read past a row's end.
/// - All loads come before all writes in `body`. A nest may load from memory that it stores to, but only
///   from the element that the same point stores, and never from memory that it reduces or adds into.
/// - A Reduce's access has offset 0 and stride 0 on the reduced axes, and over the others it covers its
///   buffer densely. The result replaces what was there; over no points it is the identity. Its dtype is
///   never a half type, and Add and Mul never reduce bool.
struct LoopNest {
  int32_t rank = 0;
  int32_t access_count = 0;
  /// Axes along which two points may write one element by Store or AddTo. Threads never divide these.
  uint32_t serial_axes = 0;
  std::vector<LoopStep> body;

  bool operator==(const LoopNest&) const = default;
};

/// A nest bound to a kernel's buffers.
struct Stage {
  LoopNest nest;
  std::vector<int32_t> buffers;  // For each access; kNone for a Position.
  std::vector<int32_t> band;     // For each axis of the kernel's band, the nest's axis that it is.
};

/// Stages that mean the same as running one after another.
///
/// They share a *band* of axes with equal extents. What a stage reads of an earlier stage's writes was
/// written at the same band coordinates, so a back end may run all stages on one piece of the band while it
/// is in cache, and different pieces on different threads. A Reduce may run over band axes; no later stage
/// reads such a result. With several stages the band is never empty or serial; with one it is unused.
///
/// A launch passes `buffer_count` pointers. Higher buffer numbers are *locals*: dense buffers that only this
/// kernel uses, which the back end provides and may shrink to the piece at hand.
///
/// Its parameters are, for each stage, the `rank` extents and then for each access its offset and `rank`
/// strides; and after all stages, the element count of each local. A kernel that `counts_scattered`
/// has one stage, and ends instead with the element count of the buffer that its serial axes store to.
struct Kernel {
  int32_t buffer_count = 0;
  std::vector<DType> locals;
  std::vector<Stage> stages;
  bool counts_scattered = false;
};

size_t hash_of(const LoopNest& nest);

/// Throws an Internal error unless operands, dtypes and accesses are consistent.
void verify(const Kernel& kernel);

std::string to_string(const LoopNest& nest);
std::string to_string(const Kernel& kernel);

}  // namespace rushlight
