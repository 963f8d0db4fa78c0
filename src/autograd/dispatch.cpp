#include "autograd/dispatch.h"

#include "autograd/autocast.h"
#include "autograd/batched.h"
#include "autograd/operator_node.h"
#include "autograd/out_arguments.h"
#include "autograd/transfer.h"
#include "autograd/write_checks.h"
#include "base/permutation.h"
#include "tensor/geometry.h"
#include "tensor/late_sizes.h"
#include "tensor/meta.h"
#include "tensor/observers.h"
#include "tensor/recorder.h"

namespace rushlight {
namespace {

/// Which operands need gradients; empty if none does.
Flags needs_of(const Operands& operands) {
  Flags needs;
  if (!grad_enabled) return needs;
  bool any = false;
  for (TensorImpl* tensor : operands.tensors) {
    needs.push_back(requires_grad(*tensor));
    any |= needs.back();
  }
  if (!any) needs.clear();
  return needs;
}

Flags differentiable_results(const Specialization& specialization) {
  Flags flags;
  for (const Specialization::Result& result : specialization.results)
    flags.push_back(result.is_differentiable);
  return flags;
}

bool any_of(const Flags& flags) { return std::find(flags.begin(), flags.end(), true) != flags.end(); }

void apply_in_place(Signature& signature, Operands operands, const Tensor& destination) {
  Tensors copies;
  if (is_any_device_used && is_scattered(operands)) operands = gathered(signature, operands, copies, true);
  const Flags needs = needs_of(operands);
  check_writable(impl_of(destination), !needs.empty());
  const std::vector<Shape> shapes =
      operands.is_symbolic() ? symbolic_shapes(signature, operands) : std::vector<Shape>();
  Slots slots;
  Specialization& specialization = signature.specialize(operands, slots);
  const Specialization::Result& type = specialization.results[0];
  Ints sizes;
  for (const SizeProgram::Slot slot : type.sizes) sizes.push_back(slots[slot]);
  if (shapes.empty() ? sizes != destination->sizes : !same_sizes(shapes[0], shape_of(impl_of(destination)))) {
    fail(
        "{}_: the result has shape {}, which does not fit the tensor's shape {}; use the out-of-place "
        "operator",
        signature.name, sizes, destination->sizes);
  }
  check_result_fits(signature.name, type.dtype, destination->dtype);
  if (type.dtype != destination->dtype) return assign(destination, apply_operator(signature, operands)[0]);

  Ref<OperatorNode> node;
  Flags is_differentiable;
  if (!needs.empty() && type.is_differentiable) {
    is_differentiable = differentiable_results(specialization);
    const SavedSet saved = saved_set_of(signature, specialization, operands, needs);
    Tensor original;
    for (size_t index = 0; index < operands.tensors.size(); ++index) {
      if (!saved.inputs[index] || operands.tensors[index] != &impl_of(destination)) continue;
      if (!original) original = copy_in_order(destination);
      operands.tensors[index] = &impl_of(original);
    }
    node = Ref<OperatorNode>(new OperatorNode(signature, operands, saved));
  }
  preserve_saved_contents(destination);
  {
    Tensors results = record_operator(signature, operands, specialization, slots, shapes);
    record_write(destination, results[0]);
    results[0] = destination;
    if (node) node->save_results(results, is_differentiable);
  }
  if (grad_enabled && (node || requires_grad(impl_of(destination))))
    note_write(impl_of(destination), {Ref<GradNode>(node.get())});
  finish_step();
}

Tensors outs_of(const Argument& out) {
  return out.tensor ? Tensors{out.tensor} : Tensors(std::span(out.tensors));
}

const Operator& find_operator(std::string_view name) {
  const auto found = all_operators().find(name);
  if (found == all_operators().end())
    fail(ErrorKind::NotImplemented, "Rushlight lacks the operator {}", name);
  return found->second;
}

/// Each length of list is a signature and a plan of its own, so a long list is joined in batches. Gives no
/// tensor if it is to be joined whole.
Tensor join_in_batches(const Operator& op, const Bound& arguments) {
  constexpr ptrdiff_t kBatch = 64;
  const std::vector<Tensor>& tensors = arguments[0]->tensors;
  const auto differs = [&](const Tensor& tensor) { return !tensor || tensor->dtype != tensors[0]->dtype; };
  if (std::ssize(tensors) <= kBatch || std::any_of(tensors.begin(), tensors.end(), differs)) return {};
  try {
    std::vector<Tensor> parts;
    for (auto first = tensors.begin(); first != tensors.end();) {
      const auto last = first + std::min(kBatch, tensors.end() - first);
      parts.push_back(call(op.name, {std::vector(std::exchange(first, last), last), *arguments[1]}));
    }
    return call("cat", {std::move(parts), *arguments[1]});
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::OutOfMemory) throw;
    return {};  // The whole list fails too, with a message that counts from its start.
  }
}

Tensors call_by_name(std::string_view name, std::span<const Argument> arguments,
                     std::span<const Keyword> keywords) {
  const bool in_place = name.ends_with('_') && !all_operators().contains(name);
  const Operator& op = find_operator(in_place ? name.substr(0, name.size() - 1) : name);
  if (in_place && (op.traits & kInPlace) == 0)
    fail(ErrorKind::NotImplemented, "Rushlight lacks the operator {}", name);
  return dispatch(op, in_place, arguments, keywords);
}

Tensors apply_with_shapes(Signature& signature, const Operands& operands, std::span<const Shape> shapes) {
  Slots slots;
  Specialization& specialization = signature.specialize(operands, slots);
  Tensors results = record_operator(signature, operands, specialization, slots, shapes);
  if (const Flags needs = needs_of(operands); !needs.empty()) {
    if (const Flags is_differentiable = differentiable_results(specialization); any_of(is_differentiable)) {
      const Ref<OperatorNode> node(
          new OperatorNode(signature, operands, saved_set_of(signature, specialization, operands, needs)));
      node->save_results(results, is_differentiable);
      for (uint32_t index = 0; index < results.size(); ++index) {
        if (is_differentiable[index]) results[index]->history = {Ref<GradNode>(node.get()), index};
      }
    }
  }
  while (results.size() > signature.visible_results) results.pop_back();
  finish_step();
  return results;
}

}  // namespace

