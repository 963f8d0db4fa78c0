#include "io/conversion.h"

#include <map>
#include <set>

#include "io/operators.h"

namespace rushlight::io {
namespace {

using FormulaOp = SizeProgram::Op;

[[noreturn]] void fail_unexportable(std::string_view what, std::string_view reason) {
  fail(ErrorKind::NotImplemented, "export: the module {}, which cannot be exported: {}", what, reason);
}

/// A script's formulas, over the named sizes and with all that is constant worked out.
class FormulaTable {
 public:
  FormulaTable(const jit::Script& script, std::vector<Formula>& formulas)
      : steps_(script.formulas.steps()), formulas_(formulas), slots_(steps_.size(), kNothing) {
    for (const auto& [slot, value] : script.given_values) given_values_[slot] = value;
  }

  SlotId operator[](jit::Slot slot) const {
    ensure(slots_[slot] != kNothing, "a formula is converted before it is used");
    return slots_[slot];
  }
  Numbers operator[](const jit::SlotList& list) const {
    Numbers converted;
    for (const jit::Slot slot : list) converted.push_back((*this)[slot]);
    return converted;
  }

  void define(jit::Slot slot, SlotId value) { slots_[slot] = value; }
  void fix_as_traced(jit::Slot slot) { define(slot, constant(given_values_.at(slot))); }

  SlotId constant(int64_t value) {
    const auto [entry, is_new] = constants_.try_emplace(value, std::ssize(formulas_));
    if (is_new) formulas_.push_back({.value = value});
    return entry->second;
  }

  SlotId combine(FormulaOp op, SlotId a, SlotId b, RealOp real = RealOp::Add) {
    const auto is = [&](SlotId slot, int64_t value) {
      return formulas_[slot].op == FormulaOp::Constant && formulas_[slot].value == value;
    };
    const int64_t neutral = op == FormulaOp::Add ? 0 : 1;
    if ((op == FormulaOp::Add || op == FormulaOp::Multiply) && (is(a, neutral) || is(b, neutral)))
      return is(a, neutral) ? b : a;
    if (a == b && (op == FormulaOp::Equal || op == FormulaOp::AtLeast)) return constant(0);
    if (formulas_[a].op == FormulaOp::Constant && formulas_[b].op == FormulaOp::Constant) {
      int64_t values[] = {formulas_[a].value, formulas_[b].value, 0};
      const SizeProgram step(
          {{FormulaOp::Given}, {FormulaOp::Given}, {op, 0, 1, static_cast<int64_t>(real)}});
      if (step.run(values)) return constant(values[2]);
    }
    const auto key = std::tuple(op, real, a, b);
    if (const auto found = computed_first_.find(key); found != computed_first_.end()) return found->second;
    if (is_in_guards) computed_first_[key] = std::ssize(formulas_);
    formulas_.push_back({op, real, a, b});
    return std::ssize(formulas_) - 1;
  }

  /// Gives whether a call must compute any of them.
  bool convert(size_t first, size_t end) {
    const int64_t count = std::ssize(formulas_);
    for (size_t slot = first; slot < end; ++slot) {
      const auto [op, a, b, value] = steps_[slot];
      if (slots_[slot] != kNothing) continue;
      if (op == FormulaOp::Given) {
        slots_[slot] = std::ssize(formulas_);
        formulas_.push_back({.op = op, .value = given_values_.at(slot)});
      } else if (op == FormulaOp::Constant) {
        slots_[slot] = constant(value);
      } else {
        slots_[slot] = combine(op, (*this)[a], (*this)[b], static_cast<RealOp>(value));
      }
    }
    return std::any_of(formulas_.begin() + count, formulas_.end(), [](const Formula& formula) {
      return formula.op != FormulaOp::Constant && formula.op != FormulaOp::Given;
    });
  }

  bool is_in_guards = true;  // Every path computes those, so later formulas can share them.

