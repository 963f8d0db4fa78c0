// Makes a program into a plan that launches one XLA executable. Only a call that StableHLO cannot express
// splits it, and runs on the host in between.
#pragma once

#include "compiler/plan.h"
#include "compiler/program.h"

namespace rushlight::xla {

/// What an executable does with an operand. Its launch's parameters are each operand's role and number of
/// elements, and then the sizes that it takes as numbers.
///
/// Its arguments are the operands that are read or replaced; a vector of the integer numbers and those sizes;
/// and one of the real numbers. Its results are the operands that are replaced or made.
enum class Role : uint8_t { Read, Replaced, Made, Number };

Plan plan_for_xla(const Program& program, const SizeEnv& sizes);

}  // namespace rushlight::xla
