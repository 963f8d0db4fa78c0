// Machine code for AArch64, with its standard calling convention. It needs nothing beyond ARMv8.0.
#pragma once

#include "backends/cpu/loops/machine_code.h"

namespace rushlight::cpu::arm {

inline constexpr VectorTarget kNeon = {.lanes = 4, .vector_registers = 28};

/// Built only for AArch64.
MachineCode encode(const VectorProgram& program, const Homes& homes);

}  // namespace rushlight::cpu::arm
