// Gives each value of a vector program one home for its whole life.
#pragma once

#include "backends/cpu/loops/vector_ir.h"

namespace rushlight::cpu {

struct Location {
  enum class Kind : uint8_t { Nowhere, Vector, Mask, Stack, Constant };

  Kind kind = Kind::Nowhere;
  int32_t index = 0;  // Of a register among the target's free ones, a stack slot, or a constant.
};

/// One bit for each register.
struct RegisterSet {
  uint32_t vectors = 0;
  uint32_t masks = 0;
};

struct Homes {
  std::vector<Location> of_value;  // A constant that has a register must be loaded on entry.
  int32_t stack_slots = 0;
  /// For each instruction that calls out, in order, the registers that must survive it.
  std::vector<RegisterSet> live_across_calls;
};

/// The most vector registers that a block's own values need at once.
int register_pressure(const VectorProgram& program, Block block);

/// A result may share a register with any operand that dies at its instruction.
Homes allocate_registers(const VectorProgram& program);

}  // namespace rushlight::cpu
