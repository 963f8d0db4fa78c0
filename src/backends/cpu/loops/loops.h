// Runs the loop IR on the CPU.
#pragma once

#include <memory>

#include "compiler/target.h"

namespace rushlight::cpu {

/// Runs a kernel stage by stage and point by point, on one thread: the oracle for generated code.
void evaluate_kernel(const Kernel& kernel, std::span<void* const> buffers, IntSpan parameters);

/// Runs a kernel on threads, as generated vector code where this processor has a code generator.
/// It costs little: code is generated at the first launch that needs it.
std::unique_ptr<Launchable> prepare_kernel(const Kernel& kernel);

}  // namespace rushlight::cpu
