#include "backends/cpu/loops/accumulators.h"
#include "backends/cpu/loops/schedule.h"
#include "base/thread_pool.h"
#include "runtime/allocator.h"

namespace rushlight::cpu {
namespace {

constexpr size_t kStackScratchBytes = 8192;

/// Walks the loops that generated code does not cover.
class Walker {
 public:
  Walker(const ScheduledStage& stage, uint64_t* starts, int64_t cut_steps)
      : stage_(stage), starts_(starts), cut_extent_(cut_steps * stage.cut_scale) {}

  void walk(int loop) const {
    if (loop + 2 == std::ssize(stage_.extents)) return call(loop);
    const int64_t steps = extent(loop);
    for (int64_t step = 0; step < steps; ++step) {
      walk(loop + 1);
      advance(loop, 1);
    }
    advance(loop, -steps);
  }

 private:
  int64_t extent(int loop) const { return loop == stage_.cut_loop ? cut_extent_ : stage_.extents[loop]; }
  const uint64_t* strides(int loop) const { return stage_.strides.data() + loop * stage_.streams.size(); }

  void advance(int loop, int64_t steps) const {
    const uint64_t* stride = strides(loop);
    const size_t streams = stage_.streams.size();
    for (size_t stream = 0; stream < streams; ++stream) starts_[stream] += stride[stream] * steps;
  }

  void call(int row_loop) const {
    const int64_t rows = extent(row_loop), columns = extent(row_loop + 1), block = stage_.columns_per_call;
    int64_t done = 0;
    for (; block != 0 && columns - done >= 2 * block; done += block) {
      stage_.function(starts_, strides(row_loop), rows, block);
      advance(row_loop + 1, block);
    }
    stage_.function(starts_, strides(row_loop), rows, columns - done);
    if (done != 0) advance(row_loop + 1, -done);
  }

  const ScheduledStage& stage_;
  uint64_t* starts_;
  int64_t cut_extent_;
};

class Task {
 public:
  Task(const Schedule& schedule, const Phase& phase, void* const* buffers, std::byte* scratch, int64_t number)
      : phase_(phase),
        stages_(schedule.stages.data() + phase.first_stage, phase.stage_count),
        buffers_(buffers),
        shared_scratch_(scratch),
        own_scratch_(scratch + schedule.shared_scratch_bytes + number * phase.task_scratch_bytes) {}

  void run(int64_t first, int64_t end) const {
    if (phase_.task_scratch_bytes != 0) prepare_scratch();
    for (; first < end; first += phase_.cut.piece) {
      for (const ScheduledStage& stage : stages_)
        run_piece(stage, first, std::min(phase_.cut.piece, end - first));
    }
  }

  /// For the first task, once all have run.
  void combine_tasks() const {
    for (const ScheduledStage& stage : stages_) {
      for (const Accumulator& accumulator : stage.accumulators) {
        if (!accumulator.spans_tasks) continue;
        write_results(accumulator.op, accumulator.dtype, pointer(accumulator.result, 0), accumulator.length,
                      own_scratch_ + accumulator.scratch_offset, phase_.cut.tasks, phase_.task_scratch_bytes);
      }
    }
  }

 private:
  uint64_t locate(const Place& place, int64_t first) const {
    const void* base = place.base >= 0                       ? buffers_[place.base]
                       : place.base == Place::kTaskScratch   ? own_scratch_
                       : place.base == Place::kSharedScratch ? shared_scratch_
                                                             : nullptr;
    return reinterpret_cast<uintptr_t>(base) + place.offset + place.cut_stride * first;
  }
  std::byte* pointer(const Place& place, int64_t first) const {
    return reinterpret_cast<std::byte*>(locate(place, first));
  }

  void prepare_scratch() const {
    for (const ScheduledStage& stage : stages_) {
      for (const PackedRow& row : stage.packed_rows) pack(row);
      for (const Accumulator& accumulator : stage.accumulators) {
        if (accumulator.spans_tasks) reset(accumulator, accumulator.length);
      }
    }
  }

