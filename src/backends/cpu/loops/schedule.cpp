#include "backends/cpu/loops/schedule.h"

namespace rushlight::cpu {
namespace {

using Kind = LoopStep::Kind;

/// Packing a row costs about what reading it a few times does.
constexpr double kReadsThatPayForPacking = 6;
constexpr int64_t kLongestPackedRow = 1 << 14;
/// Float64 sums have no wider type to be carried in, so long rows are summed block by block.
constexpr int64_t kFloat64SumBlock = 4096;

/// Reserves whole cache lines, so that no two tasks share one.
size_t reserve(size_t& bytes, int64_t count, DType dtype) {
  size_t more = 0;
  if (__builtin_mul_overflow(count, item_size(dtype), &more) || (more | bytes) >> 52 != 0) {
    fail(ErrorKind::OutOfMemory, "cannot allocate {} elements of {} for a kernel's temporary", count, dtype);
  }
  return std::exchange(bytes, bytes + (more + 63) / 64 * 64);
}

/// Where the elements that an access visits are.
struct Layout {
  Place start;
  uint64_t item_bytes = 1;
  Ints strides;   // In elements, for each loop.
  Ints unrolled;  // And for each unrolled loop.
};

/// Schedules one stage of a phase whose cut is settled.
class StageScheduler {
 public:
  StageScheduler(const BoundStage& bound, const LoopOrder& order, int cut_axis, Phase& phase,
                 ScheduledStage& result)
      : code_(*bound.code),
        box_(bound.box),
        order_(order),
        cut_axis_(cut_axis),
        phase_(phase),
        result_(result) {}

  /// `homes` holds the start of each access's buffer.
  void run(std::span<const Place> homes) {
    const size_t loops = order_.loops.size(), padding = loops < 2 ? 2 - loops : 0;
    result_.extents.resize(padding, 1);
    for (const Loop& loop : order_.loops) {
      if (loop.cut_scale != 0) {
        result_.cut_loop = static_cast<int>(result_.extents.size());
        result_.cut_scale = loop.cut_scale;
      }
      result_.extents.push_back(loop.extent);
    }
    for (const Loop& loop : order_.unrolled)
      variant_.unrolled_extents.push_back(static_cast<uint8_t>(loop.extent));

    size_t streams = 0;
    for (int access = 0; access < code_.nest.access_count; ++access) {
      variant_.accesses.push_back({.unrolled_along = unrolled_along(access)});
      streams += variant_.copies(variant_.accesses.back().unrolled_along);
    }
    result_.strides.resize(result_.extents.size() * streams);
    for (int access = 0; access < code_.nest.access_count; ++access) {
      const Layout layout = lay_out(access, homes[access]);
      const size_t first = result_.streams.size();
      add_streams(layout, variant_.accesses[access].unrolled_along, 0, layout.start);
      for (size_t loop = 0; loop < loops; ++loop) {
        uint64_t* row = &result_.strides[(padding + loop) * streams];
        std::fill(row + first, row + result_.streams.size(), layout.strides[loop] * layout.item_bytes);
      }
    }
    if (must_keep_rows_whole_ || code_.keeps_serial_order) result_.columns_per_call = 0;
    result_.function = code_.function(variant_);
  }

 private:
  uint8_t unrolled_along(int access) const {
    uint8_t axes = 0;
    const Kind kind = code_.accesses[access].kind;
    for (size_t index = 0; index < order_.unrolled.size(); ++index) {
      const bool moves = box_.stride(access, order_.unrolled[index].axis) != 0;
      if (moves || kind == Kind::Store || kind == Kind::AddTo || code_.accesses[access].indexed)
        axes |= 1 << index;
    }
    return axes;
  }

  int64_t cut_stride(int access) const { return cut_axis_ == kNoAxis ? 0 : box_.stride(access, cut_axis_); }

