// The end of a trace: its results, their derivative, and its guards.
#include "autograd/dispatch.h"
#include "autograd/engine.h"
#include "jit/trace.h"
#include "tensor/recorder.h"

namespace rushlight::jit {

std::shared_ptr<Script> Trace::finish(const Tensors& results, ShapeSpan numbers, SlotList& slots,
                                      Call& call) {
  Script& script = *script_;
  run_record();
  Tensors differentiable;
  for (const Tensor& tensor : results) {
    Result result{.input = input_of(impl_of(tensor))};
    if (!result.input) result = {form_of(tensor), std::nullopt, requires_grad(impl_of(tensor))};
    if (result.is_differentiable) differentiable.push_back(tensor);
    script.results.push_back(std::move(result));
  }
  for (const Size number : numbers) slots.push_back(slot_of(number));
  add_assignments();
  flush_formulas();
  if (!differentiable.empty()) trace_derivative(differentiable);

  for (const Cell kept : used_cells_) last_uses_[kept] = -1;
  for (size_t cell = 0; cell < last_uses_.size(); ++cell) {
    if (last_uses_[cell] >= 0) script.steps[last_uses_[cell]].released.push_back(static_cast<Cell>(cell));
  }
  for (Input& input : script.inputs) {
    input.is_changed = is_changed_[input.cell];
    script.changes_inputs |= input.is_changed;
  }
  add_guards();
  fill_first_call(call);
  suspend();
  release_inputs();
  return script_;
}

void Trace::trace_derivative(const Tensors& outputs) {
  Derivative& derivative = script_->derivative.emplace();
  const auto first_own_cell = static_cast<Cell>(script_->cell_count);

  std::unordered_map<const GradNode*, SmallVector<size_t, 1>> inputs_by_node;
  std::vector<Edge> input_edges, boundary;
  for (size_t index = 0; index < uses_.size(); ++index) {
    const Use& use = uses_[index];
    input_edges.push_back(use.history.node ? use.history : Edge{Ref<GradNode>(use.tensor->accumulator)});
    inputs_by_node[input_edges.back().node.get()].push_back(index);
  }
  bool loses_gradient = false;
  for (const Edge& edge : boundary_of(outputs, first_sequence)) {
    const auto& candidates = inputs_by_node[edge.node.get()];
    const size_t* input = std::find_if(candidates.begin(), candidates.end(), [&](size_t index) {
      return input_edges[index].output == edge.output;
    });
    if (input != candidates.end()) {
      boundary.push_back(edge);
      derivative.inputs.push_back(*input);
    } else if (const auto* leaf = dynamic_cast<const AccumulateNode*>(edge.node.get())) {
      loses_gradient |= !leaf->leaf->formulas;  // One that the call made ends with it.
    } else {
      loses_gradient = true;
    }
  }

  Tensors seeds;
  for (const Tensor& output : outputs) {
    seeds.push_back(make_unallocated(output->sizes, output->dtype));
    seeds.back()->storage->device = output->storage->device;
    derivative.seeds.push_back(adopt(seeds.back(), shape_of(impl_of(output))));
  }
  const auto pass_from = [&](const Tensors& from, const Tensors& gradients) {
    const auto backward = [&] {
      if (loses_gradient)
        fail(ErrorKind::NotImplemented, "a view that it closes over has a history that it cannot follow");
      return gradients_at(boundary, first_sequence, from, gradients);
    };
    return trace_pass(backward, first_own_cell);
  };
  derivative.together = pass_from(outputs, seeds);
  if (outputs.size() == 1 || outputs.size() > Derivative::kMostApart) return;
  for (size_t index = 0; index < outputs.size(); ++index)
    derivative.apart.push_back(pass_from({outputs[index]}, {seeds[index]}));
}

Derivative::Pass Trace::trace_pass(const std::function<Tensors()>& backward, Cell first_own_cell) {
  Derivative::Pass pass;
  const auto kept_count = std::ssize(used_cells_);
  const auto fail_later = [&](ErrorKind kind, std::string_view message) {
    pass.failure = Error(kind, fmt::format("no gradient flows through this jitted call: {}", message));
    used_cells_.resize(kept_count);
  };
  try {
    pass.steps = trace_block(true, [&] {
      Tensors gradients;
      run_compiled({}, [&] { gradients = backward(); });
      for (const Tensor& gradient : gradients) pass.gradients.push_back(form_of(gradient));
    });
  } catch (const Error& error) {
    fail_later(error.kind(), error.what());
  } catch (...) {
    const std::optional<std::string> message = frontend_->take_exception();
    if (!message) throw;
    fail_later(ErrorKind::Runtime, *message);
  }
  std::copy_if(used_cells_.begin() + kept_count, used_cells_.end(), std::back_inserter(pass.saved),
               [&](Cell cell) { return cell < first_own_cell; });
  std::ranges::sort(pass.saved);
  pass.saved.erase(std::unique(pass.saved.begin(), pass.saved.end()), pass.saved.end());
  return pass;
}

void Trace::add_guards() {
  Script& script = *script_;
  formulas_.forget_from(0);
  script.first_guard = static_cast<Slot>(formulas_.slot_count());
  for (size_t index = 0; index < env.guards().size(); ++index) {
    const Condition& guard = env.guards()[index];
    script.guards.push_back({formulas_.add_guard(guard), formula_of(guard), guard_places_[index]});
  }
  // Where Python would raise, as for a division by zero, the call must be traced again so that it does.
  for (uint32_t id = 0; id < env.atom_count(); ++id) {
    if (env.atom(id).kind == Atom::Kind::Real && !env.atom(id).is_unbacked)
      formulas_.slot_of(env.atom_size(id));
  }
  script.formulas = std::move(formulas_).finish();
}

void Trace::fill_first_call(Call& call) {
  const SizeProgram& program = script_->formulas;
  Frame& frame = call.frame;
  frame.slots.resize(program.slot_count());
  for (const auto& [slot, value] : script_->given_values) frame.slots[slot] = value;
  // The formulas of a branch that was not taken may fail, and nothing will read them.
  for (size_t slot = 0; slot < program.slot_count();)
    slot = program.run_part(frame.slots.data(), slot, program.slot_count()) + 1;

  frame.cells.resize(script_->cell_count);
  for (const TensorImpl* tensor : tensors) {
    if (tensor && has_cell(*tensor->storage)) frame.cells[tensor->storage->cell.index] = tensor->storage;
  }
  for (size_t index = 0; index < uses_.size(); ++index) {
    call.inputs.push_back(uses_[index].original);
    frame.cells[script_->inputs[index].cell] = uses_[index].storage;
  }
}

bool Trace::has_lasting_tensors() const {
  return std::any_of(tensors.begin(), tensors.end(),
                     [](const TensorImpl* tensor) { return tensor != nullptr; });
}

}  // namespace rushlight::jit
