// The tensors and numbers that a traced call takes from outside, and what it does to their attributes.
#include "autograd/dispatch.h"
#include "jit/trace.h"
#include "tensor/geometry.h"

namespace rushlight::jit {

Size Trace::add_symbol(int64_t hint, Range range, const std::string& name, bool is_unbacked) {
  const Size symbol = is_unbacked ? env.unbacked_symbol(hint, range) : env.symbol(hint, range);
  env.set_name(symbol, name);
  add_given(symbol);
  if (is_unbacked) data_sources_.emplace_back(name, "mark_unbacked");
  return symbol;
}

Size Trace::add_number(int64_t bits, const std::string& name) {
  const Size symbol = add_symbol(bits, {}, name);
  script_->numbers.push_back(script_->given_values.back().first);
  return symbol;
}

void Trace::add_input(Input input, const Tensor& tensor, const Tensor& original,
                      std::span<const DimensionMark> marks) {
  TensorImpl& real = impl_of(original);
  input.dtype = real.dtype;
  input.device = real.storage->device;
  input.order = real.is_contiguous ? Ints() : order_of(real);
  input.is_dense = is_dense_in(real, input.order);
  input.may_overlap = may_overlap(real);
  input.is_stretched = is_stretched(real);

  input.first_slot = static_cast<Slot>(formulas_.slot_count());
  SymbolicGeometry geometry;
  for (size_t dim = 0; dim < real.sizes.size(); ++dim) {
    const auto kind = marks.empty() ? DimensionMark::Kind::Static : marks[dim].kind;
    input.sizes.push_back(kind == DimensionMark::Kind::Static ? real.sizes[dim] : Input::kAnySize);
    geometry.sizes.push_back(kind == DimensionMark::Kind::Static
                                 ? real.sizes[dim]
                                 : add_symbol(real.sizes[dim], {.low = 0},
                                              fmt::format("{}.shape[{}]", input.name, dim),
                                              kind == DimensionMark::Kind::Unbacked));
  }
  geometry.offset = add_symbol(real.offset, {.low = 0}, input.name + ".storage_offset()");
  geometry.storage_bytes =
      add_symbol(real.storage->bytes, {.low = 0}, input.name + ".untyped_storage().nbytes()");
  if (input.is_dense) geometry.strides = dense_strides(geometry.sizes, input.order);
  for (size_t dim = 0; !input.is_dense && dim < real.sizes.size(); ++dim)
    geometry.strides.push_back(
        add_symbol(real.strides[dim], {.low = 0}, fmt::format("{}.stride({})", input.name, dim)));
  set_formulas(impl_of(tensor), geometry);

  input.shares_cell = has_cell(*real.storage);
  input.cell = input.shares_cell ? real.storage->cell.index : new_cell(*real.storage);
  {
    // Bringing a view's history up to date is not the call's doing.
    suspend();
    input.requires_grad = requires_grad(real);
    resume();
  }
  input.is_leaf = !real.history.node;
  input_numbers_[&impl_of(tensor)] = uses_.size();
  uses_.push_back({tensor, original, real.storage, real.history});
  const std::string name = input.name;
  script_->inputs.push_back(std::move(input));

  for (size_t dim = 0; dim < marks.size(); ++dim) {
    const auto [low, high] = marks[dim].range;
    const Error error(ErrorKind::Runtime,
                      fmt::format("jit: {}.shape[{}] lies outside its marked range, from {} to {}", name, dim,
                                  std::max<int64_t>(low, 0), high));
    if (low > 0) require(geometry.sizes[dim] >= low, error);
    if (high < Range().high) require(geometry.sizes[dim] <= high, error);
  }
}

void Trace::add_argument(const Tensor& stand_in, const Tensor& original, const std::string& name,
                         std::span<const DimensionMark> marks) {
  argument_originals_[&impl_of(original)] = uses_.size();
  add_input({.index = argument_count_++, .name = name}, stand_in, original, marks);
  stand_in->is_grad_leaf = original->is_grad_leaf;
  stand_in->history = original->history;
  stand_in->grad = original->grad;
  if (original->rare) stand_in->extras().leaf_hooks = original->rare->leaf_hooks;
}

void Trace::note_input(TensorImpl& tensor) {
  // A tensor on memory that the call made, but that came to it by way of the host, differs in no call.
  if (tensor.storage->cell.record == id_ && std::none_of(uses_.begin(), uses_.end(), [&](const Use& use) {
        return use.storage.get() == tensor.storage.get();
      })) {
    return set_formulas(tensor, constant_geometry_of(tensor));
  }
  const Tensor handle = handle_of(tensor);
  add_input({.source = Input::Source::Captured,
             .captured = handle,
             .name = fmt::format("the captured {} tensor of shape {}", tensor.dtype, tensor.sizes)},
            handle, handle, {});
}

std::optional<size_t> Trace::input_of(const TensorImpl& tensor) {
  formulas_of(tensor);
  const auto found = input_numbers_.find(&tensor);
  return found == input_numbers_.end() ? std::nullopt : std::optional(found->second);
}

void Trace::note_attribute(size_t input, const char* attribute) {
  const Use& use = uses_[input];
  const bool is_argument = !same_tensor(use.tensor, use.original);
  const auto& other_names = is_argument ? input_numbers_ : argument_originals_;
  if (other_names.contains(&impl_of(use.original))) {
    fail(ErrorKind::NotImplemented,
         "jit: the function uses {} of a tensor that it both takes as an argument and closes over; reach it "
         "in one way only, or make it an nn.Parameter",
         attribute);
  }
}

void Trace::note_grad(TensorImpl& tensor, bool is_assigned) {
  const std::optional<size_t> input = input_of(tensor);
  if (!input) return;
  note_attribute(*input, ".grad");
  if (is_assigned && is_in_block())
    fail(ErrorKind::NotImplemented,
         "jit: .grad cannot be assigned inside cond or while_loop; use autograd.grad");
  const bool is_known = uses_[*input].is_grad_assigned || script_->inputs[*input].grad != Input::Grad::Unread;
  uses_[*input].is_grad_assigned |= is_assigned;
  if (is_known || is_assigned) return;
  script_->inputs[*input].grad = tensor.grad ? Input::Grad::Present : Input::Grad::Absent;
  if (!tensor.grad) return;

  // The gradient is whichever the tensor has in each call, and has the tensor's sizes.
  const Shape shape = shape_of(tensor);
  SmallVector<DimensionMark, 6> marks;
  for (const Size size : shape)
    marks.push_back({size.is_constant() ? DimensionMark::Kind::Static : DimensionMark::Kind::Dynamic});
  const Tensor gradient = tensor.grad;
  const bool was_met = input_numbers_.contains(&impl_of(gradient));
  const Tensor stand_in =
      was_met ? make_on_storage(gradient->storage, gradient->dtype, impl_of(gradient)) : gradient;
  add_input(
      {.source = Input::Source::Gradient, .index = *input, .name = script_->inputs[*input].name + ".grad"},
      stand_in, gradient, marks);
  same_sizes(shape, shape_of(impl_of(stand_in)));
}

void Trace::note_rebound(TensorImpl& tensor) {
  const std::optional<size_t> input = input_of(tensor);
  if (!input) return;
  note_attribute(*input, ".data");
  if (is_in_block())
    fail(ErrorKind::NotImplemented, "jit: .data cannot be assigned inside cond or while_loop; use copy_");
  uses_[*input].is_rebound = true;
}

void Trace::add_assignments() {
  using Target = Assignment::Target;
  // Taking a form may meet more inputs.
  for (size_t index = 0; index < uses_.size(); ++index) {
    const Use use = uses_[index];
    TensorImpl& tensor = impl_of(use.tensor);
    std::vector<Assignment>& assignments = script_->assignments;
    const size_t count = assignments.size();
    if (use.is_rebound) assignments.push_back({Target::Data, index, form_of(use.tensor)});
    if (script_->inputs[index].is_leaf && tensor.is_grad_leaf != script_->inputs[index].requires_grad)
      assignments.push_back({Target::RequiresGrad, index, {}, tensor.is_grad_leaf});
    if (use.is_grad_assigned) assignments.push_back({Target::Grad, index, form_of(tensor.grad)});
    if (use.is_grad_assigned && tensor.grad && tensor.grad->history.node) {
      fail(ErrorKind::NotImplemented,
           "jit: Rushlight lacks backward(create_graph=True) here; use autograd.grad, or use compile");
    }
    if (assignments.size() > count) note_changed(script_->inputs[index].cell);
    // Only the real tape can say what a write in place did to an input's history.
    if (tensor.history.node.get() != use.history.node.get()) is_repeatable = false;
  }
}

void Trace::release_inputs() {
  for (const Use& use : uses_) {
    TensorImpl& tensor = impl_of(use.tensor);
    if (same_tensor(use.tensor, use.original)) {
      tensor.formulas.reset();
      continue;
    }
    tensor.grad = {};
    if (tensor.history.node.get() != use.history.node.get())
      note_write(impl_of(use.original), tensor.history);
    if (!tensor.is_grad_leaf) continue;
    // A tape that outlives the call must reach the caller's tensor, and so must one that starts later.
    if (tensor.accumulator && use.original->is_grad_leaf) {
      tensor.accumulator->edges.push_back(edge_of(impl_of(use.original)));
      tensor.accumulator->sequence = std::max<uint64_t>(first_sequence - 1, 1);  // Older than its users.
    }
    add_hook(tensor, [original = use.original](const Tensor& gradient) {
      accumulate_grad(impl_of(original), gradient);
      return Tensor();
    });
  }
  uses_.clear();
}

}  // namespace rushlight::jit