 private:
  const std::vector<SizeProgram::Step>& steps_;
  std::vector<Formula>& formulas_;
  std::vector<SlotId> slots_;
  std::unordered_map<jit::Slot, int64_t> given_values_;
  std::unordered_map<int64_t, SlotId> constants_;
  std::map<std::tuple<FormulaOp, RealOp, SlotId, SlotId>, SlotId> computed_first_;
};

/// Reads a record's words, as `trace_record` does.
class SegmentConversion {
 public:
  SegmentConversion(const jit::RunStep& step, FormulaTable& formulas)
      : step_(step), record_(step.record), formulas_(formulas), program_(trace_record(record_, env_)) {
    for (const auto [index, slot] : step.integers) integer_slots_[index] = formulas[slot];
    for (const auto [index, slot] : step.numbers) number_slots_[index] = formulas[slot];
  }

  Segment convert() && {
    while (next_word_ < record_.entry_words) {
      switch (static_cast<Entry>(word())) {
        case Entry::External: add_load(); break;
        case Entry::Operator: add_call(); break;
        case Entry::View: add_view(); break;
        case Entry::Write: segment_.nodes.emplace_back(Write{tensor(), tensor()}); break;
      }
    }
    const jit::RunStep::Memory* output = step_.outputs.data();
    for (const RootNote& note : record_.roots) {
      const bool is_output = externals_.contains(note.tensor) ? note.is_written : note.is_live;
      const BufferId buffer = is_output && output->is_fresh ? output->cell : kNothing;
      output += is_output ? 1 : 0;
      if (ids_[note.tensor] == kNothing || (buffer == kNothing && note.order == 0)) continue;
      const Ints order = unpack_order(note.order, program_.tensors[note.tensor].rank());
      segment_.placements.push_back({ids_[note.tensor], {order.begin(), order.end()}, buffer});
    }
    return std::move(segment_);
  }

 private:
  int64_t word() { return static_cast<int64_t>(record_.words[next_word_++]); }

  TensorId tensor() {
    const TensorId id = ids_[word()];
    ensure(id != kNothing, "only a backward pass uses a hidden result");
    return id;
  }

  template <class Values>
  SlotId next_amount(size_t& next, const std::unordered_map<size_t, SlotId>& slots, const Values& values) {
    const auto found = slots.find(next++);
    return found == slots.end() ? formulas_.constant(static_cast<int64_t>(values[next - 1])) : found->second;
  }
  SlotId integer() { return next_amount(next_integer_, integer_slots_, record_.integers); }
  SlotId number() { return next_amount(next_number_, number_slots_, record_.numbers); }

  void add_load() {
    const jit::RunStep::Memory& memory = step_.externals[externals_.size()];
    Load load{memory.cell, static_cast<DType>(word()), formulas_[memory.bytes]};
    const int64_t rank = word(), is_contiguous = word(), static_dims = word();
    for (int64_t dim = 0; dim < rank; ++dim)
      load.sizes.push_back((static_dims >> dim & 1) != 0 ? formulas_.constant(word()) : integer());
    for (int64_t dim = 0; is_contiguous == 0 && dim < rank; ++dim) load.strides.push_back(integer());
    externals_.insert(std::ssize(ids_));
    ids_.push_back(next_id_++);
    segment_.nodes.emplace_back(std::move(load));
  }

  void add_call() {
    const Signature& signature = *std::bit_cast<const Signature*>(word());
    const auto result_count = static_cast<size_t>(word());
    const CallForm* form = signature.define.target<CallForm>();
    if (!form) fail_unexportable("calls " + signature.name, "it comes from a backward pass or from vmap");
    if (const char* reason = why_not_exportable(*form->op))
      fail_unexportable(fmt::format("calls {}", form->op->name), reason);
    Call call{
        std::string(form->op->name), form->default_float,
        arguments_of(*form, {[&] { return tensor(); }, [&] { return integer(); }, [&] { return number(); }})};
    for (size_t index = 0; index < result_count; ++index) {
      const Value result = program_.tensors[ids_.size()];
      const bool is_visible = index < signature.visible_results;
      if (is_visible)
        call.results.push_back(result ? TensorType{result.dtype(), result.rank()}
                                      : TensorType{DType::Bool, kNothing});
      ids_.push_back(is_visible ? next_id_++ : kNothing);
    }
    segment_.nodes.emplace_back(std::move(call));
  }

