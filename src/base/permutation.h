#pragma once

#include <numeric>

#include "base/small_vector.h"

namespace rushlight {

/// 0, 1, ..., rank - 1.
inline Ints row_major(size_t rank) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

inline Ints inverse_of(const Ints& order) {
  Ints inverse(order.size());
  for (size_t index = 0; index < order.size(); ++index) inverse[order[index]] = static_cast<int64_t>(index);
  return inverse;
}

}  // namespace rushlight
