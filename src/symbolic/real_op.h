// Python's arithmetic on floats, for the numbers of a traced call. A float travels as its 64 bits.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace rushlight {

enum class RealOp : uint8_t {
  // From floats to a float.
  Add,
  Subtract,
  Multiply,
  Divide,
  FloorDivide,
  Modulo,
  Power,
  Min,
  Max,
  Negate,
  Abs,
  Sqrt,
  Exp,
  Log,
  Log2,
  Sin,
  Cos,
  Tan,
  Tanh,
  // From an integer to a float.
  FromInteger,
  // From a float to an integer.
  Floor,
  Ceil,
  Truncate,
  Round,
  // From two floats to 0 or 1.
  Less,
  LessEqual,
  Equal,
  SameBits,
};

/// Nothing where Python would raise an error or leave the range of int64. A unary operation ignores `b`.
std::optional<int64_t> evaluate(RealOp op, int64_t a, int64_t b);

std::string_view name_of(RealOp op);
std::optional<RealOp> find_real_op(std::string_view name);

inline bool is_unary(RealOp op) { return op >= RealOp::Negate && op <= RealOp::Round; }
inline bool gives_truth(RealOp op) { return op >= RealOp::Less; }
inline bool gives_real(RealOp op) { return op <= RealOp::FromInteger; }

}  // namespace rushlight