  void add_view() {
    const TensorId source = tensor();
    View view{static_cast<ViewStep::Kind>(word()), source};
    view.sizes.resize(word());
    view.structure.resize(word());
    for (SlotId& size : view.sizes) size = integer();
    for (int64_t& item : view.structure) item = word();
    view.aliases = std::ranges::count(record_.aliasing_reshapes, std::ssize(ids_)) > 0;
    ids_.push_back(next_id_++);
    segment_.nodes.emplace_back(std::move(view));
  }

  const jit::RunStep& step_;
  const Record& record_;
  FormulaTable& formulas_;
  SizeEnv env_;
  const Program program_;  // For the types of results.
  std::unordered_map<size_t, SlotId> integer_slots_, number_slots_;
  Segment segment_;
  std::vector<TensorId> ids_;  // By the record's numbers, which also count hidden results.
  std::set<int64_t> externals_;
  TensorId next_id_ = 0;
  size_t next_word_ = 0, next_integer_ = 0, next_number_ = 0;
};

/// A cell becomes the buffer of the same number.
class TraceConversion {
 public:
  TraceConversion(Conversion& whole, const jit::Script& script, Trace& trace)
      : whole_(whole),
        script_(script),
        trace_(trace),
        formulas_(script, trace.formulas),
        steps_(&trace.steps) {}

  void convert(IntSpan sizes) {
    if (!script_.numbers.empty())
      fail_unexportable("uses an optimizer or a scheduler", "it must only compute");
    if (!script_.assignments.empty())
      fail_unexportable("assigns .grad, .data or requires_grad", "write to the tensor with copy_ instead");
    trace_.buffer_count = static_cast<int64_t>(script_.cell_count);
    for (const int64_t size : sizes) trace_.formulas.push_back({.op = FormulaOp::Given, .value = size});
    for (const jit::Input& input : script_.inputs) add_input(input);
    add_guards();
    for (const jit::Step& step : script_.steps) add_step(step);
    for (const jit::Result& result : script_.results) {
      ensure(!result.input, "each result has a storage of its own");
      Output& output = whole_.contents.outputs.at(trace_.results.size());
      const TensorType type{result.form.dtype, std::ssize(result.form.sizes)};
      if (whole_.contents.traces.empty()) output.type = type;
      if (type_word(type) != type_word(output.type))
        fail("export: the dtype or the number of dimensions of {} depends on the sizes", output.name);
      trace_.results.push_back({result.form.cell, formulas_[result.form.sizes]});
    }
  }

  void operator()(std::monostate) const {}
  void operator()(const jit::AssertStep&) const {}

  void operator()(const jit::RunStep& step) {
    for (const jit::RunStep::Memory& output : step.outputs) {
      if (!output.is_fresh && borrowed_.contains(output.cell))
        fail_unexportable("writes to memory that it takes from NumPy", "clone() that tensor first");
    }
    add(SegmentConversion(step, formulas_).convert());
  }

  void operator()(const jit::ReadStep& step) {
    add(Read{step.cell, step.dtype, formulas_[step.position], formulas_[step.result]});
  }

  void operator()(const jit::ConstantStep& step) {
    const auto& [contents, is_copied] = *step.constant;
    if (!is_copied) borrowed_.insert(step.cell);
    if (contents) add(Fetch{step.cell, whole_.weight_of(contents), is_copied});
  }

