#include "backends/xla/planning.h"

#include "backends/xla/client.h"
#include "backends/xla/lowering.h"

namespace rushlight::xla {
namespace {

constexpr int32_t kNowhere = -1;

/// The function of one launch, whose operands are flat buffers and vectors of numbers.
class Entry {
 public:
  struct Operand {
    int32_t buffer;
    Role role;
    DType dtype;
    Size count;
    Ssa argument, result;
  };

  /// A vector's length is part of its type, but is known only once all has been written.
  Entry(int64_t integer_count, int64_t real_count)
      : integer_vector_(writer.new_value(DType::Int64, {integer_count})),
        real_vector_(writer.new_value(DType::Float64, {real_count})) {
    writer.size_value = [this](Size size) {
      const auto [place, is_new] = size_places_.try_emplace(size.expr(), std::ssize(sizes));
      if (is_new) sizes.push_back(size);
      // From the end, since the numbers that come first are not all known yet.
      return element(integer_vector_, integer_vector_.shape[0].hint() - 1 - place->second);
    };
    writer.hidden_zero = [this] {
      const Ssa sign = writer.convert(writer.size_value(INT32_MIN), DType::Int32);
      return compute(writer, ScalarOp::Bitcast, DType::Float32, {sign});
    };
  }

  int64_t integer_count() const { return integer_numbers_ + std::ssize(sizes); }
  int64_t real_count() const { return real_numbers_; }
  bool is_well_typed() const {
    return integer_vector_.shape[0].is_constant(integer_count()) &&
           real_vector_.shape[0].is_constant(real_count());
  }

  Ssa number(int32_t buffer, DType dtype) {
    operands.push_back({buffer, Role::Number, dtype, 1});
    if (dtype == DType::Float64) return element(real_vector_, real_numbers_++);
    return compute(writer, ScalarOp::Cast, dtype, {element(integer_vector_, integer_numbers_++)});
  }

  Ssa read(int32_t buffer, DType dtype, Size count) {
    const auto [place, is_new] = operand_places_.try_emplace(buffer, operands.size());
    if (is_new)
      operands.push_back({buffer, Role::Read, dtype, count, writer.new_value(held_as(dtype), {count})});
    return compute(writer, ScalarOp::Cast, dtype, {operands[place->second].argument});
  }

  /// It replaces the buffer if that has been read.
  void write(int32_t buffer, const Ssa& value) {
    const auto found = operand_places_.find(buffer);
    const Ssa flat = writer.convert(writer.flatten(value), held_as(value.dtype));
    if (found == operand_places_.end())
      return operands.push_back({buffer, Role::Made, value.dtype, flat.shape[0], {}, flat});
    operands[found->second].role = Role::Replaced;
    operands[found->second].result = flat;
  }

  /// Empty if it gives nothing.
  std::string finish() {
    Ssas results;
    for (const Operand& operand : operands) {
      if (operand.argument)
        writer.add_parameter(operand.argument, operand.result ? reuse_for(results.size()) : "");
      if (operand.result) results.push_back(operand.result);
    }
    for (const Ssa& vector : {integer_vector_, real_vector_}) {
      if (!is_empty(vector.shape)) writer.add_parameter(vector);
    }
    return results.empty() ? "" : writer.finish(results);
  }

  Writer writer;
  std::vector<Operand> operands;
  Shape sizes;

 private:
  Ssa element(const Ssa& vector, int64_t place) {
    return writer.reshape(writer.slice(vector, {place}, {1}), {});
  }

  Ssa integer_vector_, real_vector_;
  int64_t integer_numbers_ = 0, real_numbers_ = 0;
  std::unordered_map<const SizeExpr*, int64_t> size_places_;
  std::unordered_map<int32_t, size_t> operand_places_;
};

class Planner {
 public:
  explicit Planner(const Program& program)
      : program_(program),
        graph_(*program.graph),
        last_uses_(graph_.size()),
        homes_(graph_.size(), kNowhere),
        is_written_(program.inputs.size()) {
    plan_.input_count = program.inputs.size();
    plan_.output_launches.resize(program.outputs.size(), -1);
    for (size_t id = 0; id < graph_.size(); ++id) {
      for (const Value input : graph_[id]->inputs) {
        if (input) last_uses_[input->id] = id;
      }
    }
    for (const Program::Output& output : program.outputs) {
      if (output.destination != Program::kFresh) is_written_[output.destination] = true;
    }
  }

