#include "compiler/passes/access.h"

namespace rushlight {
namespace {

/// The one stride that walks a group of dimensions in row-major order.
std::optional<Size> merged_stride(ShapeSpan sizes, ShapeSpan strides, bool may_guard) {
  std::optional<Size> innermost;
  Size expected;
  for (size_t dim = sizes.size(); dim-- > 0;) {
    if (sizes[dim].is_constant(1) || (may_guard && sizes[dim].hint() == 1 && sizes[dim] == 1)) continue;
    if (!innermost) {
      innermost = strides[dim];
    } else if (!proves(strides[dim] == expected) && !(may_guard && strides[dim] == expected)) {
      return std::nullopt;
    }
    if (dim > 0) expected = strides[dim] * sizes[dim];
  }
  return innermost.value_or(0);
}

std::optional<Shape> reshaped_strides(Value view, const Shape& strides, bool may_guard) {
  const ShapeSpan from = view->inputs[0]->shape;
  Shape result(view->shape.size());
  int64_t from_begin = 0, to_begin = 0;
  for (size_t group = 0; group < view->attributes.size(); group += 2) {
    const int64_t count = view->attribute(group) - from_begin, to_end = view->attribute(group + 1);
    const ShapeSpan group_sizes = from.subspan(from_begin, count);
    const ShapeSpan group_strides = ShapeSpan(strides).subspan(from_begin, count);
    std::optional<Size> stride = merged_stride(group_sizes, group_strides, false);
    if (!stride && may_guard)
      stride = view.numel() == 0 ? Size(0) : merged_stride(group_sizes, group_strides, true);
    if (!stride) return std::nullopt;
    for (int64_t dim = to_end; dim-- > to_begin;) {
      result[dim] = *stride;
      if (dim > to_begin) stride = resolve(*stride * view->shape[dim]);
    }
    from_begin += count;
    to_begin = to_end;
  }
  return result;
}

}  // namespace

std::optional<Access> access_through(Value view, const Access& access, bool may_guard) {
  const ShapeSpan attributes = view->attributes;
  Access result{access.buffer, access.offset, {}};
  switch (view->primitive) {
    case Primitive::Permute:
      for (const Size dim : attributes) result.strides.push_back(access.strides[dim.hint()]);
      break;
    case Primitive::Broadcast:
      result.strides.resize(view->shape.size() - access.strides.size());
      result.strides.append(access.strides);
      for (int64_t dim = 0; dim < view.rank(); ++dim) {
        if ((view->attribute(0) >> dim) & 1) result.strides[dim] = 0;
      }
      break;
    case Primitive::Slice:
    case Primitive::Window: {
      const int64_t dim = view->attribute(0);
      const Size stride = access.strides[dim];
      const bool is_slice = view->primitive == Primitive::Slice;
      result.strides = access.strides;
      result.strides[dim] = resolve(stride * attributes[is_slice ? 2 : 1]);
      if (is_slice) {
        result.offset = resolve(access.offset + stride * attributes[1]);
      } else {
        result.strides.push_back(resolve(stride * attributes[2]));
      }
      break;
    }
    case Primitive::Reshape: {
      std::optional<Shape> strides = reshaped_strides(view, access.strides, may_guard);
      if (!strides) return std::nullopt;
      result.strides = std::move(*strides);
      break;
    }
    case Primitive::Strided:
      for (int64_t dim = 0; dim < view.rank(); ++dim)
        result.strides.push_back(resolve(access.strides[0] * attributes[dim]));
      result.offset = resolve(access.offset + access.strides[0] * attributes.back());
      break;
    default: fail_internal("only views change accesses");
  }
  return normalized(std::move(result), view->shape);
}

const Term* term_through(Value view, const Term* term, TermPool& pool) {
  Terms before, after;
  collect_terms(term, before);
  const auto moved = [&](const Term* operand) {
    return operand ? after[std::find(before.begin(), before.end(), operand) - before.begin()] : nullptr;
  };
  for (const Term* old : before) {
    const auto& [a, b, c] = old->operands;
    if (old->accesses == 0) {
      after.push_back(old);
    } else if (!old->has_access()) {
      after.push_back(pool.compute(old->op, old->dtype, moved(a), moved(b), moved(c)));
    } else if (const std::optional<Access> access = access_through(view, old->access())) {
      after.push_back(old->kind == LoopStep::Kind::Load ? pool.load(*access, old->dtype, moved(a))
                                                        : pool.position(*access, old->dtype));
    } else {
      return nullptr;
    }
  }
  return after.back();
}

std::optional<uint32_t> axes_before_merge(Value reshape, uint32_t axes) {
  uint32_t before = 0;
  int64_t from = 0;
  for (size_t group = 0; 2 * group < reshape->attributes.size(); ++group) {
    if (reshape->attribute(2 * group + 1) != static_cast<int64_t>(group) + 1) return std::nullopt;
    for (; from < reshape->attribute(2 * group); ++from) before |= ((axes >> group) & 1) << from;
  }
  return before;
}

uint32_t overlapping_axes(Value region) {
  uint64_t axes = 0;
  for (const Value view : views_of(region)) {
    const uint64_t all = (uint64_t{1} << view.rank()) - 1;
    if (view->primitive == Primitive::Window) {
      axes |= uint64_t{1} << view->attribute(0) | uint64_t{1} << (view.rank() - 1);
    } else if (view->primitive == Primitive::Broadcast) {
      axes = axes << (view.rank() - view->inputs[0].rank()) | view->attribute(0);
    } else if (view->primitive == Primitive::Permute) {
      const uint64_t before = std::exchange(axes, 0);
      for (int64_t dim = 0; dim < view.rank(); ++dim) axes |= ((before >> view->attribute(dim)) & 1) << dim;
    } else if (view->primitive == Primitive::Strided ||
               (view->primitive == Primitive::Reshape && axes != 0)) {
      axes = all;
    }
  }
  return static_cast<uint32_t>(axes);
}

}  // namespace rushlight
