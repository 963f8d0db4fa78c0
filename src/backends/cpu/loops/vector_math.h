// The transcendental functions, written once for every instruction set. They take Float32 or Float64 lanes,
// and docs/cpu-loops.md gives their error bounds.
#pragma once

#include "backends/cpu/loops/vector_builder.h"

namespace rushlight::cpu::math {

Lanes exp(const Lanes& x);
Lanes expm1(const Lanes& x);
Lanes log(const Lanes& x);
Lanes log1p(const Lanes& x);
/// `op` is Sin, Cos or Tan.
Lanes trigonometric(ScalarOp op, const Lanes& x);
Lanes tanh(const Lanes& x);
Lanes erf(const Lanes& x);
Lanes pow(const Lanes& base, const Lanes& exponent);

}  // namespace rushlight::cpu::math