  Plan run(const SizeEnv& sizes) && {
    // The results of a call on the host follow it, and are taken up by the next executable.
    size_t first = 0, first_output = 0;
    for (size_t id = 0; id < graph_.size(); ++id) {
      if (!is_foreign_call(graph_[id])) continue;
      add_executable({first_output, first, id});
      add_host_call(graph_[id]);
      first_output = id;
      first = graph_.results.at(id).back()->id + 1;
    }
    add_executable({first_output, first, graph_.size()});

    SizeProgramBuilder formulas(sizes);
    for (const Size bytes : arena_bytes_) plan_.arena_bytes.push_back(formulas.slot_of(bytes));
    for (size_t index = 0; index < parameters_.size(); ++index) {
      for (const Size size : parameters_[index])
        plan_.launches[index].parameters.push_back(formulas.slot_of(size));
    }
    plan_.sizes = std::move(formulas).finish();
    return std::move(plan_);
  }

 private:
  /// It computes the nodes from `first` up to `end`, and stores the outputs from `first_output`.
  struct Part {
    size_t first_output, first, end;

    bool stores(Value value) const { return value->id >= first_output && value->id < end; }
  };

  int32_t first_slot() const { return static_cast<int32_t>(plan_.input_count + program_.outputs.size()); }
  int32_t add_slot(DType dtype, Size count) {
    arena_bytes_.push_back(count * item_size(dtype));
    return first_slot() + static_cast<int32_t>(arena_bytes_.size()) - 1;
  }

  void add_launch(Launch launch, const Shape& parameters, size_t first, size_t end) {
    if (program_.origins.size() == graph_.size()) {
      std::vector<int32_t>& origins = launch.origins;
      origins.assign(program_.origins.data() + first, program_.origins.data() + end);
      std::ranges::sort(origins);
      origins.erase(std::ranges::unique(origins).begin(), origins.end());
    }
    plan_.launches.push_back(std::move(launch));
    parameters_.push_back(parameters);
  }

  /// The values that must outlive the part.
  Values handed_on(const Part& part) const {
    Values values;
    if (part.end == graph_.size()) return values;
    const auto add = [&](Value node) {
      const auto is_it = [&](Value other) { return other->id == node->id; };
      if (homes_[node->id] == kNowhere && std::ranges::none_of(values, is_it)) values.push_back(node);
    };
    for (size_t id = part.first; id < part.end; ++id) {
      const Value node = graph_[id];
      const bool stays = node->primitive == Primitive::Constant ||
                         (node->primitive == Primitive::Input && !is_written_[node->attribute(0)]);
      if (last_uses_[id] >= part.end && !stays && !is_region(node)) add(node);
    }
    for (const Value input : graph_[part.end]->inputs) {
      if (input) add(input);
    }
    return values;
  }

  struct Layout {
    Shape shape, strides;
  };
  Layout layout_of(int32_t index) const {
    const Program::Input& input = program_.inputs[index];
    Layout layout;
    for (size_t dim = 0; dim < input.shape.size(); ++dim) {
      layout.shape.push_back(specialize(input.shape[dim]));
      layout.strides.push_back(layout.shape.back().is_constant(1) ? 0 : specialize(input.strides[dim]));
    }
    return layout;
  }

  Ssa memory_of(Entry& entry, int32_t input) const {
    const auto [shape, strides] = layout_of(input);
    return entry.read(input, program_.inputs[input].dtype, span_in(shape, strides));
  }

  Ssa read_input(Entry& entry, int32_t input) const {
    const auto [shape, strides] = layout_of(input);
    const Ssa memory = memory_of(entry, input);
    return program_.inputs[input].is_contiguous ? entry.writer.reshape(memory, shape)
                                                : read_strided(entry.writer, memory, shape, strides);
  }

