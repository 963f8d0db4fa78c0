// Machine code for x86-64, with the System V calling convention.
#pragma once

#include <memory>

#include "backends/cpu/loops/registers.h"

namespace rushlight::cpu::x86 {

/// With FMA and F16C.
inline constexpr VectorTarget kAvx2 = {.lanes = 8, .vector_registers = 13};
/// With the VL, BW and DQ extensions.
inline constexpr VectorTarget kAvx512 = {
    .lanes = 16, .vector_registers = 29, .mask_registers = 5, .scales = true, .masks_every_access = true};

/// False on every other architecture.
bool has_avx2();
bool has_avx512();

/// A LoopFunction and its constants. They may be copied to any address aligned to `kMaxVectorBytes`.
struct MachineCode {
  std::unique_ptr<uint8_t[]> bytes;
  size_t size = 0;
  size_t entry = 0;
};

MachineCode encode(const VectorProgram& program, const Homes& homes);

}  // namespace rushlight::cpu::x86
