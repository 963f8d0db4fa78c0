#include "compiler/passes/passes.h"

namespace rushlight {
namespace {

using Kind = LoopStep::Kind;

class Emitter {
 public:
  Emitter(const Program& program, const Schedule& schedule, const MemoryPlan& memory, const SizeEnv& sizes)
      : schedule_(schedule), memory_(memory), sizes_(sizes), last_write_(schedule.buffers.size(), -1) {
    plan_.input_count = program.inputs.size();
    plan_.output_launches.resize(program.outputs.size(), -1);
  }

  Plan run(const std::vector<Group>& groups) && {
    for (const Size bytes : memory_.arena_bytes) plan_.arena_bytes.push_back(sizes_.slot_of(bytes));
    for (const Group& group : groups) {
      const Task& first = schedule_.tasks[group.tasks[0]];
      Launch launch = first.kind == Task::Kind::Nest ? kernel_launch(group) : other_launch(first);
      if (first.is_commit) launch.commits = last_write_[first.loads[0]->buffer];
      const auto index = static_cast<int32_t>(plan_.launches.size());
      for (const int32_t task : group.tasks) {
        schedule_.tasks[task].for_each_written([&](int32_t buffer) {
          last_write_[buffer] = index;
          const int32_t output = schedule_.buffers[buffer].output;
          if (output != kNoBuffer) plan_.output_launches[output] = index;
        });
      }
      plan_.launches.push_back(std::move(launch));
    }
    plan_.sizes = std::move(sizes_).finish();
    return std::move(plan_);
  }

 private:
  const Home& home_of(int32_t buffer) const { return memory_.homes[schedule_.buffers[buffer].memory]; }

  int32_t plan_buffer(int32_t buffer) const {
    const Home& home = home_of(buffer);
    const size_t first = home.kind == Home::Kind::Input    ? 0
                         : home.kind == Home::Kind::Output ? plan_.input_count
                                                           : plan_.input_count + plan_.output_launches.size();
    return static_cast<int32_t>(first) + home.index;
  }

  void add_parameters(Launch& launch, ShapeSpan sizes) {
    for (const Size size : sizes) launch.parameters.push_back(sizes_.slot_of(size));
  }

  Launch other_launch(const Task& task) {
    Launch launch;
    if (task.kind == Task::Kind::Check) {
      const DType witness = schedule_.buffers[task.inputs[1].access.buffer].dtype;
      launch.work =
          DataCheck{std::string(task.message->origin), task.message->format, task.message->kind, witness};
      for (const Operand& input : task.inputs) launch.buffers.push_back(plan_buffer(input.access.buffer));
    } else {
      RoutineCall call{std::string(task.routine), {}, task.inputs.size(), task.goes_through_host};
      for (const auto* operands : {&task.inputs, &task.outputs}) {
        for (const auto& [access, shape] : *operands) {
          call.operands.push_back(
              {schedule_.buffers[access.buffer].dtype, static_cast<int32_t>(shape.size())});
          launch.buffers.push_back(plan_buffer(access.buffer));
          launch.parameters.push_back(sizes_.slot_of(access.offset));
          add_parameters(launch, shape);
          add_parameters(launch, access.strides);
        }
      }
      launch.work = std::move(call);
    }
    add_parameters(launch, task.attributes);
    return launch;
  }