  /// Gives the checks. Their flags and witnesses go to the slots after those that are `handed` on.
  Values write_part(Entry& entry, const Part& part, const Values& handed) const {
    Writer& writer = entry.writer;
    const auto fetch = [&](Value node) {
      if (homes_[node->id] != kNowhere)
        return writer.reshape(entry.read(homes_[node->id], node.dtype(), node.numel()), node.shape());
      const auto input = static_cast<int32_t>(node->attribute(0));
      return node.is_number() ? entry.number(input, node.dtype()) : read_input(entry, input);
    };
    Lowering lowering(program_, writer, fetch, part.first, part.end);
    for (size_t index = 0; index < program_.outputs.size(); ++index) {
      const Program::Output& output = program_.outputs[index];
      if (!part.stores(output.value) || is_empty(output.value->shape)) continue;
      if (output.destination == Program::kFresh) {
        entry.write(static_cast<int32_t>(plan_.input_count + index),
                    writer.transpose(lowering.value_of(output.value), output.order));
        continue;
      }
      const Ssa value =
          lowering.replacement(output.value, [&] { return read_input(entry, output.destination); });
      entry.write(output.destination, write_strided(writer, memory_of(entry, output.destination), value,
                                                    layout_of(output.destination).strides));
    }
    int32_t slot = first_slot() + static_cast<int32_t>(arena_bytes_.size());
    for (const Value value : handed) {
      if (!is_empty(value->shape)) entry.write(slot, lowering.value_of(value));
      ++slot;
    }
    Values checks;
    for (const auto& [node, has_failed, witness] : lowering.checks) {
      checks.push_back(node);
      entry.write(slot++, has_failed);
      entry.write(slot++, witness);
    }
    return checks;
  }

  void add_executable(const Part& part) {
    const Values handed = handed_on(part);
    auto entry = std::make_unique<Entry>(0, 0);
    Values checks = write_part(*entry, part, handed);
    if (!entry->is_well_typed()) {
      entry = std::make_unique<Entry>(entry->integer_count(), entry->real_count());
      checks = write_part(*entry, part, handed);
      ensure(entry->is_well_typed(), "lowering twice gives the same");
    }
    for (const Value value : handed) homes_[value->id] = add_slot(value.dtype(), value.numel());

    RoutineCall call{.name = "xla", .code = entry->finish()};
    if (call.code.empty()) return;
    Launch launch;
    Shape parameters;
    for (const Entry::Operand& operand : entry->operands) {
      call.operands.push_back({operand.dtype, 1});
      launch.buffers.push_back(operand.buffer);
      parameters.append(Shape{static_cast<int64_t>(operand.role), operand.count});
    }
    for (size_t index = entry->sizes.size(); index-- > 0;) parameters.push_back(entry->sizes[index]);
    launch.work = std::move(call);
    const auto launch_index = static_cast<int32_t>(plan_.launches.size());
    add_launch(std::move(launch), parameters, part.first, part.end);
    for (const Value check : checks) add_check(check);

    // An output is whole once the checks that were recorded before it have passed.
    for (size_t index = 0; index < program_.outputs.size(); ++index) {
      const Value value = program_.outputs[index].value;
      if (!part.stores(value)) continue;
      const auto passed = std::ranges::count_if(checks, [&](Value check) { return check->id <= value->id; });
      plan_.output_launches[index] = launch_index + static_cast<int32_t>(passed);
    }
  }

  void add_check(Value node) {
    const auto& message = *static_cast<const CheckMessage*>(node->detail);
    const DType witness = witness_dtype_of(node);
    add_launch({.work = DataCheck{std::string(message.origin), message.format, message.kind, witness},
                .buffers = {add_slot(DType::Bool, 1), add_slot(witness, 1)}},
               node->attributes, node->id, node->id + 1);
  }

  void add_host_call(Value node) {
    RoutineCall call{.name = std::string(function_name(node)), .goes_through_host = true};
    Launch launch;
    Shape parameters;
    const auto add_operand = [&](Value value) {
      call.operands.push_back({value.dtype(), static_cast<int32_t>(value.rank())});
      launch.buffers.push_back(homes_[value->id]);
      parameters.push_back(0);
      parameters.append(value->shape);
      parameters.append(dense_strides(value->shape));
    };
    for (const Value input : node->inputs) {
      if (input) add_operand(input);
    }
    call.input_count = call.operands.size();
    for (const Value result : graph_.results.at(node->id)) {
      homes_[result->id] = add_slot(result.dtype(), result.numel());
      add_operand(result);
    }
    parameters.append(node->attributes);
    launch.work = std::move(call);
    add_launch(std::move(launch), parameters, node->id, node->id + 1);
  }

  const Program& program_;
  const Graph& graph_;
  std::vector<size_t> last_uses_;
  std::vector<int32_t> homes_;  // For each node, the slot in which it passes between launches.
  std::vector<bool> is_written_;
  Plan plan_;
  // Formulas can be made only after the last guard.
  std::vector<Size> arena_bytes_;
  std::vector<Shape> parameters_;
};

}  // namespace

Plan plan_for_xla(const Program& program, const SizeEnv& sizes) {
  return Planner(prepared(program, Sizes::Fixed)).run(sizes);
}

}  // namespace rushlight::xla