  void pack(const PackedRow& row) const {
    const std::byte* source = pointer(row.source, 0);
    std::byte* packed = own_scratch_ + row.scratch_offset;
    visit_dtype(row.dtype, [&, length = row.length, stride = row.stride](auto zero) {
      for (int64_t index = 0; index < length; ++index) {
        std::memcpy(packed + index * sizeof(zero), source + index * stride, sizeof(zero));
      }
    });
  }

  void reset(const Accumulator& accumulator, int64_t length) const {
    reset_accumulators(accumulator.op, accumulator.dtype, own_scratch_ + accumulator.scratch_offset, length);
  }

  void run_piece(const ScheduledStage& stage, int64_t first, int64_t steps) const {
    for (const Accumulator& accumulator : stage.accumulators) {
      if (!accumulator.spans_tasks)
        reset(accumulator, accumulator.runs * phase_.cut.piece * accumulator.length);
    }
    uint64_t starts[kMaxStreams];
    uint64_t* next = starts;
    for (const Place& stream : stage.streams) *next++ = locate(stream, first);
    Walker(stage, starts, steps).walk(0);
    for (const Accumulator& accumulator : stage.accumulators) {
      if (!accumulator.spans_tasks) write_piece(accumulator, first, steps);
    }
  }

  void write_piece(const Accumulator& accumulator, int64_t first, int64_t steps) const {
    const auto& [op, dtype, scratch_offset, result, spans_tasks, length, runs, result_period] = accumulator;
    const int64_t run_bytes = phase_.cut.piece * length * item_size(carried_type(op, dtype));
    for (int64_t run = 0; run < runs; ++run) {
      write_results(op, dtype, pointer(result, first) + run * result_period * item_size(dtype),
                    steps * length, own_scratch_ + scratch_offset + run * run_bytes);
    }
  }

  const Phase& phase_;
  std::span<const ScheduledStage> stages_;
  void* const* buffers_;
  std::byte* shared_scratch_;
  std::byte* own_scratch_;
};

/// Most small launches need nothing but their buffers and one call.
bool is_one_call(const Schedule& schedule) {
  if (schedule.stages.size() != 1 || schedule.scratch_bytes != 0) return false;
  const ScheduledStage& stage = schedule.stages[0];
  return stage.extents.size() == 2 && stage.cut_loop == kNoAxis && stage.columns_per_call == 0;
}

void run_one_call(const ScheduledStage& stage, void* const* buffers) {
  uint64_t starts[kMaxStreams];
  uint64_t* next = starts;
  for (const Place& stream : stage.streams) {
    *next++ = stream.offset + (stream.base >= 0 ? reinterpret_cast<uintptr_t>(buffers[stream.base]) : 0);
  }
  stage.function(starts, stage.strides.data(), stage.extents[0], stage.extents[1]);
}

void run_phases(const Schedule& schedule, std::span<void* const> buffers) {
  alignas(64) std::byte stack_scratch[kStackScratchBytes];
  const Allocation heap_scratch =
      schedule.scratch_bytes > kStackScratchBytes ? Allocation(schedule.scratch_bytes) : Allocation();
  std::byte* const scratch = heap_scratch.data() ? heap_scratch.data() : stack_scratch;
  for (const Phase& phase : schedule.phases) {
    const Task first(schedule, phase, buffers.data(), scratch, 0);
    const Cut& cut = phase.cut;
    if (cut.tasks == 1) {
      first.run(0, cut.extent);
    } else if (cut.tasks > 1) {
      parallel_for(cut.tasks, [&](int64_t task) {
        Task(schedule, phase, buffers.data(), scratch, task).run(cut.first_of(task), cut.first_of(task + 1));
      });
    }
    first.combine_tasks();
  }
}

}  // namespace

void run_schedule(const Schedule& schedule, std::span<void* const> buffers) {
  is_one_call(schedule) ? run_one_call(schedule.stages[0], buffers.data()) : run_phases(schedule, buffers);
}

}  // namespace rushlight::cpu