  void operator()(const jit::HostStep& step) {
    if (step.key) return add(Draw{formulas_[*step.key]});
    if (step.copy == jit::kNoCell)
      fail_unexportable("calls Python while it runs", "a file holds only operators");
    // The whole program runs on one device, so this is a plain copy.
    const jit::TensorForm& from = step.source;
    const SlotId first = std::ssize(trace_.formulas);
    const SlotId bytes = formulas_.combine(FormulaOp::Multiply, formulas_[from.offset],
                                           formulas_.constant(item_size(from.dtype)));
    add(Compute{first, std::ssize(trace_.formulas)});
    const Call copy{"_copy",
                    script_.default_float,
                    {{"input", NamedArgument::Kind::Tensors, {}, {0}}},
                    {{from.dtype, std::ssize(from.sizes)}}};
    add(Segment{{Load{from.cell, from.dtype, bytes, formulas_[from.sizes]}, copy}, {{1, {}, step.copy}}});
  }

  void operator()(const jit::MoveStep& step) {
    for (const jit::MoveStep::Move& move : step.cells) {
      if (move.from == jit::kNoCell)
        fail_unexportable("differentiates cond", "it comes from a backward pass");
      add(Move{move.from, move.to});
    }
    for (const auto& [from, to] : step.slots) {
      formulas_.convert(to, to + 1);
      add(Assign{formulas_[from], formulas_[to]});
    }
  }

  void operator()(const jit::BranchStep& step) {
    add(Branch{formulas_[step.predicate], block_of(step.when_true), block_of(step.when_false)});
  }

  void operator()(const jit::WhileStep& step) {
    add(Loop{block_of(step.test), formulas_[step.predicate], block_of(step.body)});
  }

 private:
  template <class Work>
  void add(Work work) {
    steps_->push_back({std::move(work)});
  }

  void add_input(const jit::Input& input) {
    jit::Slot slot = input.first_slot;
    if (input.source == jit::Input::Source::Gradient)
      fail_unexportable("reads .grad", "a file holds no gradients");
    if (input.source == jit::Input::Source::Captured) {
      const size_t count = 2 + (input.is_dense ? 0 : input.sizes.size());
      while (slot < input.first_slot + count) formulas_.fix_as_traced(slot++);
      if (input.shares_cell) return;
      const int64_t weight = whole_.weight_of(input.captured->storage);
      whole_.contents.weights[weight].is_state |= input.is_changed;
      return add(Fetch{input.cell, weight});
    }
    Input& declared = whole_.contents.inputs.at(input.index);
    ensure(std::cmp_equal(input.cell, input.index) && input.is_dense && input.order.empty(),
           "the arguments come first, dense and apart");
    declared.dtype = input.dtype;
    declared.is_written |= input.is_changed;
    SlotId bytes = formulas_.constant(item_size(input.dtype));
    for (size_t dim = 0; dim < input.sizes.size(); ++dim) {
      const auto [size, scale, offset] = declared.shape.at(dim);
      const SlotId scaled = size == kNothing
                                ? formulas_.constant(0)
                                : formulas_.combine(FormulaOp::Multiply, formulas_.constant(scale), size);
      const SlotId extent = formulas_.combine(FormulaOp::Add, scaled, formulas_.constant(offset));
      if (input.sizes[dim] == jit::Input::kAnySize) formulas_.define(slot++, extent);
      bytes = formulas_.combine(FormulaOp::Multiply, bytes, extent);
    }
    formulas_.define(slot, formulas_.constant(0));
    formulas_.define(slot + 1, bytes);
  }

  void add_guards() {
    formulas_.convert(script_.first_guard, script_.formulas.slot_count());
    formulas_.is_in_guards = false;
    trace_.guard_end = std::ssize(trace_.formulas);
    for (const jit::Guard& guard : script_.guards) {
      const SlotId slot = formulas_[guard.slot];
      if (trace_.formulas[slot].op == FormulaOp::Constant ||
          std::ranges::count(trace_.guards, slot, &Guard::slot) > 0)
        continue;
      trace_.guards.push_back(
          {slot, fmt::format("{} ({})", guard.text, guard.place.substr(guard.place.rfind('/') + 1))});
    }
  }

