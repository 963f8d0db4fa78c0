// The GPU's routines. Each has the operands and the meaning that backends/cpu/routines/routines.h states.
#pragma once

#include "backends/gpu/nest.h"

namespace rushlight::gpu {

using Operands = std::span<const Operand>;
using RoutineMaker = void (*)(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes);

void matmul(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes);
void conv2d(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes);
void conv2d_input_gradient(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes);
void conv2d_weight_gradient(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes);
void attention(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes);
void attention_backward(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes);
void lstm(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes);
void lstm_backward(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes);
void gru(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes);
void gru_backward(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes);
void scan(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes);
void argsort(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes);

/// c = a @ b + addend, for a dense c with the last dimension innermost. a and b may have half types.
void add_matmul(Recipe& recipe, const Operand& c, const Operand& a, const Operand& b,
                const Operand* addend = nullptr);

}  // namespace rushlight::gpu
