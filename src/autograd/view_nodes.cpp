// The tape's nodes for views, and for writes through them.
#include "autograd/dispatch.h"
#include "base/permutation.h"
#include "tensor/geometry.h"
#include "tensor/meta.h"
#include "tensor/proxy.h"
#include "tensor/recorder.h"
#include "tensor/view_geometry.h"

namespace rushlight {
namespace {

using Kind = ViewStep::Kind;

class ViewNode : public GradNode {
 public:
  ViewNode(ViewStep step, SizeList source_sizes) : step_(std::move(step)), sizes_(std::move(source_sizes)) {}

  std::string name() const override {
    constexpr const char* kNames[] = {"Permute", "Slice",  "Select", "Unsqueeze",
                                      "Squeeze", "Expand", "View",   "View"};
    return fmt::format("{}Backward0", kNames[static_cast<int>(step_.kind)]);
  }

  Tensors apply(Tensors gradients, const Flags&) override { return {undo(gradients[0])}; }

 private:
  Tensor undo(const Tensor& gradient) const {
    const Ints& structure = step_.structure;
    switch (step_.kind) {
      case Kind::Permute: return apply_view(gradient, {Kind::Permute, inverse_of(structure)});
      case Kind::Slice: return unslice(gradient, structure[1]);
      case Kind::Select: return unslice(apply_view(gradient, {Kind::Unsqueeze, structure}), 1);
      case Kind::Unsqueeze: return apply_view(gradient, {Kind::Squeeze, structure});
      case Kind::Squeeze: return apply_view(gradient, {Kind::Unsqueeze, structure});
      case Kind::Expand: return call("_sum_to", {gradient, argument_of(sizes_)});
      case Kind::Reshape: return apply_view(gradient, {Kind::Reshape, {}, sizes_});
      case Kind::Regroup:
        if (structure[0] == structure[1] && step_.sizes.size() == 0) return gradient;
        return apply_view(gradient,
                          {Kind::Regroup,
                           {structure[0], structure[0] + static_cast<int64_t>(step_.sizes.size())},
                           ShapeSpan(sizes_.formulas()).subspan(structure[0], structure[1] - structure[0])});
      case Kind::Strided: break;
    }
    fail_internal("strided views have a node of their own");
  }

  Tensor unslice(const Tensor& gradient, int64_t step) const {
    const int64_t dim = step_.structure[0];
    return call("_unslice",
                {gradient, dim, argument_of(sizes_.formula(dim)), argument_of(step_.sizes.formula(0)), step});
  }

  ViewStep step_;
  SizeList sizes_;
};

class SplitNode : public GradNode {
 public:
  SplitNode(const TensorImpl& source, int64_t dim, const SizeList& lengths)
      : sizes_(sizes_of(source)),
        lengths_(lengths),
        dim_(dim),
        dtype_(source.dtype),
        device_(source.storage->device),
        is_meta_(is_meta(source)) {
    output_count = static_cast<uint32_t>(lengths.size());
  }

  std::string name() const override { return "SplitBackward0"; }

  Tensors apply(Tensors gradients, const Flags&) override {
    std::vector<Tensor> parts(gradients.begin(), gradients.end());
    Shape sizes = sizes_.formulas();
    for (size_t index = 0; index < parts.size(); ++index) {
      sizes[dim_] = lengths_.formula(index);
      if (!parts[index])
        parts[index] = is_meta_ ? as_meta(make_unallocated(hints_of(sizes), dtype_))
                                : make_filled(sizes, 0, dtype_, device_);
    }
    return {call("cat", {std::move(parts), dim_})};
  }

 private:
  SizeList sizes_, lengths_;
  int64_t dim_;
  DType dtype_;
  Device* device_;
  bool is_meta_;
};

/// Two geometries on one storage, moved to a scratch array that just covers both.
struct SharedSpan {
  SharedSpan(const ViewStep& outer_step, const ViewStep& inner_step)
      : outer(strided_geometry(outer_step)), inner(strided_geometry(inner_step)) {
    if (may_overlap({hints_of(outer.sizes), hints_of(outer.strides)})) {
      fail(ErrorKind::NotImplemented,
           "Rushlight lacks gradients for a strided view of a tensor whose elements overlap; "
           "call contiguous() on it first");
    }
    const Size start = min(outer.offset, inner.offset);
    outer.offset = outer.offset - start;
    inner.offset = inner.offset - start;
    count = max(outer.offset + span_of(outer), inner.offset + span_of(inner));
  }

  /// The scratch array, with `gradient` added where `place` says.
  Tensor spread(const Tensor& gradient, const SymbolicGeometry& place) const {
    return call("_unstride",
                {gradient, argument_of(count), argument_of(place.strides), argument_of(place.offset)});
  }

  SymbolicGeometry outer, inner;
  Size count;
};

class StridedViewNode : public GradNode {
 public:
  StridedViewNode(const TensorImpl& source, const TensorImpl& view)
      : source_(strided_step(source)), view_(strided_step(view)) {}

