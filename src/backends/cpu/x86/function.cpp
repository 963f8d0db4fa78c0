// A generated function's frame and loops, and where its values are.
#ifdef __x86_64__

#include <utility>

#include "backends/cpu/loops/lane_calls.h"
#include "backends/cpu/x86/encoder.h"

namespace rushlight::cpu::x86 {
namespace {

using Kind = Location::Kind;

/// Of the registers that last longer than an instruction, those that a callee may overwrite.
constexpr int kCallerSaved[] = {Xbyak::Operand::RSI, Xbyak::Operand::RDI, Xbyak::Operand::R10,
                                Xbyak::Operand::R11};

/// An upper bound. Xbyak throws rather than overrun it.
size_t code_capacity(const VectorProgram& program) {
  size_t bytes = 1024 + (program.constants.size() + 1) * (kMaxVectorBytes + 16) + program.streams.size() * 64;
  for (const auto& block : program.blocks) {
    for (const VectorInstruction& instruction : block) {
      const bool by_lanes = instruction.op == VectorOp::LoadLanes || instruction.op == VectorOp::StoreLanes;
      bytes += calls_out(instruction.op) ? 1280 : by_lanes ? 320 : 80;
    }
  }
  return bytes;
}

}  // namespace

MachineCode encode(const VectorProgram& program, const Homes& homes) {
  const size_t capacity = code_capacity(program);
  MachineCode code{std::make_unique_for_overwrite<uint8_t[]>(capacity)};
  Encoder encoder(program, homes, code.bytes.get(), capacity);
  code.entry = encoder.encode();
  code.size = encoder.getSize();
  return code;
}

Encoder::Encoder(const VectorProgram& program, const Homes& homes, uint8_t* buffer, size_t capacity)
    : CodeGenerator(capacity, buffer),
      program_(program),
      homes_(homes),
      avx512_(program.target.lanes == kAvx512.lanes),
      vector_bytes_(program.target.lanes * 4) {}

size_t Encoder::encode() {
  lay_out_frame();
  write_constants();
  const size_t entry = getSize();
  enter();
  encode_block(Block::Entry);
  Xbyak::Label row;
  L(row);
  encode_block(Block::RowStart);
  xor_(edi, edi);
  for (const Block loop : {Block::Interleaved, Block::Whole, Block::Partial}) encode_loop(loop);
  encode_block(Block::RowEnd);
  next_row();
  dec(qword[rsp + frame_.rows]);
  jnz(row, T_NEAR);
  leave();
  return entry;
}

void Encoder::lay_out_frame() {
  const int streams = static_cast<int>(program_.streams.size());
  int size = sizeof(LaneBuffer);
  const auto take = [&](int bytes) { return std::exchange(size, size + bytes); };
  frame_.slots = take(homes_.stack_slots * vector_bytes_);
  const int saved = program_.target.vector_registers + program_.target.mask_registers + 1;
  frame_.saved_registers = take(homes_.live_across_calls.empty() ? 0 : saved * vector_bytes_);
  frame_.rows = take(8);
  frame_.columns = take(8);
  frame_.last_columns = take(8 * kBlockCount);
  frame_.starts = take(8 * streams);
  frame_.moved_starts = take(8 * streams);
  frame_.size = size;

  const Reg64 free[] = {r10, r11, rbx, r12, r13, r14, r15};
  constexpr size_t kFirstCalleeSaved = 2;
  size_t taken = 0;
  stream_registers_.resize(streams);
  for (int stream = 0; stream < streams && taken < std::size(free); ++stream) {
    if (program_.streams[stream].column_bytes == 0) continue;
    if (taken >= kFirstCalleeSaved) pushed_.push_back(free[taken]);
    stream_registers_[stream] = free[taken++];
  }
}

void Encoder::write_constants() {
  for (const VectorConstant& lanes : program_.constants) {
    for (int lane = 0; lane < program_.target.lanes; ++lane) dd(lanes[lane]);
  }
  even_lanes_ = static_cast<int>(program_.constants.size());
  if (!avx512_) return;
  for (int lane = 0; lane < program_.target.lanes; ++lane) dd(2 * lane);
}

void Encoder::enter() {
  push(rbp);
  mov(rbp, rsp);
  for (const Reg64& saved : pushed_) push(saved);
  sub(rsp, frame_.size);
  and_(rsp, -kMaxVectorBytes);
  mov(ptr[rsp + frame_.rows], rdx);
  mov(ptr[rsp + frame_.columns], rcx);
  for (const Block loop : {Block::Interleaved, Block::Whole, Block::Partial}) {
    if (program_[loop].empty()) continue;
    lea(rax, ptr[rcx - (loop == Block::Partial ? 1 : loop_step(program_, loop))]);
    mov(last_column(loop), rax);
  }
  for (int stream = 0; stream < std::ssize(program_.streams); ++stream) {
    const Reg64 start = program_.streams[stream].is_moved ? rax : stream_registers_[stream].value_or(rax);
    mov(start, ptr[rdi + 8 * stream]);
    if (start == rax) mov(start_of(stream), rax);
  }
  for (ValueId value = 0; value < std::ssize(program_.values); ++value) {
    const int index = program_.values[value].constant;
    if (index >= 0 && is_in_register(value)) vmovups(*source(value).in_register, constant(index));
  }
}

void Encoder::leave() {
  vzeroupper();
  lea(rsp, ptr[rbp - 8 * pushed_.size()]);
  for (auto saved = pushed_.rbegin(); saved != pushed_.rend(); ++saved) pop(*saved);
  pop(rbp);
  ret();
}

/// The last column at which an iteration of the loop may begin.
Xbyak::Address Encoder::last_column(Block block) const {
  return qword[rsp + frame_.last_columns + 8 * static_cast<int>(block)];
}

void Encoder::encode_loop(Block block) {
  if (program_[block].empty()) return;
  Xbyak::Label body, done;
  cmp(rdi, last_column(block));
  jg(done, T_NEAR);
  L(body);
  encode_block(block);
  add(rdi, loop_step(program_, block));
  cmp(rdi, last_column(block));
  jle(body);
  L(done);
}

void Encoder::next_row() {
  for (int stream = 0; stream < std::ssize(program_.streams); ++stream) {
    if (!program_.streams[stream].changes_by_row) continue;
    if (stream_registers_[stream] && !program_.streams[stream].is_moved) {
      add(*stream_registers_[stream], ptr[rsi + 8 * stream]);
    } else {
      mov(rax, ptr[rsi + 8 * stream]);
      add(start_of(stream), rax);
    }
  }
}

void Encoder::encode_block(Block block) {
  block_ = block;
  for (const Instruction& instruction : program_[block]) {
    if (is_access(instruction.op)) {
      encode_access(instruction);
    } else {
      encode_arithmetic(instruction);
    }
    if (instruction.result == kNoValue || is_in_register(instruction.result)) continue;
    if (avx512_ && is_mask(instruction.type)) {
      kmovw(stack_slot(instruction.result), k1);
    } else {
      vmovups(stack_slot(instruction.result), vector(0));
    }
  }
}

void Encoder::save_registers() {
  const RegisterSet live = homes_.live_across_calls[calls_];
  int offset = frame_.saved_registers;
  const auto next = [&](int bytes) { return ptr[rsp + std::exchange(offset, offset + bytes)]; };
  for_each_bit(live.vectors,
               [&](int index) { vmovups(next(vector_bytes_), vector(kScratchVectors + index)); });
  for_each_bit(live.masks, [&](int index) { kmovw(next(8), Opmask(kFirstFreeMask + index)); });
  for (const int index : kCallerSaved) mov(next(8), Reg64(index));
}

void Encoder::restore_registers() {
  const RegisterSet live = homes_.live_across_calls[calls_++];
  int offset = frame_.saved_registers;
  const auto next = [&](int bytes) { return ptr[rsp + std::exchange(offset, offset + bytes)]; };
  for_each_bit(live.vectors,
               [&](int index) { vmovups(vector(kScratchVectors + index), next(vector_bytes_)); });
  for_each_bit(live.masks, [&](int index) { kmovw(Opmask(kFirstFreeMask + index), next(8)); });
  for (const int index : kCallerSaved) mov(Reg64(index), next(8));
}

/// The first argument is the lane buffer; the others must be in place, and registers saved.
void Encoder::call_out(const void* function) {
  mov(rdi, rsp);
  mov(rax, reinterpret_cast<uintptr_t>(function));
  vzeroupper();
  call(rax);
  restore_registers();
}

Encoder::Vector Encoder::vector(int index) const {
  return Vector(index, avx512_ ? Operand::ZMM : Operand::YMM, 8 * vector_bytes_);
}

Xbyak::Xmm Encoder::half_vector(int index) const {
  return Xmm(index, avx512_ ? Operand::YMM : Operand::XMM, 4 * vector_bytes_);
}

Xbyak::Address Encoder::constant(int index) const { return ptr[rip + (getCode() + index * vector_bytes_)]; }

Xbyak::Address Encoder::stack_slot(ValueId value) const {
  return ptr[rsp + frame_.slots + homes_.of_value[value].index * vector_bytes_];
}

bool Encoder::is_in_register(ValueId value) const {
  return homes_.of_value[value].kind == Kind::Vector || homes_.of_value[value].kind == Kind::Mask;
}

Encoder::Source Encoder::source(ValueId value) const {
  const Location home = homes_.of_value[value];
  if (home.kind == Kind::Vector) return {vector(kScratchVectors + home.index), ptr[rsp]};
  return {std::nullopt, home.kind == Kind::Constant ? constant(home.index) : stack_slot(value)};
}

Encoder::Vector Encoder::in_vector(ValueId value, int scratch) {
  if (is_in_register(value)) return vector(kScratchVectors + homes_.of_value[value].index);
  vmovups(vector(scratch), source(value));
  return vector(scratch);
}

Xbyak::Opmask Encoder::in_mask(ValueId value, const Opmask& scratch) {
  if (is_in_register(value)) return Opmask(kFirstFreeMask + homes_.of_value[value].index);
  kmovw(scratch, stack_slot(value));
  return scratch;
}

Encoder::Vector Encoder::result_vector(const Instruction& instruction) const {
  const Location home = homes_.of_value[instruction.result];
  return vector(home.kind == Kind::Vector ? kScratchVectors + home.index : 0);
}

Xbyak::Opmask Encoder::result_mask(const Instruction& instruction) const {
  const Location home = homes_.of_value[instruction.result];
  return home.kind == Kind::Mask ? Opmask(kFirstFreeMask + home.index) : k1;
}

void Encoder::copy(const Vector& to, ValueId from) {
  const Source value = source(from);
  if (!value.in_register || value.in_register->getIdx() != to.getIdx()) vmovups(to, value);
}

/// Where the row begins before any Move, unless a register holds that.
Xbyak::Address Encoder::start_of(int stream) const { return qword[rsp + frame_.starts + 8 * stream]; }

Xbyak::Address Encoder::column_stride(int stream) const {
  return qword[rsi + 8 * (program_.streams.size() + stream)];
}

Xbyak::Reg64 Encoder::base_of(int stream, const Reg64& scratch) {
  if (stream_registers_[stream]) return *stream_registers_[stream];
  mov(scratch,
      program_.streams[stream].is_moved ? qword[rsp + frame_.moved_starts + 8 * stream] : start_of(stream));
  return scratch;
}

}  // namespace rushlight::cpu::x86

#endif
