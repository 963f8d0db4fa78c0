// The arithmetic that graphs and loops share, and its reference meaning.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/element.h"

namespace rushlight {

/// Operands have one dtype, which is the result's, unless noted. Integers wrap. Half types compute in float32
/// and round. No operation traps.
enum class ScalarOp : uint8_t {
  // One operand.
  Cast,     // To any dtype, as `convert` does.
  Bitcast,  // Between int32 and float32, or int64 and float64.
  Neg,      // Not bool.
  Abs,      // Not bool.
  Not,      // Integers (bitwise) and bool.
  // One operand, floating only.
  Floor,
  Ceil,
  Trunc,
  Round,  // Ties go to even.
  Sqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sin,
  Cos,
  Tan,
  Tanh,
  Erf,
  // Two operands.
  Add,         // Not bool.
  Sub,         // Not bool.
  Mul,         // Not bool.
  Div,         // Not bool. Integers truncate; a zero divisor gives 0.
  Rem,         // Not bool. Has the dividend's sign, like fmod; for integers a zero divisor gives 0.
  Pow,         // Not bool. For integers a negative exponent gives 0, unless the base is 1 or -1.
  Atan2,       // Floating only.
  Max,         // NaN wins.
  Min,         // NaN wins.
  And,         // Integers and bool.
  Or,          // Integers and bool.
  Xor,         // Integers and bool.
  ShiftLeft,   // Integers. A count outside [0, width) gives 0.
  ShiftRight,  // Integers, keeping the sign. A count outside [0, width) shifts everything out.
  MulHigh,     // Int32 only: the upper half of the unsigned product.
  // Two operands, giving bool.
  Equal,
  NotEqual,
  Less,
  LessEqual,
  // A bool and two operands.
  Select,
};

inline constexpr int kScalarOpCount = static_cast<int>(ScalarOp::Select) + 1;

constexpr int arity(ScalarOp op) { return op < ScalarOp::Add ? 1 : op < ScalarOp::Select ? 2 : 3; }
constexpr bool is_comparison(ScalarOp op) { return op >= ScalarOp::Equal && op <= ScalarOp::LessEqual; }

/// In lower case with underscores.
std::string_view name_of(ScalarOp op);

/// Whether `op` takes operands of this dtype (for Select, the last two).
bool accepts(ScalarOp op, DType operand);

/// The reference result of `op`. `operand` is the dtype of the last operand.
Bits evaluate(ScalarOp op, DType result, DType operand, Bits a, Bits b = 0, Bits c = 0);

/// What a reduction by Add, Mul, Max or Min gives over no elements.
Bits identity_of(ScalarOp op, DType dtype);

}  // namespace rushlight
