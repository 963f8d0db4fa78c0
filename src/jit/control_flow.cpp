// `cond` and `while_loop` in a trace.
#include "autograd/dispatch.h"
#include "autograd/engine.h"
#include "autograd/saved_tensor.h"
#include "jit/trace.h"
#include "tensor/geometry.h"
#include "tensor/placement.h"
#include "tensor/recorder.h"

namespace rushlight::jit {
namespace {

/// Copies that each have a storage to themselves, which can be handed on whole.
Tensors dense_copies(const Tensors& tensors) {
  const GradModeScope no_grad(false);
  Tensors copies;
  for (const Tensor& tensor : tensors) copies.push_back(tensor ? copy_in_order(tensor) : tensor);
  return copies;
}

/// Keeps the tapes of both sides, and takes the gradient of the one that ran.
class BranchNode : public GradNode {
 public:
  BranchNode(Size predicate, uint64_t first_sequence, std::array<Tensors, 2> outputs,
             const std::vector<Edge>& boundary)
      : predicate_{predicate}, first_sequence_(first_sequence), outputs_(std::move(outputs)) {
    output_count = static_cast<uint32_t>(outputs_[0].size());
    edges.append(boundary);
  }

  std::string name() const override { return "CondBackward"; }

  Tensors apply(Tensors gradients, const Flags&) override {
    if (outputs_[0].empty()) fail_released(*this);
    if (grad_enabled)
      fail(ErrorKind::NotImplemented, "jit: Rushlight lacks a second derivative of cond; use compile");
    const auto side = [&](size_t which) {
      return [&, which](const Tensors&) {
        Tensors outputs, seeds;
        for (size_t index = 0; index < gradients.size(); ++index) {
          const Tensor& output = outputs_[which][index];
          if (!gradients[index] || !requires_grad(impl_of(output))) continue;
          outputs.push_back(output);
          seeds.push_back(with_shape_of(output, gradients[index]));
        }
        return gradients_at({edges.begin(), edges.end()}, first_sequence_, outputs, seeds);
      };
    };
    const Size predicate = predicate_.formula(0);
    if (predicate.is_constant()) return side(predicate.hint() != 0 ? 0 : 1)({});
    return open_trace()->branch(predicate, side(0), side(1));
  }

  void release() override { outputs_ = {}; }

 private:
  /// Where the sides differ in size, the gradient has a symbol of its own for it.
  static Tensor with_shape_of(const Tensor& output, const Tensor& gradient) {
    if (identical(shape_of(impl_of(output)), shape_of(impl_of(gradient)))) return gradient;
    const Tensor copy = copy_in_order(gradient);
    run_record();
    const Tensor seed =
        make_on_storage(copy->storage, copy->dtype, {output->sizes, dense_strides_of(output->sizes)});
    set_shape(impl_of(seed), shape_of(impl_of(output)));
    return seed;
  }

