#include "distributed/gloo/reductions.h"

#include "base/element.h"

namespace rushlight::distributed {
namespace {

using Reduction = Collective::Reduction;

/// Integers wrap, and half types are computed as floats.
template <class T>
using Arithmetic =
    std::conditional_t<std::is_integral_v<T>, uint64_t, std::conditional_t<kIsHalf<T>, float, T>>;

template <class T, Reduction kReduction>
T combined(T left, T right) {
  const auto a = static_cast<Arithmetic<T>>(left), b = static_cast<Arithmetic<T>>(right);
  if constexpr (kReduction == Reduction::Min || kReduction == Reduction::Max) {
    return (kReduction == Reduction::Min ? right < left : left < right) || std::isnan(b) ? right : left;
  } else if constexpr (kReduction == Reduction::Product) {
    const Arithmetic<T> product = a * b;
    return static_cast<T>(product);
  } else if constexpr (kReduction == Reduction::Sum || !std::is_integral_v<T>) {
    return static_cast<T>(a + b);
  } else {
    return static_cast<T>(kReduction == Reduction::And ? a & b : kReduction == Reduction::Or ? a | b : a ^ b);
  }
}

template <class T, Reduction kReduction>
void combine(void* result, const void* left, const void* right, size_t count) {
#pragma omp simd
  for (size_t index = 0; index < count; ++index) {
    static_cast<T*>(result)[index] =
        combined<T, kReduction>(static_cast<const T*>(left)[index], static_cast<const T*>(right)[index]);
  }
}

}  // namespace

Combine combiner_for(Reduction reduction, DType dtype) {
  return visit_dtype(dtype, [&]<class T>(T) -> Combine {
    switch (reduction) {
      case Reduction::Product: return combine<T, Reduction::Product>;
      case Reduction::Min: return combine<T, Reduction::Min>;
      case Reduction::Max: return combine<T, Reduction::Max>;
      case Reduction::And: return combine<T, Reduction::And>;
      case Reduction::Or: return combine<T, Reduction::Or>;
      case Reduction::Xor: return combine<T, Reduction::Xor>;
      case Reduction::Sum:
      case Reduction::Average: break;
    }
    return combine<T, Reduction::Sum>;
  });
}

void divide_all(void* data, size_t count, DType dtype, int divisor) {
  visit_dtype(dtype, [&]<class T>(T) {
    T* const items = static_cast<T*>(data);
#pragma omp simd
    for (size_t index = 0; index < count; ++index) items[index] = static_cast<T>(items[index] / divisor);
  });
}

}  // namespace rushlight::distributed
