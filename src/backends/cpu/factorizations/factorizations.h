// The routines that rest on Eigen. Each operand is a batch, with equal leading sizes, of float32 or float64
// matrices or vectors; the arithmetic is always float64.
#pragma once

#include "compiler/target.h"

namespace rushlight::cpu {

/// Null if none has this name. The calls in `ops/linalg/` say what each computes.
const Routine* find_factorization(std::string_view name);

}  // namespace rushlight::cpu
