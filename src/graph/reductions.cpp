// The primitives that work along dimensions.
#include "graph/derivative.h"
#include "graph/math.h"

namespace rushlight {

// Attribute: a mask of the reduced dimensions.
Value reduce(ScalarOp op, Value x, const Dims& dims) {
  if (dims.empty()) return x;
  if (x.dtype() != compute_type(x.dtype())) return cast(reduce(op, widen(x), dims), x.dtype());
  ensure(accepts(op, x.dtype()), "bool is not summed or multiplied");
  Shape shape = x.shape();
  int64_t mask = 0;
  for (const int64_t dim : dims) {
    shape[dim] = 1;
    mask |= int64_t{1} << dim;
  }
  return Graph::current().intern({.primitive = Primitive::Reduce,
                                  .op = op,
                                  .dtype = x.dtype(),
                                  .shape = shape,
                                  .inputs = Values{x},
                                  .attributes = Shape{mask}});
}

Value reduce_derivative(Value node, Value gradient) {
  const Value x = node->inputs[0];
  if (node->op == ScalarOp::Add) return broadcast_to(gradient, x.shape());
  Dims dims;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if ((node->attribute(0) >> dim) & 1) dims.push_back(dim);
  }
  if (node->op == ScalarOp::Mul) {
    // Dividing the product by an element fails at zeros, so they are multiplied apart from the rest.
    const Value is_zero = equal(x, 0), others = where(is_zero, 1, x);
    const Value other_zeros = sum(cast(is_zero, DType::Int64), dims) - cast(is_zero, DType::Int64);
    const Value zeros = where(is_zero, x, 0);
    const Value zero_factor =
        where(equal(other_zeros, 0), 1, where(equal(other_zeros, 1), sum(zeros, dims) - zeros, 0));
    return gradient * (reduce(ScalarOp::Mul, others, dims) / others) * zero_factor;
  }
  const Value wins = equal(x, node) | is_nan(x);
  return where(wins, gradient / sum(cast(wins, x.dtype()), dims), 0);
}

// Attribute: the dimension.
Value scan(ScalarOp op, Value x, int64_t dim) {
  if (x.dtype() != compute_type(x.dtype())) return cast(scan(op, widen(x), dim), x.dtype());
  return Graph::current().intern({.primitive = Primitive::Scan,
                                  .op = op,
                                  .dtype = x.dtype(),
                                  .shape = x->shape,
                                  .inputs = Values{x},
                                  .attributes = Shape{dim}});
}

Value scan_derivative(Value node, Value gradient) {
  if (node->op != ScalarOp::Add) {
    fail(ErrorKind::NotImplemented, "Rushlight lacks the derivative of a running {}", name_of(node->op));
  }
  const int64_t dim = node->attribute(0);
  return flip(scan(ScalarOp::Add, flip(gradient, dim), dim), dim);
}

// Attributes: the dimension, and whether to descend.
Value argsort(Value x, int64_t dim, bool descending, Size count) {
  Shape shape = x.shape();
  shape[dim] = count;
  return Graph::current().intern({.primitive = Primitive::ArgSort,
                                  .dtype = DType::Int64,
                                  .shape = shape,
                                  .inputs = Values{x},
                                  .attributes = Shape{dim, int64_t{descending}}});
}

}  // namespace rushlight