  std::string name() const override { return "AsStridedBackward0"; }

  Tensors apply(Tensors gradients, const Flags&) override {
    const SharedSpan span(source_, view_);
    return {apply_view(span.spread(gradients[0], span.inner), strided_step(span.outer))};
  }

 private:
  ViewStep source_, view_;
};

/// The history of a base after a write through a view. Its edges are the old base and the value written.
class WriteThroughViewNode : public GradNode {
 public:
  WriteThroughViewNode(const TensorImpl& base, const TensorImpl& view)
      : base_(strided_step(base)), view_(strided_step(view)) {}

  std::string name() const override { return "CopySlices"; }

  Tensors apply(Tensors gradients, const Flags& wanted) override {
    const SharedSpan span(base_, view_);
    const Tensor scratch = span.spread(gradients[0], span.outer);
    const Tensor written = apply_view(scratch, strided_step(span.inner));
    const Tensor of_value = wanted[1] ? copy_in_order(written) : Tensor();
    if (!wanted[0]) return {Tensor(), of_value};
    assign(written, 0);
    return {apply_view(scratch, strided_step(span.outer)), of_value};
  }

 private:
  ViewStep base_, view_;
};

template <class Node, class... Arguments>
Ref<GradNode> node_after(TensorImpl& source, Arguments&&... arguments) {
  // The edge comes first, because it may make a node, which must be the older.
  Edge edge = edge_of(source);
  Ref<GradNode> node(new Node(std::forward<Arguments>(arguments)...));
  node->edges.push_back(std::move(edge));
  return node;
}

/// A view without history yet.
Tensor plain_view(const Tensor& source, const ViewStep& step) {
  Tensor view = record_view(source, step);
  if (!view) return view;
  // What no_grad cut off from the tape stays off it, as if detached.
  if (is_floating(source->dtype) && (grad_enabled || !requires_grad(impl_of(source)))) {
    view->base = source->base ? source->base : source;
    view->base_history_seen = view->base->history_changes;
  }
  return view;
}

}  // namespace

Tensor apply_view(const Tensor& source, const ViewStep& step) {
  Tensor view = plain_view(source, step);
  const bool copies = !view;
  if (copies) view = record_reshaped_copy(source, step);
  if (grad_enabled && requires_grad(impl_of(source))) {
    if (step.kind == Kind::Strided) {
      TensorImpl& from =
          source->base && may_overlap(impl_of(source)) ? impl_of(source->base) : impl_of(source);
      view->history.node = node_after<StridedViewNode>(from, from, impl_of(view));
    } else {
      view->history.node = node_after<ViewNode>(impl_of(source), step, sizes_of(impl_of(source)));
    }
  }
  if (copies) finish_step();
  return view;
}

Tensor made_contiguous(const Tensor& source) {
  const bool is_dense = is_surely_dense(impl_of(source));
  if (as_proxy(impl_of(source))) return is_dense ? source : copy_in_order(source);
  // A size of 1 can make any layout dense. Both cases record the same reshape, so one plan serves them.
  const ViewStep step{Kind::Regroup, {0, 0}};
  if (is_dense) {
    if (is_compiling() && !formulas_of(impl_of(source))) source->mark = record_view(source, step)->mark;
    return source;
  }
  Tensor copy = record_reshaped_copy(source, step);
  if (grad_enabled && requires_grad(impl_of(source)))
    copy->history.node = node_after<ViewNode>(impl_of(source), step, sizes_of(impl_of(source)));
  finish_step();
  return copy;
}

Tensors apply_split(const Tensor& source, int64_t dim, const SizeList& lengths) {
  Ref<GradNode> node;
  if (grad_enabled && requires_grad(impl_of(source)))
    node = node_after<SplitNode>(impl_of(source), impl_of(source), dim, lengths);
  Tensors parts;
  Size start = 0;
  for (const Size length : lengths.formulas()) {
    Tensor part = plain_view(source, {Kind::Slice, {dim, 1}, {start, length}});
    part->history = {node, static_cast<uint32_t>(node ? parts.size() : 0)};
    parts.push_back(std::move(part));
    start = start + length;
  }
  return parts;
}

void rebase_view(TensorImpl& view) {
  TensorImpl& base = impl_of(view.base);
  if (base.storage.get() != view.storage.get()) {
    // The base's data was replaced, so the two have nothing more to do with each other.
    view.base = {};
    return;
  }
  set_history(view, requires_grad(base) ? Edge{node_after<StridedViewNode>(base, base, view)} : Edge());
}

void note_write(TensorImpl& destination, const Edge& value) {
  if (!destination.base || destination.base->storage.get() != destination.storage.get())
    return set_history(destination, value);
  TensorImpl& base = impl_of(destination.base);
  Ref<GradNode> node = node_after<WriteThroughViewNode>(base, base, destination);
  node->edges.push_back(value);
  set_history(base, {std::move(node)});
}

}  // namespace rushlight
