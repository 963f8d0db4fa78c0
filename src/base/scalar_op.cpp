#include "base/scalar_op.h"

#include <array>

#include "base/error.h"

namespace rushlight {
namespace {

using enum ScalarOp;

template <class T>
Bits compare(ScalarOp op, T a, T b) {
  switch (op) {
    case Equal: return a == b;
    case NotEqual: return a != b;
    case Less: return a < b;
    default: return a <= b;
  }
}

/// Computing in float64 makes float32 results all but correctly rounded, whatever the C library.
double transcendental(ScalarOp op, double a, double b) {
  switch (op) {
    case Exp: return std::exp(a);
    case Expm1: return std::expm1(a);
    case Log: return std::log(a);
    case Log1p: return std::log1p(a);
    case Sin: return std::sin(a);
    case Cos: return std::cos(a);
    case Tan: return std::tan(a);
    case Tanh: return std::tanh(a);
    case Erf: return std::erf(a);
    case Pow: return std::pow(a, b);
    case Atan2: return std::atan2(a, b);
    default: fail_internal("a floating operation is known");
  }
}

template <class T>
T floating(ScalarOp op, T a, T b) {
  switch (op) {
    case Neg: return -a;
    case Abs: return std::fabs(a);
    case Floor: return std::floor(a);
    case Ceil: return std::ceil(a);
    case Trunc: return std::trunc(a);
    case Round: return std::nearbyint(a);
    case Sqrt: return std::sqrt(a);
    case Add: return a + b;
    case Sub: return a - b;
    case Mul: return a * b;
    case Div: return a / b;
    case Rem: return std::fmod(a, b);
    // Between zeros of opposite sign the first wins.
    case Max: return b > a || std::isnan(b) ? b : a;
    case Min: return b < a || std::isnan(b) ? b : a;
    default: return static_cast<T>(transcendental(op, a, b));
  }
}

uint64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t power = 1, square = base;
  for (uint64_t rest = exponent < 0 ? exponent & 1 : exponent; rest != 0; rest >>= 1, square *= square) {
    if (rest & 1) power *= square;
  }
  return power;
}

/// The operands are widened from `width` bits; only that many bits of the result count.
uint64_t integer(ScalarOp op, int64_t a, int64_t b, uint64_t width) {
  const uint64_t x = a, y = b;  // Unsigned arithmetic wraps.
  switch (op) {
    case Neg: return -x;
    case Abs: return a < 0 ? -x : x;
    case Not: return ~x;
    case Add: return x + y;
    case Sub: return x - y;
    case Mul: return x * y;
    case Div: return b == 0 ? 0 : b == -1 ? -x : static_cast<uint64_t>(a / b);
    case Rem: return b == 0 || b == -1 ? 0 : a % b;
    case Pow: return integer_power(a, b);
    case Max: return a < b ? b : a;
    case Min: return b < a ? b : a;
    case And: return x & y;
    case Or: return x | y;
    case Xor: return x ^ y;
    case ShiftLeft: return y < width ? x << y : 0;
    case ShiftRight: return a >> (y < width ? y : 63);
    case MulHigh: return (x & 0xFFFFFFFF) * (y & 0xFFFFFFFF) >> 32;
    default: fail_internal("an integer operation is known");
  }
}

template <class T>
Bits evaluate_as(ScalarOp op, DType result, T a, T b) {
  if (op == Cast) return encode(a, result);
  if (is_comparison(op)) return compare(op, +a, +b);
  if constexpr (kIsHalf<T>) {
    return to_bits(T(floating<float>(op, a, b)));
  } else if constexpr (std::is_floating_point_v<T>) {
    return to_bits(floating(op, a, b));
  } else if constexpr (std::is_same_v<T, bool>) {
    return integer(op, a, b, 1) & 1;
  } else {
    return to_bits(static_cast<T>(integer(op, a, b, 8 * sizeof(T))));
  }
}

}  // namespace

std::string_view name_of(ScalarOp op) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"cast",        "bitcast",  "neg",   "abs",       "not",  "floor",      "ceil",  "trunc",
       "round",       "sqrt",     "exp",   "expm1",     "log",  "log1p",      "sin",   "cos",
       "tan",         "tanh",     "erf",   "add",       "sub",  "mul",        "div",   "rem",
       "pow",         "atan2",    "max",   "min",       "and",  "or",         "xor",   "shift_left",
       "shift_right", "mul_high", "equal", "not_equal", "less", "less_equal", "select"});
  static_assert(kNames.size() == kScalarOpCount);
  return kNames[static_cast<int>(op)];
}

bool accepts(ScalarOp op, DType operand) {
  if ((op >= Floor && op <= Erf) || op == Atan2) return is_floating(operand);
  switch (op) {
    case Bitcast: return item_size(operand) >= 4;
    case Neg:
    case Abs:
    case Add:
    case Sub:
    case Mul:
    case Div:
    case Rem:
    case Pow: return operand != DType::Bool;
    case Not:
    case And:
    case Or:
    case Xor: return !is_floating(operand);
    case ShiftLeft:
    case ShiftRight: return is_integer(operand);
    case MulHigh: return operand == DType::Int32;
    default: return true;
  }
}

Bits evaluate(ScalarOp op, DType result, DType operand, Bits a, Bits b, Bits c) {
  if (op == Select) return from_bits<bool>(a) ? b : c;
  if (op == Bitcast) return a;
  return visit_dtype(operand, [&](auto zero) {
    using T = decltype(zero);
    return evaluate_as(op, result, from_bits<T>(a), from_bits<T>(b));
  });
}

Bits identity_of(ScalarOp op, DType dtype) {
  if (op == Add || op == Mul) return encode(op == Mul ? 1 : 0, dtype);
  ensure(op == Max || op == Min, "a reduction is by add, mul, max or min");
  return visit_dtype(dtype, [&](auto zero) {
    using T = decltype(zero);
    if constexpr (std::is_integral_v<T>) {
      return to_bits(op == Max ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max());
    } else {
      constexpr float kInfinity = std::numeric_limits<float>::infinity();
      return to_bits(T(op == Max ? -kInfinity : kInfinity));
    }
  });
}

}  // namespace rushlight
