// Instructions on streams.
#ifdef __x86_64__

#include "backends/cpu/loops/lane_calls.h"
#include "backends/cpu/x86/encoder.h"

namespace rushlight::cpu::x86 {
namespace {

constexpr int kIndices = offsetof(LaneBuffer, second);

}  // namespace

void Encoder::encode_access(const Instruction& instruction) {
  const auto [a, b, c] = instruction.operands;
  const int stream = instruction.stream;
  const DType dtype = instruction.dtype;
  const Vector to = has_effect(instruction.op) ? vector(0) : result_vector(instruction);
  switch (instruction.op) {
    case VectorOp::Remaining:
      mov(rax, ptr[rsp + frame_.columns]);
      sub(rax, rdi);
      return broadcast(to, rax, instruction.type);
    case VectorOp::Address:
      if (!is_loop(block_)) return broadcast(to, base_of(stream, rax), instruction.type);
      find_first_lane(instruction);
      return broadcast(to, rax, instruction.type);
    case VectorOp::ColumnStride:
      return load_one(to, ptr[column_stride(stream).getRegExp()],
                      is_wide(instruction.type) ? DType::Int64 : DType::Int32);
    case VectorOp::LoadOne: return load_one(to, ptr[base_of(stream, rax)], dtype);
    case VectorOp::Load: return load(to, adjacent_elements(instruction), dtype, a);
    case VectorOp::LoadLanes:
      if (size_of(dtype) >= 4 && block_ != Block::Partial && !is_indexed(instruction))
        return insert_lanes(instruction);
      if (block_ == Block::Partial) {
        // Stale bytes in the inactive lanes might be subnormals, which slow arithmetic down.
        vxorps(xmm1, xmm1, xmm1);
        vmovups(ptr[rsp], vector(1));
      }
      copy_lanes(instruction);
      return load(to, ptr[rsp], dtype);
    case VectorOp::StoreOne:
      return store_one(ptr[base_of(stream, rax)], Xmm(in_vector(a, 1).getIdx()), dtype);
    case VectorOp::Store: return store(adjacent_elements(instruction), in_vector(a, 1), dtype, b);
    case VectorOp::StoreLanes: store(ptr[rsp], in_vector(a, 1), dtype); return copy_lanes(instruction);
    case VectorOp::AddLanes: return encode_add_lanes(instruction);
    default: {  // Move.
      const Reg64 moved = stream_registers_[stream].value_or(rax);
      vmovq(rcx, Xmm(in_vector(a, 1).getIdx()));
      mov(moved, start_of(stream));
      lea(moved, ptr[moved + rcx * size_of(dtype)]);
      if (moved == rax) mov(ptr[rsp + frame_.moved_starts + 8 * stream], rax);
    }
  }
}

void Encoder::broadcast(const Vector& to, const Reg64& from, VectorType type) {
  if (avx512_) return is_wide(type) ? vpbroadcastq(to, from) : vpbroadcastd(to, from.cvt32());
  vmovq(xmm1, from);
  is_wide(type) ? vpbroadcastq(to, xmm1) : vpbroadcastd(to, xmm1);
}

Xbyak::Address Encoder::adjacent_elements(const Instruction& instruction) {
  const int column_bytes = program_.streams[instruction.stream].column_bytes;
  return ptr[base_of(instruction.stream, rax) + rdi * column_bytes +
             instruction.immediate * size_of(instruction.dtype)];
}

void Encoder::load(const Vector& to, const Address& from, DType dtype, ValueId mask) {
  if (mask != kNoValue && !avx512_) return vmaskmovps(to, in_vector(mask, 2), from);
  const Vector lanes = mask == kNoValue ? to : to | in_mask(mask, k1) | T_z;
  switch (dtype) {
    case DType::Bool:
    case DType::UInt8: return vpmovzxbd(lanes, from);
    case DType::Int8: return vpmovsxbd(lanes, from);
    case DType::Int16: return vpmovsxwd(lanes, from);
    case DType::BFloat16: return vpmovzxwd(lanes, from);
    case DType::Float16: return vcvtph2ps(lanes, from);
    default: return size_of(dtype) == 8 ? vmovupd(lanes, from) : vmovups(lanes, from);
  }
}

void Encoder::load_one(const Vector& to, const Address& from, DType dtype) {
  if (size_of(dtype) >= 4) return size_of(dtype) == 8 ? vbroadcastsd(to, from) : vbroadcastss(to, from);
  if (dtype == DType::Float16) {
    vpbroadcastw(half_vector(1), from);
    return vcvtph2ps(to, half_vector(1));
  }
  const Address element = (size_of(dtype) == 1 ? byte : word)[from.getRegExp()];
  dtype == DType::Int8 || dtype == DType::Int16 ? movsx(eax, element) : movzx(eax, element);
  broadcast(to, rax, VectorType::Int32);
}

void Encoder::store(const Address& to, const Vector& from, DType dtype, ValueId mask) {
  if (mask != kNoValue && !avx512_) return vmaskmovps(to, in_vector(mask, 2), from);
  const Address lanes = mask == kNoValue ? to : to | in_mask(mask, k1);
  const int size = size_of(dtype);
  if (size >= 4) return size == 8 ? vmovupd(lanes, from) : vmovups(lanes, from);
  if (dtype == DType::Float16) return vcvtps2ph(lanes, from, 0);
  if (avx512_) return size == 2 ? vpmovdw(lanes, from) : vpmovdb(lanes, from);
  // Packing saturates, so the upper bits are cleared first.
  vpslld(ymm1, from, 32 - 8 * size);
  vpsrld(ymm1, ymm1, 32 - 8 * size);
  vextracti128(xmm2, ymm1, 1);
  vpackusdw(xmm1, xmm1, xmm2);
  if (size == 2) return vmovups(to, xmm1);
  vpackuswb(xmm1, xmm1, xmm1);
  vmovq(to, xmm1);
}

void Encoder::store_one(const Address& to, const Xmm& from, DType dtype) {
  if (size_of(dtype) >= 4) return size_of(dtype) == 8 ? vmovsd(to, from) : vmovss(to, from);
  vmovd(ecx, from);
  mov(to, Reg64(rcx).changeBit(8 * size_of(dtype)));
}

/// Into rax.
void Encoder::find_first_lane(const Instruction& instruction) {
  lea(rax, ptr[rdi + instruction.immediate]);
  imul(rax, column_stride(instruction.stream));
  add(rax, base_of(instruction.stream, rcx));
}

/// Into rcx. It may be zero or negative.
void Encoder::count_active_lanes(const Instruction& instruction) {
  mov(ecx, vector_bytes_ / lane_bytes(instruction.type));
  if (block_ != Block::Partial) return;
  mov(rdx, ptr[rsp + frame_.columns]);
  sub(rdx, rdi);
  sub(rdx, instruction.immediate);
  cmp(rdx, rcx);
  cmovl(rcx, rdx);
}

void Encoder::write_indices(const Instruction& instruction) {
  for (int half = 0; half < 2; ++half) {
    const ValueId indices = instruction.operands[1 + half];
    if (indices != kNoValue) vmovups(ptr[rsp + kIndices + half * vector_bytes_], in_vector(indices, 1));
  }
}

/// Copies the active lanes between the stream and the lane buffer, where they lie packed.
void Encoder::copy_lanes(const Instruction& instruction) {
  const int size = size_of(instruction.dtype);
  write_indices(instruction);
  find_first_lane(instruction);
  count_active_lanes(instruction);
  Xbyak::Label next, done;
  xor_(edx, edx);
  test(rcx, rcx);
  jle(done);
  L(next);
  if (is_indexed(instruction)) mov(r8, ptr[rsp + kIndices + rdx * 8]);
  const Xbyak::RegExp element = is_indexed(instruction) ? rax + r8 * size : Xbyak::RegExp(rax);
  const Xbyak::RegExp lane = rsp + rdx * size;
  const bool loads = instruction.op == VectorOp::LoadLanes;
  if (size >= 4) {
    mov(r9.changeBit(8 * size), ptr[loads ? element : lane]);
  } else {
    movzx(r9d, (size == 1 ? byte : word)[loads ? element : lane]);
  }
  mov(ptr[loads ? lane : element], r9.changeBit(8 * size));
  add(rax, column_stride(instruction.stream));
  inc(rdx);
  cmp(rdx, rcx);
  jl(next);
  L(done);
}

/// Loads a whole register of strided elements, 128 bits at a time.
void Encoder::insert_lanes(const Instruction& instruction) {
  const Vector to = result_vector(instruction);
  find_first_lane(instruction);
  mov(rdx, column_stride(instruction.stream));
  lea(rcx, ptr[rdx + rdx * 2]);
  for (uint8_t quarter = 0; quarter < vector_bytes_ / 16; ++quarter) {
    const Xmm lanes = quarter == 0 ? xmm2 : xmm1;
    if (is_wide(instruction.type)) {
      vmovsd(lanes, ptr[rax]);
      vmovhps(lanes, lanes, ptr[rax + rdx]);
    } else {
      vmovss(lanes, ptr[rax]);
      vinsertps(lanes, lanes, ptr[rax + rdx], 0x10);
      vinsertps(lanes, lanes, ptr[rax + rdx * 2], 0x20);
      vinsertps(lanes, lanes, ptr[rax + rcx], 0x30);
    }
    lea(rax, ptr[rax + rdx * (16 / lane_bytes(instruction.type))]);
    if (quarter == 0) continue;
    const Vector earlier = quarter == 1 ? vector(2) : to;
    avx512_ ? vinsertf32x4(to, earlier, lanes, quarter) : vinsertf128(to, earlier, lanes, quarter);
  }
}

void Encoder::encode_add_lanes(const Instruction& instruction) {
  vmovups(ptr[rsp], in_vector(instruction.operands[0], 1));
  write_indices(instruction);
  save_registers();
  find_first_lane(instruction);
  count_active_lanes(instruction);
  mov(rdx, column_stride(instruction.stream));
  mov(rsi, rcx);
  mov(rcx, rdx);
  mov(rdx, rax);
  mov(r8d, static_cast<uint32_t>(instruction.dtype));
  mov(r9d, is_indexed(instruction));
  call_out(reinterpret_cast<const void*>(&add_lanes));
}

}  // namespace rushlight::cpu::x86

#endif
