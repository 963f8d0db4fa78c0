// Instructions on streams. Elements narrower than their lanes pass through a register side by side, as they
// lie in memory.
#include "backends/cpu/arm/encoder.h"
#include "backends/cpu/loops/lane_calls.h"

namespace rushlight::cpu::arm {
namespace {

int shift_for(int bytes) { return std::countr_zero(static_cast<unsigned>(bytes)); }

int lane_count(const VectorInstruction& instruction) {
  return kNeon.lanes * 4 / lane_bytes(instruction.type);
}

/// The register's lowest bytes, as one number.
VRegister lowest_bytes(const VRegister& vector, int bytes) { return VRegister(vector.GetCode(), 8 * bytes); }

VRegister elements_of(const VRegister& vector, DType dtype) {
  return VRegister(vector.GetCode(), a64::kQRegSize, a64::kQRegSizeInBytes / size_of(dtype));
}

}  // namespace

void Encoder::encode_access(const Instruction& instruction) {
  const ValueId a = instruction.operands[0];
  const int stream = instruction.stream;
  const DType dtype = instruction.dtype;
  const int packed_bytes = lane_count(instruction) * size_of(dtype);
  const VRegister to = has_effect(instruction.op) ? v0 : result_vector(instruction);
  switch (instruction.op) {
    case VectorOp::Remaining: Sub(x0, columns_, column_); return broadcast(to, x0, instruction.type);
    case VectorOp::Address:
      if (!is_loop(block_)) return broadcast(to, base_of(stream, x2), instruction.type);
      find_first_lane(instruction);
      return broadcast(to, x2, instruction.type);
    case VectorOp::ColumnStride: Ldr(x0, column_stride(stream)); return broadcast(to, x0, instruction.type);
    case VectorOp::LoadOne:
      Ld1r(elements_of(to, dtype), MemOperand(base_of(stream, x0)));
      return unpack(to, dtype);
    case VectorOp::Load:
      Ldr(lowest_bytes(to, packed_bytes), adjacent_elements(instruction));
      return unpack(to, dtype);
    case VectorOp::LoadLanes:
      Movi(v0.V2D(), 0);
      move_lanes(instruction, v0);
      unpack(v0, dtype);
      return copy(to, v0);
    case VectorOp::StoreOne: {
      const VRegister elements = pack(in_vector(a, v0), dtype);
      return Str(lowest_bytes(elements, size_of(dtype)), MemOperand(base_of(stream, x0)));
    }
    case VectorOp::Store: {
      const VRegister elements = pack(in_vector(a, v0), dtype);
      return Str(lowest_bytes(elements, packed_bytes), adjacent_elements(instruction));
    }
    case VectorOp::StoreLanes: return move_lanes(instruction, pack(in_vector(a, v0), dtype));
    case VectorOp::AddLanes: return encode_add_lanes(instruction);
    default: {  // Move.
      const Register moved = stream_registers_[stream].value_or(x0);
      Fmov(x1, in_vector(a, v1).D());
      Ldr(moved, start_of(stream));
      Add(moved, moved, a64::Operand(x1, a64::LSL, shift_for(size_of(dtype))));
      if (moved.Is(x0)) Str(x0, moved_start_of(stream));
    }
  }
}

void Encoder::broadcast(const VRegister& to, const Register& from, VectorType type) {
  Dup(lanes(to, type), is_wide(type) ? from : Register(from.W()));
}

/// In place.
void Encoder::unpack(const VRegister& elements, DType dtype) {
  if (size_of(dtype) >= 4) return;
  if (dtype == DType::Float16) return Fcvtl(elements.V4S(), elements.V4H());
  const bool is_signed = dtype == DType::Int8 || dtype == DType::Int16;
  const auto extend = [&](const VRegister& to, const VRegister& from) {
    is_signed ? Sxtl(to, from) : Uxtl(to, from);
  };
  if (size_of(dtype) == 1) extend(elements.V8H(), elements.V8B());
  extend(elements.V4S(), elements.V4H());
}

/// Into v0, if there is anything to do.
VRegister Encoder::pack(const VRegister& values, DType dtype) {
  if (size_of(dtype) >= 4) return values;
  dtype == DType::Float16 ? Fcvtn(v0.V4H(), values.V4S()) : Xtn(v0.V4H(), values.V4S());
  if (size_of(dtype) == 1) Xtn(v0.V8B(), v0.V8H());
  return v0;
}

MemOperand Encoder::adjacent_elements(const Instruction& instruction) {
  const int stream = instruction.stream;
  if (std::exchange(addressed_stream_, stream) != stream) {
    const a64::Operand bytes(column_, a64::LSL, shift_for(program_.streams[stream].column_bytes));
    Add(address_, base_of(stream, x0), bytes);
  }
  return MemOperand(address_, int64_t{instruction.immediate} * size_of(instruction.dtype));
}

/// Into x2, with the distance to the next in x3.
void Encoder::find_first_lane(const Instruction& instruction) {
  Ldr(x3, column_stride(instruction.stream));
  Add(x0, column_, instruction.immediate);
  Madd(x2, x0, x3, base_of(instruction.stream, x2));
}

/// Into x1. At the end of a row it may be negative, or more than the register holds.
void Encoder::count_active_lanes(const Instruction& instruction) {
  if (block_ != Block::Partial) return Mov(x1, lane_count(instruction));
  Sub(x1, columns_, column_);
  Sub(x1, x1, instruction.immediate);
}

/// Copies the active lanes between the stream and `elements`.
void Encoder::move_lanes(const Instruction& instruction, const VRegister& elements) {
  const VRegister typed = elements_of(elements, instruction.dtype);
  const bool partial = block_ == Block::Partial;
  find_first_lane(instruction);
  if (partial) count_active_lanes(instruction);
  a64::Label done;
  VRegister indices;
  for (int lane = 0; lane < lane_count(instruction); ++lane) {
    if (partial) {
      Cmp(x1, lane);
      B(a64::le, &done);
    }
    MemOperand element(x2, x3, a64::PostIndex);
    if (is_indexed(instruction)) {
      if (lane % 2 == 0) indices = in_vector(instruction.operands[1 + lane / 2], v1);
      Umov(x0, indices.V2D(), lane % 2);
      Add(x0, x2, a64::Operand(x0, a64::LSL, shift_for(size_of(instruction.dtype))));
      Add(x2, x2, x3);
      element = MemOperand(x0);
    }
    instruction.op == VectorOp::LoadLanes ? Ld1(typed, lane, element) : St1(typed, lane, element);
  }
  Bind(&done);
}

void Encoder::encode_add_lanes(const Instruction& instruction) {
  Str(in_vector(instruction.operands[0], v1).Q(), MemOperand(sp));
  for (int64_t half = 0; half < 2; ++half) {
    const ValueId indices = instruction.operands[1 + half];
    if (indices == kNoValue) continue;
    Str(in_vector(indices, v1).Q(),
        MemOperand(sp, int64_t{offsetof(LaneBuffer, second)} + half * kVectorBytes));
  }
  find_first_lane(instruction);
  count_active_lanes(instruction);
  if (block_ == Block::Partial) {
    Cmp(x1, lane_count(instruction));
    Csel(x1, x1, lane_count(instruction), a64::lt);
  }
  Mov(w4, static_cast<uint32_t>(instruction.dtype));
  Mov(w5, is_indexed(instruction));
  call_out(reinterpret_cast<const void*>(&add_lanes));
}

}  // namespace rushlight::cpu::arm
