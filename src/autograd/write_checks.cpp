#include "autograd/write_checks.h"

#include "autograd/history.h"
#include "tensor/geometry.h"
#include "tensor/meta.h"
#include "tensor/recorder.h"

namespace rushlight {
namespace {

enum class Overlap : uint8_t { NoneKnown, Partial, Identical };

/// As in PyTorch, only tensors without gaps or repeats are compared.
Overlap overlap_of(const TensorImpl& a, const TensorImpl& b) {
  if (a.storage.get() != b.storage.get() || is_meta(a)) return Overlap::NoneKnown;
  // Under `jit` the hints are real sizes; under `compile` they are made up.
  if (!tracer() && (a.formulas || b.formulas)) wait_for_sizes();
  if (a.numel == 0 || b.numel == 0) return Overlap::NoneKnown;
  if (!is_dense_in(a, order_of(a)) || !is_dense_in(b, order_of(b))) return Overlap::NoneKnown;
  const auto bytes_of = [](const TensorImpl& x) {
    return std::pair(x.offset * item_size(x.dtype), (x.offset + x.numel) * item_size(x.dtype));
  };
  const auto first = bytes_of(a), second = bytes_of(b);
  if (first != second)
    return first.first < second.second && second.first < first.second ? Overlap::Partial : Overlap::NoneKnown;
  for (int64_t back = 1; back <= std::min(a.rank(), b.rank()); ++back) {
    const int64_t ours = a.rank() - back, theirs = b.rank() - back;
    if (a.sizes[ours] > 1 && a.strides[ours] != b.strides[theirs]) return Overlap::Partial;
  }
  return Overlap::Identical;
}

[[noreturn]] void fail_overlapping(std::string_view name) {
  fail(
      "{}: the tensor that is written overlaps one that is read, so some elements of both refer to a single "
      "memory location; clone() the one that is read",
      name);
}

bool writes_by_index(std::string_view name) {
  return name.starts_with("scatter") || name == "_index_put" || name == "index_add" || name == "index_copy" ||
         name == "put";
}

bool is_view_node(std::string_view name) {
  constexpr std::string_view kViews[] = {"Permute", "Slice",  "Select", "Unsqueeze",
                                         "Squeeze", "Expand", "View",   "AsStrided"};
  return std::find(std::begin(kViews), std::end(kViews), name.substr(0, name.find("Backward0"))) !=
         std::end(kViews);
}

}  // namespace

void check_overlap(std::string_view name, const Tensor& destination, const Tensor& source) {
  if (source && overlap_of(impl_of(destination), impl_of(source)) == Overlap::Partial) fail_overlapping(name);
}

void check_overlap(const Operator& op, const BoundCall& call, bool in_place) {
  const Tensor& destination = in_place ? call.arguments[0]->tensor : call.out->tensor;
  if (!destination) return;
  const auto check = [&](const Tensor& source, const Parameter& parameter) {
    if (!source || source->storage.get() != destination->storage.get()) return;
    if (parameter.type == Parameter::Type::Number) return;
    const Overlap overlap = overlap_of(impl_of(destination), impl_of(source));
    if (overlap == Overlap::NoneKnown) return;
    const bool is_pointwise = (call.overload->traits & kPointwise) == kPointwise || op.name == "where" ||
                              op.name == "cumsum" || (op.name == "masked_fill" && parameter.name == "mask");
    if ((in_place && writes_by_index(op.name)) || (is_pointwise && overlap == Overlap::Partial))
      fail_overlapping(op.shown_name());
  };
  for (size_t index = in_place ? 1 : 0; index < call.arguments.size(); ++index) {
    const Parameter& parameter = call.overload->schema.parameters[index];
    check(call.arguments[index]->tensor, parameter);
    for (const Tensor& source : call.arguments[index]->tensors) check(source, parameter);
  }
}

void check_not_split(TensorImpl& destination) {
  if (!destination.base || destination.base->storage.get() != destination.storage.get()) return;
  const GradNode* const of_base = destination.base->history.node.get();
  for (GradNode* node = history_of(destination).node.get(); node && node != of_base;) {
    const std::string name = node->name();
    if (name == "SplitBackward0") {
      fail(
          "this tensor is one of several views that split, chunk, unbind or iteration returned, which cannot "
          "be "
          "modified in place while gradients are recorded; use the out-of-place operator, or take a slice");
    }
    node = is_view_node(name) ? node->edges[0].node.get() : nullptr;
  }
}

}  // namespace rushlight
