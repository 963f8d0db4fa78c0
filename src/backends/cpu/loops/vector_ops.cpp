#include "backends/cpu/loops/vector_ops.h"

#include "backends/cpu/loops/vector_math.h"
#include "base/error.h"

namespace rushlight::cpu {
namespace {

using enum VectorType;

Lanes round_to_bfloat16(const Lanes& x) {
  const Lanes bits = x.bits(), to_even = (bits >> 16) & bits.number(1);
  const Lanes rounded = (bits + 0x7FFF + to_even) & bits.with_bits(0xFFFF0000);
  return select(is_nan(x), x.number(std::nan("")), rounded.as(Float32));
}

/// Wraps or rounds lanes to what `dtype` can hold.
Lanes fit(const Lanes& x, DType dtype) {
  switch (dtype) {
    case DType::UInt8: return x & x.number(0xFF);
    case DType::Int8: return apply(VectorOp::ShiftRightSigned, x << 24, x.number(24));
    case DType::Int16: return apply(VectorOp::ShiftRightSigned, x << 16, x.number(16));
    case DType::Float16: return apply(VectorOp::RoundToHalf, x);
    case DType::BFloat16: return round_to_bfloat16(x);
    default: return x;
  }
}

// Few instruction sets convert between int64 and float64. But within 2^51 of this float, neighbours are 1
// apart, so an addition does it; the rare larger numbers are left to `evaluate`.
constexpr double kWholeNumbers = 0x1.8p52;

Lanes is_large(const Lanes& integer) { return is_nonzero((integer + 0x1p51) >> 52); }

Lanes small_to_float(const Lanes& integer) {
  return (integer + integer.with_bits(to_bits(kWholeNumbers))).as(Float64) - kWholeNumbers;
}

Lanes small_to_integer(const Lanes& whole) {
  return (whole + kWholeNumbers).bits() - whole.number(kWholeNumbers).bits();
}

Lanes int64_to_float(const Lanes& x, VectorType type) {
  const Lanes large = is_large(x), exact = small_to_float(x);
  const Lanes slow =
      evaluate_slowly(ScalarOp::Cast, type == Float64 ? DType::Float64 : DType::Float32, x, {}, large);
  return select(large, (type == Float64 ? slow : convert_lanes(slow, Int32)).as(type),
                convert_lanes(exact, type));
}

Lanes float_to_int64(const Lanes& x) {
  const Lanes wide = convert_lanes(x, Float64), large = ~(absolute(wide) < 0x1p51);
  return select(large, evaluate_slowly(ScalarOp::Cast, DType::Int64, wide, {}, large).bits(),
                small_to_integer(round_to_whole(ScalarOp::Trunc, wide)));
}

/// Div or Rem. The quotient of small whole floats never rounds up to the next whole number.
Lanes divide_integers(ScalarOp op, const Lanes& a, const Lanes& b) {
  const auto to_float = [](const Lanes& x) {
    return x.type == Int64 ? small_to_float(x) : convert_lanes(x, Float64);
  };
  const Lanes dividend = to_float(a), divisor = to_float(b);
  Lanes whole = round_to_whole(ScalarOp::Trunc, dividend / divisor);
  if (op == ScalarOp::Rem) whole = apply(VectorOp::MulSubtract, whole, divisor, dividend);
  const Lanes exact = a.type == Int64 ? small_to_integer(whole) : convert_lanes(whole, Int32);
  const Lanes result = select(equals(b, 0), a.number(0), exact);
  if (a.type == Int32) return result;
  const Lanes large = is_large(a) | is_large(b);
  return select(large, evaluate_slowly(op, DType::Int64, a, b, large), result);
}

/// In float64, a quotient of floats below 2^26 truncates correctly, and the remainder is then exact.
Lanes float_remainder(const Lanes& a, const Lanes& b) {
  const Lanes dividend = convert_lanes(a, Float64), divisor = convert_lanes(b, Float64);
  const Lanes whole = round_to_whole(ScalarOp::Trunc, dividend / divisor);
  const Lanes rest = convert_lanes(apply(VectorOp::MulSubtract, whole, divisor, dividend), Float32);
  const Lanes unusual =
      ~((absolute(a / b) < 0x1p25) & (absolute(b) < std::numeric_limits<double>::infinity()));
  return select(unusual, evaluate_slowly(ScalarOp::Rem, DType::Float32, a, b, unusual), rest | sign_bit(a));
}

Lanes extreme(ScalarOp op, const Lanes& a, const Lanes& b) {
  if (a.type == Int64) return select(op == ScalarOp::Max ? a < b : b < a, b, a);
  const Lanes result = apply(op == ScalarOp::Max ? VectorOp::Larger : VectorOp::Smaller, a, b);
  if (a.type == Int32) return result;
  const uint32_t* known = a.type == Float32 ? a.builder->constant_bits(b) : nullptr;
  return known && !std::isnan(std::bit_cast<float>(*known)) ? result : select(is_nan(b), b, result);
}

Lanes shift_right(const Lanes& a, const Lanes& count) {
  if (a.type == Int32) return apply(VectorOp::ShiftRightSigned, a, count);
  const Lanes sign = -(a >> 63);
  return apply(VectorOp::ShiftRight, a ^ sign, count) ^ sign;
}

/// Treats each pair of 32-bit lanes as one 64-bit lane.
Lanes multiply_high(const Lanes& a, const Lanes& b) {
  const Lanes x = a.as(Int64), y = b.as(Int64);
  const Lanes even = apply(VectorOp::MulLow, x, y) >> 32;
  const Lanes odd = apply(VectorOp::MulLow, a.uniform ? x : x >> 32, b.uniform ? y : y >> 32);
  return (even | (odd & odd.with_bits(0xFFFFFFFF00000000))).as(Int32);
}

Lanes apply_to_masks(ScalarOp op, const Lanes& a, const Lanes& b) {
  switch (op) {
    case ScalarOp::Not: return ~a;
    case ScalarOp::And:
    case ScalarOp::Min: return a & b;
    case ScalarOp::Or:
    case ScalarOp::Max: return a | b;
    case ScalarOp::Xor:
    case ScalarOp::NotEqual: return a ^ b;
    case ScalarOp::Equal: return ~(a ^ b);
    case ScalarOp::Less: return apply(VectorOp::AndNot, a, b);
    case ScalarOp::LessEqual: return ~a | b;
    default: fail_internal("an operation on bools is known");
  }
}

/// For the operations whose results `fit` must wrap or round.
Lanes apply_arithmetic(ScalarOp op, DType dtype, const Lanes& a, const Lanes& b) {
  const bool floating = is_floating(dtype);
  const auto slowly = [&] {
    return evaluate_slowly(op, floating || is_wide(a.type) ? compute_type(dtype) : DType::Int32, a, b);
  };
  switch (op) {
    case ScalarOp::Neg: return -a;
    case ScalarOp::Abs: return absolute(a);
    case ScalarOp::Not: return a ^ a.number(-1);
    case ScalarOp::Floor:
    case ScalarOp::Ceil:
    case ScalarOp::Trunc:
    case ScalarOp::Round: return round_to_whole(op, a);
    case ScalarOp::Sqrt: return apply(VectorOp::Sqrt, a);
    case ScalarOp::Exp: return math::exp(a);
    case ScalarOp::Expm1: return math::expm1(a);
    case ScalarOp::Log: return math::log(a);
    case ScalarOp::Log1p: return math::log1p(a);
    case ScalarOp::Sin:
    case ScalarOp::Cos:
    case ScalarOp::Tan: return math::trigonometric(op, a);
    case ScalarOp::Tanh: return math::tanh(a);
    case ScalarOp::Erf: return math::erf(a);
    case ScalarOp::Add: return a + b;
    case ScalarOp::Sub: return a - b;
    case ScalarOp::Mul: return a * b;
    case ScalarOp::Div: return floating ? a / b : divide_integers(op, a, b);
    case ScalarOp::Rem:
      if (!floating) return divide_integers(op, a, b);
      return a.type == Float32 ? float_remainder(a, b) : slowly();
    case ScalarOp::Pow: return floating ? math::pow(a, b) : slowly();
    case ScalarOp::ShiftLeft: return apply(VectorOp::ShiftLeft, a, b);
    case ScalarOp::MulHigh: return multiply_high(a, b);
    default: return slowly();
  }
}

}  // namespace

VectorType lane_type(DType dtype) {
  if (dtype == DType::Bool) return Mask32;
  if (item_size(dtype) == 8) return is_floating(dtype) ? Float64 : Int64;
  return is_floating(dtype) ? Float32 : Int32;
}

Lanes constant_lanes(VectorBuilder& builder, DType dtype, Bits bits) {
  const VectorType type = lane_type(dtype);
  if (type == Mask32) return is_nonzero(builder.constant(Int32, from_bits<bool>(bits)));
  if (item_size(dtype) >= 4) return builder.constant(type, bits);
  return builder.constant(
      type, evaluate(ScalarOp::Cast, type == Int32 ? DType::Int32 : DType::Float32, dtype, bits));
}

Lanes cast_lanes(const Lanes& x, DType from, DType to) {
  if (from == to) return x;
  const VectorType type = lane_type(to);
  if (to == DType::Bool) return convert_lanes(is_nonzero(x), Mask32);
  if (from == DType::Bool) {
    const Lanes zero = x.builder->constant(type, 0);
    return select(x, zero.number(1), zero);
  }
  if (x.type == Int64 && is_float(type)) return fit(int64_to_float(x, type), to);
  if (is_float(x.type) && type == Int64) return float_to_int64(x);
  return fit(convert_lanes(x, type), to);
}

Lanes apply_scalar_op(ScalarOp op, DType result, DType operand, const Lanes& a, const Lanes& b,
                      const Lanes& c) {
  if (op == ScalarOp::Cast) return cast_lanes(a, operand, result);
  if (op == ScalarOp::Select) return select(a, b, c);
  if (operand == DType::Bool) return apply_to_masks(op, a, b);
  if (is_comparison(op)) return convert_lanes(compare(op, a, b), Mask32);
  switch (op) {
    case ScalarOp::Bitcast: return a.as(lane_type(result));
    case ScalarOp::Max:
    case ScalarOp::Min: return extreme(op, a, b);
    case ScalarOp::And: return a & b;
    case ScalarOp::Or: return a | b;
    case ScalarOp::Xor: return a ^ b;
    case ScalarOp::ShiftRight: return shift_right(a, b);
    default: return fit(apply_arithmetic(op, result, a, b), result);
  }
}

VectorType memory_type(DType dtype) {
  return dtype == DType::Bool || dtype == DType::BFloat16 ? Int32 : lane_type(dtype);
}

Lanes after_load(const Lanes& loaded, DType dtype) {
  if (dtype == DType::Bool) return is_nonzero(loaded);
  return dtype == DType::BFloat16 ? (loaded << 16).as(Float32) : loaded;
}

Lanes before_store(const Lanes& x, DType dtype) {
  if (dtype == DType::Bool) return cast_lanes(x, dtype, DType::Int32);
  return dtype == DType::BFloat16 ? x.bits() >> 16 : x;
}

}  // namespace rushlight::cpu
