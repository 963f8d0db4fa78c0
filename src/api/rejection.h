// Samplers whose use of the random stream depends on their parameters, so they read those first.
#pragma once

#include "rushlight/random.h"

namespace rushlight {

// Each gives a float64 tensor of its parameters' shape.

/// With rate 1.
Tensor draw_gamma(Generator& generator, const Tensor& concentration);
Tensor draw_poisson(Generator& generator, const Tensor& rate);
/// The two have one shape.
Tensor draw_binomial(Generator& generator, const Tensor& count, const Tensor& probability);

}  // namespace rushlight
