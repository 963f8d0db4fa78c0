// Convolutions with one input and one output in each group. Each takes the shape of the forward pass.
#pragma once

#include "backends/cpu/routines/correlation.h"

namespace rushlight::cpu {

bool suits_depthwise(const CorrelationShape& shape);

/// `weights` has an image for each channel. The bias is one column, or absent.
void depthwise_forward(const CorrelationShape& shape, Planes<const float> input, Planes<const float> weights,
                       Matrix<const float> bias, Planes<float> output);
void depthwise_input_gradient(const CorrelationShape& shape, Planes<const float> gradient,
                              Planes<const float> weights, Planes<float> result);
void depthwise_weight_gradient(const CorrelationShape& shape, Planes<const float> input,
                               Planes<const float> gradient, float* result);

}  // namespace rushlight::cpu