  Layout lay_out(int access, const Place& home) {
    const AccessInfo& info = code_.accesses[access];
    Layout layout{home, info.kind == Kind::Position ? 1 : static_cast<uint64_t>(item_size(info.dtype))};
    layout.start.offset += box_.offset(access) * layout.item_bytes;
    if (home.base != Place::kTaskScratch) layout.start.cut_stride = cut_stride(access) * layout.item_bytes;
    for (const Loop& loop : order_.loops) layout.strides.push_back(box_.stride(access, loop.axis));
    for (const Loop& loop : order_.unrolled)
      layout.unrolled.push_back(box_.stride(access, loop.axis) / loop.stride_divisor);

    AccessForm& form = variant_.accesses[access];
    if (layout.strides.empty()) {
      form.walk = info.writes() ? Walk::Adjacent : Walk::Fixed;
    } else if (info.kind == Kind::Load && should_pack(access, layout)) {
      pack(info.dtype, layout);
    }
    if (info.kind == Kind::Reduce) {
      const bool spans_tasks = cut_axis_ != kNoAxis && cut_stride(access) == 0;
      const auto outer_loops =
          std::span(layout.strides.data(), std::max<size_t>(layout.strides.size(), 1) - 1);
      form.accumulates = spans_tasks || std::ranges::find(outer_loops, 0) != outer_loops.end();
      if (is_long_float64_sum(info, layout)) {
        form.accumulates = true;
        limit_columns(kFloat64SumBlock);
      }
      if (form.accumulates) accumulate(access, layout);
    }
    if (!layout.strides.empty()) classify(info, layout, form);
    return layout;
  }

  void classify(const AccessInfo& info, const Layout& layout, AccessForm& form) {
    const size_t loops = layout.strides.size();
    const int64_t by_column = layout.strides[loops - 1], by_row = loops > 1 ? layout.strides[loops - 2] : 0;
    if (by_column == 0) {
      form.walk = by_row == 0 && !info.writes() ? Walk::Fixed : Walk::PerRow;
      must_keep_rows_whole_ |= info.kind == Kind::Reduce && !form.accumulates;
      return;
    }
    form.walk = Walk::Strided;
    if (info.kind == Kind::Position) return;
    if (by_column == 1) form.walk = Walk::Adjacent;
    if (by_column == 2 && layout.item_bytes == 4) {
      const bool fills_gaps =
          !layout.unrolled.empty() && layout.unrolled.back() == 1 && order_.unrolled.back().extent == 2;
      const bool copies = (info.kind == Kind::Load || info.kind == Kind::Store) && !info.indexed;
      form.walk = fills_gaps && copies ? Walk::PairStart : Walk::Alternate;
    }

    // Short calls keep the cache lines that the next row needs again: a transpose's, or an accumulator's.
    const int64_t column_bytes = std::abs(by_column) * static_cast<int64_t>(layout.item_bytes);
    const bool shares_lines =
        by_row != 0 ? std::abs(by_row) < std::abs(by_column) : info.writes() && loops > 1;
    if (!shares_lines) return;
    limit_columns(column_bytes >= 256 ? 64 : column_bytes > 8 ? 256 : 2048);
  }

  void limit_columns(int64_t columns) {
    if (result_.columns_per_call == 0 || columns < result_.columns_per_call)
      result_.columns_per_call = columns;
  }

  bool is_long_float64_sum(const AccessInfo& info, const Layout& layout) const {
    return info.op == ScalarOp::Add && info.dtype == DType::Float64 && !layout.strides.empty() &&
           layout.strides.back() == 0 && order_.loops.back().extent >= 2 * kFloat64SumBlock;
  }

  /// What many points read is not written by this phase, so it may be copied beforehand.
  bool should_pack(int access, const Layout& layout) const {
    const Loop& along = order_.loops.back();
    if (layout.strides.back() == 0 || layout.strides.back() == 1 || along.extent > kLongestPackedRow)
      return false;
    if (code_.accesses[access].indexed || cut_stride(access) != 0 || along.cut_scale != 0) return false;
    double reads = static_cast<double>(phase_.cut.extent) / static_cast<double>(phase_.cut.tasks);
    for (size_t index = 0; index + 1 < order_.loops.size(); ++index) {
      const Loop& loop = order_.loops[index];
      if (layout.strides[index] != 0) return false;
      reads *= static_cast<double>(loop.cut_scale != 0 ? loop.cut_scale : loop.extent);
    }
    return reads >= kReadsThatPayForPacking;
  }

