#include "backends/cpu/loops/loop_order.h"

#include <bit>

namespace rushlight::cpu {
namespace {

using Kind = LoopStep::Kind;
using Loops = decltype(LoopOrder::loops);

constexpr int kMaxUnrolledPoints = 16;
constexpr size_t kMaxUnrolledSteps = 800;
/// A call should cover this many points, to pay for the walk between calls.
constexpr int64_t kPointsPerCall = 256;
/// The cycles for one element of an access, if it comes from the second-level cache.
constexpr double kAdjacentCycles = 0.25;

class Orderer {
 public:
  Orderer(const NestCode& code, const Box& box)
      : code_(code), box_(box), access_count_(code.nest.access_count) {}

  LoopOrder run(int cut_axis) && {
    for (int axis = 0; axis < box_.rank(); ++axis) {
      if (box_.extent(axis) == 1) continue;
      const bool serial = code_.nest.serial_axes >> axis & 1;
      loops_.push_back({axis, serial, box_.extent(axis), spread_of(code_, box_, axis), axis == cut_axis});
    }
    if (loops_.empty()) return {};
    collapse();
    sort();
    choose_vector_loop();
    unroll_short_loops();
    lengthen_calls();
    return std::move(order_);
  }

 private:
  bool is_ordered(const Loop& loop) const { return loop.serial && code_.keeps_serial_order; }

  size_t next_ordered(size_t index) const {
    while (++index < loops_.size() && !is_ordered(loops_[index])) {
    }
    return index;
  }

  bool may_join(size_t outer, size_t inner) const {
    const Loop &a = loops_[outer], &b = loops_[inner];
    if (outer == inner || a.serial != b.serial || b.cut_scale != 0) return false;
    return (!is_ordered(a) || next_ordered(outer) == inner) &&
           continues(code_, box_, a.axis, b.axis, b.extent);
  }

  void collapse() {
    for (size_t inner = loops_.size(); inner-- > 0;) {
      for (size_t outer = loops_.size(); outer-- > 0;) {
        if (!may_join(outer, inner)) continue;
        loops_[inner].cut_scale = loops_[outer].cut_scale * loops_[inner].extent;
        loops_[inner].extent *= loops_[outer].extent;
        loops_.erase(&loops_[outer]);
        inner -= outer < inner;
        outer = loops_.size();
      }
    }
  }

  /// By falling spread, but no ordered loop passes another.
  void sort() {
    for (size_t next = 1; next < loops_.size(); ++next) {
      for (size_t at = next; at > 0 && loops_[at - 1].spread < loops_[at].spread; --at) {
        if (is_ordered(loops_[at - 1]) && is_ordered(loops_[at])) break;
        std::swap(loops_[at - 1], loops_[at]);
      }
    }
  }

  /// A rough model, which only has to rank loops and to tell whether threads pay.
  double cycles_per_point(const Loop& along) const {
    uint64_t moving = 0;
    for (int access = 0; access < access_count_; ++access) {
      moving |= uint64_t{box_.stride(access, along.axis) != 0} << access;
    }
    double per_row = 3 + access_count_ / 2.0, per_vector = code_.cost, per_element = 0;
    const double lanes = code_.target.lanes;
    for (int access = 0; access < access_count_; ++access) {
      const AccessInfo& info = code_.accesses[access];
      const int64_t stride = box_.stride(access, along.axis);
      if (info.kind == Kind::Position) continue;
      if (info.index_sources & moving) {
        per_element += 3;
      } else if (stride == 0) {
        per_row += info.kind == Kind::Reduce ? 12 : 0;
        per_element += info.kind == Kind::Store || info.kind == Kind::AddTo ? 3 : 0;
      } else if (stride == 1 || (stride == 2 && item_size(info.dtype) == 4)) {
        per_vector += kAdjacentCycles * lanes * static_cast<double>(stride);
      } else {
        per_element += (info.writes() ? 1.5 : 1) * (stride > -16 && stride < 16 ? 1 : 2);
      }
    }
    const auto extent = static_cast<double>(along.extent);
    const double vectors = std::ceil(extent / code_.target.lanes);
    return per_element + (per_row + per_vector * vectors) / extent;
  }

  void choose_vector_loop() {
    size_t best = loops_.size();
    for (size_t index = loops_.size(); index-- > 0;) {
      if (is_ordered(loops_[index]) && next_ordered(index) < loops_.size()) continue;
      const double cycles = cycles_per_point(loops_[index]);
      // The model ignores caches, so an outer loop has to be clearly better.
      if (best < loops_.size() && cycles > 0.8 * order_.cycles_per_point) continue;
      best = index;
      order_.cycles_per_point = cycles;
    }
    std::rotate(&loops_[best], &loops_[best] + 1, loops_.end());
  }

