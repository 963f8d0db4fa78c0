#include "compiler/passes/schedule.h"

namespace rushlight {
namespace {

using Kind = LoopStep::Kind;

int32_t cost_of(ScalarOp op) {
  if ((op >= ScalarOp::Exp && op <= ScalarOp::Erf) || op == ScalarOp::Pow || op == ScalarOp::Atan2) return 16;
  return op == ScalarOp::Div || op == ScalarOp::Rem || op == ScalarOp::Sqrt ? 4 : 1;
}

std::string describe(const Access& access) {
  const std::string place = fmt::format("{} + {}", formula_of(access.offset), formula_of(access.strides));
  return access.buffer == kNoBuffer ? fmt::format("position({})", place)
                                    : fmt::format("b{}({})", access.buffer, place);
}

std::string describe(const Term* term) {
  if (term->kind == Kind::Constant) return fmt::format("{}", decode<double>(term->bits, term->dtype));
  std::string operands;
  for (const Term* operand : term->operands) {
    if (operand) operands += (operands.empty() ? "" : ", ") + describe(operand);
  }
  if (term->has_access()) return describe(term->access()) + (operands.empty() ? "" : "[" + operands + "]");
  return fmt::format("{}({})", term->op == ScalarOp::Cast ? name_of(term->dtype) : name_of(term->op),
                     operands);
}

std::string describe(const Task& task) {
  std::string text;
  if (task.kind != Task::Kind::Nest) {
    for (const Operand& output : task.outputs) text += describe(output.access) + " ";
    text += task.kind == Task::Kind::Check ? "check" : fmt::format("= {}", task.routine);
    for (const Operand& input : task.inputs) text += " " + describe(input.access);
    return text + "\n";
  }
  text = fmt::format("for {}\n", formula_of(task.domain));
  for (const Write& write : task.writes) {
    const std::string_view how = write.kind == Kind::Reduce  ? name_of(write.op)
                                 : write.kind == Kind::AddTo ? "+"
                                                             : "";
    text += fmt::format("  {}{}{} {}= {}\n", write.is_dropped ? "let " : "", describe(write.access),
                        write.displacement ? "[" + describe(write.displacement) + "]" : "", how,
                        describe(write.value));
  }
  return text;
}

}  // namespace

const Term* TermPool::constant(Bits bits, DType dtype) { return intern({.dtype = dtype, .bits = bits}); }

const Term* TermPool::position(const Access& access, DType dtype) {
  return intern({.kind = Kind::Position, .dtype = dtype, .offset = access.offset, .strides = access.strides});
}

const Term* TermPool::load(const Access& access, DType dtype, const Term* displacement) {
  return intern({.kind = Kind::Load,
                 .dtype = dtype,
                 .operands = {displacement},
                 .buffer = access.buffer,
                 .offset = access.offset,
                 .strides = access.strides});
}

const Term* TermPool::compute(ScalarOp op, DType dtype, const Term* a, const Term* b, const Term* c) {
  if (op == ScalarOp::Cast && a->dtype == dtype) return a;
  if (op == ScalarOp::Cast && dtype == DType::Int32 && a->kind == Kind::Position)
    return position(a->access(), dtype);
  return intern({.kind = Kind::Compute, .op = op, .dtype = dtype, .operands = {a, b, c}});
}

const Term* TermPool::intern(Term term) {
  uint64_t hash =
      hash_mix(static_cast<uint64_t>(term.op) << 40 | static_cast<uint32_t>(term.buffer), term.bits);
  for (const Term* operand : term.operands) hash = hash_mix(hash, operand);
  for (const Size stride : term.strides) hash = hash_mix(hash, stride);
  hash = hash_mix(hash, term.offset);
  const Term* found = table_.find(hash, [&](const Term& other) {
    return term.kind == other.kind && term.op == other.op && term.dtype == other.dtype &&
           term.bits == other.bits && term.operands == other.operands && term.buffer == other.buffer &&
           identical(term.offset, other.offset) && identical(term.strides, other.strides);
  });
  if (found) return found;

  term.strides = arena_.copy(term.strides);
  term.steps = 1;
  term.accesses = term.has_access() ? 1 : 0;
  term.varies =
      std::any_of(term.strides.begin(), term.strides.end(), [](Size s) { return !s.is_constant(0); });
  for (const Term* operand : term.operands) {
    if (!operand) continue;
    term.steps += operand->steps;
    term.accesses += operand->accesses;
    term.cost += operand->cost;
    term.varies |= operand->varies;
  }
  if (term.varies && term.kind == Kind::Compute) term.cost += cost_of(term.op);
  return table_.insert(hash, arena_.make(term));
}

void collect_terms(const Term* term, Terms& terms) {
  if (!term || std::find(terms.begin(), terms.end(), term) != terms.end()) return;
  for (const Term* operand : term->operands) collect_terms(operand, terms);
  terms.push_back(term);
}

Access normalized(Access access, ShapeSpan shape) {
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim].is_constant(1)) access.strides[dim] = 0;
  }
  return access;
}

