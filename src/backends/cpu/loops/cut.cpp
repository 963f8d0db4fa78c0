#include "backends/cpu/loops/cut.h"

namespace rushlight::cpu {
namespace {

using Kind = LoopStep::Kind;

/// Less work than this does not pay for a barrier and for moving data between cores.
constexpr double kCyclesPerTask = 12'000;
/// From this much for each thread, spare tasks let the others help a thread that is held up.
constexpr double kCyclesForSpareTasks = 1'000'000;
/// A cut keeps runs of this many adjacent elements whole, for the sake of vectors and cache lines.
constexpr int64_t kShortestRun = 64;
// These keep a piece in the first-level cache, or close to it.
constexpr double kPointsPerPiece = 4096;
constexpr int64_t kAccumulatorsPerPiece = 2048;
// A piece that is scattered in short runs grows, within the second-level cache, until prefetching works.
constexpr double kRunForPrefetch = 2048;
constexpr double kMostPointsPerPiece = 65536;
constexpr double kWellBalanced = 0.85;

int64_t task_count(double cycles, int threads) {
  if (threads > 1 && cycles >= kCyclesForSpareTasks * threads) return 4 * int64_t{threads};
  return static_cast<int64_t>(std::clamp<double>(cycles / kCyclesPerTask, 1, threads));
}

/// The share of the time for which threads would be busy.
double balance(const Cut& cut, int threads) {
  const int64_t workers = std::min<int64_t>(cut.tasks, threads), longest = (cut.granules() - 1) / workers + 1;
  return static_cast<double>(cut.extent) /
         static_cast<double>(std::min(longest * cut.granule, cut.extent) * workers);
}

/// Caps the tasks at the granules, and makes pieces of about the given length.
Cut finished(Cut cut, int64_t piece) {
  cut.tasks = std::min(cut.tasks, cut.granules());
  const int64_t share = (cut.granules() - 1) / cut.tasks + 1;
  cut.piece = std::min(std::clamp<int64_t>(piece / cut.granule, 1, share) * cut.granule, cut.extent);
  return cut;
}

struct ReduceShape {
  int access;
  int64_t results;
  bool accumulates;
};

SmallVector<ReduceShape, 8> reduce_shapes(const NestCode& code, const Box& box, const LoopOrder& order) {
  SmallVector<ReduceShape, 8> shapes;
  for (int access = 0; access < code.nest.access_count; ++access) {
    if (code.accesses[access].kind != Kind::Reduce) continue;
    ReduceShape shape{access, 1, false};
    for (int axis = 0; axis < box.rank(); ++axis)
      shape.results *= box.stride(access, axis) != 0 ? box.extent(axis) : 1;
    for (size_t index = 0; index + 1 < order.loops.size(); ++index) {
      shape.accumulates |= box.stride(access, order.loops[index].axis) == 0;
    }
    shapes.push_back(shape);
  }
  return shapes;
}

void merge_band_axes(std::span<const BoundStage> stages) {
  const auto extent = [](const BoundStage& bound, size_t axis) -> int64_t& {
    return bound.box.extent(bound.stage->band[axis]);
  };
  const size_t length = stages[0].stage->band.size();
  for (size_t inner = length; inner-- > 0;) {
    for (size_t outer = length; outer-- > 0;) {
      if (outer == inner || extent(stages[0], outer) == 1 || extent(stages[0], inner) == 1) continue;
      const auto joins = [&](const BoundStage& bound) {
        return continues(*bound.code, bound.box, bound.stage->band[outer], bound.stage->band[inner],
                         extent(bound, inner));
      };
      if (!std::ranges::all_of(stages, joins)) continue;
      for (const BoundStage& bound : stages) extent(bound, inner) *= std::exchange(extent(bound, outer), 1);
      outer = length;
    }
  }
}

/// How many points lie closer together in memory than neighbours along `axis`.
int64_t run_inside(const BoundStage& bound, int axis) {
  const int64_t spread = spread_of(*bound.code, bound.box, axis);
  int64_t run = 1;
  for (int other = 0; other < bound.box.rank(); ++other) {
    if (bound.box.extent(other) > 1 && spread_of(*bound.code, bound.box, other) < spread)
      run *= bound.box.extent(other);
  }
  return run;
}

/// Calls `visit(box, access, cut_axis, info)` for each access to a buffer.
template <class Visit>
void for_each_access(std::span<const BoundStage> stages, int32_t buffer, int band_axis, const Visit& visit) {
  for (const auto& [stage, code, box] : stages) {
    for (int access = 0; access < stage->nest.access_count; ++access) {
      if (stage->buffers[access] == buffer)
        visit(box, access, stage->band[band_axis], code->accesses[access]);
    }
  }
}

}  // namespace

Cut cut_loops(const NestCode& code, const Box& box, LoopOrder& order, int threads) {
  const double points = box.points();
  const int64_t tasks = task_count(points * order.cycles_per_point, threads);
  if (tasks == 1 && points <= kAccumulatorsPerPiece) return {};
  const auto reduces = reduce_shapes(code, box, order);
  int64_t accumulators = 0;
  for (const ReduceShape& reduce : reduces) accumulators += reduce.accumulates ? reduce.results : 0;
  if (tasks == 1 && accumulators <= kAccumulatorsPerPiece) return {};

  Loop* chosen = nullptr;
  Cut best;
  for (Loop& loop : order.loops) {
    // Cutting a reduced loop gives each task a copy of all results.
    const auto copies_too_much = [&](const ReduceShape& reduce) {
      const double copied =
          static_cast<double>(reduce.results) * static_cast<double>(std::max<int64_t>(tasks, 2));
      return box.stride(reduce.access, loop.axis) == 0 && reduce.results > kShortestRun &&
             16 * copied > points;
    };
    if (loop.serial || std::ranges::any_of(reduces, copies_too_much)) continue;
    const Cut cut{
        .extent = loop.extent, .granule = &loop == &order.loops.back() ? kShortestRun : 1, .tasks = tasks};
    if (chosen && balance(cut, threads) <= balance(best, threads)) continue;
    chosen = &loop;
    best = cut;
    if (balance(best, threads) >= kWellBalanced) break;
  }
  if (!chosen || best.granules() == 1) return {};
  chosen->cut_scale = 1;

  int64_t per_step = 0;
  for (const ReduceShape& reduce : reduces) {
    if (reduce.accumulates && box.stride(reduce.access, chosen->axis) != 0)
      per_step += reduce.results / best.extent;
  }
  return finished(best, per_step == 0 ? best.granules() * best.granule : kAccumulatorsPerPiece / per_step);
}

BandCut cut_band(std::span<const BoundStage> stages, int threads) {
  const BoundStage* largest = nullptr;
  double points = 0, cycles = 0;
  for (const BoundStage& bound : stages) {
    const double own = bound.box.points();
    if (own == 0) return {};
    cycles += own * least_cycles_per_point(*bound.code);
    if (own <= points) continue;
    points = own;
    largest = &bound;
  }
  const int64_t tasks = task_count(cycles, threads);
  if (tasks == 1 && points <= 2 * kPointsPerPiece) return {};
  merge_band_axes(stages);

  // The outermost axis wins among those that balance the threads and give small enough pieces.
  BandCut best;
  std::pair<double, int64_t> best_merit;
  for (int band_axis = 0; band_axis < std::ssize(largest->stage->band); ++band_axis) {
    const int axis = largest->stage->band[band_axis];
    const int64_t run = run_inside(*largest, axis);
    const int64_t granule = run >= kShortestRun ? 1 : run > 1 ? kShortestRun / 2 : 2 * kShortestRun;
    const Cut cut{.extent = largest->box.extent(axis), .granule = granule, .tasks = tasks};
    if (cut.granules() == 1 || balance(cut, threads) < 0.6) continue;
    const double points_per_step = points / static_cast<double>(cut.extent);
    const double smallness =
        std::min(1.0, kMostPointsPerPiece / (points_per_step * static_cast<double>(granule)));
    const std::pair merit(std::min(balance(cut, threads), kWellBalanced) * smallness, run);
    if (merit <= best_merit) continue;
    best_merit = merit;
    const double streaming =
        std::min(kRunForPrefetch / static_cast<double>(run), kMostPointsPerPiece / points_per_step);
    best = {finished(cut, static_cast<int64_t>(std::max(kPointsPerPiece / points_per_step, streaming))),
            band_axis};
  }
  return best;
}

bool shrink_local(std::span<const BoundStage> stages, int32_t buffer, int64_t count, const BandCut& band) {
  // The local must be [outer, cut, slice], with every other axis wholly in the first or the last part.
  const int64_t extent = band.cut.extent;
  int64_t slice = 0;
  bool separable = true;
  for_each_access(stages, buffer, band.band_axis,
                  [&](const Box& box, int access, int cut_axis, const AccessInfo& info) {
                    if (slice == 0) slice = box.stride(access, cut_axis);
                    separable &= slice > 0 && slice == box.stride(access, cut_axis) && !info.indexed;
                    if (!separable) return;
                    const int64_t period = slice * extent;
                    int64_t last_in_slice = box.offset(access) % period;
                    for (int axis = 0; axis < box.rank(); ++axis) {
                      const int64_t stride = box.stride(access, axis);
                      if (axis == cut_axis || box.extent(axis) == 1) continue;
                      separable &= stride >= 0;
                      last_in_slice += stride % period * (box.extent(axis) - 1);
                    }
                    separable &= last_in_slice < slice && count % period == 0;
                  });
  if (!separable) return false;

  for_each_access(stages, buffer, band.band_axis, [&](const Box& box, int access, int, const AccessInfo&) {
    const auto shrink = [&](int64_t& distance) {
      distance = distance / (slice * extent) * (slice * band.cut.piece) + distance % (slice * extent);
    };
    shrink(box.offset(access));
    for (int axis = 0; axis < box.rank(); ++axis) shrink(box.stride(access, axis));
  });
  return true;
}

}  // namespace rushlight::cpu