Tensors apply_operator(Signature& signature, const Operands& operands) {
  const bool moves = is_any_device_used && is_scattered(operands);
  if (!moves && !operands.is_symbolic()) return apply_with_shapes(signature, operands, {});
  Tensors copies;
  Operands refreshed = moves ? gathered(signature, operands, copies) : operands;
  if (!refreshed.is_symbolic()) return apply_with_shapes(signature, refreshed, {});
  const std::vector<Shape> shapes = symbolic_shapes(signature, refreshed);
  return apply_with_shapes(signature, refreshed, shapes);
}

Tensors dispatch(const Operator& op, bool in_place, std::span<const Argument> positional,
                 std::span<const Keyword> keywords, const Overload** chosen) {
  if (autocast.is_any_enabled && !in_place) [[unlikely]] {
    if (std::optional<Tensors> results = dispatch_with_autocast(op, positional, keywords, chosen))
      return *results;
  }
  const OperatorSpan span(op.shown_name(), in_place, positional);
  BoundCall call;
  bind(op, positional, keywords, call);
  if (chosen) *chosen = call.overload;
  if (in_place || call.out) check_overlap(op, call, in_place);
  Tensors results;
  if (call.overload->native) {
    try {
      if ((call.overload->traits & kSymbolic) == 0) {
        for (const Argument* argument : call.arguments) fix_argument(*argument);
      }
      results = call.overload->native(call.arguments);
    } catch (const Error& error) {
      fail(error.kind(), "{}: {}", op.shown_name(), error.what());
    }
  } else if (Tensor joined = (op.traits & kJoins) != 0 ? join_in_batches(op, call.arguments) : Tensor()) {
    results.push_back(std::move(joined));
  } else {
    Operands operands;
    Signature& signature = encode(op, call, operands);
    if (in_place) {
      const Tensor& destination = call.arguments[0]->tensor;
      if (!destination || call.out)
        fail(ErrorKind::Type, "{}_: the first argument must be the tensor to write to", op.name);
      apply_in_place(signature, std::move(operands), destination);
      return {destination};
    }
    results = apply_operator(signature, operands);
  }
  if (call.out) return write_out(op.name, results, outs_of(*call.out));
  return results;
}

