// The primitives that move elements.
#include "graph/derivative.h"
#include "graph/math.h"

namespace rushlight {
namespace {

// Inputs: base, region, value. Attributes: whether it adds, then the order.
Value make_overwrite(Value base, Value region, Value value, bool accumulate, const Dims& order) {
  ensure(value.dtype() == base.dtype(), "a write keeps the dtype");
  value = broadcast_to(value, region.shape());
  if (region->primitive == Primitive::Hole) return accumulate ? base + value : value;
  Shape attributes{int64_t{accumulate}};
  attributes.append(order);
  return Graph::current().intern({.primitive = Primitive::Overwrite,
                                  .dtype = base.dtype(),
                                  .shape = base->shape,
                                  .inputs = Values{base, region, value},
                                  .attributes = attributes});
}

}  // namespace

// Attribute: the dimension.
Value concat(const Values& parts, int64_t dim) {
  if (parts.size() == 1) return parts[0];
  Shape shape = parts[0].shape(), lengths;
  for (const Value part : parts) lengths.push_back(part->shape[dim]);
  shape[dim] = sum_of(lengths);
  return Graph::current().intern({.primitive = Primitive::Concat,
                                  .dtype = parts[0].dtype(),
                                  .shape = shape,
                                  .inputs = parts,
                                  .attributes = Shape{dim}});
}

Value concat_derivative(Value node, Value gradient, Size start, size_t input) {
  const int64_t dim = node->attribute(0);
  return slice(gradient, dim, start, node->inputs[input]->shape[dim]);
}

Value hole(Value base) {
  return Graph::current().intern({.primitive = Primitive::Hole, .dtype = base.dtype(), .shape = base->shape});
}

Value overwrite(Value base, Value region, Value value, const Dims& order) {
  return make_overwrite(base, region, value, false, order);
}

Value add_into(Value base, Value region, Value value) {
  return make_overwrite(base, region, value, true, {});
}

Value overwrite_derivative(Value node, Value gradient, size_t input) {
  const Value region = node->inputs[1];
  if (input == 2) return apply_region(region, gradient);
  if (node->attribute(0) != 0) return gradient;
  return overwrite(gradient, region, zeros_like(region), hints_of(node->attributes.subspan(1)));
}

// Inputs: x, then the indices. Attributes: the map.
Value gather(Value x, const Values& indices, const Dims& map) {
  ensure(!indices.empty() && static_cast<int64_t>(map.size()) == x.rank(), "a gather maps every dimension");
  Values inputs{x};
  inputs.append(indices);
  return Graph::current().intern({.primitive = Primitive::Gather,
                                  .dtype = x.dtype(),
                                  .shape = indices[0]->shape,
                                  .inputs = inputs,
                                  .attributes = Shape(map.begin(), map.end())});
}

Value gather_derivative(Value node, Value gradient) {
  return scatter(zeros_like(node->inputs[0]), node->inputs.subspan(1), hints_of(node->attributes), gradient,
                 true);
}

// Inputs: base, values, then the indices. Attributes: whether it adds, then the map.
Value scatter(Value base, const Values& indices, const Dims& map, Value values, bool accumulate) {
  ensure(!indices.empty() && static_cast<int64_t>(map.size()) == base.rank(),
         "a scatter maps every dimension");
  Values inputs{base, broadcast_to(values, indices[0].shape())};
  inputs.append(indices);
  Shape attributes{int64_t{accumulate}};
  attributes.append(map);
  return Graph::current().intern({.primitive = Primitive::Scatter,
                                  .dtype = base.dtype(),
                                  .shape = base->shape,
                                  .inputs = inputs,
                                  .attributes = attributes});
}

Value scatter_derivative(Value node, Value gradient, size_t input) {
  const Values indices = node->inputs.subspan(2);
  const Dims map = hints_of(node->attributes.subspan(1));
  if (input == 1) return gather(gradient, indices, map);
  return node->attribute(0) != 0 ? gradient
                                 : scatter(gradient, indices, map, zeros_like(node->inputs[1]), false);
}

}  // namespace rushlight
