// All that a launch works out from its parameters, kept as data so that the next one need not.
#pragma once

#include "backends/cpu/loops/cut.h"

namespace rushlight::cpu {

/// An address, or a Position's number, in terms of what only a running piece knows. All of it wraps.
struct Place {
  static constexpr int32_t kNumber = LoopStep::kNone;
  static constexpr int32_t kSharedScratch = -2;
  static constexpr int32_t kTaskScratch = -3;

  int32_t base = kNumber;  // Or one of the launch's buffers.
  uint64_t offset = 0;
  uint64_t cut_stride = 0;  // For each step along the cut axis that comes before the piece.
};

/// Task scratch of `carried_type` in which a Reduce gathers, from its identity on, before it is written out.
struct Accumulator {
  ScalarOp op;
  DType dtype;
  uint64_t scratch_offset = 0;
  Place result;
  /// Either the tasks' accumulators are combined at the end, and each has `length` elements. Or each piece
  /// has its own results, in `runs` stretches of `length` elements for each of its steps.
  bool spans_tasks = true;
  int64_t length = 0;
  int64_t runs = 1;
  int64_t result_period = 0;  // From run to run.
};

/// Strided elements that every row reads, which each task first copies side by side.
struct PackedRow {
  Place source;
  int64_t stride;  // In bytes.
  int64_t length;
  DType dtype;
  uint64_t scratch_offset;
};

struct ScheduledStage {
  LoopFunction function = nullptr;  // Null if the stage has no points.
  Ints extents;                     // Outermost first; the function covers the last two.
  int cut_loop = kNoAxis;
  int64_t cut_scale = 0;
  int64_t columns_per_call = 0;  // Zero for all.
  SmallVector<Place, 4> streams;
  SmallVector<uint64_t, 8> strides;  // For each loop, each stream's.
  std::vector<Accumulator> accumulators;
  std::vector<PackedRow> packed_rows;
};

/// Consecutive stages that run piece by piece, between two barriers.
struct Phase {
  size_t first_stage = 0;
  size_t stage_count = 1;
  Cut cut;
  size_t task_scratch_bytes = 0;
};

struct Schedule {
  int threads = 0;
  SmallVector<int64_t, 16> parameters;
  SmallVector<Phase, 1> phases;
  SmallVector<ScheduledStage, 1> stages;
  size_t shared_scratch_bytes = 0;  // The tasks' scratch follows it.
  size_t scratch_bytes = 0;
};

/// Overwrites `schedule`, reusing its memory, and generates whatever code it needs.
void make_schedule(const Kernel& kernel, std::span<const NestCode* const> codes, IntSpan parameters,
                   int threads, Schedule& schedule);

void run_schedule(const Schedule& schedule, std::span<void* const> buffers);

}  // namespace rushlight::cpu
