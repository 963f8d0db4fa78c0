// The scalar operations. Most have a twin in StableHLO; the rest are where it leaves the result open.
#include "backends/xla/writer.h"

namespace rushlight::xla {
namespace {

std::string_view twin_of(ScalarOp op, DType dtype) {
  using enum ScalarOp;
  switch (op) {
    case Neg: return "negate";
    case Round: return "round_nearest_even";
    case Exp: return "exponential";
    case Expm1: return "exponential_minus_one";
    case Log1p: return "log_plus_one";
    case Sin: return "sine";
    case Cos: return "cosine";
    case Erf: return "chlo.erf";
    case Sub: return "subtract";
    case Mul: return "multiply";
    case Div: return "divide";
    case Rem: return "remainder";
    case Pow: return "power";
    case Max: return dtype == DType::Bool ? "or" : "maximum";
    case Min: return dtype == DType::Bool ? "and" : "minimum";
    case ShiftRight: return dtype == DType::UInt8 ? "shift_right_logical" : "shift_right_arithmetic";
    default: return name_of(op);
  }
}

/// As `convert` in base/element.h.
Ssa cast_to(Writer& writer, const Ssa& x, DType dtype) {
  if (x.dtype == dtype) return x;
  const Ssa wide = writer.convert(x, compute_type(x.dtype));
  if (dtype == DType::Bool) return writer.compare("NE", wide, writer.like(wide, 0));
  if (!is_floating(x.dtype) || is_floating(dtype))
    return writer.convert(writer.convert(wide, compute_type(dtype)), dtype);
  const DType integer = dtype == DType::Int64 ? dtype : DType::Int32;
  const double limit = dtype == DType::Int64 ? 0x1p63 : 0x1p31;
  const Ssa fits = writer.compare("LT", writer.apply("abs", {wide}), writer.like(wide, limit));
  const Ssa lowest = writer.full(x.shape, identity_of(ScalarOp::Max, integer), integer);
  return writer.convert(writer.select(fits, writer.convert(wide, integer), lowest), dtype);
}

/// By squaring, for all the bits of the exponent. XLA's own looks at only the lowest six.
Ssa integer_power(Writer& writer, const Ssa& base, const Ssa& exponent) {
  const Ssa zero = writer.like(base, 0), one = writer.like(base, 1);
  const auto test = [&](const Ssas& state) {
    return Ssas{writer.compare("LT", state[3], writer.integer(8 * item_size(base.dtype)))};
  };
  const auto body = [&](const Ssas& state) {
    const Ssa &power = state[0], &square = state[1], &rest = state[2];
    const Ssa is_odd = writer.compare("NE", writer.apply("and", {rest, one}), zero);
    return Ssas{writer.select(is_odd, writer.apply("multiply", {power, square}), power),
                writer.apply("multiply", {square, square}), writer.apply("shift_right_logical", {rest, one}),
                writer.apply("add", {state[3], writer.integer(1)})};
  };
  Ssa power = writer.loop({one, base, exponent, writer.integer(0)}, test, body)[0];
  if (base.dtype == DType::UInt8) return power;
  const Ssa is_whole = writer.apply(
      "or", {writer.compare("LE", zero, exponent), writer.compare("EQ", writer.apply("abs", {base}), one)});
  return writer.select(is_whole, power, zero);
}

Ssa high_product(Writer& writer, const Ssa& a, const Ssa& b) {
  const auto as_unsigned = [&](const Ssa& x) {
    const Ssa wide = writer.convert(x, DType::Int64);
    return writer.apply("and", {wide, writer.like(wide, 0xFFFFFFFF)});
  };
  const Ssa whole = writer.apply("multiply", {as_unsigned(a), as_unsigned(b)});
  return writer.convert(writer.apply("shift_right_logical", {whole, writer.like(whole, 32)}), DType::Int32);
}

Ssa compute_wide(Writer& writer, ScalarOp op, const Ssas& operands) {
  using enum ScalarOp;
  const Ssa &a = operands.front(), &b = operands.back();
  if (is_comparison(op)) {
    constexpr std::string_view kDirections[] = {"EQ", "NE", "LT", "LE"};
    return writer.compare(kDirections[static_cast<int>(op) - static_cast<int>(Equal)], a, b);
  }
  if (op == Trunc) {
    return writer.select(writer.compare("LT", a, writer.like(a, 0)), writer.apply("ceil", {a}),
                         writer.apply("floor", {a}));
  }
  if (op == MulHigh) return high_product(writer, a, b);
  if (op == Pow && is_integer(a.dtype)) return integer_power(writer, a, b);
  if (op == Abs && a.dtype == DType::UInt8) return a;
  Ssa result = writer.apply(twin_of(op, a.dtype), operands);
  if ((op != Div && op != Rem) || is_floating(a.dtype)) return result;
  return writer.select(writer.compare("EQ", b, writer.like(b, 0)), writer.like(b, 0), result);
}

}  // namespace

Ssa compute(Writer& writer, ScalarOp op, DType dtype, const Ssas& operands) {
  if (op == ScalarOp::Cast) return cast_to(writer, operands[0], dtype);
  if (op == ScalarOp::Bitcast) return writer.op("bitcast_convert", operands, dtype, operands[0].shape);
  if (op == ScalarOp::Select) return writer.apply("select", operands);
  Ssas wide;
  for (const Ssa& operand : operands) wide.push_back(writer.convert(operand, compute_type(operand.dtype)));
  return writer.convert(compute_wide(writer, op, wide), dtype);
}

Writer::Region combiner(Writer& writer, ScalarOp op, DType dtype) {
  return {Ssas(2, {.dtype = dtype}),
          [&writer, op](const Ssas& pair) { return Ssas{compute(writer, op, pair[0], pair[1])}; }};
}

Ssa reduced(Writer& writer, ScalarOp op, const Ssa& x, const Dims& dims) {
  if (dims.empty()) return x;
  Ssa result{.dtype = x.dtype};
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (std::ranges::count(dims, dim) == 0) result.shape.push_back(x.shape[dim]);
  }
  return writer.op_with_regions("reduce", {x, writer.constant(identity_of(op, x.dtype), x.dtype)}, {result},
                                "dimensions = " + array_text(dims), {combiner(writer, op, x.dtype)})[0];
}

}  // namespace rushlight::xla
