// Decides, from one launch's extents and strides, which loops run a nest.
#pragma once

#include "backends/cpu/loops/nest_code.h"

namespace rushlight::cpu {

/// A view of one stage's parameters.
class Box {
 public:
  Box(const LoopNest& nest, int64_t* parameters) : rank_(nest.rank), parameters_(parameters) {}
  static size_t parameter_count(const LoopNest& nest) {
    return nest.rank + nest.access_count * (nest.rank + 1);
  }

  int rank() const { return rank_; }
  int64_t& extent(int axis) const { return parameters_[axis]; }
  int64_t& offset(int access) const { return parameters_[rank_ + access * (rank_ + 1)]; }
  int64_t& stride(int access, int axis) const { return (&offset(access))[1 + axis]; }
  double points() const {
    double product = 1;
    for (int axis = 0; axis < rank_; ++axis) product *= static_cast<double>(extent(axis));
    return product;
  }

 private:
  int rank_;
  int64_t* parameters_;
};

inline constexpr int kNoAxis = -1;

/// One or more axes that run as one.
struct Loop {
  int axis = kNoAxis;  // The innermost of them, whose strides are the loop's.
  bool serial = false;
  int64_t extent = 1;
  int64_t spread = 0;
  /// If its outermost axis is the one cut into pieces, the iterations that one step along that spans.
  int64_t cut_scale = 0;
  /// For a loop within each step along its axis, into how many parts it divides that step.
  int64_t stride_divisor = 1;
};

struct LoopOrder {
  SmallVector<Loop, 6> loops;  // Outermost first; vectors lie along the last. None for a single point.
  SmallVector<Loop, kMaxUnrolledAxes> unrolled;
  double cycles_per_point = 0;
};

/// How far apart in memory neighbours along an axis are, over all accesses.
int64_t spread_of(const NestCode& code, const Box& box, int axis);

/// Whether `outer` carries on where `inner`, if it had this extent, ends.
bool continues(const NestCode& code, const Box& box, int outer, int inner, int64_t inner_extent);

/// Assuming that every access is to adjacent elements.
double least_cycles_per_point(const NestCode& code);

/// The box has points. Its extent along `cut_axis` may shrink at run time, so no loop depends on that.
LoopOrder order_loops(const NestCode& code, const Box& box, int cut_axis = kNoAxis);

/// Where a light body only reduces across rows, takes several rows at a time so that it updates the
/// accumulators less often. Rewrites the strides of the rows in the box.
void group_reduced_rows(const NestCode& code, const Box& box, LoopOrder& order);

}  // namespace rushlight::cpu