  SizeList predicate_;
  uint64_t first_sequence_;
  std::array<Tensors, 2> outputs_;
};

}  // namespace

struct Trace::Side {
  Block steps;
  Tensors copies;
  std::vector<TensorForm> forms;
  MoveStep& moves() { return std::get<MoveStep>(steps.back().work); }
};

Block Trace::trace_block(bool is_dry, const std::function<void()>& body) {
  run_record();
  flush_formulas();
  Block steps;
  Block* const outer = std::exchange(block_, &steps);
  const size_t outer_atom = std::exchange(block_first_atom_, env.atom_count()),
               first = formulas_.slot_count();
  ++block_depth;
  dry_depth_ += is_dry ? 1 : 0;
  const auto leave = [&] {
    --block_depth;
    dry_depth_ -= is_dry ? 1 : 0;
    block_ = outer;
    block_first_atom_ = outer_atom;
    formulas_.forget_from(first);
    first_waiting_ = static_cast<Slot>(formulas_.slot_count());
  };
  try {
    try {
      body();
    } catch (...) {
      run_record();
      throw;
    }
    run_record();
    append(MoveStep());
  } catch (...) {
    leave();
    throw;
  }
  leave();
  return steps;
}

Tensors Trace::merge_sides(Size predicate, const Body& when_true, const Body& when_false) {
  const Slot choice = slot_of(predicate);
  const size_t taken = predicate.hint() != 0 ? 0 : 1;
  std::array<Side, 2> sides;
  for (size_t which = 0; which < 2; ++which) {
    Side& side = sides[which];
    side.steps = trace_block(which != taken, [&] {
      side.copies = dense_copies((which == 0 ? when_true : when_false)({}));
      for (const Tensor& copy : side.copies) side.forms.push_back(form_of(copy));
    });
  }

  Tensors merged;
  for (size_t index = 0; index < sides[0].copies.size(); ++index) {
    const Tensor &first = sides[0].copies[index], &second = sides[1].copies[index];
    const Tensor &real = sides[taken].copies[index], &model = real ? real : sides[1 - taken].copies[index];
    if (!model) {
      merged.push_back({});
      continue;
    }
    if (first && second && (first->dtype != second->dtype || first->rank() != second->rank())) {
      fail(
          "cond: result {} is a {} tensor of shape {} in one branch, but a {} tensor of shape {} in the "
          "other",
          index, first->dtype, first->sizes, second->dtype, second->sizes);
    }
    if (first && second && device_of(first) != device_of(second)) {
      fail("cond: result {} is on {} in one branch, but on {} in the other", index, name_of(device_of(first)),
           name_of(device_of(second)));
    }
    Shape shape = shape_of(impl_of(model));
    for (size_t dim = 0; first && second && dim < shape.size(); ++dim) {
      if (identical(size_of(impl_of(first), dim), size_of(impl_of(second), dim))) continue;
      const auto [symbol, slot] = add_unbacked(model->sizes[dim], {.low = 0});
      shape[dim] = symbol;
      for (Side& side : sides) side.moves().slots.emplace_back(side.forms[index].sizes[dim], slot);
    }

    // The side that ran lends its memory. Only a gradient can be missing from one, and is then zeros.
    const Ref<Storage> storage = real ? real->storage : make_unallocated(model->sizes, model->dtype)->storage;
    storage->device = device_of(model);
    const Cell cell = new_cell(*storage);
    if (!real && !is_dry()) {
      allocate(*storage);
      fill_with_zeros(*storage);
    }
    const Slot bytes = first && second ? 0 : slot_of(product(shape) * item_size(model->dtype));
    for (Side& side : sides)
      side.moves().cells.push_back({side.forms[index].cell, cell, bytes, storage->device});
    used_cells_.push_back(cell);
    merged.push_back(make_on_storage(storage, model->dtype, impl_of(model)));
    set_shape(impl_of(merged.back()), shape);
  }
  append(BranchStep{choice, std::move(sides[0].steps), std::move(sides[1].steps)});
  return merged;
}

Tensors Trace::branch(Size predicate, const Body& when_true, const Body& when_false) {
  const uint64_t first_node = GradNode::next_sequence;
  std::array<Tensors, 2> outputs;
  Tensors merged;
  try {
    merged = merge_sides(
        predicate, [&](const Tensors& none) { return outputs[0] = when_true(none); },
        [&](const Tensors& none) { return outputs[1] = when_false(none); });
  } catch (...) {
    is_repeatable = false;
    throw;
  }
  Tensors all = outputs[0];
  all.append(outputs[1]);
  if (!grad_enabled) return merged;
  const std::vector<Edge> boundary = boundary_of(all, first_node);
  if (boundary.empty()) return merged;
  const Ref<GradNode> node(new BranchNode(predicate, first_node, outputs, boundary));
  for (uint32_t index = 0; index < merged.size(); ++index) {
    if (requires_grad(impl_of(outputs[0][index])) || requires_grad(impl_of(outputs[1][index])))
      merged[index]->history = {node, index};
  }
  return merged;
}

Tensors Trace::loop(const Tensors& initial, const std::function<Size(const Tensors&)>& test, const Body& body,
                    const Body& run_whole) {
  const auto refuse_gradients = [](const Tensors& tensors) {
    if (!grad_enabled ||
        std::ranges::none_of(tensors, [](const Tensor& x) { return requires_grad(impl_of(x)); }))
      return;
    fail(ErrorKind::NotImplemented,
         "jit: Rushlight lacks gradients through while_loop; run it under no_grad(), or use compile");
  };
  refuse_gradients(initial);
  const Tensors carried = dense_copies(initial);
  std::vector<Cell> cells;
  for (const Tensor& tensor : carried) cells.push_back(form_of(tensor).cell);

  const bool was_repeatable = std::exchange(is_repeatable, false);
  WhileStep step;
  step.test = trace_block(true, [&] { step.predicate = slot_of(test(carried)); });
  MoveStep moves;
  step.body = trace_block(true, [&] {
    const Tensors next = body(carried);
    refuse_gradients(next);
    const Tensors copies = dense_copies(next);
    for (size_t index = 0; index < copies.size(); ++index) {
      const TensorImpl &before = impl_of(carried[index]), &after = impl_of(copies[index]);
      if (before.dtype != after.dtype || !same_sizes(before, after)) {
        fail(
            "while_loop: the body turns value {} from a {} tensor of shape {} into a {} tensor of shape {}; "
            "it must keep both",
            index, before.dtype, before.sizes, after.dtype, after.sizes);
      }
      if (before.storage->device != after.storage->device)
        fail("while_loop: the body moves value {} from {} to {}", index, name_of(before.storage->device),
             name_of(after.storage->device));
      moves.cells.push_back({form_of(copies[index]).cell, cells[index]});
    }
  });
  step.body.back().work = std::move(moves);
  used_cells_.insert(used_cells_.end(), cells.begin(), cells.end());
  append(std::move(step));

  Tensors results = carried;
  if (!is_dry()) {
    suspend();
    try {
      results = dense_copies(run_whole(carried));
      run_record();
    } catch (...) {
      resume();
      throw;
    }
    resume();
    for (size_t index = 0; index < results.size(); ++index) {
      results[index]->storage->cell = {id_, cells[index]};
      set_shape(impl_of(results[index]), shape_of(impl_of(carried[index])));
    }
  }
  is_repeatable = was_repeatable;
  return results;
}

}  // namespace rushlight::jit