  void add_step(const jit::Step& step) {
    Compute compute{std::ssize(trace_.formulas)};
    if (formulas_.convert(step.first_formula, step.last_formula)) {
      compute.end = std::ssize(trace_.formulas);
      if (const auto* assertion = std::get_if<jit::AssertStep>(&step.work)) {
        compute.error = assertion->error.kind();
        compute.message = assertion->error.what();
      }
      add(std::move(compute));
    }
    std::visit(*this, step.work);
    for (const jit::Cell cell : step.released) add(Release{cell});
  }

  Steps block_of(const jit::Block& block) {
    Steps steps;
    Steps* const outer = std::exchange(steps_, &steps);
    for (const jit::Step& step : block) add_step(step);
    steps_ = outer;
    return steps;
  }

  Conversion& whole_;
  const jit::Script& script_;
  Trace& trace_;
  FormulaTable formulas_;
  Steps* steps_;
  std::set<jit::Cell> borrowed_;  // Constants that no call copies.
};

/// `jit` stores whatever a Python variable still held when a record ran.
void drop_unused_buffers(Trace& trace, size_t input_count) {
  std::vector<bool> is_used(input_count, true);
  is_used.resize(trace.buffer_count);
  for (const Result& result : trace.results) is_used[result.buffer] = true;
  for_each_step(trace.steps, [&](const Step& step) {
    if (const auto* read = std::get_if<Read>(&step.work)) is_used[read->buffer] = true;
    if (const auto* move = std::get_if<Move>(&step.work)) is_used[move->from] = is_used[move->to] = true;
    if (const auto* segment = std::get_if<Segment>(&step.work)) {
      for (const Node& node : segment->nodes) {
        if (const auto* load = std::get_if<Load>(&node)) is_used[load->buffer] = true;
      }
    }
  });
  for_each_step(trace.steps, [&](Step& step) {
    if (auto* segment = std::get_if<Segment>(&step.work)) {
      for (Placement& placement : segment->placements) {
        if (placement.buffer != kNothing && !is_used[placement.buffer]) placement.buffer = kNothing;
      }
    }
  });
  std::erase_if(trace.steps, [&](const Step& step) {
    const auto* release = std::get_if<Release>(&step.work);
    return release && !is_used[release->buffer];
  });
}

}  // namespace

void Conversion::add_tensor(std::string name, NamedTensor::Role role, const Tensor& tensor) {
  const Storage& storage = *tensor->storage;
  if (storage.failure) fail(storage.failure->kind(), "export: {}: {}", name, storage.failure->what());
  const auto [entry, is_new] = weights_.try_emplace(&storage, std::ssize(contents.weights));
  if (is_new) {
    const int64_t end =
        contents.weights.empty() ? 0 : contents.weights.back().offset + contents.weights.back().bytes;
    contents.weights.push_back(
        {(end + kWeightAlignment - 1) / kWeightAlignment * kWeightAlignment, storage.bytes});
  }
  contents.tensors.push_back({std::move(name),
                              role,
                              entry->second,
                              tensor->dtype,
                              {tensor->sizes.begin(), tensor->sizes.end()},
                              {tensor->strides.begin(), tensor->strides.end()},
                              tensor->offset});
  tensors.push_back(tensor);
}

int64_t Conversion::weight_of(const Ref<Storage>& storage) {
  if (!weights_.contains(storage.get())) {
    add_tensor(fmt::format("_constant{}", contents.weights.size()), NamedTensor::Role::Constant,
               make_on_storage(storage, DType::UInt8, {{storage->bytes}, {1}}));
  }
  return weights_.at(storage.get());
}

void Conversion::add_trace(const jit::Script& script, IntSpan sizes) {
  Trace trace;
  TraceConversion(*this, script, trace).convert(sizes);
  drop_unused_buffers(trace, contents.inputs.size());
  contents.traces.push_back(std::move(trace));
}

}  // namespace rushlight::io