  bool is_short(const Loop& loop) const {
    return loop.extent <= kMaxUnrolledExtent && loop.cut_scale == 0 && !is_ordered(loop);
  }

  /// Whether unrolling this and other short loops would let a Reduce finish within a row.
  bool finishes_a_reduce(const Loop& loop) const {
    for (int access = 0; access < access_count_; ++access) {
      if (code_.accesses[access].kind != Kind::Reduce || box_.stride(access, loop.axis) != 0) continue;
      const auto no_obstacle = [&](const Loop& other) {
        return is_short(other) || box_.stride(access, other.axis) != 0;
      };
      if (std::all_of(loops_.begin(), loops_.end() - 1, no_obstacle)) return true;
    }
    return false;
  }

  void unroll_short_loops() {
    int64_t points = 1;
    for (size_t index = loops_.size() - 1; index-- > 0;) {
      const Loop loop = loops_[index], along = loops_.back();
      const int64_t copies = points * loop.extent;
      if (!is_short(loop) || copies > kMaxUnrolledPoints) continue;
      if (copies * access_count_ > kMaxStreams || copies * code_.nest.body.size() > kMaxUnrolledSteps)
        continue;
      const bool shortens_calls =
          index > 0 && index + 2 == loops_.size() && copies * along.extent < kPointsPerCall &&
          !std::all_of(loops_.begin(), &loops_[index], [&](const Loop& outer) { return is_short(outer); });
      if (loop.spread >= along.spread && !shortens_calls && !finishes_a_reduce(loop)) continue;
      points = copies;
      order_.unrolled.insert(order_.unrolled.begin(), loop);
      loops_.erase(&loops_[index]);
    }
  }

  /// A call covers the last two loops. If that is very little, the longest other loop gives the rows.
  void lengthen_calls() {
    if (loops_.size() < 3 || code_.keeps_serial_order) return;
    Loop* rows = loops_.end() - 2;
    if (rows->extent * loops_.back().extent >= kPointsPerCall / 4) return;
    Loop* longest = std::ranges::max_element(loops_.begin(), rows + 1, {}, &Loop::extent);
    std::rotate(longest, longest + 1, rows + 1);
  }

  const NestCode& code_;
  const Box& box_;
  int access_count_;
  LoopOrder order_;
  Loops& loops_ = order_.loops;
};

}  // namespace

int64_t spread_of(const NestCode& code, const Box& box, int axis) {
  int64_t spread = 0;
  for (int access = 0; access < code.nest.access_count; ++access) {
    if (code.accesses[access].kind != Kind::Position) spread += std::abs(box.stride(access, axis));
  }
  return spread;
}

bool continues(const NestCode& code, const Box& box, int outer, int inner, int64_t inner_extent) {
  for (int access = 0; access < code.nest.access_count; ++access) {
    // A Position's numbers may wrap.
    const uint64_t end =
        static_cast<uint64_t>(box.stride(access, inner)) * static_cast<uint64_t>(inner_extent);
    if (static_cast<uint64_t>(box.stride(access, outer)) != end) return false;
  }
  return true;
}

double least_cycles_per_point(const NestCode& code) {
  return static_cast<double>(code.cost) / code.target.lanes + kAdjacentCycles * code.nest.access_count;
}

LoopOrder order_loops(const NestCode& code, const Box& box, int cut_axis) {
  return Orderer(code, box).run(cut_axis);
}

void group_reduced_rows(const NestCode& code, const Box& box, LoopOrder& order) {
  constexpr int kGroup = kMaxUnrolledExtent;
  constexpr size_t kLightBody = 12;
  if (order.loops.size() < 2 || !order.unrolled.empty() || code.nest.body.size() > kLightBody) return;
  Loop& rows = order.loops[order.loops.size() - 2];
  if (rows.serial || rows.extent % kGroup != 0 || rows.extent == kGroup) return;
  for (int access = 0; access < code.nest.access_count; ++access) {
    const Kind kind = code.accesses[access].kind;
    const bool across_rows =
        box.stride(access, rows.axis) == 0 && box.stride(access, order.loops.back().axis) != 0;
    if (kind != Kind::Load && !(kind == Kind::Reduce && across_rows)) return;
  }
  for (int access = 0; access < code.nest.access_count; ++access) box.stride(access, rows.axis) *= kGroup;
  rows.extent /= kGroup;
  order.unrolled.push_back({.axis = rows.axis, .extent = kGroup, .stride_divisor = kGroup});
}

}  // namespace rushlight::cpu
