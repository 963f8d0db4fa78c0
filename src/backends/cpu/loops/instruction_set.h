#pragma once

#include "backends/cpu/loops/loops.h"

namespace rushlight::cpu {

/// A processor that has one has those before it.
enum class InstructionSet : uint8_t { Evaluator, Avx2, Avx512 };

/// The best that this processor has, unless `limit` names a lower one. An empty name sets no limit.
InstructionSet choose_instruction_set(std::string_view limit);

/// As `prepare_kernel`, but whatever `RUSHLIGHT_CPU` says.
std::unique_ptr<Launchable> prepare_kernel(const Kernel& kernel, InstructionSet instruction_set);

}  // namespace rushlight::cpu
