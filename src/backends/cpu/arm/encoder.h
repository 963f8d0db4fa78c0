// The encoder that function.cpp, arithmetic.cpp and memory.cpp share. VIXL is slow to compile, so nothing
// else includes this.
#pragma once

#include <aarch64/macro-assembler-aarch64.h>

#include <optional>

#include "backends/cpu/arm/arm.h"

namespace rushlight::cpu::arm {

namespace a64 = vixl::aarch64;
using a64::MemOperand, a64::Register, a64::VRegister;
using a64::sp, a64::w0, a64::w1, a64::w2, a64::w3, a64::w4, a64::w5, a64::x0, a64::x1, a64::x2, a64::x3;
using a64::v0, a64::v1, a64::v2, a64::v3;

/// v0 to v3 and x0 to x5 are scratch within one instruction, and a result without a register is made in v0.
/// VIXL takes x16 and x17 for operands that no instruction can hold.
class Encoder : a64::MacroAssembler {
 public:
  Encoder(const VectorProgram& program, const Homes& homes);

  MachineCode encode();

 private:
  using Instruction = VectorInstruction;

  static constexpr int kVectorBytes = 4 * kNeon.lanes;
  static constexpr int kNoStream = -1;

  /// Byte offsets from sp, which points at a LaneBuffer.
  struct Frame {
    int slots, saved_registers, callers_registers, starts, moved_starts, size;
  };

  // function.cpp: the frame, the loops, and where values are.
  void lay_out_frame();
  void enter();
  void leave();
  void encode_block(Block block);
  void encode_loop(Block block);
  void next_row();
  void call_out(const void* function);

  VRegister in_vector(ValueId value, const VRegister& scratch);
  VRegister result_vector(const Instruction& instruction) const;
  MemOperand in_memory(ValueId value) const;
  bool is_in_register(ValueId value) const;
  void copy(const VRegister& to, const VRegister& from);
  static VRegister vector(int index);
  static VRegister lanes(const VRegister& vector, VectorType type);

  MemOperand start_of(int stream) const;
  MemOperand moved_start_of(int stream) const;
  MemOperand column_stride(int stream) const;
  Register base_of(int stream, const Register& scratch);

  // arithmetic.cpp
  void encode_arithmetic(const Instruction& instruction);
  void encode_unary(const Instruction& instruction);
  void encode_binary(const Instruction& instruction);
  void encode_shift(const Instruction& instruction);
  void encode_mul_add(const Instruction& instruction);
  void encode_compare(const Instruction& instruction);
  void encode_widen(const Instruction& instruction);
  void encode_narrow(const Instruction& instruction);
  void encode_evaluate(const Instruction& instruction);
  void blend(const VRegister& to, const VRegister& mask, const VRegister& chosen, const VRegister& otherwise);
  void lowest_unless_v3(const VRegister& to, const VRegister& integers);
  std::optional<uint64_t> uniform_constant(ValueId value, VectorType type) const;

  // memory.cpp
  void encode_access(const Instruction& instruction);
  void broadcast(const VRegister& to, const Register& from, VectorType type);
  void unpack(const VRegister& elements, DType dtype);
  VRegister pack(const VRegister& values, DType dtype);
  MemOperand adjacent_elements(const Instruction& instruction);
  void find_first_lane(const Instruction& instruction);
  void count_active_lanes(const Instruction& instruction);
  void move_lanes(const Instruction& instruction, const VRegister& elements);
  void encode_add_lanes(const Instruction& instruction);

  // These last for the whole function. `call_out` saves all of x6 to x15.
  const Register column_ = a64::x6, columns_ = a64::x7, rows_ = a64::x8, strides_ = a64::x9;
  const Register constants_ = a64::x10;
  const Register address_ = a64::x11;  // Of the current column of `addressed_stream_`.

  const VectorProgram& program_;
  const Homes& homes_;
  Frame frame_{};
  std::vector<std::optional<Register>> stream_registers_;
  std::vector<a64::CPURegister> callers_registers_;  // Those that must be given back as they came.
  Block block_ = Block::Entry;
  int addressed_stream_ = kNoStream;
  size_t calls_ = 0;
};

}  // namespace rushlight::cpu::arm