Tensor call(std::string_view name, std::initializer_list<Argument> arguments,
            std::initializer_list<Keyword> keywords) {
  Tensors results = call_by_name(name, arguments, keywords);
  if (results.size() != 1)
    fail(ErrorKind::Type, "{} gives {} results; use call_for_all", name, results.size());
  return std::move(results[0]);
}

std::vector<Tensor> call_for_all(std::string_view name, std::initializer_list<Argument> arguments,
                                 std::initializer_list<Keyword> keywords) {
  const Tensors results = call_by_name(name, arguments, keywords);
  return {results.begin(), results.end()};
}

void check_writable(TensorImpl& destination, bool value_requires_grad) {
  if (!destination.is_contiguous && is_stretched(destination)) {
    fail(
        "cannot write to a tensor of shape {} and strides {}, in which several elements share one memory "
        "location; "
        "clone() it first",
        destination.sizes, destination.strides);
  }
  if (!grad_enabled || !(value_requires_grad || requires_grad(destination))) return;
  if (destination.is_grad_leaf || (destination.base && destination.base->is_grad_leaf)) {
    fail("{}a leaf tensor that requires grad is being used in an in-place operation; do that under no_grad()",
         destination.is_grad_leaf ? "" : "a view of ");
  }
  check_not_split(destination);
}

void assign(const Tensor& destination, const Argument& source, bool waits) {
  if (source.tensor && device_of(source.tensor) != device_of(destination) && !is_meta(impl_of(destination))) {
    if (copy_directly(destination, source.tensor, waits)) return;
    return assign(destination, transferred(source.tensor, device_of(destination), waits));
  }
  if (!destination->is_contiguous && is_stretched(impl_of(destination)) &&
      (!source.tensor || source.tensor->rank() == 0)) {
    // Elements that share a location can all take one value.
    int64_t dim = 0;
    while (destination->strides[dim] != 0 || destination->sizes[dim] == 1) ++dim;
    return assign(apply_view(destination, {ViewStep::Kind::Select, {dim}, {0}}), source);
  }
  static const Operator& op = find_operator("_assignment");
  // What is overwritten gets a gradient of zeros. For a view, its base's history sees to that.
  const bool is_detached = destination->base && grad_enabled && requires_grad(impl_of(destination));
  const Argument arguments[] = {is_detached ? make_twin(destination) : destination, source};
  BoundCall call;
  bind(op, arguments, {}, call);
  Operands operands;
  Signature& signature = encode(op, call, operands);
  apply_in_place(signature, std::move(operands), destination);
}

Tensor converted(const Tensor& source, DType dtype) {
  return source->dtype == dtype ? source : call("_convert", {source, dtype});
}

Tensor copy_in_order(const Tensor& source, const Ints& order) {
  static const Operator& op = find_operator("_copy");
  if (order.empty()) {
    const Argument argument = source;
    return dispatch(op, false, {&argument, 1}, {})[0];
  }
  Tensor copy = apply_view(copy_in_order(apply_view(source, {ViewStep::Kind::Permute, order})),
                           {ViewStep::Kind::Permute, inverse_of(order)});
  copy->base = {};
  return copy;
}

Tensor make_filled(const SizeList& sizes, const Argument& value, DType dtype, Device* device) {
  const CreationScope scope(device);
  return call("_filled", {argument_of(sizes), value, dtype});
}

void set_data(TensorImpl& tensor, const Tensor& source) {
  if (requires_grad(tensor) && !is_floating(source->dtype)) {
    fail("data: a tensor that requires gradients cannot take {} data", source->dtype);
  }
  if (!tracer()) prepare_to_replace(tensor, *source->storage);
  follow_batch(tensor, source);
  if (Tracer* trace = tracer()) trace->note_rebound(tensor);
  const SymbolicGeometry* formulas = formulas_of(impl_of(source));
  static_cast<Geometry&>(tensor) = impl_of(source);
  tensor.refresh_layout();
  tensor.dtype = source->dtype;
  tensor.storage = source->storage;
  tensor.mark = source->mark;
  tensor.base = {};
  if (tensor.rare) tensor.rare->counted = {};
  if (formulas) {
    set_formulas(tensor, *formulas);
  } else if (tensor.formulas && tensor.formulas->scope.get() != any_tracer) {
    tensor.formulas.reset();
  }
}

}  // namespace rushlight
