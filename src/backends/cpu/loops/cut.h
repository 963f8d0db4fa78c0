// Divides a launch among tasks, and each task's share into pieces that stay in cache.
#pragma once

#include "backends/cpu/loops/loop_order.h"

namespace rushlight::cpu {

/// It depends only on the parameters and the thread count, so results repeat exactly.
struct Cut {
  int64_t extent = 1;   // Of the axis that is cut; 1 if none is.
  int64_t granule = 1;  // A task's share is a multiple of this.
  int64_t piece = 1;    // The longest piece.
  int64_t tasks = 1;

  int64_t granules() const { return (extent + granule - 1) / granule; }
  int64_t first_of(int64_t task) const {
    return task == tasks ? extent : granules() * task / tasks * granule;
  }
};

/// Cuts one of a nest's loops, if that pays, and sets its `cut_scale`.
Cut cut_loops(const NestCode& code, const Box& box, LoopOrder& order, int threads);

/// A stage with one launch's parameters.
struct BoundStage {
  const Stage* stage;
  const NestCode* code;
  Box box;
};

struct BandCut {
  Cut cut;
  int band_axis = kNoAxis;  // If there is none, the stages had better run one after another.
};

/// Cuts an axis of the band, after merging band axes in the parameters where it can.
BandCut cut_band(std::span<const BoundStage> stages, int threads);

/// Rewrites the accesses to a local so that it holds only one piece. Returns false, and changes nothing,
/// unless its layout shows that a piece stays within its own slice.
bool shrink_local(std::span<const BoundStage> stages, int32_t buffer, int64_t count, const BandCut& band);

}  // namespace rushlight::cpu
