// A generated function's frame and loops, and where its values are.
#include <algorithm>
#include <utility>

#include "backends/cpu/arm/encoder.h"
#include "backends/cpu/loops/lane_calls.h"

namespace rushlight::cpu::arm {
namespace {

using Kind = Location::Kind;

/// The allocator fills these from both ends, so v8 to v15, which must be saved, lie in the middle.
constexpr int kFreeVectors[kNeon.vector_registers] = {4,  5,  6,  7,  16, 17, 18, 19, 20, 21, 8,  9,  10, 11,
                                                      12, 13, 14, 15, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
constexpr int kStreamRegisters[] = {12, 13, 14, 15, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28};
constexpr int kFirstCallerSaved = 6, kCallerSavedCount = 10, kFirstCalleeSaved = 19;
constexpr size_t kFirstCapacity = size_t{64} << 10;  // VIXL's buffer grows as needed.

}  // namespace

MachineCode encode(const VectorProgram& program, const Homes& homes) {
  return Encoder(program, homes).encode();
}

Encoder::Encoder(const VectorProgram& program, const Homes& homes)
    : MacroAssembler(kFirstCapacity), program_(program), homes_(homes) {
  GetScratchVRegisterList()->SetList(0);
}

MachineCode Encoder::encode() {
  lay_out_frame();
  a64::Label constants, row;
  Bind(&constants);
  for (const VectorConstant& words : program_.constants) {
    GetBuffer()->EnsureSpaceFor(kVectorBytes);
    GetBuffer()->EmitData(words.data(), kVectorBytes);
  }
  const size_t entry = GetSizeOfCodeGenerated();
  Adr(constants_, &constants);
  enter();
  encode_block(Block::Entry);
  Bind(&row);
  encode_block(Block::RowStart);
  Mov(column_, 0);
  for (const Block loop : {Block::Interleaved, Block::Whole, Block::Partial}) encode_loop(loop);
  encode_block(Block::RowEnd);
  next_row();
  Subs(rows_, rows_, 1);
  B(a64::ne, &row);
  leave();
  FinalizeCode();

  const size_t size = GetSizeOfCodeGenerated();
  MachineCode code{std::make_unique_for_overwrite<uint8_t[]>(size), size, entry};
  std::copy_n(GetBuffer()->GetStartAddress<const uint8_t*>(), size, code.bytes.get());
  return code;
}

void Encoder::lay_out_frame() {
  const int streams = static_cast<int>(program_.streams.size());
  size_t taken = 0;
  stream_registers_.resize(streams);
  for (int stream = 0; stream < streams && taken < std::size(kStreamRegisters); ++stream) {
    if (program_.streams[stream].column_bytes == 0) continue;
    const Register start(kStreamRegisters[taken++], a64::kXRegSize);
    stream_registers_[stream] = start;
    if (start.GetCode() >= kFirstCalleeSaved) callers_registers_.push_back(start);
  }
  uint32_t used = 0;
  for (const Location home : homes_.of_value) {
    if (home.kind == Kind::Vector) used |= 1U << kFreeVectors[home.index];
  }
  for_each_bit(used & 0xFF00, [&](int code) { callers_registers_.push_back(VRegister(code).D()); });

  int size = sizeof(LaneBuffer);
  const auto take = [&](int bytes) { return std::exchange(size, size + bytes); };
  const int saved = 8 * kCallerSavedCount + kNeon.vector_registers * kVectorBytes;
  frame_.saved_registers = take(homes_.live_across_calls.empty() ? 0 : saved);
  frame_.slots = take(homes_.stack_slots * kVectorBytes);
  frame_.callers_registers = take(8 * static_cast<int>(callers_registers_.size()));
  frame_.starts = take(8 * streams);
  frame_.moved_starts = take(8 * streams);
  frame_.size = (size + 15) / 16 * 16;
}

void Encoder::enter() {
  Stp(a64::x29, a64::lr, MemOperand(sp, -16, a64::PreIndex));
  Mov(a64::x29, sp);
  Sub(sp, sp, frame_.size);
  for (int offset = frame_.callers_registers; const a64::CPURegister& saved : callers_registers_) {
    Str(saved, MemOperand(sp, std::exchange(offset, offset + 8)));
  }
  Mov(strides_, x1);
  Mov(rows_, x2);
  Mov(columns_, x3);
  for (int stream = 0; stream < std::ssize(program_.streams); ++stream) {
    const Register start = program_.streams[stream].is_moved ? x1 : stream_registers_[stream].value_or(x1);
    Ldr(start, MemOperand(x0, int64_t{8} * stream));
    if (start.Is(x1)) Str(x1, start_of(stream));
  }
  for (ValueId value = 0; value < std::ssize(program_.values); ++value) {
    if (program_.values[value].constant >= 0 && is_in_register(value))
      Ldr(vector(homes_.of_value[value].index).Q(), in_memory(value));
  }
}

void Encoder::leave() {
  for (int offset = frame_.callers_registers; const a64::CPURegister& saved : callers_registers_) {
    Ldr(saved, MemOperand(sp, std::exchange(offset, offset + 8)));
  }
  Mov(sp, a64::x29);
  Ldp(a64::x29, a64::lr, MemOperand(sp, 16, a64::PostIndex));
  Ret();
}

void Encoder::encode_loop(Block block) {
  if (program_[block].empty()) return;
  const int step = loop_step(program_, block);
  const auto compare_remaining = [&] {
    Sub(x0, columns_, column_);
    Cmp(x0, block == Block::Partial ? 1 : step);
  };
  a64::Label body, done;
  compare_remaining();
  B(a64::lt, &done);
  Bind(&body);
  encode_block(block);
  Add(column_, column_, step);
  compare_remaining();
  B(a64::ge, &body);
  Bind(&done);
}

void Encoder::next_row() {
  for (int stream = 0; stream < std::ssize(program_.streams); ++stream) {
    if (!program_.streams[stream].changes_by_row) continue;
    Ldr(x0, MemOperand(strides_, int64_t{8} * stream));
    const Register start = program_.streams[stream].is_moved ? x1 : stream_registers_[stream].value_or(x1);
    if (start.Is(x1)) Ldr(x1, start_of(stream));
    Add(start, start, x0);
    if (start.Is(x1)) Str(x1, start_of(stream));
  }
}

void Encoder::encode_block(Block block) {
  block_ = block;
  addressed_stream_ = kNoStream;
  for (const Instruction& instruction : program_[block]) {
    is_access(instruction.op) ? encode_access(instruction) : encode_arithmetic(instruction);
    if (instruction.result != kNoValue && !is_in_register(instruction.result))
      Str(v0.Q(), in_memory(instruction.result));
  }
}

/// The first argument is the lane buffer; the others must be in place.
void Encoder::call_out(const void* function) {
  const uint32_t live = homes_.live_across_calls[calls_++].vectors;
  const auto move_registers = [&](bool saving) {
    int offset = frame_.saved_registers;
    const auto next = [&] { return MemOperand(sp, std::exchange(offset, offset + 16)); };
    for (int code = kFirstCallerSaved; code < kFirstCallerSaved + kCallerSavedCount; code += 2) {
      const a64::XRegister first(code), second(code + 1);
      saving ? Stp(first, second, next()) : Ldp(first, second, next());
    }
    for_each_bit(
        live, [&](int index) { saving ? Str(vector(index).Q(), next()) : Ldr(vector(index).Q(), next()); });
  };
  move_registers(true);
  Mov(x0, sp);
  Mov(a64::lr, reinterpret_cast<uintptr_t>(function));
  Blr(a64::lr);
  move_registers(false);
}

VRegister Encoder::vector(int index) { return VRegister(kFreeVectors[index]); }

VRegister Encoder::lanes(const VRegister& vector, VectorType type) {
  return is_wide(type) ? vector.V2D() : vector.V4S();
}

bool Encoder::is_in_register(ValueId value) const { return homes_.of_value[value].kind == Kind::Vector; }

MemOperand Encoder::in_memory(ValueId value) const {
  const int64_t constant = program_.values[value].constant;
  if (constant >= 0) return MemOperand(constants_, constant * kVectorBytes);
  return MemOperand(sp, frame_.slots + homes_.of_value[value].index * kVectorBytes);
}

VRegister Encoder::in_vector(ValueId value, const VRegister& scratch) {
  if (is_in_register(value)) return vector(homes_.of_value[value].index);
  Ldr(scratch.Q(), in_memory(value));
  return scratch;
}

VRegister Encoder::result_vector(const Instruction& instruction) const {
  return is_in_register(instruction.result) ? vector(homes_.of_value[instruction.result].index) : v0;
}

void Encoder::copy(const VRegister& to, const VRegister& from) {
  if (!to.Aliases(from)) Mov(to.V16B(), from.V16B());
}

/// Where the row begins before any Move, unless a register holds that.
MemOperand Encoder::start_of(int stream) const { return MemOperand(sp, frame_.starts + 8 * stream); }

MemOperand Encoder::moved_start_of(int stream) const {
  return MemOperand(sp, frame_.moved_starts + 8 * stream);
}

MemOperand Encoder::column_stride(int stream) const {
  return MemOperand(strides_, 8 * (std::ssize(program_.streams) + stream));
}

Register Encoder::base_of(int stream, const Register& scratch) {
  const std::optional<Register>& own = stream_registers_[stream];
  if (own) return *own;
  Ldr(scratch, program_.streams[stream].is_moved ? moved_start_of(stream) : start_of(stream));
  return scratch;
}

}  // namespace rushlight::cpu::arm
