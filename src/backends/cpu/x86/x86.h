// Machine code for x86-64, with the System V calling convention.
#pragma once

#include "backends/cpu/loops/machine_code.h"

namespace rushlight::cpu::x86 {

/// With FMA and F16C.
inline constexpr VectorTarget kAvx2 = {.lanes = 8, .vector_registers = 13, .masks_wide_access = true};
/// With the VL, BW and DQ extensions.
inline constexpr VectorTarget kAvx512 = {.lanes = 16,
                                         .vector_registers = 29,
                                         .mask_registers = 5,
                                         .scales = true,
                                         .masks_wide_access = true,
                                         .masks_every_access = true};

/// False on every other architecture.
bool has_avx2();
bool has_avx512();

MachineCode encode(const VectorProgram& program, const Homes& homes);

}  // namespace rushlight::cpu::x86
