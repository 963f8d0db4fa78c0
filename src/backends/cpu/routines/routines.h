// The CPU's tuned kernels. `Routine` in compiler/target.h states what all of them may assume.
#pragma once

#include "compiler/target.h"

namespace rushlight::cpu {

using Arrays = std::span<const Array>;

/// (a [..., M, K], b [..., K, N], optional addend [..., M, N]) -> a @ b + addend. Leading sizes are equal;
/// broadcasting shows as zero strides. Float32 and float64; beside float32, b may have a half type.
void matmul(Arrays inputs, Arrays outputs, IntSpan attributes);

/// (x [N, C, H, W], weight [K, C / groups, R, S], optional bias [K]) -> [N, K, P, Q]. Float32.
/// Attributes: two strides, two paddings, two dilations (height first), and the number of groups.
/// Its result, and the next one's, may have the channels last.
void conv2d(Arrays inputs, Arrays outputs, IntSpan attributes);
/// (gradient [N, K, P, Q], weight, x) -> the gradient of x. Only the shape of x matters.
void conv2d_input_gradient(Arrays inputs, Arrays outputs, IntSpan attributes);
/// (gradient [N, K, P, Q], x, weight) -> the gradient of the weight. Only its shape matters.
void conv2d_weight_gradient(Arrays inputs, Arrays outputs, IntSpan attributes);

/// (q [B, H, L, D], k [B, H, S, D], v [B, H, S, E], scale [], optional additive mask [B, H, L, S])
/// -> (out [B, H, L, E], log-sum-exp of the scores [B, H, L, 1]). Float32. Outputs may be permuted.
/// The one attribute says whether it is causal: row i then sees columns 0 to i.
/// A row whose scores are all -infinity gives zeros, with a log-sum-exp of 0.
void attention(Arrays inputs, Arrays outputs, IntSpan attributes);
/// (gradient of out, out, log-sum-exp, q, k, v, scale, optional mask) -> the gradients of q, k and v.
void attention_backward(Arrays inputs, Arrays outputs, IntSpan attributes);

/// Runs of recurrent steps, with the operands and results that src/ops/layers/recurrent.cpp gives. Float32.
void lstm(Arrays inputs, Arrays outputs, IntSpan attributes);
void lstm_backward(Arrays inputs, Arrays outputs, IntSpan attributes);
void gru(Arrays inputs, Arrays outputs, IntSpan attributes);
void gru_backward(Arrays inputs, Arrays outputs, IntSpan attributes);

/// (x) -> its running sum, product, maximum or minimum. Attributes: the dimension and the ScalarOp.
/// Every dtype but the half types; float32 accumulates in float64.
void scan(Arrays inputs, Arrays outputs, IntSpan attributes);
/// (x) -> the int64 positions of its first elements in stable sorted order, as many as the output holds.
/// Attributes: the dimension and whether to descend. NaN is the greatest. Every dtype.
void argsort(Arrays inputs, Arrays outputs, IntSpan attributes);

}  // namespace rushlight::cpu
