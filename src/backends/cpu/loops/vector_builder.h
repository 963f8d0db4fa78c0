// Writes vector programs as arithmetic.
#pragma once

#include <span>
#include <unordered_map>

#include "backends/cpu/loops/vector_ir.h"

namespace rushlight::cpu {

inline constexpr int kMaxInterleave = 4;

class VectorBuilder;

/// One number for each point that an iteration covers. It may span several registers: two for each vector of
/// 64-bit lanes, and more in an interleaved loop, whose chains of instructions thus advance side by side.
struct Lanes {
  VectorBuilder* builder = nullptr;  // Null for an absent operand.
  VectorType type = VectorType::Int32;
  bool uniform = false;  // All lanes are equal, and one register holds them.
  int count = 0;
  std::array<ValueId, 2 * kMaxInterleave> parts{};

  explicit operator bool() const { return builder != nullptr; }
  ValueId operator[](int part) const { return !builder ? kNoValue : parts[uniform ? 0 : part]; }

  /// The same bits as another type of the same width.
  Lanes as(VectorType other) const;
  Lanes bits() const { return as(is_wide(type) ? VectorType::Int64 : VectorType::Int32); }
  /// One of the registers.
  Lanes part(int index) const;
  /// Constants of this type.
  Lanes number(double value) const;
  Lanes with_bits(Bits bits) const;
};

/// Puts each instruction in the outermost block that has its operands, where equal ones are shared.
class VectorBuilder {
 public:
  explicit VectorBuilder(VectorProgram& program) : program_(program) {}

  const VectorTarget& target() const { return program_.target; }
  Block block() const { return block_; }
  /// Goes on in a block whose iterations cover this many vectors.
  void enter(Block block, int vectors);
  /// How many registers a varying value spans here, and how many lanes each has.
  int part_count(VectorType type) const { return is_wide(type) ? 2 * vectors_ : vectors_; }
  int lane_count(VectorType type) const { return target().lanes * 4 / lane_bytes(type); }

  Lanes constant(VectorType type, Bits bits);
  /// One register of 32-bit lanes.
  Lanes table(VectorType type, const VectorConstant& lanes);
  /// The bits of each lane, if it is a uniform constant.
  const uint32_t* constant_bits(const Lanes& lanes) const;
  Lanes variable(VectorType type);

  /// Applies an instruction without effects to each part of the operands.
  Lanes map(VectorInstruction instruction, const Lanes& a, const Lanes& b = {}, const Lanes& c = {});
  Lanes widen(const Lanes& x, VectorType type);
  Lanes narrow(const Lanes& x, VectorType type);

  /// Adds one instruction, and gives it a result unless it is an effect.
  ValueId emit(Block block, VectorInstruction instruction);
  /// Gathers `make(part)` for each part of a varying value.
  template <class Make>
  Lanes collect(VectorType type, const Make& make) {
    Lanes lanes{this, type, false, part_count(type)};
    for (int part = 0; part < lanes.count; ++part) lanes.parts[part] = make(part);
    return lanes;
  }
  Lanes uniform(VectorType type, ValueId value) { return {this, type, true, 1, {value}}; }
  /// As `emit`, in the outermost block that has the operands.
  ValueId compute(const VectorInstruction& instruction);

  void remove_unused();

 private:
  struct Hash {
    size_t operator()(const VectorInstruction& instruction) const;
  };

  ValueId add_value(const VectorValue& value);

  VectorProgram& program_;
  Block block_ = Block::Entry;
  int vectors_ = 1;
  std::vector<ValueId> constant_values_;
  std::unordered_map<VectorInstruction, ValueId, Hash> hoisted_;
};

/// The result has the type of `a`.
Lanes apply(VectorOp op, const Lanes& a, const Lanes& b = {}, const Lanes& c = {});
Lanes compare(ScalarOp op, const Lanes& a, const Lanes& b);
/// The mask may be of either width.
Lanes select(const Lanes& mask, const Lanes& chosen, const Lanes& otherwise);
Lanes round_to_whole(ScalarOp op, const Lanes& x);
Lanes convert_lanes(const Lanes& x, VectorType type);
/// The reference result of `op`, in lanes as wide as those of `a`; only where `needed` holds, if it is given.
Lanes evaluate_slowly(ScalarOp op, DType result, const Lanes& a, const Lanes& b = {},
                      const Lanes& needed = {});

Lanes operator*(const Lanes& a, const Lanes& b);
Lanes operator-(const Lanes& x);
Lanes absolute(const Lanes& x);
Lanes sign_bit(const Lanes& x);

inline Lanes operator+(const Lanes& a, const Lanes& b) { return apply(VectorOp::Add, a, b); }
inline Lanes operator-(const Lanes& a, const Lanes& b) { return apply(VectorOp::Sub, a, b); }
inline Lanes operator/(const Lanes& a, const Lanes& b) { return apply(VectorOp::Div, a, b); }
inline Lanes operator&(const Lanes& a, const Lanes& b) { return apply(VectorOp::And, a, b); }
inline Lanes operator|(const Lanes& a, const Lanes& b) { return apply(VectorOp::Or, a, b); }
inline Lanes operator^(const Lanes& a, const Lanes& b) { return apply(VectorOp::Xor, a, b); }
inline Lanes operator~(const Lanes& mask) { return apply(VectorOp::Not, mask); }
inline Lanes operator<(const Lanes& a, const Lanes& b) { return compare(ScalarOp::Less, a, b); }
inline Lanes operator<<(const Lanes& a, int count) { return apply(VectorOp::ShiftLeft, a, a.number(count)); }
/// Shifts zeros in.
inline Lanes operator>>(const Lanes& a, int count) { return apply(VectorOp::ShiftRight, a, a.number(count)); }

inline Lanes operator+(const Lanes& a, double b) { return a + a.number(b); }
inline Lanes operator-(const Lanes& a, double b) { return a - a.number(b); }
inline Lanes operator*(const Lanes& a, double b) { return a * a.number(b); }
inline Lanes operator<(const Lanes& a, double b) { return a < a.number(b); }
inline Lanes operator>(const Lanes& a, double b) { return a.number(b) < a; }

inline Lanes equals(const Lanes& a, double b) { return compare(ScalarOp::Equal, a, a.number(b)); }
inline Lanes is_nonzero(const Lanes& x) { return compare(ScalarOp::NotEqual, x, x.with_bits(0)); }
inline Lanes is_nan(const Lanes& x) { return compare(ScalarOp::NotEqual, x, x); }
inline Lanes mul_add(const Lanes& a, const Lanes& b, const Lanes& c) {
  return apply(VectorOp::MulAdd, a, b, c);
}
/// NaN stays NaN.
inline Lanes at_most(const Lanes& x, double limit) { return apply(VectorOp::Smaller, x, x.number(limit)); }
inline Lanes at_least(const Lanes& x, double limit) { return apply(VectorOp::Larger, x, x.number(limit)); }

}  // namespace rushlight::cpu
