// What resizing and grid sampling share.
#pragma once

#include "ops/common.h"

namespace rushlight {

/// Keys's cubic kernel at a `distance` from 0 to 1, and from 1 to 2. `slope` is its slope at 1.
inline Value cubic_near(Value distance, double slope) {
  return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1;
}
inline Value cubic_far(Value distance, double slope) {
  return ((slope * distance - 5 * slope) * distance + 8 * slope) * distance - 4 * slope;
}

/// The weights of the four elements around a point that lies `share` of the way from the second to the third.
inline Values cubic_weights(Value share) {
  constexpr double kSlope = -0.75;
  const Value rest = 1 - share;
  return {cubic_far(share + 1, kSlope), cubic_near(share, kSlope), cubic_near(rest, kSlope),
          cubic_far(rest + 1, kSlope)};
}

/// The element that `position` falls in, or the nearest. Clamping as an integer also makes a NaN safe.
inline Value element_at(Value position, Size length) {
  return minimum(maximum(cast(position, DType::Int64), 0), number(length - 1));
}

}  // namespace rushlight
