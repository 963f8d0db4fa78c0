#pragma once

#include "compiler/plan.h"
#include "compiler/program.h"
#include "compiler/target.h"

namespace rushlight {

/// Runs all passes, verifying each result, and printing it too if `RUSHLIGHT_DUMP` is `passes`.
/// The plan checks every guard in `sizes`.
Plan compile_program(const Program& program, const SizeEnv& sizes, const Target& target);

}  // namespace rushlight
