#include "backends/cpu/loops/accumulators.h"

#include "backends/cpu/loops/variant.h"

namespace rushlight::cpu {
namespace {

/// Blocks of a fixed length let the C++ compiler use vectors at -O2.
template <class Body>
void for_each_index(int64_t length, const Body& body) {
  constexpr int kBlock = 16;
  int64_t first = 0;
  for (; first + kBlock <= length; first += kBlock) {
    for (int index = 0; index < kBlock; ++index) body(first + index);
  }
  for (; first < length; ++first) body(first);
}

void fill(void* elements, int64_t length, DType dtype, Bits bits) {
  if (bits == 0 && length > 0) {
    std::memset(elements, 0, length * item_size(dtype));
    return;
  }
  visit_dtype(dtype, [&](auto zero) {
    using T = decltype(zero);
    std::fill_n(static_cast<T*>(elements), length, from_bits<T>(bits));
  });
}

[[gnu::noinline]] void add(double* __restrict totals, const double* __restrict terms, int64_t length) {
  for_each_index(length, [=](int64_t index) { totals[index] += terms[index]; });
}

template <class T>
T combined(ScalarOp op, T total, T term) {
  if (op == ScalarOp::Max) return term > total || std::isnan(term) ? term : total;
  if (op == ScalarOp::Min) return term < total || std::isnan(term) ? term : total;
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const Wrapping a = total, b = term;
  return convert<T>(op == ScalarOp::Add ? a + b : a * b);
}

void combine(ScalarOp op, DType dtype, std::byte* totals, const std::byte* terms, int64_t length) {
  if (op == ScalarOp::Add && dtype == DType::Float64) {
    return add(reinterpret_cast<double*>(totals), reinterpret_cast<const double*>(terms), length);
  }
  visit_dtype(dtype, [&](auto zero) {
    using T = decltype(zero);
    for (int64_t index = 0; index < length; ++index) {
      T& total = reinterpret_cast<T*>(totals)[index];
      total = combined(op, total, reinterpret_cast<const T*>(terms)[index]);
    }
  });
}

}  // namespace

void reset_accumulators(ScalarOp op, DType dtype, void* accumulators, int64_t length) {
  const DType carried = carried_type(op, dtype);
  fill(accumulators, length, carried, identity_of(op, carried));
}

void write_results(ScalarOp op, DType dtype, void* results, int64_t length, std::byte* accumulators,
                   int64_t copies, size_t copy_bytes) {
  if (copies == 0) return fill(results, length, dtype, identity_of(op, dtype));
  const DType carried = carried_type(op, dtype);
  for (int64_t copy = 1; copy < copies; ++copy)
    combine(op, carried, accumulators, accumulators + copy * copy_bytes, length);
  if (carried == dtype) {
    std::memcpy(results, accumulators, length * item_size(dtype));
  } else {
    const auto* sums = reinterpret_cast<const double*>(accumulators);
    for_each_index(length, [=](int64_t index) {
      static_cast<float*>(results)[index] = static_cast<float>(sums[index]);
    });
  }
}

}  // namespace rushlight::cpu
