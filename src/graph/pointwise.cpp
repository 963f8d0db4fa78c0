// Sources, element-by-element primitives and named calls.
#include <numbers>

#include "graph/derivative.h"
#include "graph/math.h"

namespace rushlight {
namespace {

Value make_constant(Bits bits, DType dtype, bool is_number) {
  return Graph::current().intern({.primitive = Primitive::Constant,
                                  .dtype = dtype,
                                  .is_number = is_number,
                                  .attributes = Shape{static_cast<int64_t>(bits)}});
}

Value make_pointwise(ScalarOp op, DType dtype, const Values& inputs) {
  return Graph::current().intern({.primitive = Primitive::Pointwise,
                                  .op = op,
                                  .dtype = dtype,
                                  .shape = inputs[0]->shape,
                                  .inputs = inputs});
}

Value extremum_derivative(Value gradient, Value loses, Value ties) {
  return where(loses, 0, where(ties, gradient * 0.5, gradient));
}

}  // namespace

Value::Value(double number) : Value(make_constant(to_bits(number), DType::Float64, true)) {}
Value::Value(int64_t number) : Value(make_constant(to_bits(number), DType::Int64, true)) {}

Value constant(Bits bits, DType dtype) { return make_constant(bits, dtype, false); }

Value number(Size size) {
  if (size.is_constant()) return size.hint();
  return Graph::current().intern({.primitive = Primitive::SizeValue,
                                  .dtype = DType::Int64,
                                  .is_number = true,
                                  .attributes = Shape{size}});
}

Value iota(Size count) {
  return Graph::current().intern(
      {.primitive = Primitive::Iota, .dtype = DType::Int64, .shape = Shape{count}});
}

Value pointwise(ScalarOp op, Value a, Value b, Value c) {
  Values inputs{a, b, c};
  inputs.resize(arity(op));
  const DType dtype = inputs.back().dtype();
  if (!accepts(op, dtype)) {
    fail(ErrorKind::NotImplemented, "{} is not defined for {} tensors; convert them to another dtype",
         name_of(op), dtype);
  }
  ensure(inputs.size() == 1 || inputs[inputs.size() - 2].dtype() == dtype, "operands have one dtype");
  return make_pointwise(op, is_comparison(op) ? DType::Bool : dtype, inputs);
}

Value cast(Value x, DType dtype) {
  if (x.dtype() == dtype && !x.is_number()) return x;
  if (x->primitive == Primitive::Constant) {
    return constant(evaluate(ScalarOp::Cast, dtype, x.dtype(), x->attribute(0)), dtype);
  }
  return make_pointwise(ScalarOp::Cast, dtype, {x});
}

Value bitcast(Value x, DType dtype) {
  ensure(item_size(dtype) == item_size(x.dtype()), "a bitcast keeps the width");
  return x.dtype() == dtype ? x : make_pointwise(ScalarOp::Bitcast, dtype, {x});
}

Value pointwise_derivative(Value node, Value gradient, size_t input) {
  const Value a = node->inputs[0], b = node->inputs.size() > 1 ? node->inputs[1] : Value();
  const bool first = input == 0;
  switch (node->op) {
    case ScalarOp::Cast: return cast(gradient, a.dtype());
    case ScalarOp::Neg: return -gradient;
    case ScalarOp::Abs: return gradient * sign(a);
    case ScalarOp::Floor:
    case ScalarOp::Ceil:
    case ScalarOp::Trunc:
    case ScalarOp::Round: return zeros_like(gradient);
    case ScalarOp::Sqrt: return gradient / (2 * node);
    case ScalarOp::Exp: return gradient * node;
    case ScalarOp::Expm1: return gradient * (node + 1);
    case ScalarOp::Log: return gradient / a;
    case ScalarOp::Log1p: return gradient / (a + 1);
    case ScalarOp::Sin: return gradient * cos(a);
    case ScalarOp::Cos: return gradient * -sin(a);
    case ScalarOp::Tan: return gradient * (1 + node * node);
    case ScalarOp::Tanh: return cast(widen(gradient) * (1 - widen(node) * widen(node)), node.dtype());
    case ScalarOp::Erf: return 2 * std::numbers::inv_sqrtpi * exp(-(a * a)) * gradient;
    case ScalarOp::Add: return gradient;
    case ScalarOp::Sub: return first ? gradient : -gradient;
    case ScalarOp::Mul: return gradient * (first ? b : a);
    // Not a / b, which is the result: the tape would then save that, and PyTorch does not.
    case ScalarOp::Div: return first ? gradient / b : gradient * (-a / b / b);
    case ScalarOp::Rem: return first ? gradient : -gradient * pointwise(ScalarOp::Trunc, a / b);
    case ScalarOp::Pow:
      if (first) return where(equal(b, 0), 0, gradient * (b * pow(a, b - 1)));
      return gradient * where(equal(a, 0) & (b >= 0), 0, node * log(a));
    case ScalarOp::Atan2: {
      const Value square = a * a + b * b;
      return gradient * (first ? b : -a) * where(equal(square, 0), 0, 1 / square);
    }
    case ScalarOp::Max: return extremum_derivative(gradient, first ? a < b : b < a, equal(a, b));
    case ScalarOp::Min: return extremum_derivative(gradient, first ? a > b : b > a, equal(a, b));
    case ScalarOp::Select: return input == 1 ? where(a, gradient, 0) : where(a, 0, gradient);
    case ScalarOp::Bitcast:
    case ScalarOp::Not:
    case ScalarOp::And:
    case ScalarOp::Or:
    case ScalarOp::Xor:
    case ScalarOp::ShiftLeft:
    case ScalarOp::ShiftRight:
    case ScalarOp::MulHigh:
    case ScalarOp::Equal:
    case ScalarOp::NotEqual:
    case ScalarOp::Less:
    case ScalarOp::LessEqual: break;
  }
  return {};
}

Value stop_gradient(Value x) {
  return Graph::current().intern(
      {.primitive = Primitive::StopGradient, .dtype = x.dtype(), .shape = x->shape, .inputs = Values{x}});
}

// Attributes: the sizes that the message shows.
Value checked(Value x, Value ok, ErrorKind kind, const char* message, const Shape& sizes) {
  Graph& graph = Graph::current();
  const Values inputs{x, broadcast_to(ok, x.shape())};
  graph.checks.push_back(
      graph.intern({.primitive = Primitive::Check,
                    .dtype = x.dtype(),
                    .is_number = x.is_number(),
                    .shape = x->shape,
                    .inputs = inputs,
                    .attributes = sizes,
                    .detail = graph.arena().make(CheckMessage{graph.origin, message, kind})}));
  return graph.checks.back();
}

// A Result's inputs are the Call and the definition's value, so later passes can choose either.
// Its attributes are its position and the number of results.
Values call(const Function& function, const Values& inputs, const Ints& attributes) {
  Graph& graph = Graph::current();
  const Shape stored(attributes.begin(), attributes.end());
  const Node call_node{
      .primitive = Primitive::Call, .inputs = inputs, .attributes = stored, .detail = &function};
  const Value named = graph.intern(call_node);
  if (const auto known = graph.results.find(named->id); known != graph.results.end()) return known->second;
  Values results = function.define(inputs, attributes);
  for (size_t index = 0; index < results.size(); ++index) {
    const Value defined = results[index];
    if (!defined) continue;
    results[index] = graph.intern(
        {.primitive = Primitive::Result,
         .dtype = defined.dtype(),
         .shape = defined->shape,
         .inputs = Values{named, defined},
         .attributes = Shape{static_cast<int64_t>(index), static_cast<int64_t>(results.size())}});
  }
  return graph.results[named->id] = results;
}

}  // namespace rushlight
