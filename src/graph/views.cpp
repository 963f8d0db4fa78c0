// The primitives that only rename elements.
#include "base/permutation.h"
#include "graph/derivative.h"
#include "graph/math.h"

namespace rushlight {
namespace {

Value make_view(Primitive primitive, Value x, const Shape& shape, const Shape& attributes) {
  return Graph::current().intern({.primitive = primitive,
                                  .dtype = x.dtype(),
                                  .shape = shape,
                                  .inputs = Values{x},
                                  .attributes = attributes});
}

int64_t rank_of(ShapeSpan shape) { return static_cast<int64_t>(shape.size()); }

/// Pairs of ends (in `from`, in `to`) of the smallest groups of dimensions whose hints have equal products.
Shape matching_groups(ShapeSpan from, ShapeSpan to) {
  Shape ends;
  const auto close = [&](size_t i, size_t j) {
    ends.append(Shape{static_cast<int64_t>(i), static_cast<int64_t>(j)});
  };
  if (product(from).hint() == 0) {
    // Products say nothing here, so only equal sizes at the end are paired off, and one group keeps the zero.
    size_t paired = 0;
    const auto from_end = [&](ShapeSpan shape) { return shape[shape.size() - 1 - paired].hint(); };
    while (paired < std::min(from.size(), to.size()) && from_end(from) == from_end(to) && from_end(from) != 0)
      ++paired;
    for (size_t left = paired + 1; left-- > 0;) close(from.size() - left, to.size() - left);
    return ends;
  }
  size_t i = 0, j = 0;
  while (i < from.size() || j < to.size()) {
    const bool from_one = i < from.size() && from[i].hint() == 1, to_one = j < to.size() && to[j].hint() == 1;
    if (from_one != to_one && !ends.empty()) {
      // An unmatched 1 joins the group before it.
      ++(from_one ? i : j);
      ends.resize(ends.size() - 2);
    } else {
      int64_t left = i < from.size() ? from[i++].hint() : 1, right = j < to.size() ? to[j++].hint() : 1;
      while (left != right) {
        if (left < right) {
          left *= from[i++].hint();
        } else {
          right *= to[j++].hint();
        }
      }
    }
    close(i, j);
  }
  return ends;
}

}  // namespace

bool is_view(Primitive primitive) {
  return primitive >= Primitive::Permute && primitive <= Primitive::Strided;
}

// Attributes: the order.
Value permute(Value x, const Dims& order) {
  ensure(static_cast<int64_t>(order.size()) == x.rank(), "a permutation names every dimension");
  if (std::is_sorted(order.begin(), order.end())) return x;
  if (x->primitive == Primitive::Permute) {
    Dims combined;
    for (const int64_t dim : order) combined.push_back(x->attribute(dim));
    return permute(x->inputs[0], combined);
  }
  Shape shape;
  for (const int64_t dim : order) shape.push_back(x->shape[dim]);
  return make_view(Primitive::Permute, x, shape, Shape(order.begin(), order.end()));
}

// Attribute: a mask of the result's dimensions that are new or stretched.
Value broadcast_to(Value x, const Shape& shape) {
  const int64_t added = rank_of(shape) - x.rank();
  if (added < 0) fail("shape {} cannot be broadcast to {}, which has fewer dimensions", x.shape(), shape);
  int64_t stretched = (int64_t{1} << added) - 1;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    const Size from = x->shape[dim], to = shape[dim + added];
    if (identical(from, to)) continue;
    if (from.hint() == 1 && is_unbacked(to) && !is_unbacked(from)) specialize(from);
    if (!resolve(from).is_constant(1) && from.hint() == to.hint() && from == to) continue;
    if (from != 1) {
      fail("shape {} cannot be broadcast to {}: the size {} is neither {} nor 1", x.shape(), shape, from, to);
    }
    stretched |= int64_t{1} << (dim + added);
  }
  return stretched == 0 ? x : make_view(Primitive::Broadcast, x, shape, {stretched});
}

