// Instructions that touch no stream. A result may share an operand's register, so it is written last.
#ifdef __x86_64__

#include "backends/cpu/loops/lane_calls.h"
#include "backends/cpu/x86/encoder.h"
#include "base/error.h"

namespace rushlight::cpu::x86 {
namespace {

using enum VectorType;

bool commutes(VectorOp op) {
  using enum VectorOp;
  return op == Add || op == Mul || op == MulLow || op == And || op == Or || op == Xor;
}

uint8_t rounding_mode(ScalarOp op) {
  constexpr uint8_t kQuiet = 8;
  return kQuiet | (op == ScalarOp::Round ? 0 : op == ScalarOp::Floor ? 1 : op == ScalarOp::Ceil ? 2 : 3);
}

/// Floats and AVX-512's integers number these alike.
uint8_t predicate(ScalarOp op) {
  return op == ScalarOp::Equal ? 0 : op == ScalarOp::Less ? 1 : op == ScalarOp::LessEqual ? 2 : 4;
}

}  // namespace

void Encoder::encode_arithmetic(const Instruction& instruction) {
  const auto [a, b, c] = instruction.operands;
  const Vector to = result_vector(instruction);
  const bool wide = is_wide(instruction.type);
  switch (instruction.op) {
    case VectorOp::Assign: return copy(to, a);
    case VectorOp::MulAdd:
    case VectorOp::MulSubtract: return encode_mul_add(instruction);
    case VectorOp::Compare: return encode_compare(instruction);
    case VectorOp::Widen: return encode_widen(instruction);
    case VectorOp::Narrow: return encode_narrow(instruction);
    case VectorOp::Evaluate: return encode_evaluate(instruction);
    case VectorOp::Sqrt: return wide ? vsqrtpd(to, source(a)) : vsqrtps(to, source(a));
    case VectorOp::Convert:
      return instruction.type == Int32 ? vcvttps2dq(to, source(a)) : vcvtdq2ps(to, source(a));
    case VectorOp::Lookup: return vpermps(to, in_vector(b, 1), source(a));
    case VectorOp::Round: {
      const uint8_t mode = rounding_mode(instruction.scalar_op);
      if (avx512_) return wide ? vrndscalepd(to, source(a), mode) : vrndscaleps(to, source(a), mode);
      return wide ? vroundpd(to, source(a), mode) : vroundps(to, source(a), mode);
    }
    case VectorOp::RoundToHalf:
      vcvtps2ph(half_vector(1), in_vector(a, 1), 0);
      return vcvtph2ps(to, half_vector(1));
    case VectorOp::Select: {
      const Vector otherwise = in_vector(c, 1);
      if (!avx512_) return vblendvps(to, otherwise, source(b), in_vector(a, 2));
      const Vector masked = to | in_mask(a, k1);
      return wide ? vblendmpd(masked, otherwise, source(b)) : vblendmps(masked, otherwise, source(b));
    }
    case VectorOp::Swap: {
      const Vector x = in_vector(a, 1);
      const uint8_t order =
          instruction.immediate == 32 || instruction.immediate == 8 ? 0b01'00'11'10 : 0b10'11'00'01;
      if (instruction.immediate < 16) return vpermilps(to, x, order);
      return avx512_ ? vshuff32x4(to, x, x, order) : vperm2f128(to, x, x, 1);
    }
    default:
      if (avx512_ && is_mask(instruction.type)) return encode_mask_logic(instruction);
      return instruction.op == VectorOp::Not ? invert(to, source(a)) : encode_binary(instruction);
  }
}

void Encoder::encode_binary(const Instruction& instruction) {
  auto [a, b, c] = instruction.operands;
  const VectorOp op = instruction.op;
  // On a tie or a NaN, x86's maximum and minimum give their second operand.
  if (op == VectorOp::Larger || op == VectorOp::Smaller || (commutes(op) && !is_in_register(a)))
    std::swap(a, b);
  const Vector to = result_vector(instruction), x = in_vector(a, 1);
  const Source y = source(b);
  const bool wide = is_wide(instruction.type);
  if (is_float(instruction.type)) {
    switch (op) {
      case VectorOp::Add: return wide ? vaddpd(to, x, y) : vaddps(to, x, y);
      case VectorOp::Sub: return wide ? vsubpd(to, x, y) : vsubps(to, x, y);
      case VectorOp::Mul: return wide ? vmulpd(to, x, y) : vmulps(to, x, y);
      case VectorOp::Div: return wide ? vdivpd(to, x, y) : vdivps(to, x, y);
      case VectorOp::Larger: return wide ? vmaxpd(to, x, y) : vmaxps(to, x, y);
      case VectorOp::Smaller: return wide ? vminpd(to, x, y) : vminps(to, x, y);
      case VectorOp::Scale: return wide ? vscalefpd(to, x, y) : vscalefps(to, x, y);
      default: break;
    }
  }
  switch (op) {
    case VectorOp::Add: return wide ? vpaddq(to, x, y) : vpaddd(to, x, y);
    case VectorOp::Sub: return wide ? vpsubq(to, x, y) : vpsubd(to, x, y);
    case VectorOp::Mul: return vpmulld(to, x, y);
    case VectorOp::MulLow: return vpmuludq(to, x, y);
    case VectorOp::Larger: return vpmaxsd(to, x, y);
    case VectorOp::Smaller: return vpminsd(to, x, y);
    case VectorOp::And: return vandps(to, x, y);
    case VectorOp::Or: return vorps(to, x, y);
    case VectorOp::Xor: return vxorps(to, x, y);
    case VectorOp::AndNot: return vandnps(to, x, y);
    case VectorOp::ShiftLeft: return wide ? vpsllvq(to, x, y) : vpsllvd(to, x, y);
    case VectorOp::ShiftRight: return wide ? vpsrlvq(to, x, y) : vpsrlvd(to, x, y);
    case VectorOp::ShiftRightSigned: return vpsravd(to, x, y);
    default: fail_internal("every vector operation has an encoding");
  }
}

void Encoder::encode_mul_add(const Instruction& instruction) {
  using Form = void (CodeGenerator::*)(const Xmm&, const Xmm&, const Operand&);
  using G = CodeGenerator;
  // By sign, by width, and then by which operands are multiplied: 132, 213, 231.
  static constexpr Form kForms[2][2][3] = {{{&G::vfmadd132ps, &G::vfmadd213ps, &G::vfmadd231ps},
                                            {&G::vfmadd132pd, &G::vfmadd213pd, &G::vfmadd231pd}},
                                           {{&G::vfnmadd132ps, &G::vfnmadd213ps, &G::vfnmadd231ps},
                                            {&G::vfnmadd132pd, &G::vfnmadd213pd, &G::vfnmadd231pd}}};
  const Form* forms = kForms[instruction.op == VectorOp::MulSubtract][is_wide(instruction.type)];
  auto [a, b, c] = instruction.operands;
  const Vector to = result_vector(instruction);
  const auto is_result = [&](ValueId value) {
    return is_in_register(value) && kScratchVectors + homes_.of_value[value].index == to.getIdx();
  };
  if (is_result(b) || !is_in_register(a)) std::swap(a, b);
  if (!is_result(a)) {
    copy(to, c);
    (this->*forms[2])(to, in_vector(a, 1), source(b));
  } else if (is_in_register(b)) {
    (this->*forms[1])(to, in_vector(b, 1), source(c));
  } else {
    (this->*forms[0])(to, in_vector(c, 1), source(b));
  }
}

void Encoder::encode_mask_logic(const Instruction& instruction) {
  const Opmask to = result_mask(instruction), x = in_mask(instruction.operands[0], k1);
  if (instruction.op == VectorOp::Not) return knotw(to, x);
  const Opmask y = in_mask(instruction.operands[1], k2);
  switch (instruction.op) {
    case VectorOp::And: return kandw(to, x, y);
    case VectorOp::Or: return korw(to, x, y);
    case VectorOp::Xor: return kxorw(to, x, y);
    default: return kandnw(to, x, y);
  }
}

void Encoder::invert(const Vector& to, const Operand& from) {
  vpcmpeqd(vector(2), vector(2), vector(2));
  vxorps(to, vector(2), from);
}

void Encoder::encode_compare(const Instruction& instruction) {
  auto [a, b, c] = instruction.operands;
  const ScalarOp op = instruction.scalar_op;
  const bool wide = is_wide(instruction.source), floating = is_float(instruction.source);
  if (!avx512_ && !floating && op == ScalarOp::Less) std::swap(a, b);
  const Vector x = in_vector(a, 1);
  const Source y = source(b);
  if (avx512_) {
    const Opmask to = result_mask(instruction);
    if (floating) return wide ? vcmppd(to, x, y, predicate(op)) : vcmpps(to, x, y, predicate(op));
    return wide ? vpcmpq(to, x, y, predicate(op)) : vpcmpd(to, x, y, predicate(op));
  }
  const Vector to = result_vector(instruction);
  if (floating) return wide ? vcmppd(to, x, y, predicate(op)) : vcmpps(to, x, y, predicate(op));
  if (op == ScalarOp::Equal || op == ScalarOp::NotEqual) {
    wide ? vpcmpeqq(to, x, y) : vpcmpeqd(to, x, y);
  } else {
    wide ? vpcmpgtq(to, x, y) : vpcmpgtd(to, x, y);
  }
  if (op == ScalarOp::NotEqual || op == ScalarOp::LessEqual) invert(to, to);
}

void Encoder::extract_upper_half(const Xmm& to, const Vector& from) {
  avx512_ ? vextractf64x4(to, Xbyak::Zmm(from.getIdx()), 1) : vextractf128(to, from, 1);
}

void Encoder::encode_widen(const Instruction& instruction) {
  const ValueId a = instruction.operands[0];
  if (avx512_ && is_mask(instruction.type)) {
    const Opmask to = result_mask(instruction), whole = in_mask(a, k1);
    return instruction.immediate == 0 ? kmovw(to, whole) : kshiftrw(to, whole, 8);
  }
  const Vector to = result_vector(instruction), whole = in_vector(a, 1);
  const Xmm half = half_vector(instruction.immediate == 0 ? whole.getIdx() : 1);
  if (instruction.immediate != 0) extract_upper_half(half, whole);
  if (instruction.type != Float64) return vpmovsxdq(to, half);
  instruction.source == Float32 ? vcvtps2pd(to, half) : vcvtdq2pd(to, half);
}

void Encoder::encode_narrow(const Instruction& instruction) {
  const auto [a, b, c] = instruction.operands;
  if (avx512_ && is_mask(instruction.type)) {
    const Opmask low = in_mask(a, k1), high = in_mask(b, k2);
    return kunpckbw(result_mask(instruction), high, low);
  }
  const Vector to = result_vector(instruction), low = in_vector(a, 1);
  if (instruction.source == Float64) {
    const Vector high = in_vector(b, 2);
    for (const auto& [scratch, from] : {std::pair(1, low), std::pair(2, high)}) {
      instruction.type == Float32 ? vcvtpd2ps(half_vector(scratch), from)
                                  : vcvttpd2dq(half_vector(scratch), from);
    }
    if (!avx512_) return vinsertf128(to, ymm1, xmm2, 1);
    vinsertf64x4(Xbyak::Zmm(to.getIdx()), zmm1, ymm2, 1);
  } else if (avx512_) {
    vmovups(zmm2, constant(even_lanes_));
    vpermi2d(zmm2, low, source(b));
    vmovups(to, zmm2);
  } else {
    vshufps(to, low, source(b), 0b10'00'10'00);
    vpermpd(to, to, 0b11'01'10'00);
  }
}

void Encoder::encode_evaluate(const Instruction& instruction) {
  const auto [a, b, needed] = instruction.operands;
  const bool wide = is_wide(instruction.type);
  Xbyak::Label done;
  if (needed != kNoValue) {
    if (avx512_) {
      const Opmask mask = in_mask(needed, k1);
      wide ? kortestb(mask, mask) : kortestw(mask, mask);
    } else {
      vmovmskps(eax, in_vector(needed, 1));
      test(eax, eax);
    }
    jz(done, T_NEAR);
  }
  vmovups(ptr[rsp], in_vector(a, 1));
  if (b != kNoValue) vmovups(ptr[rsp + offsetof(LaneBuffer, second)], in_vector(b, 1));
  save_registers();
  mov(esi, instruction.immediate);
  mov(edx, static_cast<uint32_t>(instruction.scalar_op));
  mov(ecx, static_cast<uint32_t>(instruction.dtype));
  mov(r8d, static_cast<uint32_t>(instruction.source));
  call_out(reinterpret_cast<const void*>(&evaluate_lanes));
  const DType word = wide ? DType::Int64 : DType::Int32;
  const Vector to = result_vector(instruction);
  instruction.immediate == 1 ? load_one(to, ptr[rsp], word) : load(to, ptr[rsp], word);
  L(done);
}

}  // namespace rushlight::cpu::x86

#endif
