// The encoder that function.cpp, arithmetic.cpp and memory.cpp share. Xbyak is slow to compile, so nothing
// else includes this.
#pragma once

#include <xbyak/xbyak.h>

#include <optional>

#include "backends/cpu/x86/x86.h"

namespace rushlight::cpu::x86 {

/// Vector registers 0 to 2, k1, k2, rax, rcx, rdx, r8 and r9 are scratch within one instruction: a result
/// without a register is made in vector 0 or k1. rdi counts columns, and rsi points at the strides.
class Encoder : Xbyak::CodeGenerator {
 public:
  Encoder(const VectorProgram& program, const Homes& homes, uint8_t* buffer, size_t capacity);

  /// Returns the offset of the function's entry.
  size_t encode();
  using CodeGenerator::getSize;

 private:
  using Address = Xbyak::Address;
  using Opmask = Xbyak::Opmask;
  using Operand = Xbyak::Operand;
  using Reg64 = Xbyak::Reg64;
  using Xmm = Xbyak::Xmm;
  using Vector = Xbyak::Ymm;  // Of the target's width.
  using Instruction = VectorInstruction;

  static constexpr int kScratchVectors = 3;
  static constexpr int kFirstFreeMask = 3;

  /// A vector register or memory.
  struct Source {
    std::optional<Vector> in_register;
    Address in_memory;
    operator const Operand&() const {
      return in_register ? static_cast<const Operand&>(*in_register) : in_memory;
    }
  };

  /// Byte offsets from rsp, which points at a LaneBuffer.
  struct Frame {
    int slots, saved_registers, rows, columns, last_columns, starts, moved_starts, size;
  };

  // function.cpp: the frame, the loops, and where values are.
  void lay_out_frame();
  void write_constants();
  void enter();
  void leave();
  void encode_block(Block block);
  void encode_loop(Block block);
  void next_row();
  Address last_column(Block block) const;
  void call_out(const void* function);
  void save_registers();
  void restore_registers();

  Vector vector(int index) const;
  Xmm half_vector(int index) const;
  Address constant(int index) const;
  Address stack_slot(ValueId value) const;
  bool is_in_register(ValueId value) const;
  Source source(ValueId value) const;
  Vector in_vector(ValueId value, int scratch);
  Opmask in_mask(ValueId value, const Opmask& scratch);
  Vector result_vector(const Instruction& instruction) const;
  Opmask result_mask(const Instruction& instruction) const;
  void copy(const Vector& to, ValueId from);

  Address start_of(int stream) const;
  Address column_stride(int stream) const;
  Reg64 base_of(int stream, const Reg64& scratch);

  // arithmetic.cpp
  void encode_arithmetic(const Instruction& instruction);
  void encode_binary(const Instruction& instruction);
  void encode_mul_add(const Instruction& instruction);
  void encode_mask_logic(const Instruction& instruction);
  void encode_compare(const Instruction& instruction);
  void encode_widen(const Instruction& instruction);
  void encode_narrow(const Instruction& instruction);
  void encode_evaluate(const Instruction& instruction);
  void invert(const Vector& to, const Operand& from);
  void extract_upper_half(const Xmm& to, const Vector& from);

  // memory.cpp
  void encode_access(const Instruction& instruction);
  void broadcast(const Vector& to, const Reg64& from, VectorType type);
  void load(const Vector& to, const Address& from, DType dtype, ValueId mask = kNoValue);
  void load_one(const Vector& to, const Address& from, DType dtype);
  void store(const Address& to, const Vector& from, DType dtype, ValueId mask = kNoValue);
  void store_one(const Address& to, const Xmm& from, DType dtype);
  Address adjacent_elements(const Instruction& instruction);
  void find_first_lane(const Instruction& instruction);
  void count_active_lanes(const Instruction& instruction);
  void write_indices(const Instruction& instruction);
  void copy_lanes(const Instruction& instruction);
  void insert_lanes(const Instruction& instruction);
  void encode_add_lanes(const Instruction& instruction);

  const VectorProgram& program_;
  const Homes& homes_;
  const bool avx512_;
  const int vector_bytes_;
  Frame frame_{};
  std::vector<std::optional<Reg64>> stream_registers_;
  std::vector<Reg64> pushed_;
  int even_lanes_ = 0;  // The constant 0, 2, 4, ...
  Block block_ = Block::Entry;
  size_t calls_ = 0;
};

}  // namespace rushlight::cpu::x86
