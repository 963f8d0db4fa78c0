#include "compiler/passes/passes.h"

namespace rushlight {
namespace {

// Beyond these a loop runs out of registers and prefetch streams, and gains nothing more.
constexpr size_t kMostFusedAccesses = 24;
constexpr int32_t kMostFusedSteps = 600;
// How far back a nest looks for another that merely reads the same data.
constexpr int32_t kSiblingDistance = 16;

class NestFusion {
 public:
  explicit NestFusion(Schedule& schedule)
      : schedule_(schedule),
        writer_(schedule.buffers.size(), -1),
        last_reader_(schedule.buffers.size(), -1),
        readers_left_(schedule.buffers.size()) {
    for (const Task& task : schedule.tasks)
      task.for_each_read([&](int32_t buffer) { ++readers_left_[buffer]; });
    for (size_t id = 0; id < schedule.buffers.size(); ++id) {
      const Buffer& buffer = schedule.buffers[id];
      if (buffer.output != kNoBuffer || buffer.destination != kNoBuffer) ++readers_left_[id];
      if (buffer.inherits != kNoBuffer) ++readers_left_[buffer.inherits];
    }
  }

  void run() {
    std::vector<Task> tasks = std::exchange(schedule_.tasks, {});
    for (Task& task : tasks) {
      int32_t place = is_free_nest(task) ? find_host(task) : -1;
      if (place >= 0) {
        merge(task, place);
      } else {
        place = static_cast<int32_t>(schedule_.tasks.size());
        totals_.push_back(totals_of(task));
        schedule_.tasks.push_back(task);
        if (task.kind == Task::Kind::Check) last_check_ = place;
      }
      task.for_each_read(
          [&](int32_t buffer) { last_reader_[buffer] = std::max(last_reader_[buffer], place); });
      task.for_each_written([&](int32_t buffer) { writer_[buffer] = std::max(writer_[buffer], place); });
    }
  }

 private:
  struct Totals {
    int32_t steps = 0;
    size_t positions = 0;
  };

  static Totals totals_of(const Task& task) {
    Terms terms;
    for (const Write& write : task.writes) collect_terms(write.value, terms);
    const auto is_position = [](const Term* term) { return term->kind == LoopStep::Kind::Position; };
    return {static_cast<int32_t>(terms.size()),
            static_cast<size_t>(std::count_if(terms.begin(), terms.end(), is_position))};
  }

  /// A partial write stays alone, so that it can be done in place.
  bool is_free_nest(const Task& task) const {
    return task.kind == Task::Kind::Nest &&
           schedule_.buffers[task.writes[0].access.buffer].inherits == kNoBuffer;
  }

  /// The nest that last wrote what `task` reads, or else a later one that reads the same.
  int32_t find_host(const Task& task) const {
    int32_t producer = -1;
    task.for_each_read([&](int32_t buffer) { producer = std::max(producer, writer_[buffer]); });
    if (producer > last_check_ && can_merge(task, producer)) return producer;
    const int32_t earliest =
        std::max({producer, last_check_, static_cast<int32_t>(totals_.size()) - kSiblingDistance});
    for (const Term* load : task.loads) {
      const int32_t sibling = last_reader_[load->buffer];
      if (!load->varies || sibling <= earliest) continue;
      const Terms& theirs = schedule_.tasks[sibling].loads;
      if (std::find(theirs.begin(), theirs.end(), load) != theirs.end() && can_merge(task, sibling))
        return sibling;
    }
    return -1;
  }

  static const Write* forwarded_write(const Task& host, const Term* load) {
    const auto found = std::find_if(host.writes.begin(), host.writes.end(), [&](const Write& write) {
      return write.is_whole && load->is_plain_load() && load->is_at(write.access);
    });
    return found == host.writes.end() ? nullptr : &*found;
  }

  bool can_merge(const Task& task, int32_t place) const {
    const Task& host = schedule_.tasks[place];
    if (!is_free_nest(host) || !identical(host.domain, task.domain)) return false;
    const Totals added = totals_of(task);
    size_t accesses = host.loads.size() + task.writes.size() + totals_[place].positions + added.positions;
    host.for_each_written([&](int32_t) { ++accesses; });
    for (const Term* load : task.loads) {
      if (writer_[load->buffer] != place) {
        accesses += std::find(host.loads.begin(), host.loads.end(), load) == host.loads.end() ? 1 : 0;
      } else if (!forwarded_write(host, load)) {
        return false;
      }
    }
    return accesses <= kMostFusedAccesses && totals_[place].steps + added.steps <= kMostFusedSteps;
  }

  void merge(const Task& task, int32_t place) {
    Task& host = schedule_.tasks[place];
    for (const Term* load : task.loads) {
      if (const Write* write = forwarded_write(host, load)) {
        host.writes[write - host.writes.data()].is_dropped = --readers_left_[load->buffer] == 0;
      } else if (std::find(host.loads.begin(), host.loads.end(), load) == host.loads.end()) {
        host.loads.push_back(load);
      }
    }
    host.writes.insert(host.writes.end(), task.writes.begin(), task.writes.end());
    const Totals added = totals_of(task);
    totals_[place].steps += added.steps;
    totals_[place].positions += added.positions;
  }

  Schedule& schedule_;
  std::vector<int32_t> writer_, last_reader_, readers_left_;  // For each buffer.
  std::vector<Totals> totals_;                                // For each task kept.
  int32_t last_check_ = -1;
};

}  // namespace

Schedule fuse_nests(Schedule schedule) {
  NestFusion(schedule).run();
  return schedule;
}

}  // namespace rushlight
