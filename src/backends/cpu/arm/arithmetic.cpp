// Instructions that touch no stream. A result may share an operand's register, so it is written last.
#include "backends/cpu/arm/encoder.h"
#include "backends/cpu/loops/lane_calls.h"
#include "base/error.h"

namespace rushlight::cpu::arm {

using enum VectorType;

void Encoder::encode_arithmetic(const Instruction& instruction) {
  const auto [a, b, c] = instruction.operands;
  const VRegister to = result_vector(instruction);
  switch (instruction.op) {
    case VectorOp::Assign: return copy(to, in_vector(a, to));
    case VectorOp::MulAdd:
    case VectorOp::MulSubtract: return encode_mul_add(instruction);
    case VectorOp::ShiftLeft:
    case VectorOp::ShiftRight:
    case VectorOp::ShiftRightSigned: return encode_shift(instruction);
    case VectorOp::Compare: return encode_compare(instruction);
    case VectorOp::Widen: return encode_widen(instruction);
    case VectorOp::Narrow: return encode_narrow(instruction);
    case VectorOp::Evaluate: return encode_evaluate(instruction);
    case VectorOp::Select: {
      const VRegister mask = in_vector(a, v0), chosen = in_vector(b, v1), otherwise = in_vector(c, v2);
      return blend(to, mask, chosen, otherwise);
    }
    default: return b == kNoValue ? encode_unary(instruction) : encode_binary(instruction);
  }
}

/// Each of NEON's three forms overwrites a different operand.
void Encoder::blend(const VRegister& to, const VRegister& mask, const VRegister& chosen,
                    const VRegister& otherwise) {
  if (to.Aliases(chosen)) return Bif(to.V16B(), otherwise.V16B(), mask.V16B());
  if (to.Aliases(otherwise)) return Bit(to.V16B(), chosen.V16B(), mask.V16B());
  copy(to, mask);
  Bsl(to.V16B(), chosen.V16B(), otherwise.V16B());
}

/// NEON's conversions saturate, and turn NaN into zero. v3 marks the floats that were below 2^31.
void Encoder::lowest_unless_v3(const VRegister& to, const VRegister& integers) {
  Movi(v2.V4S(), 0x80000000);
  blend(to, v3, integers, v2);
}

void Encoder::encode_unary(const Instruction& instruction) {
  const VRegister to = lanes(result_vector(instruction), instruction.type);
  const VRegister x = lanes(in_vector(instruction.operands[0], v1), instruction.type);
  switch (instruction.op) {
    case VectorOp::Not: return Not(to.V16B(), x.V16B());
    case VectorOp::Sqrt: return Fsqrt(to, x);
    case VectorOp::Swap:
      return instruction.immediate == 8 ? Ext(to.V16B(), x.V16B(), x.V16B(), 8) : Rev64(to.V4S(), x.V4S());
    case VectorOp::RoundToHalf: Fcvtn(to.V4H(), x); return Fcvtl(to, to.V4H());
    case VectorOp::Convert:
      if (instruction.type == Float32) return Scvtf(to, x);
      Movi(v3.V4S(), to_bits(0x1p31F));
      Fcmgt(v3.V4S(), v3.V4S(), x);
      Fcvtzs(to, x);
      return lowest_unless_v3(to, to);
    case VectorOp::Round:
      if (instruction.scalar_op == ScalarOp::Round) return Frintn(to, x);
      if (instruction.scalar_op == ScalarOp::Floor) return Frintm(to, x);
      return instruction.scalar_op == ScalarOp::Ceil ? Frintp(to, x) : Frintz(to, x);
    default: fail_internal("every vector operation has an encoding");
  }
}

void Encoder::encode_binary(const Instruction& instruction) {
  const VectorType type = instruction.type;
  const VRegister to = lanes(result_vector(instruction), type);
  const VRegister x = lanes(in_vector(instruction.operands[0], v1), type);
  const VRegister y = lanes(in_vector(instruction.operands[1], v2), type);
  const bool floating = is_float(type);
  switch (instruction.op) {
    case VectorOp::Add: return floating ? Fadd(to, x, y) : Add(to, x, y);
    case VectorOp::Sub: return floating ? Fsub(to, x, y) : Sub(to, x, y);
    case VectorOp::Mul: return floating ? Fmul(to, x, y) : Mul(to, x, y);
    case VectorOp::Div: return Fdiv(to, x, y);
    case VectorOp::MulLow:
      Xtn(v1.V2S(), x);
      Xtn(v2.V2S(), y);
      return Umull(to, v1.V2S(), v2.V2S());
    // NEON's own maximum and minimum of floats treat NaN and zeros otherwise.
    case VectorOp::Larger:
      if (!floating) return Smax(to, x, y);
      Fcmgt(lanes(v3, type), y, x);
      return blend(to, v3, y, x);
    case VectorOp::Smaller:
      if (!floating) return Smin(to, x, y);
      Fcmgt(lanes(v3, type), x, y);
      return blend(to, v3, y, x);
    case VectorOp::And: return And(to.V16B(), x.V16B(), y.V16B());
    case VectorOp::Or: return Orr(to.V16B(), x.V16B(), y.V16B());
    case VectorOp::Xor: return Eor(to.V16B(), x.V16B(), y.V16B());
    case VectorOp::AndNot: return Bic(to.V16B(), y.V16B(), x.V16B());
    case VectorOp::PickBytes: return Tbl(to.V16B(), x.V16B(), y.V16B());
    default: fail_internal("every vector operation has an encoding");
  }
}

std::optional<uint64_t> Encoder::uniform_constant(ValueId value, VectorType type) const {
  const int index = program_.values[value].constant;
  if (index < 0) return std::nullopt;
  const VectorConstant& words = program_.constants[index];
  if (words[0] != words[2] || words[1] != words[3] || (!is_wide(type) && words[0] != words[1]))
    return std::nullopt;
  return is_wide(type) ? uint64_t{words[1]} << 32 | words[0] : words[0];
}

void Encoder::encode_shift(const Instruction& instruction) {
  const auto [a, b, c] = instruction.operands;
  const VectorType type = instruction.type;
  const VRegister to = lanes(result_vector(instruction), type), x = lanes(in_vector(a, v1), type);
  const bool left = instruction.op == VectorOp::ShiftLeft;
  const bool is_signed = instruction.op == VectorOp::ShiftRightSigned;
  const int bits = 8 * lane_bytes(type);
  if (const uint64_t known = uniform_constant(b, type).value_or(0); known > 0 && std::cmp_less(known, bits)) {
    const int count = static_cast<int>(known);
    return left ? Shl(to, x, count) : is_signed ? Sshr(to, x, count) : Ushr(to, x, count);
  }
  // NEON reads just a count's lowest byte, as signed. A saturating shift there and back caps it at 127.
  const VRegister count = lanes(v2, type);
  Uqshl(count, lanes(in_vector(b, v2), type), bits - 7);
  Ushr(count, count, bits - 7);
  if (!left) Neg(count, count);
  is_signed ? Sshl(to, x, count) : Ushl(to, x, count);
}

void Encoder::encode_mul_add(const Instruction& instruction) {
  const auto [a, b, c] = instruction.operands;
  const VectorType type = instruction.type;
  const VRegister to = result_vector(instruction);
  const VRegister x = lanes(in_vector(a, v1), type), y = lanes(in_vector(b, v2), type);
  const VRegister sum = lanes(to.Aliases(x) || to.Aliases(y) ? v0 : to, type);
  copy(sum, in_vector(c, sum));
  instruction.op == VectorOp::MulAdd ? Fmla(sum, x, y) : Fmls(sum, x, y);
  copy(to, sum);
}

void Encoder::encode_compare(const Instruction& instruction) {
  const VRegister to = lanes(result_vector(instruction), instruction.source);
  const VRegister x = lanes(in_vector(instruction.operands[0], v1), instruction.source);
  const VRegister y = lanes(in_vector(instruction.operands[1], v2), instruction.source);
  const bool floating = is_float(instruction.source);
  if (instruction.scalar_op == ScalarOp::Less) return floating ? Fcmgt(to, y, x) : Cmgt(to, y, x);
  if (instruction.scalar_op == ScalarOp::LessEqual) return floating ? Fcmge(to, y, x) : Cmge(to, y, x);
  floating ? Fcmeq(to, x, y) : Cmeq(to, x, y);
  if (instruction.scalar_op == ScalarOp::NotEqual) Not(to.V16B(), to.V16B());
}

void Encoder::encode_widen(const Instruction& instruction) {
  const VRegister to = result_vector(instruction).V2D(), x = in_vector(instruction.operands[0], v1);
  const bool lower = instruction.immediate == 0, floating = instruction.type == Float64;
  if (floating && instruction.source == Float32) return lower ? Fcvtl(to, x.V2S()) : Fcvtl2(to, x.V4S());
  lower ? Sxtl(to, x.V2S()) : Sxtl2(to, x.V4S());
  if (floating) Scvtf(to, to);
}

void Encoder::encode_narrow(const Instruction& instruction) {
  const VRegister to = result_vector(instruction).V4S();
  const VRegister low = in_vector(instruction.operands[0], v1).V2D();
  const VRegister high = in_vector(instruction.operands[1], v2).V2D();
  if (instruction.source != Float64) return Uzp1(to, low.V4S(), high.V4S());
  if (instruction.type == Float32) {
    const VRegister both = to.Aliases(high) ? v0 : to;
    Fcvtn(both.V2S(), low);
    Fcvtn2(both.V4S(), high);
    return copy(to, both);
  }
  Mov(x0, to_bits(0x1p31));
  Dup(v3.V2D(), x0);
  Fcmgt(v0.V2D(), v3.V2D(), low);
  Fcmgt(v3.V2D(), v3.V2D(), high);
  Uzp1(v3.V4S(), v0.V4S(), v3.V4S());
  Fcvtzs(v1.V2D(), low);
  Fcvtzs(v2.V2D(), high);
  Sqxtn(to.V2S(), v1.V2D());
  Sqxtn2(to, v2.V2D());
  lowest_unless_v3(to, to);
}

void Encoder::encode_evaluate(const Instruction& instruction) {
  const auto [a, b, needed] = instruction.operands;
  a64::Label done;
  if (needed != kNoValue) {
    Umaxv(v1.S(), in_vector(needed, v1).V4S());
    Fmov(w0, v1.S());
    Cbz(w0, &done);
  }
  Str(in_vector(a, v1).Q(), MemOperand(sp));
  if (b != kNoValue) Str(in_vector(b, v1).Q(), MemOperand(sp, offsetof(LaneBuffer, second)));
  Mov(x1, instruction.immediate);
  Mov(w2, static_cast<uint32_t>(instruction.scalar_op));
  Mov(w3, static_cast<uint32_t>(instruction.dtype));
  Mov(w4, static_cast<uint32_t>(instruction.source));
  call_out(reinterpret_cast<const void*>(&evaluate_lanes));
  const VRegister to = lanes(result_vector(instruction), instruction.type);
  instruction.immediate == 1 ? Ld1r(to, MemOperand(sp)) : Ldr(to.Q(), MemOperand(sp));
  Bind(&done);
}

}  // namespace rushlight::cpu::arm
