#include "symbolic/real_op.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace rushlight {
namespace {

constexpr std::string_view kRealOpNames[] = {
    "add",   "sub",  "mul",   "truediv", "floordiv", "mod", "pow", "min",      "max",  "neg",
    "abs",   "sqrt", "exp",   "log",     "log2",     "sin", "cos", "tan",      "tanh", "float",
    "floor", "ceil", "trunc", "round",   "lt",       "le",  "eq",  "same_bits"};
static_assert(std::size(kRealOpNames) == static_cast<size_t>(RealOp::SameBits) + 1);

int64_t bits_of_real(double value) { return std::bit_cast<int64_t>(value); }

/// Python raises where a function leaves its domain or overflows.
std::optional<int64_t> unless_lost(double result, double a, double b = 0) {
  const bool is_lost = std::isnan(result) ? !std::isnan(a) && !std::isnan(b)
                                          : std::isinf(result) && std::isfinite(a) && std::isfinite(b);
  return is_lost ? std::nullopt : std::optional(bits_of_real(result));
}

std::optional<int64_t> whole_number(double rounded) {
  return rounded >= -0x1p63 && rounded < 0x1p63 ? std::optional(static_cast<int64_t>(rounded)) : std::nullopt;
}

/// The remainder has the divisor's sign, and the quotient is the whole number that goes with it.
std::optional<int64_t> floor_division(double a, double b, bool gives_quotient) {
  if (b == 0) return std::nullopt;
  const double truncated = std::fmod(a, b);
  const bool wraps = truncated != 0 && (truncated < 0) != (b < 0);
  if (!gives_quotient)
    return bits_of_real(truncated == 0 ? std::copysign(0.0, b) : wraps ? truncated + b : truncated);
  const double quotient = (a - truncated) / b - (wraps ? 1 : 0), below = std::floor(quotient);
  return bits_of_real(quotient == 0 ? std::copysign(0.0, a / b) : quotient - below > 0.5 ? below + 1 : below);
}

}  // namespace

std::optional<int64_t> evaluate(RealOp op, int64_t a, int64_t b) {
  const auto x = std::bit_cast<double>(a), y = std::bit_cast<double>(b);
  switch (op) {
    case RealOp::Add: return bits_of_real(x + y);
    case RealOp::Subtract: return bits_of_real(x - y);
    case RealOp::Multiply: return bits_of_real(x * y);
    case RealOp::Divide: return y == 0 ? std::nullopt : std::optional(bits_of_real(x / y));
    case RealOp::FloorDivide: return floor_division(x, y, true);
    case RealOp::Modulo: return floor_division(x, y, false);
    case RealOp::Power: return unless_lost(std::pow(x, y), x, y);
    case RealOp::Min: return y < x ? b : a;
    case RealOp::Max: return y > x ? b : a;
    case RealOp::Negate: return bits_of_real(-x);
    case RealOp::Abs: return bits_of_real(std::fabs(x));
    case RealOp::Sqrt: return unless_lost(std::sqrt(x), x);
    case RealOp::Exp: return unless_lost(std::exp(x), x);
    case RealOp::Log: return unless_lost(std::log(x), x);
    case RealOp::Log2: return unless_lost(std::log2(x), x);
    case RealOp::Sin: return unless_lost(std::sin(x), x);
    case RealOp::Cos: return unless_lost(std::cos(x), x);
    case RealOp::Tan: return unless_lost(std::tan(x), x);
    case RealOp::Tanh: return bits_of_real(std::tanh(x));
    case RealOp::FromInteger: return bits_of_real(static_cast<double>(a));
    case RealOp::Floor: return whole_number(std::floor(x));
    case RealOp::Ceil: return whole_number(std::ceil(x));
    case RealOp::Truncate: return whole_number(std::trunc(x));
    case RealOp::Round: return whole_number(std::nearbyint(x));
    case RealOp::Less: return x < y;
    case RealOp::LessEqual: return x <= y;
    case RealOp::Equal: return x == y;
    case RealOp::SameBits: break;
  }
  return a == b;
}

std::string_view name_of(RealOp op) { return kRealOpNames[static_cast<int>(op)]; }

std::optional<RealOp> find_real_op(std::string_view name) {
  const auto* found = std::find(std::begin(kRealOpNames), std::end(kRealOpNames), name);
  if (found == std::end(kRealOpNames)) return std::nullopt;
  return static_cast<RealOp>(found - std::begin(kRealOpNames));
}

}  // namespace rushlight
