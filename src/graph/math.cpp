#include "graph/math.h"

#include <atomic>
#include "base/permutation.h"
#include "graph/graph.h"

namespace rushlight {
namespace {

std::atomic<DType> default_float_type = DType::Float32;
thread_local std::optional<DType> scoped_default_float;

int category_of(DType dtype) { return is_floating(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

/// A result computed from numbers alone is a number too.
Value like_operands(Value result, Value a, Value b) {
  if (!a.is_number() || !b.is_number()) return result;
  Node node = *result.node();
  node.is_number = true;
  return Graph::current().intern(node);
}

Value fold_or_apply(ScalarOp op, Value a, Value b) {
  if (a->primitive != Primitive::Constant || b->primitive != Primitive::Constant || !accepts(op, a.dtype())) {
    return pointwise(op, a, b);
  }
  const DType dtype = is_comparison(op) ? DType::Bool : a.dtype();
  return constant(evaluate(op, dtype, a.dtype(), a->attribute(0), b->attribute(0)), dtype);
}

/// Numbers keep Python's precision among themselves.
DType common_type(Value a, Value b) {
  return a.is_number() && b.is_number() ? promote_types(a.dtype(), b.dtype()) : result_type({a, b});
}

Value apply_in(DType dtype, ScalarOp op, Value a, Value b) {
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  const bool is_arithmetic = op >= ScalarOp::Add && op <= ScalarOp::Pow;
  // A 0-d factor or divisor, such as a loss scale, is not rounded to a half type first.
  const bool is_exact =
      b.is_number() || (b.rank() == 0 && b.dtype() != dtype && (op == ScalarOp::Mul || op == ScalarOp::Div));
  const DType wide = is_arithmetic && (a.is_number() || is_exact) ? compute_type(dtype) : dtype;
  const Value left = broadcast_to(cast(a.is_number() ? a : cast(a, dtype), wide), shape);
  const Value right = broadcast_to(cast(is_exact ? b : cast(b, dtype), wide), shape);
  const Value result = fold_or_apply(op, left, right);
  return like_operands(wide == dtype ? result : cast(result, dtype), a, b);
}

Value special_power(Value x, double exponent) {
  if (exponent == 0) return full_like(x, 1);
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (exponent == 0.5) return sqrt(x);
  if (exponent == -0.5) return 1 / sqrt(x);
  if (exponent == -1) return 1 / x;
  return 1 / (x * x);
}

// Deriving x * x * x would be longer, and 1 / sqrt(x) would save its result where PyTorch saves x.
constexpr Function kSpecialPower{
    .name = "special_power",
    .define = [](const Values& inputs, const Ints&) -> Values {
      return {cast(special_power(widen(inputs[0]), *literal_of(inputs[1])), inputs[0].dtype())};
    },
    .derivative = [](const Backward& backward) -> Values {
      const double exponent = *literal_of(backward.inputs[1]);
      if (exponent == 0) return {zeros_like(backward.gradients[0])};
      return {backward.gradients[0] * (exponent * pow(backward.inputs[0], exponent - 1))};
    }};

}  // namespace

DType default_float() {
  return scoped_default_float.value_or(default_float_type.load(std::memory_order_relaxed));
}

DefaultFloatScope::DefaultFloatScope(DType dtype) : outer_(std::exchange(scoped_default_float, dtype)) {}
DefaultFloatScope::~DefaultFloatScope() { scoped_default_float = outer_; }

void set_default_float(DType dtype) {
  if (!is_floating(dtype)) fail(ErrorKind::Type, "the default dtype must be a floating one, not {}", dtype);
  default_float_type = dtype;
}

bool is_special_exponent(double exponent) {
  constexpr double kSpecial[] = {0, 1, 2, 3, 0.5, -0.5, -1, -2};
  return std::find(std::begin(kSpecial), std::end(kSpecial), exponent) != std::end(kSpecial);
}

DType result_type(const Values& operands) {
  std::optional<DType> by_priority[3];
  for (const Value operand : operands) {
    if (!operand) continue;
    const bool is_float_number = operand.is_number() && is_floating(operand.dtype());
    const DType dtype = is_float_number ? default_float() : operand.dtype();
    std::optional<DType>& slot = by_priority[operand.is_number() ? 2 : operand.rank() == 0 ? 1 : 0];
    slot = promote_types(slot.value_or(dtype), dtype);
  }
  std::optional<DType> result;
  for (const std::optional<DType>& dtype : by_priority) {
    if (dtype && (!result || category_of(*dtype) > category_of(*result))) result = dtype;
  }
  return result.value_or(default_float());
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const Shape &longer = a.size() >= b.size() ? a : b, &shorter = a.size() >= b.size() ? b : a;
  Shape result = longer;
  for (size_t index = 0; index < shorter.size(); ++index) {
    const size_t dim = index + longer.size() - shorter.size();
    const Size x = longer[dim], y = shorter[index];
    if (identical(x, y) || resolve(y).is_constant(1)) continue;
    if (resolve(x).is_constant(1)) {
      result[dim] = y;
    } else if (x.hint() == 1 && y.hint() == 1 && is_unbacked(x) != is_unbacked(y)) {
      // That the data gave a 1 this time says nothing of the next, so it is the other size that stretches.
      specialize(is_unbacked(x) ? y : x);
      result[dim] = is_unbacked(x) ? x : y;
    } else if (x.hint() == y.hint()) {
      ensure(static_cast<bool>(x == y), "equal hints compare equal");
    } else if (x.hint() == 1 && x == 1) {
      result[dim] = y;
    } else if (y != 1) {
      fail("shapes {} and {} do not broadcast: in dimension {} the sizes must match, or one must be 1", a, b,
           dim);
    }
  }
  return result;
}

std::optional<double> literal_of(Value x) {
  if (!x || x->primitive != Primitive::Constant) return std::nullopt;
  return decode<double>(x->attribute(0), x.dtype());
}

Value full(const Shape& shape, Value value, DType dtype) { return broadcast_to(cast(value, dtype), shape); }

Value coordinates(const Shape& shape, int64_t dim) {
  return broadcast_to(regroup(iota(shape[dim]), 1, 1, Shape(shape.size() - dim - 1, 1)), shape);
}

Value to_floating(Value x) { return is_floating(x.dtype()) ? x : cast(x, default_float()); }

Value widen(Value x) { return x.dtype() == compute_type(x.dtype()) ? x : cast(x, compute_type(x.dtype())); }

Value binary(ScalarOp op, Value a, Value b) { return apply_in(common_type(a, b), op, a, b); }

Value operator+(Value a, Value b) {
  return binary(common_type(a, b) == DType::Bool ? ScalarOp::Or : ScalarOp::Add, a, b);
}

Value operator-(Value a, Value b) { return binary(ScalarOp::Sub, a, b); }

Value operator*(Value a, Value b) {
  return binary(common_type(a, b) == DType::Bool ? ScalarOp::And : ScalarOp::Mul, a, b);
}

Value operator/(Value a, Value b) {
  const DType dtype = common_type(a, b);
  const DType floating = a.is_number() && b.is_number() ? DType::Float64 : default_float();
  return apply_in(is_floating(dtype) ? dtype : floating, ScalarOp::Div, a, b);
}

Value operator-(Value x) {
  const bool folds = x->primitive == Primitive::Constant && accepts(ScalarOp::Neg, x.dtype());
  return like_operands(
      folds ? constant(evaluate(ScalarOp::Neg, x.dtype(), x.dtype(), x->attribute(0)), x.dtype())
            : pointwise(ScalarOp::Neg, x),
      x, x);
}

Value operator~(Value x) { return like_operands(pointwise(ScalarOp::Not, x), x, x); }

Value pow(Value base, Value exponent) {
  const DType dtype = common_type(base, exponent);
  const std::optional<double> literal = literal_of(exponent);
  if (!literal || base.is_number() || !is_special_exponent(*literal) ||
      (*literal < 0 && !is_floating(dtype))) {
    return binary(ScalarOp::Pow, base, exponent);
  }
  return call(kSpecialPower, {cast(base, dtype), *literal})[0];
}

Value where(Value condition, Value a, Value b) {
  const DType dtype = result_type({a, b});
  const Shape shape = broadcast_shapes(broadcast_shapes(condition.shape(), a.shape()), b.shape());
  const Value chosen = broadcast_to(cast(a, dtype), shape), otherwise = broadcast_to(cast(b, dtype), shape);
  return pointwise(ScalarOp::Select, broadcast_to(cast(condition, DType::Bool), shape), chosen, otherwise);
}

Value abs(Value x) { return like_operands(pointwise(ScalarOp::Abs, x), x, x); }

Value sign(Value x) { return x.dtype() == DType::Bool ? x : cast(x > 0, x.dtype()) - cast(x < 0, x.dtype()); }

Value squeeze(Value x, const Dims& dims) {
  Dims sorted = dims;
  std::sort(sorted.begin(), sorted.end());
  // Each run of neighbours goes in one step, the last first.
  for (size_t end = sorted.size(); end > 0;) {
    size_t begin = end - 1;
    while (begin > 0 && sorted[begin - 1] + 1 == sorted[begin]) --begin;
    x = regroup(x, sorted[begin], sorted[end - 1] + 1, {});
    end = begin;
  }
  return x;
}

Value transpose(Value x, int64_t a, int64_t b) {
  Dims order = row_major(x.rank());
  if (a != b) std::swap(order[a], order[b]);
  return permute(x, order);
}

Value flip(Value x, int64_t dim) { return slice(x, dim, x.size(dim) - 1, x.size(dim), -1); }

Value sum_to(Value x, const Shape& shape) {
  const int64_t added = x.rank() - static_cast<int64_t>(shape.size());
  if (added < 0) return broadcast_to(x, shape);
  Dims dims;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (dim < added) {
      dims.push_back(dim);
      continue;
    }
    const Size from = x->shape[dim], to = shape[dim - added];
    if (identical(from, to) || to.hint() != 1) continue;
    if (resolve(to).is_constant(1) || (from.hint() != 1 && to == 1)) dims.push_back(dim);
  }
  return broadcast_to(regroup(sum(x, dims), 0, added, {}), shape);
}

}  // namespace rushlight
