// What the encoders share: their result, and what a function's loops and frame need on any processor.
#pragma once

#include <bit>
#include <memory>

#include "backends/cpu/loops/registers.h"

namespace rushlight::cpu {

/// A LoopFunction and its constants. They may be copied to any address aligned to `kMaxVectorBytes`.
struct MachineCode {
  std::unique_ptr<uint8_t[]> bytes;
  size_t size = 0;
  size_t entry = 0;
};

/// The columns that one iteration covers.
inline int loop_step(const VectorProgram& program, Block loop) {
  return program.target.lanes * (loop == Block::Interleaved ? program.interleave : 1);
}

inline int size_of(DType dtype) { return static_cast<int>(item_size(dtype)); }

/// Whether the instruction concerns a stream or the loop, and not just values.
inline bool is_access(VectorOp op) { return op >= VectorOp::Remaining && op != VectorOp::Assign; }

/// Of an access by lanes.
inline bool is_indexed(const VectorInstruction& instruction) { return instruction.operands[1] != kNoValue; }

template <class Visit>
void for_each_bit(uint32_t bits, const Visit& visit) {
  for (; bits != 0; bits &= bits - 1) visit(std::countr_zero(bits));
}

}  // namespace rushlight::cpu
