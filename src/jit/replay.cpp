#include "jit/replay.h"

#include "autograd/dispatch.h"
#include "base/element.h"
#include "tensor/geometry.h"
#include "tensor/placement.h"
#include "tensor/plan_cache.h"

namespace rushlight::jit {
namespace {

struct StepRunner {
  void operator()(std::monostate) const {}
  void operator()(const AssertStep&) const {}
  void operator()(const HostStep& step) const { step.run(frame); }

  void operator()(RunStep& step) const {
    if (wait_for_turn) wait_for_turn();
    Record& record = step.record;
    for (const auto [index, slot] : step.integers) record.integers[index] = frame.slots[slot];
    for (const auto [index, slot] : step.numbers)
      record.numbers[index] = static_cast<Bits>(frame.slots[slot]);
    SmallVector<void*, 32> buffers;
    for (const RunStep::Memory& external : step.externals) {
      prepare_to_use(*frame.cells[external.cell]);
      buffers.push_back(frame.cells[external.cell]->data + frame.slots[external.bytes]);
    }
    // Diagnostics tell tensors by their addresses.
    std::copy(buffers.begin(), buffers.end(), record.buffers.begin());
    Executor& executor = executor_for(record, true);
    for (Bits& number : record.numbers) buffers.push_back(&number);
    for (const RunStep::Memory& output : step.outputs) {
      Ref<Storage>& storage = frame.cells[output.cell];
      if (output.is_fresh) storage = make_storage(frame.slots[output.bytes], record.device);
      storage->version += output.is_fresh ? 0 : 1;
      buffers.push_back(storage->data);
    }
    buffers.resize(executor.plan().buffer_count());
    executor.run(buffers);
  }

  void operator()(const ReadStep& step) const {
    frame.slots[step.result] = slot_value_at(*frame.cells[step.cell], frame.slots[step.position], step.dtype);
  }

  void operator()(const ConstantStep& step) const {
    const auto& [contents, is_copied] = *step.constant;
    frame.cells[step.cell] = is_copied ? copy_of(*contents) : contents;
  }

  void operator()(const MoveStep& step) const {
    for (const auto& [from, to, zero_bytes, device] : step.cells) {
      frame.cells[to] = from == kNoCell ? make_storage(frame.slots[zero_bytes], device) : frame.cells[from];
      if (from == kNoCell) fill_with_zeros(*frame.cells[to]);
    }
    for (const auto& [from, to] : step.slots) frame.slots[to] = frame.slots[from];
  }

  void operator()(BranchStep& step) const {
    run_steps(script, frame.slots[step.predicate] != 0 ? step.when_true : step.when_false, frame);
  }

  void operator()(WhileStep& step) const {
    for (run_steps(script, step.test, frame); frame.slots[step.predicate] != 0;
         run_steps(script, step.test, frame))
      run_steps(script, step.body, frame);
  }

  const Script& script;
  Frame& frame;
};

Tensors results_of(const Script& script, const Call& call) {
  Tensors results;
  for (const Result& result : script.results)
    results.push_back(result.input ? call.inputs[*result.input] : call.frame.tensor(result.form));
  return results;
}

}  // namespace

Ints Frame::values_of(const SlotList& list) const {
  Ints values;
  for (const Slot slot : list) values.push_back(slots[slot]);
  return values;
}

Tensor Frame::tensor(const TensorForm& form) const {
  if (form.cell == kNoCell) return {};
  Tensor tensor = make_on_storage(cells[form.cell], form.dtype,
                                  {values_of(form.sizes), values_of(form.strides), slots[form.offset]});
  if (tensor->numel == 0) tensor->strides = dense_strides_of(tensor->sizes);
  return tensor;
}

Ref<Storage> copy_of(Storage& storage) {
  Ref<Storage> copy = make_storage(storage.bytes, storage.device);
  copy_bytes(*copy, 0, storage, 0, storage.bytes, true);
  return copy;
}

int64_t slot_value_at(Storage& storage, int64_t position, DType dtype) {
  Bits bits = 0;
  read_bytes(&bits, storage, position * item_size(dtype), item_size(dtype));
  return is_floating(dtype) ? std::bit_cast<int64_t>(decode<double>(bits, dtype))
                            : decode<int64_t>(bits, dtype);
}

void run_steps(const Script& script, Block& steps, Frame& frame) {
  for (Step& step : steps) {
    if (script.formulas.run_part(frame.slots.data(), step.first_formula, step.last_formula) !=
        step.last_formula) {
      if (const auto* assertion = std::get_if<AssertStep>(&step.work)) throw Error(assertion->error);
      fail("jit: a size or number computed in this call overflows, divides by zero or leaves its domain");
    }
    std::visit(StepRunner{script, frame}, step.work);
    for (const Cell cell : step.released) frame.cells[cell] = {};
  }
}

Tensors finish_call(const std::shared_ptr<Script>& script, Call& call) {
  Tensors results = results_of(*script, call);
  for (const Assignment& assignment : script->assignments) {
    TensorImpl& input = impl_of(call.inputs[assignment.input]);
    switch (assignment.target) {
      case Assignment::Target::Grad: input.grad = call.frame.tensor(assignment.value); break;
      case Assignment::Target::Data: set_data(input, call.frame.tensor(assignment.value)); break;
      case Assignment::Target::RequiresGrad: set_requires_grad(input, assignment.flag); break;
    }
  }
  if (script->derivative) attach_derivative(script, call, results);
  return results;
}

Rehearsal rehearse(Script& script, Call& call) {
  Rehearsal rehearsal;
  Frame& frame = call.frame;
  for (size_t index = 0; index < script.inputs.size(); ++index) {
    const Input& input = script.inputs[index];
    const Tensor& tensor = call.inputs[index];
    if (!input.is_changed) continue;
    if (!input.shares_cell) frame.cells[input.cell] = copy_of(*tensor->storage);
    rehearsal.values.emplace_back(tensor,
                                  make_on_storage(frame.cells[input.cell], tensor->dtype, impl_of(tensor)));
  }
  run_steps(script, script.steps, frame);
  rehearsal.results = results_of(script, call);
  for (const Assignment& assignment : script.assignments) {
    const Tensor& input = call.inputs[assignment.input];
    if (assignment.target == Assignment::Target::Grad)
      rehearsal.gradients.emplace_back(input, frame.tensor(assignment.value));
    if (assignment.target != Assignment::Target::Data) continue;
    for (auto& [tensor, value] : rehearsal.values) {
      if (same_tensor(tensor, input)) value = frame.tensor(assignment.value);
    }
  }
  return rehearsal;
}

}  // namespace rushlight::jit