// Attributes: the dimension, the start and the step.
Value slice(Value x, int64_t dim, Size start, Size length, Size step) {
  if (start.is_constant(0) && step.is_constant(1) && identical(length, x->shape[dim])) return x;
  Shape shape = x.shape();
  shape[dim] = length;
  return make_view(Primitive::Slice, x, shape, {dim, start, step});
}

// Attributes: the dimension, the step and the dilation.
Value window(Value x, int64_t dim, Size count, Size size, Size step, Size dilation) {
  Shape shape = x.shape();
  shape[dim] = count;
  shape.push_back(size);
  return make_view(Primitive::Window, x, shape, {dim, step, dilation});
}

// Attributes: for each group of dimensions, where it ends in the input and in the result.
Value reshape(Value x, const Shape& shape) {
  if (x.numel().hint() != product(shape).hint()) {
    fail("shape {} is invalid for an input of shape {}, which has {} elements", shape, x.shape(), x.numel());
  }
  if (identical(x->shape, shape)) return x;
  const Shape ends = matching_groups(x->shape, shape);
  int64_t i = 0, j = 0;
  for (size_t group = 0; group < ends.size(); group += 2) {
    const int64_t i_end = ends[group].hint(), j_end = ends[group + 1].hint();
    const Size from = product(x->shape.subspan(i, i_end - i)),
               to = product(ShapeSpan(shape).subspan(j, j_end - j));
    ensure(static_cast<bool>(from == to), "matched groups have equal products");
    i = i_end;
    j = j_end;
  }
  return make_view(Primitive::Reshape, x, shape, ends);
}

Value regroup(Value x, int64_t first, int64_t last, const Shape& sizes) {
  if (identical(x->shape.subspan(first, last - first), sizes)) return x;
  Shape shape = x->shape.first(first), ends;
  shape.append(sizes);
  shape.append(x->shape.subspan(last));
  for (int64_t end = 1; end <= first; ++end) ends.append(Shape{end, end});
  for (int64_t end = last; end <= x.rank(); ++end) ends.append(Shape{end, end + rank_of(shape) - x.rank()});
  return make_view(Primitive::Reshape, x, shape, ends);
}

// Attributes: the strides, then the offset.
Value strided(Value x, const Shape& shape, const Shape& strides, Size offset) {
  Shape attributes = strides;
  attributes.push_back(offset);
  return make_view(Primitive::Strided, x, shape, attributes);
}

Value view_derivative(Value node, Value gradient) {
  const Value x = node->inputs[0];
  if (node->primitive == Primitive::Permute) return permute(gradient, inverse_of(hints_of(node->attributes)));
  if (node->primitive == Primitive::Broadcast) {
    Dims stretched;
    for (int64_t dim = 0; dim < node.rank(); ++dim) {
      if ((node->attribute(0) >> dim) & 1) stretched.push_back(dim);
    }
    return regroup(sum(gradient, stretched), 0, node.rank() - x.rank(), {});
  }
  if (node->primitive == Primitive::Reshape) {
    Shape ends = node->attributes;
    for (size_t group = 0; group < ends.size(); group += 2) std::swap(ends[group], ends[group + 1]);
    return make_view(Primitive::Reshape, gradient, x.shape(), ends);
  }
  const Value zeros = zeros_like(x), region = with_inputs(*node.node(), {hole(x)});
  return node->primitive == Primitive::Slice ? overwrite(zeros, region, gradient)
                                             : add_into(zeros, region, gradient);
}

Values views_of(Value region) {
  Values views;
  for (; is_view(region->primitive); region = region->inputs[0]) views.push_back(region);
  ensure(region->primitive == Primitive::Hole, "a region is a view of a hole");
  std::reverse(views.begin(), views.end());
  return views;
}

Value apply_region(Value region, Value base) {
  for (const Value view : views_of(region)) base = with_inputs(*view.node(), {base});
  return base;
}

}  // namespace rushlight