  void pack(DType dtype, Layout& layout) {
    const int64_t length = order_.loops.back().extent, item_bytes = item_size(dtype);
    const int64_t period = (length * item_bytes + 63) / 64 * 64 / item_bytes;
    SmallVector<Place, 16> sources{layout.start};
    for (size_t index = layout.unrolled.size(); index-- > 0;) {
      if (layout.unrolled[index] == 0) continue;
      const size_t inner_copies = sources.size();
      for (size_t copy = inner_copies; copy < inner_copies * order_.unrolled[index].extent; ++copy) {
        sources.push_back(sources[copy - inner_copies]);
        sources.back().offset += layout.unrolled[index] * item_bytes;
      }
      layout.unrolled[index] = static_cast<int64_t>(inner_copies) * period;
    }
    layout.start = {Place::kTaskScratch, phase_.task_scratch_bytes};
    for (const Place& source : sources) {
      const size_t offset = reserve(phase_.task_scratch_bytes, period, dtype);
      result_.packed_rows.push_back({source, layout.strides.back() * item_bytes, length, dtype, offset});
    }
    layout.strides.back() = 1;
  }

  /// Sends a Reduce to scratch that is laid out like its result, but holds only one piece.
  void accumulate(int access, Layout& layout) {
    const AccessInfo& info = code_.accesses[access];
    int64_t results = 1;  // For one step along the cut axis.
    for (size_t index = 0; index < order_.loops.size(); ++index) {
      const Loop& loop = order_.loops[index];
      if (layout.strides[index] != 0) results *= loop.cut_scale != 0 ? loop.cut_scale : loop.extent;
    }
    for (size_t index = 0; index < order_.unrolled.size(); ++index) {
      if (layout.unrolled[index] != 0) results *= order_.unrolled[index].extent;
    }
    Accumulator accumulator{.op = info.op, .dtype = info.dtype, .result = layout.start, .length = results};
    if (const int64_t slice = cut_stride(access); slice != 0) {
      const Cut& cut = phase_.cut;
      const int64_t period = slice * (layout.start.base == Place::kTaskScratch ? cut.piece : cut.extent);
      accumulator.spans_tasks = false;
      accumulator.length = slice;
      accumulator.runs = results / slice;
      accumulator.result_period = period;
      for (Ints* strides : {&layout.strides, &layout.unrolled}) {
        for (int64_t& stride : *strides) stride = stride / period * (slice * cut.piece) + stride % period;
      }
      results *= cut.piece;
    }
    const DType carried = carried_type(info.op, info.dtype);
    accumulator.scratch_offset = reserve(phase_.task_scratch_bytes, results, carried);
    layout.start = {Place::kTaskScratch, accumulator.scratch_offset};
    layout.item_bytes = item_size(carried);
    result_.accumulators.push_back(accumulator);
  }

  void add_streams(const Layout& layout, uint32_t axes, size_t axis, Place place) {
    if (axes >> axis == 0) return result_.streams.push_back(place);
    for (int64_t step = 0; step < (axes >> axis & 1 ? order_.unrolled[axis].extent : 1); ++step) {
      add_streams(layout, axes, axis + 1, place);
      place.offset += layout.unrolled[axis] * layout.item_bytes;
    }
  }

  const NestCode& code_;
  const Box& box_;
  const LoopOrder& order_;
  int cut_axis_;
  Phase& phase_;
  ScheduledStage& result_;
  Variant variant_;
  bool must_keep_rows_whole_ = false;
};

class KernelScheduler {
 public:
  KernelScheduler(const Kernel& kernel, std::span<const NestCode* const> codes, IntSpan parameters,
                  Schedule& schedule)
      : kernel_(kernel), parameters_(parameters), schedule_(schedule) {
    size_t next = 0;
    for (size_t index = 0; index < kernel.stages.size(); ++index) {
      const Stage& stage = kernel.stages[index];
      stages_.push_back({&stage, codes[index], Box(stage.nest, parameters_.data() + next)});
      next += Box::parameter_count(stage.nest);
    }
    ensure(next + kernel.locals.size() + size_t{kernel.counts_scattered} == parameters.size(),
           "a launch has the parameters of its kernel");
  }

  void run(int threads) {
    const BandCut band = stages_.size() > 1 ? cut_band(stages_, threads) : BandCut{};
    Phase together{.stage_count = stages_.size(), .cut = band.cut};
    place_locals(band, together);
    if (band.band_axis == kNoAxis) {
      for (size_t index = 0; index < stages_.size(); ++index) schedule_alone(index, threads);
      return;
    }
    for (size_t index = 0; index < stages_.size(); ++index) {
      const BoundStage& bound = stages_[index];
      const int cut_axis = bound.stage->band[band.band_axis];
      bound.box.extent(cut_axis) = band.cut.piece;
      schedule_stage(index, order_loops(*bound.code, bound.box, cut_axis), cut_axis, together);
    }
    schedule_.phases.push_back(together);
  }