Access Schedule::whole(int32_t buffer) const {
  return normalized({buffer, 0, buffers[buffer].strides}, buffers[buffer].shape);
}

Task make_nest(const Shape& domain, std::vector<Write> writes, uint32_t serial_axes) {
  Task task{.domain = domain, .writes = std::move(writes), .serial_axes = serial_axes};
  Terms terms;
  for (const Write& write : task.writes) {
    collect_terms(write.value, terms);
    collect_terms(write.displacement, terms);
  }
  for (const Term* term : terms) {
    if (term->kind == Kind::Load) task.loads.push_back(term);
  }
  return task;
}

Task make_copy(Schedule& schedule, int32_t from, int32_t to) {
  const Buffer& source = schedule.buffers[from];
  const Term* value = schedule.terms->load(schedule.whole(from), source.dtype);
  return make_nest(source.shape, {{.access = schedule.whole(to), .value = value, .is_whole = true}});
}

std::string to_string(const Schedule& schedule) {
  std::string text;
  for (size_t id = 0; id < schedule.buffers.size(); ++id) {
    const Buffer& buffer = schedule.buffers[id];
    text += fmt::format("b{}: {}{}", id, buffer.dtype, formula_of(buffer.shape));
    if (buffer.output != kNoBuffer) text += fmt::format(", output {}", buffer.output);
    if (buffer.destination != kNoBuffer) text += fmt::format(", replaces b{}", buffer.destination);
    if (buffer.inherits != kNoBuffer) text += fmt::format(", starts as b{}", buffer.inherits);
    if (buffer.memory != static_cast<int32_t>(id)) text += fmt::format(", lies in b{}", buffer.memory);
    text += "\n";
  }
  for (const Task& task : schedule.tasks) text += describe(task);
  return text;
}

void verify(const Schedule& schedule) {
  // Which buffer each memory holds now.
  std::vector<int32_t> holder(schedule.buffers.size(), kNoBuffer);
  for (const Buffer& buffer : schedule.buffers) {
    if (buffer.input != kNoBuffer) holder[buffer.input] = buffer.input;
  }
  const auto memory_of = [&](int32_t buffer) { return schedule.buffers[buffer].memory; };
  for (const Task& task : schedule.tasks) {
    task.for_each_read([&](int32_t buffer) {
      ensure(holder[memory_of(buffer)] == buffer, "a task reads only what memory still holds");
    });
    task.for_each_written([&](int32_t buffer) { holder[memory_of(buffer)] = buffer; });
    for (const Term* load : task.loads)
      ensure(load->strides.size() == task.domain.size(), "a load spans its nest");
    for (const Write& write : task.writes) {
      ensure(write.access.strides.size() == task.domain.size(), "a write spans its nest");
      ensure(write.value->dtype == schedule.buffers[write.access.buffer].dtype,
             "a write has its buffer's dtype");
    }
  }
}

}  // namespace rushlight
