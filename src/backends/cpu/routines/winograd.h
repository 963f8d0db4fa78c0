// Winograd's method for 3 x 3 correlations with steps of 1. It mixes neighbouring values, so an infinity
// would spoil outputs that never meet it: both functions return false if any result is not finite, and the
// direct method must then compute them again.
#pragma once

#include "backends/cpu/routines/correlation.h"

namespace rushlight::cpu {

/// Whether the method applies, is the faster one, and is not turned off by `RUSHLIGHT_WINOGRAD=0`.
bool suits_winograd(const CorrelationShape& shape);

/// The same for the gradient of the weights, whose direct method wastes nothing on small images.
bool suits_winograd_for_weights(const CorrelationShape& shape);

bool correlate_by_winograd(const Correlation& correlation);

bool correlate_for_weights_by_winograd(const CorrelationShape& shape, Planes<const float> input,
                                       Planes<const float> gradient, float* result);

}  // namespace rushlight::cpu
