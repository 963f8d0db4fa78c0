#include <numeric>

#include "compiler/passes/passes.h"

namespace rushlight {
namespace {

class Placement {
 public:
  explicit Placement(Schedule& schedule)
      : schedule_(schedule),
        buffers_(schedule.buffers),
        last_read_(buffers_.size(), -1),
        holder_(buffers_.size()),
        is_placed_(buffers_.size()) {
    std::iota(holder_.begin(), holder_.end(), 0);
    for (size_t index = 0; index < schedule.tasks.size(); ++index) {
      const auto read = [&](int32_t buffer) { last_read_[buffer] = static_cast<int32_t>(index); };
      schedule.tasks[index].for_each_read(read);
      schedule.tasks[index].for_each_written([&](int32_t buffer) {
        if (buffers_[buffer].inherits != kNoBuffer) read(buffers_[buffer].inherits);
      });
    }
  }

  void run() {
    std::vector<Task> tasks = std::exchange(schedule_.tasks, {});
    for (size_t index = 0; index < tasks.size(); ++index) {
      tasks[index].for_each_written(
          [&](int32_t buffer) { place(buffer, tasks[index], static_cast<int32_t>(index)); });
      schedule_.tasks.push_back(std::move(tasks[index]));
    }
    for (size_t id = 0; id < buffers_.size(); ++id) {
      const int32_t destination = buffers_[id].destination;
      if (destination == kNoBuffer || buffers_[id].memory == destination) continue;
      schedule_.tasks.push_back(make_copy(schedule_, static_cast<int32_t>(id), destination));
      schedule_.tasks.back().is_commit = true;
    }
  }

 private:
  void place(int32_t id, const Task& task, int32_t index) {
    if (is_placed_[id]) return;
    is_placed_[id] = true;
    Buffer& buffer = buffers_[id];
    const int32_t old = buffer.inherits != kNoBuffer      ? buffer.inherits
                        : buffer.destination != kNoBuffer ? holder_[buffer.destination]
                                                          : kNoBuffer;
    if (old == kNoBuffer) return;
    if (can_take_over(id, old, task, index)) {
      buffer.memory = buffers_[old].memory;
      holder_[buffer.memory] = id;
    } else if (buffer.inherits != kNoBuffer) {
      schedule_.tasks.push_back(make_copy(schedule_, old, id));
    }
  }

  bool can_take_over(int32_t id, int32_t old, const Task& task, int32_t index) const {
    const Buffer &next = buffers_[id], &previous = buffers_[old];
    if (previous.output != kNoBuffer || previous.destination != kNoBuffer || last_read_[old] > index)
      return false;
    const int32_t input = buffers_[previous.memory].input;
    if (input != kNoBuffer &&
        (next.output != kNoBuffer || (next.destination != kNoBuffer && next.destination != input))) {
      return false;
    }
    if (last_read_[old] < index) return true;
    if (task.kind != Task::Kind::Nest) return false;

    // The task itself reads the old contents: each point may read only the element that it overwrites.
    const auto write = std::find_if(task.writes.begin(), task.writes.end(),
                                    [&](const Write& candidate) { return candidate.access.buffer == id; });
    const bool is_only_write = write->is_whole || next.inherits != kNoBuffer;
    const Access own{old, write->access.offset, write->access.strides};
    return std::all_of(task.loads.begin(), task.loads.end(), [&](const Term* load) {
      return load->buffer != old || (is_only_write && write->kind == LoopStep::Kind::Store &&
                                     !write->displacement && load->is_plain_load() && load->is_at(own));
    });
  }

  Schedule& schedule_;
  std::vector<Buffer>& buffers_;
  std::vector<int32_t> last_read_;  // For each buffer.
  std::vector<int32_t> holder_;     // For each memory, the buffer that it holds now.
  std::vector<bool> is_placed_;
};

}  // namespace

Schedule place_writes(Schedule schedule) {
  Placement(schedule).run();
  return schedule;
}

}  // namespace rushlight
