// Joins a nest to the kernel that it depends on when they can share a band; see Kernel in loop_ir.h.
#include "compiler/passes/passes.h"

namespace rushlight {
namespace {

constexpr size_t kMostStages = 12;
constexpr int32_t kNoAxis = -1;

/// An access, with the buffer's dimension that each axis of its nest walks, if it walks one exactly.
struct Touch {
  int32_t memory;
  bool writes;
  SmallVector<int32_t, 6> dims;
};

/// An axis walks a dimension if it has its stride and extent, and every dimension further out is walked too:
/// the access is in bounds, so what is left of its address then stays within the dimensions further in.
Touch touch_of(const Schedule& schedule, const Access& access, const Shape& domain, bool writes) {
  const Buffer& buffer = schedule.buffers[access.buffer];
  Touch touch{buffer.memory, writes, SmallVector<int32_t, 6>(domain.size(), kNoAxis)};
  const bool is_dense = !buffer.order.empty();
  for (size_t index = 0; index < buffer.shape.size(); ++index) {
    const auto dim = static_cast<int32_t>(is_dense ? buffer.order[index] : index);
    if (buffer.shape[dim].is_constant(1)) continue;
    size_t axis = 0;
    while (axis < domain.size() &&
           !(touch.dims[axis] == kNoAxis && identical(domain[axis], buffer.shape[dim]) &&
             identical(access.strides[axis], buffer.strides[dim]))) {
      ++axis;
    }
    if (axis == domain.size()) {
      if (!is_dense) std::fill(touch.dims.begin(), touch.dims.end(), kNoAxis);
      break;
    }
    touch.dims[axis] = dim;
  }
  return touch;
}

std::vector<Touch> touches_of(const Schedule& schedule, const Task& task) {
  std::vector<Touch> touches;
  for (const Term* load : task.loads)
    touches.push_back(touch_of(schedule, load->access(), task.domain, false));
  for (const Write& write : task.writes) {
    if (!write.is_dropped) touches.push_back(touch_of(schedule, write.access, task.domain, true));
  }
  return touches;
}

class Grouping {
 public:
  explicit Grouping(const Schedule& schedule)
      : schedule_(schedule),
        touches_(schedule.tasks.size()),
        last_write_(schedule.buffers.size(), -1),
        last_use_(schedule.buffers.size(), -1) {}

  std::vector<Group> run() && {
    for (size_t index = 0; index < schedule_.tasks.size(); ++index) add(static_cast<int32_t>(index));
    return std::move(groups_);
  }

 private:
  bool can_share(const Task& task) const {
    return task.kind == Task::Kind::Nest && !task.is_commit &&
           schedule_.buffers[task.writes[0].access.buffer].inherits == kNoBuffer;
  }

  void add(int32_t index) {
    const Task& task = schedule_.tasks[index];
    const auto memory_of = [&](int32_t buffer) { return schedule_.buffers[buffer].memory; };
    int32_t place = -1;
    task.for_each_read([&](int32_t buffer) { place = std::max(place, last_write_[memory_of(buffer)]); });
    task.for_each_written([&](int32_t buffer) { place = std::max(place, last_use_[memory_of(buffer)]); });
    if (can_share(task)) touches_[index] = touches_of(schedule_, task);

    if (place <= last_check_ || !can_share(task) || !join(index, groups_[place])) {
      place = static_cast<int32_t>(groups_.size());
      std::vector<int32_t> band;
      for (size_t axis = 0; axis < task.domain.size() && can_share(task); ++axis) {
        if (!task.domain[axis].is_constant(1)) band.push_back(static_cast<int32_t>(axis));
      }
      groups_.push_back({{index}, {band}});
      if (task.kind == Task::Kind::Check) last_check_ = place;
    }
    const auto use = [&](int32_t buffer) {
      last_use_[memory_of(buffer)] = std::max(last_use_[memory_of(buffer)], place);
    };
    task.for_each_read(use);
    task.for_each_written(use);
    task.for_each_written([&](int32_t buffer) { last_write_[memory_of(buffer)] = place; });
  }

  /// The axis of task `index` that agrees with band axis `position` in every access where order matters.
  int32_t matching_axis(int32_t index, const Group& group, size_t position) const {
    int32_t agreed = kNoAxis;
    for (size_t stage = 0; stage < group.tasks.size(); ++stage) {
      for (const Touch& theirs : touches_[group.tasks[stage]]) {
        for (const Touch& ours : touches_[index]) {
          if (ours.memory != theirs.memory || !(ours.writes || theirs.writes)) continue;
          const int32_t dim = theirs.dims[group.bands[stage][position]];
          const int32_t* found = std::find(ours.dims.begin(), ours.dims.end(), dim);
          const auto axis = static_cast<int32_t>(found - ours.dims.begin());
          if (dim == kNoAxis || found == ours.dims.end() || (agreed != kNoAxis && axis != agreed))
            return kNoAxis;
          agreed = axis;
        }
      }
    }
    return agreed;
  }

  bool join(int32_t index, Group& group) const {
    if (group.tasks.size() >= kMostStages) return false;
    std::vector<size_t> kept;
    std::vector<int32_t> band;
    const size_t old_rank = group.bands[0].size();
    for (size_t position = 0; position < old_rank; ++position) {
      const int32_t axis = matching_axis(index, group, position);
      if (axis == kNoAxis || std::find(band.begin(), band.end(), axis) != band.end()) continue;
      kept.push_back(position);
      band.push_back(axis);
    }
    if (kept.empty()) return false;
    // A kernel that already works row by row keeps its rows, and a band of just the innermost axis is
    // useless.
    if (kept[0] != 0 && (group.tasks.size() > 1 || kept[0] == old_rank - 1)) return false;

    for (std::vector<int32_t>& axes : group.bands) {
      for (size_t position = 0; position < kept.size(); ++position) axes[position] = axes[kept[position]];
      axes.resize(kept.size());
    }
    group.tasks.push_back(index);
    group.bands.push_back(std::move(band));
    return true;
  }

  const Schedule& schedule_;
  std::vector<Group> groups_;
  std::vector<std::vector<Touch>> touches_;     // For each task.
  std::vector<int32_t> last_write_, last_use_;  // For each memory, a group.
  int32_t last_check_ = -1;
};

}  // namespace

std::vector<Group> group_stages(const Schedule& schedule) { return Grouping(schedule).run(); }

}  // namespace rushlight