  Launch kernel_launch(const Group& group) {
    Launch launch;
    Kernel kernel;
    for (size_t index = 0; index < group.tasks.size(); ++index) {
      kernel.stages.push_back(stage_of(schedule_.tasks[group.tasks[index]], launch));
      if (group.tasks.size() > 1) kernel.stages.back().band = group.bands[index];
    }

    // Stages name the schedule's buffers so far. Locals are numbered after all the others.
    Shape local_counts;
    for (const bool numbering_locals : {false, true}) {
      kernel.buffer_count = static_cast<int32_t>(launch.buffers.size());
      for (Stage& stage : kernel.stages) {
        for (int32_t& buffer : stage.buffers) {
          if (buffer == kNoBuffer) continue;
          const Home& home = home_of(buffer);
          if (home.kind != Home::Kind::Local) {
            const auto found = std::find(launch.buffers.begin(), launch.buffers.end(), plan_buffer(buffer));
            if (numbering_locals) {
              buffer = static_cast<int32_t>(found - launch.buffers.begin());
            } else if (found == launch.buffers.end()) {
              launch.buffers.push_back(plan_buffer(buffer));
            }
          } else if (numbering_locals) {
            kernel.locals.resize(std::max<size_t>(kernel.locals.size(), home.index + 1));
            local_counts.resize(kernel.locals.size());
            kernel.locals[home.index] = schedule_.buffers[buffer].dtype;
            local_counts[home.index] = schedule_.buffers[buffer].element_count;
            buffer = kernel.buffer_count + home.index;
          }
        }
      }
    }
    add_parameters(launch, local_counts);
    const Task& first = schedule_.tasks[group.tasks[0]];
    kernel.counts_scattered = first.serial_axes != 0 && first.writes.size() == 1 &&
                              first.writes[0].kind == Kind::Store && group.tasks.size() == 1;
    if (kernel.counts_scattered)
      add_parameters(launch, Shape{schedule_.buffers[first.writes[0].access.buffer].element_count});
    launch.work = std::move(kernel);
    return launch;
  }

  Stage stage_of(const Task& task, Launch& launch) {
    Stage stage{.nest = {.rank = static_cast<int32_t>(task.domain.size()), .serial_axes = task.serial_axes}};
    std::vector<LoopStep>& body = stage.nest.body;
    add_parameters(launch, task.domain);
    const auto add_access = [&](int32_t buffer, Size offset, ShapeSpan strides) {
      stage.buffers.push_back(buffer);
      launch.parameters.push_back(sizes_.slot_of(offset));
      add_parameters(launch, strides);
      return stage.nest.access_count++;
    };

    Terms terms;
    std::vector<int32_t> steps;
    const auto step_of = [&](const Term* term) {
      return term ? steps[std::find(terms.begin(), terms.end(), term) - terms.begin()] : LoopStep::kNone;
    };
    for (const Write& write : task.writes) {
      collect_terms(write.value, terms);
      collect_terms(write.displacement, terms);
    }
    for (const Term* term : terms) {
      const auto source = std::find_if(task.writes.begin(), task.writes.end(), [&](const Write& write) {
        return write.access.buffer == term->buffer;
      });
      if (source != task.writes.end()) {
        steps.push_back(step_of(source->value));
        continue;
      }
      const auto& [a, b, c] = term->operands;
      steps.push_back(static_cast<int32_t>(body.size()));
      body.push_back(
          {term->kind,
           term->op,
           term->dtype,
           {step_of(a), step_of(b), step_of(c)},
           term->has_access() ? add_access(term->buffer, term->offset, term->strides) : LoopStep::kNone,
           term->bits});
    }
    for (const Write& write : task.writes) {
      if (write.is_dropped) continue;
      body.push_back({write.kind,
                      write.op,
                      write.value->dtype,
                      {step_of(write.value), step_of(write.displacement), LoopStep::kNone},
                      add_access(write.access.buffer, write.access.offset, write.access.strides),
                      write.axes});
    }
    return stage;
  }

  const Schedule& schedule_;
  const MemoryPlan& memory_;
  SizeProgramBuilder sizes_;
  std::vector<int32_t> last_write_;  // For each buffer, a launch.
  Plan plan_;
};

}  // namespace

Plan emit_plan(const Program& program, const Schedule& schedule, const std::vector<Group>& groups,
               const MemoryPlan& memory, const SizeEnv& sizes) {
  return Emitter(program, schedule, memory, sizes).run(groups);
}

}  // namespace rushlight