 private:
  void place_locals(const BandCut& band, Phase& together) {
    const int64_t* count = parameters_.end() - kernel_.locals.size();
    for (const DType dtype : kernel_.locals) {
      const auto buffer = static_cast<int32_t>(kernel_.buffer_count + locals_.size());
      if (band.band_axis != kNoAxis && shrink_local(stages_, buffer, *count, band)) {
        const int64_t shrunk = *count / band.cut.extent * band.cut.piece;
        locals_.push_back({Place::kTaskScratch, reserve(together.task_scratch_bytes, shrunk, dtype)});
      } else {
        locals_.push_back({Place::kSharedScratch, reserve(schedule_.shared_scratch_bytes, *count, dtype)});
      }
      ++count;
    }
  }

  Place home_of(int32_t buffer) const {
    return buffer < kernel_.buffer_count ? Place{buffer} : locals_[buffer - kernel_.buffer_count];
  }

  void schedule_alone(size_t index, int threads) {
    const BoundStage& bound = stages_[index];
    Phase phase{.first_stage = index};
    if (bound.box.points() == 0) {
      phase.cut.tasks = 0;
      schedule_identities(index);
    } else {
      LoopOrder order = order_loops(*bound.code, bound.box);
      group_reduced_rows(*bound.code, bound.box, order);
      phase.cut = cut_loops(*bound.code, bound.box, order, threads);
      const Loop* cut = std::ranges::find(order.loops, 1, &Loop::cut_scale);
      schedule_stage(index, order, cut == order.loops.end() ? kNoAxis : cut->axis, phase);
    }
    schedule_.phases.push_back(phase);
  }

  /// Combining no tasks' accumulators gives the identity.
  void schedule_identities(size_t index) {
    const auto& [stage, code, box] = stages_[index];
    for (const LoopStep& step : stage->nest.body) {
      if (step.kind != Kind::Reduce) continue;
      uint64_t results = 1;
      for (int axis = 0; axis < box.rank(); ++axis) results *= step.bits >> axis & 1 ? 1 : box.extent(axis);
      schedule_.stages[index].accumulators.push_back({.op = step.op,
                                                      .dtype = step.dtype,
                                                      .result = home_of(stage->buffers[step.access]),
                                                      .length = static_cast<int64_t>(results)});
    }
  }

  void schedule_stage(size_t index, const LoopOrder& order, int cut_axis, Phase& phase) {
    SmallVector<Place, kMaxLoopAccesses> homes;
    for (const int32_t buffer : stages_[index].stage->buffers) homes.push_back(home_of(buffer));
    StageScheduler(stages_[index], order, cut_axis, phase, schedule_.stages[index]).run(homes);
  }

  const Kernel& kernel_;
  SmallVector<int64_t, 256> parameters_;  // A copy, which cutting the band rewrites.
  Schedule& schedule_;
  SmallVector<BoundStage, 8> stages_;
  SmallVector<Place, 8> locals_;
};

void clear(ScheduledStage& stage) {
  stage.function = nullptr;
  stage.cut_loop = kNoAxis;
  stage.columns_per_call = 0;
  stage.extents.clear();
  stage.streams.clear();
  stage.strides.clear();
  stage.accumulators.clear();
  stage.packed_rows.clear();
}

}  // namespace

void make_schedule(const Kernel& kernel, std::span<const NestCode* const> codes, IntSpan parameters,
                   int threads, Schedule& schedule) {
  schedule.threads = 0;  // Matches no launch, should what follows throw.
  schedule.parameters.clear();
  schedule.parameters.append(parameters);
  schedule.phases.clear();
  schedule.stages.resize(kernel.stages.size());
  for (ScheduledStage& stage : schedule.stages) clear(stage);
  schedule.shared_scratch_bytes = 0;

  KernelScheduler(kernel, codes, parameters, schedule).run(threads);

  size_t task_bytes = 0;
  for (const Phase& phase : schedule.phases)
    task_bytes = std::max(task_bytes, phase.task_scratch_bytes * phase.cut.tasks);
  schedule.scratch_bytes = schedule.shared_scratch_bytes + task_bytes;
  schedule.threads = threads;
}

}  // namespace rushlight::cpu
