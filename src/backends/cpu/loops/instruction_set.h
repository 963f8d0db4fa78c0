#pragma once

#include "backends/cpu/loops/loops.h"
#include "backends/cpu/loops/machine_code.h"

namespace rushlight::cpu {

/// In order of width.
enum class InstructionSet : uint8_t { Evaluator, Neon, Avx2, Avx512 };

/// Those with a code generator that this processor has, narrowest first.
std::vector<InstructionSet> generated_instruction_sets();

/// The widest that this processor has, up to the one that `limit` names. An empty name sets no limit.
InstructionSet choose_instruction_set(std::string_view limit);

const VectorTarget& target_of(InstructionSet instruction_set);
MachineCode encode_program(const VectorProgram& program);

/// As `prepare_kernel`, but whatever `RUSHLIGHT_CPU` says.
std::unique_ptr<Launchable> prepare_kernel(const Kernel& kernel, InstructionSet instruction_set);

}  // namespace rushlight::cpu
