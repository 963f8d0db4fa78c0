// A nest has a bounded number of generated forms, among which each launch chooses by its strides.
#pragma once

#include "backends/cpu/loops/vector_ir.h"
#include "base/small_vector.h"
#include "compiler/loop_ir.h"

namespace rushlight::cpu {

inline constexpr int kMaxUnrolledAxes = 4;
inline constexpr int kMaxUnrolledExtent = 4;

/// How an access moves from column to column.
enum class Walk : uint8_t {
  Fixed,      // Not at all, nor from row to row.
  PerRow,     // Not at all.
  Adjacent,   // By one element.
  Alternate,  // By two elements of 32 bits.
  PairStart,  // As Alternate, with the next stream visiting the elements in between.
  PairEnd,    // That next stream.
  Strided,    // By any other distance.
};

struct AccessForm {
  Walk walk = Walk::Fixed;
  /// One bit for each unrolled axis along which it moves. It has a stream for each point of those axes.
  uint8_t unrolled_along = 0;
  /// A Reduce that one call cannot finish combines into memory of `carried_type`, instead of storing.
  bool accumulates = false;

  bool operator==(const AccessForm&) const = default;
};

struct Variant {
  SmallVector<uint8_t, kMaxUnrolledAxes> unrolled_extents;
  SmallVector<AccessForm, kMaxLoopAccesses> accesses;

  /// How many points the unrolled axes in a mask span.
  int copies(uint32_t axes) const {
    int count = 1;
    for (size_t axis = 0; axis < unrolled_extents.size(); ++axis) {
      if (axes >> axis & 1) count *= unrolled_extents[axis];
    }
    return count;
  }
  bool operator==(const Variant&) const = default;
};

/// Float32 sums are carried in float64, so that their error does not grow with their length.
constexpr DType carried_type(ScalarOp op, DType dtype) {
  return op == ScalarOp::Add && dtype == DType::Float32 ? DType::Float64 : dtype;
}

/// A body whose accesses are streams.
struct UnrolledBody {
  std::vector<LoopStep> steps;
  std::vector<AccessForm> streams;
};

/// Repeats each step along the unrolled axes that it depends on, and carries out reductions over them.
/// An access's streams are consecutive, with the last unrolled axis counting fastest.
UnrolledBody unroll(const LoopNest& nest, const Variant& variant);

VectorProgram vectorize(const UnrolledBody& body, const VectorTarget& target);

}  // namespace rushlight::cpu
