// A trace's life, its cells, and the steps that follow one another.
#include "jit/trace.h"

#include "autograd/history.h"
#include "graph/math.h"
#include "tensor/placement.h"
#include "tensor/recorder.h"

namespace rushlight::jit {
namespace {

uint64_t next_trace_id() {
  static uint64_t last = 0;
  return ++last;
}

Range range_of_elements(DType dtype, Range range) {
  if (dtype == DType::Bool) return {0, 1};
  return dtype == DType::UInt8 ? Range{0, UINT8_MAX} : range;
}

}  // namespace

Trace::Trace(std::unique_ptr<Frontend> frontend) : frontend_(std::move(frontend)), id_(next_trace_id()) {
  is_closed = true;
  first_sequence = GradNode::next_sequence;
  script_->grad_enabled = grad_enabled;
  script_->default_float = default_float();
  script_->autocast = autocast;
}

void Trace::resume() {
  ensure(script_ && (!any_tracer || any_tracer == this), "one trace is made at a time");
  any_tracer = this;
  is_closed = false;
}

void Trace::close() {
  is_closed = true;
  if (any_tracer == this) {
    admit_to_record({});  // The recorder lets go of this trace.
    any_tracer = nullptr;
  }
  const auto never_computed = std::make_shared<const Error>(
      ErrorKind::Runtime, "this tensor was made in a branch or loop body that jit traced but did not run");
  for (TensorImpl* tensor : tensors) {
    if (!tensor) continue;
    Storage& storage = *tensor->storage;
    if (!storage.data && !storage.failure && has_cell(storage)) storage.failure = never_computed;
    tensor->formulas.reset();
  }
  for (const auto& [storage, original] : std::exchange(originals_, {}))
    copy_bytes(*storage, 0, *original, 0, original->bytes, true);
  // Tapes that outlive the call keep this object, for its symbols alone.
  uses_.clear();
  constants_.clear();
  script_.reset();
  frontend_.reset();
}

Cell Trace::new_cell(Storage& storage) {
  storage.cell = {id_, static_cast<Cell>(script_->cell_count++)};
  is_changed_.push_back(false);
  last_uses_.push_back(-1);
  return storage.cell.index;
}

Cell Trace::use_cell(Storage& storage) {
  if (!has_cell(storage)) {
    // Memory that the call borrowed, as from NumPy. It is read as it then is.
    const auto borrowed = std::make_shared<Constant>(Constant{Ref<Storage>(&storage)});
    script_->steps.insert(script_->steps.begin(), {0, 0, ConstantStep{new_cell(storage), borrowed}});
    for (int64_t& step : last_uses_) step += step < 0 ? 0 : 1;
  }
  const Cell cell = storage.cell.index;
  if (const auto found = constants_.find(cell); found != constants_.end() && !found->second->contents)
    found->second->contents = copy_of(storage);
  used_cells_.push_back(cell);
  return cell;
}

bool Trace::is_constant(const Storage& storage) const {
  return has_cell(storage) && constants_.contains(storage.cell.index) && storage.version == 0 &&
         !is_in_block();
}

Slot Trace::add_given(Size symbol) {
  return script_->given_values.emplace_back(formulas_.add_given(symbol), symbol.hint()).first;
}

void Trace::append(decltype(Step::work) work) {
  const auto end = static_cast<Slot>(formulas_.slot_count());
  const bool does_work = !std::holds_alternative<std::monostate>(work);
  if (!does_work && end == first_waiting_) return;
  block_->push_back({std::exchange(first_waiting_, end), end, std::move(work)});
  if (!does_work || is_in_block()) return;
  for (const Cell cell : used_cells_) last_uses_[cell] = std::ssize(*block_) - 1;
  used_cells_.clear();
}

void Trace::note_new(TensorImpl& tensor) {
  tensor.storage->cell = {id_, kNoCell};
  set_formulas(tensor, constant_geometry_of(tensor));
}

void Trace::note_allocated(Storage& storage) {
  if (has_cell(storage)) return;
  const Cell cell = new_cell(storage);
  append(ConstantStep{cell, constants_[cell] = std::make_shared<Constant>()});
}

bool Trace::add_run(const Record& record, const RecordFormulas& formulas) {
  RunStep step{record};
  for (const auto& [index, formula] : formulas.integers)
    step.integers.push_back({static_cast<uint32_t>(index), formulas_.slot_of(formula)});
  for (const auto& [index, formula] : formulas.numbers)
    step.numbers.push_back({static_cast<uint32_t>(index), formulas_.slot_of(formula)});
  for (const auto& [storage, offset] : formulas.externals)
    step.externals.push_back({use_cell(*storage), formulas_.slot_of(offset)});
  for (Storage* storage : formulas.outputs) {
    const bool is_fresh = !has_cell(*storage);
    if (is_fresh) new_cell(*storage);
    step.outputs.push_back(
        {use_cell(*storage), is_fresh ? formulas_.slot_of(formulas.bytes_of(*storage)) : 0, is_fresh});
    if (is_fresh) continue;
    if (undoes_writes_) keep_original(*storage);
    note_changed(storage->cell.index);
  }
  append(std::move(step));
  return !is_dry();
}

void Trace::keep_original(Storage& storage) {
  const auto is_its = [&](const Use& use) { return use.storage.get() == &storage; };
  if (!is_changed_[storage.cell.index] && std::ranges::any_of(uses_, is_its))
    originals_.emplace_back(Ref<Storage>(&storage), copy_of(storage));
}

void Trace::note_changed(Cell cell) {
  is_changed_[cell] = true;
  if (const auto found = constants_.find(cell); found != constants_.end()) found->second->is_copied = true;
}

TensorForm Trace::form_of(const Tensor& tensor) {
  if (!tensor) return {};
  const SymbolicGeometry geometry = geometry_of(impl_of(tensor));
  if (is_pending(tensor)) run_record();
  if (tensor->storage->failure) throw Error(*tensor->storage->failure);
  TensorForm form{
      .cell = use_cell(*tensor->storage), .dtype = tensor->dtype, .offset = slot_of(geometry.offset)};
  if (constants_.contains(form.cell)) note_changed(form.cell);
  for (const Size size : geometry.sizes) form.sizes.push_back(slot_of(size));
  for (const Size stride : geometry.strides) form.strides.push_back(slot_of(stride));
  return form;
}

TensorForm Trace::adopt(const Tensor& tensor, ShapeSpan shape) {
  ensure(hints_of(shape) == tensor->sizes && tensor->offset == 0,
         "an adopted tensor has the shape that it is given");
  new_cell(*tensor->storage);
  set_shape(impl_of(tensor), shape);
  return form_of(tensor);
}

std::pair<Size, Slot> Trace::add_unbacked(int64_t hint, Range range) {
  const std::string name = fmt::format("u{}", data_sources_.size());
  const Size symbol = env.unbacked_symbol(hint, range);
  env.set_name(symbol, name);
  data_sources_.emplace_back(name, frontend_->place());
  return {symbol, add_given(symbol)};
}

Size Trace::add_key() {
  const auto [symbol, slot] = add_unbacked(0, {});
  append(HostStep{.key = slot});
  return symbol;
}

Size Trace::read(const Tensor& tensor, Size position, Range range) {
  if (is_pending(tensor)) run_record();
  Storage& storage = *tensor->storage;
  if (storage.failure) throw Error(*storage.failure);
  range = range_of_elements(tensor->dtype, range);
  const bool is_there = storage.data && (position.hint() + 1) * item_size(tensor->dtype) <= storage.bytes;
  // A made-up count is one that no operator treats specially.
  const int64_t made_up = range.low == 0 && range.high > 1 ? 2 : 0;
  const int64_t value = is_there ? slot_value_at(storage, position.hint(), tensor->dtype) : made_up;
  if (is_constant(storage) && position.is_constant()) return value;
  const Slot place = slot_of(position);
  const auto [symbol, slot] = add_unbacked(value, range);
  append(ReadStep{use_cell(storage), tensor->dtype, place, slot});
  return symbol;
}

Tensor Trace::transfer(const Tensor& source, Device* device, bool waits) {
  const TensorForm from = form_of(source);
  const Shape shape = shape_of(impl_of(source));
  Tensor copy;
  suspend();
  try {
    copy = copied_to(source, device, waits);
  } catch (...) {
    resume();
    throw;
  }
  resume();
  const Cell to = adopt(copy, shape).cell;
  const auto run = [from, to, device, waits](Frame& frame) {
    frame.cells[to] = copied_to(frame.tensor(from), device, waits)->storage;
  };
  append(HostStep{run, from, to});
  return copy;
}

void Trace::require_constant(const Tensor& tensor, const char* reason) {
  formulas_of(impl_of(tensor));
  if (tensor->storage->failure || is_constant(*tensor->storage)) return;
  fail(
      "jit: {} needs a tensor's values in Python, which a replay would not have, at {}; return the tensor "
      "and do this outside the function, or use compile instead",
      reason, frontend_->place());
}

void Trace::add_assertion(const Condition& condition, const Error& error) {
  flush_formulas();
  formulas_.add_guard(condition);
  append(AssertStep{error});
  if (!holds(condition.difference.hint(), condition.relation)) return;
  // What a block asserts holds only within it, so it is learnt only of a symbol that ends with the block.
  const SizeTerms terms = terms_of(resolve(condition.difference));
  const auto is_outer = [&](const SizeTerm& term) {
    return std::any_of(term.factors.begin(), term.factors.end(), [&](uint32_t id) {
      return id < block_first_atom_ || env.atom(id).kind != Atom::Kind::Symbol || !env.atom(id).is_unbacked;
    });
  };
  if (!is_in_block() || std::none_of(terms.begin(), terms.end(), is_outer)) env.learn(condition);
}

void Trace::require(const Condition& condition, const Error& error) {
  if (proves(condition)) return;
  const bool is_true = holds(condition.difference.hint(), condition.relation);
  if (is_in_block() || is_unbacked(condition.difference)) {
    add_assertion(condition, error);
    if (is_true || is_dry()) return;
    is_repeatable = false;
  } else if (condition) {
    return;
  }
  throw Error(error);
}

bool Trace::confirm_unbacked(const Condition& fact) {
  add_assertion(fact,
                Error(ErrorKind::Runtime,
                      fmt::format("jit: the code at {} was traced for data where {}, which this call's data "
                                  "breaks; if the data is right, use compile or cond for this part",
                                  frontend_->place(), formula_of(fact))));
  return true;
}

int64_t Trace::value_now(Size size) {
  if (!is_open()) return size.hint();
  frontend_->refuse_value(formula_of(resolve(size)));
  fail_internal("the frontend refuses a value that depends on data");
}

}  // namespace rushlight::jit
