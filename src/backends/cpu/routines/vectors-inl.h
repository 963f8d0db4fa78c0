// Vector helpers. Highway includes this file once for each target, hence the toggling guard.
#if defined(RUSHLIGHT_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUSHLIGHT_VECTORS_INL_H
#undef RUSHLIGHT_VECTORS_INL_H
#else
#define RUSHLIGHT_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <concepts>
#include <cstdint>

#include "backends/cpu/routines/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
inline constexpr hn::ScalableTag<T> kTag;
template <class T>
using Vector = hn::Vec<hn::ScalableTag<T>>;
template <class T>
inline constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());

inline constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;

template <class T>
HWY_INLINE Vector<T> splat(T value) {
  return hn::Set(kTag<T>, value);
}
template <std::floating_point T>
HWY_INLINE Vector<T> load(const T* from) {
  return hn::LoadU(kTag<T>, from);
}
template <class T>
HWY_INLINE void store(Vector<T> value, T* to) {
  hn::StoreU(value, kTag<T>, to);
}

/// `count` is at most a vector's worth; narrowing it spares Highway a test.
template <class T>
HWY_INLINE auto first_lanes(int64_t count) {
  return hn::FirstN(kTag<T>, static_cast<uint8_t>(count));
}

/// Touches only the first `count` elements, at most a vector's worth; the other lanes are zero.
template <std::floating_point T>
HWY_INLINE Vector<T> load_first(const T* from, int64_t count) {
  if (HWY_TARGET != HWY_AVX3 && count == kLanes<T>) return load(from);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return hn::MaskedLoad(first_lanes<T>(count), kTag<T>, from);
#else
  T lanes[kLanes<T>] = {};
  for (int64_t lane = 0; lane < count && lane < kLanes<T>; ++lane) lanes[lane] = from[lane];
  return load(lanes);
#endif
}

HWY_INLINE Vector<uint32_t> load_bits(const void* halves) {
  return hn::PromoteTo(kTag<uint32_t>, hn::LoadU(hn::Rebind<uint16_t, hn::ScalableTag<float>>(),
                                                 static_cast<const uint16_t*>(halves)));
}

HWY_INLINE Vector<float> load(const BFloat16* from) {
  return hn::BitCast(kTag<float>, hn::ShiftLeft<16>(load_bits(from)));
}

HWY_INLINE Vector<float> load(const Float16* from) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  const hn::Rebind<hwy::float16_t, hn::ScalableTag<float>> halves;
  return hn::PromoteTo(kTag<float>, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from)));
#else
  // Highway's portable conversion takes infinity and NaN for large numbers.
  const Vector<uint32_t> bits = load_bits(from), size = hn::ShiftLeft<13>(bits & splat(0x7FFFU));
  const Vector<float> scaled = hn::BitCast(kTag<float>, size) * splat(0x1p112F);
  const Vector<float> special = hn::BitCast(kTag<float>, size | splat(0x7F800000U));
  return hn::Or(hn::IfThenElse(scaled < splat(65536.0F), scaled, special),
                hn::BitCast(kTag<float>, hn::ShiftLeft<16>(bits & splat(0x8000U))));
#endif
}

template <class Half>
requires kIsHalf<Half> HWY_INLINE Vector<float> load_first(const Half* from, int64_t count) {
  if (count == kLanes<float>) return load(from);
  Half lanes[kLanes<float>] = {};
  std::copy_n(from, std::min(count, kLanes<float>), lanes);
  return load(lanes);
}

template <class T>
HWY_INLINE void store_first(Vector<T> value, T* to, int64_t count) {
  if (HWY_TARGET != HWY_AVX3 && count == kLanes<T>) return store(value, to);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  hn::BlendedStore(value, first_lanes<T>(count), kTag<T>, to);
#else
  T lanes[kLanes<T>];
  store(value, lanes);
  for (int64_t lane = 0; lane < count && lane < kLanes<T>; ++lane) to[lane] = lanes[lane];
#endif
}

/// The even-numbered lanes of `first` followed by `second`.
template <class V>
HWY_INLINE V even_lanes(V first, [[maybe_unused]] V second) {
#if HWY_TARGET == HWY_SCALAR
  return first;
#else
  return hn::ConcatEven(hn::DFromV<V>(), second, first);
#endif
}

template <class V>
HWY_INLINE V odd_lanes([[maybe_unused]] V first, V second) {
#if HWY_TARGET == HWY_SCALAR
  return second;
#else
  return hn::ConcatOdd(hn::DFromV<V>(), second, first);
#endif
}

enum class CacheLevel : uint8_t { First, Second };

/// The address need not be valid, so it is not a pointer.
template <CacheLevel kLevel = CacheLevel::Second>
HWY_INLINE void prefetch(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, kLevel == CacheLevel::First ? 3 : 2);
}

/// Prefetches a Lookahead one line at a time: a burst would stall the arithmetic.
struct Walk {
  static constexpr int64_t kLine = 64;
  uintptr_t address, run_end;
  int64_t run_bytes, stride_bytes, lines;

  explicit Walk(const Lookahead& memory)
      : address(reinterpret_cast<uintptr_t>(memory.start)),
        run_end(address + memory.run_bytes),
        run_bytes(memory.run_bytes),
        stride_bytes(memory.stride_bytes),
        lines(memory.runs * ceil_div(run_bytes, kLine)) {}

  HWY_INLINE void step() {
    prefetch(address);
    address += kLine;
    if (address < run_end) return;
    run_end += stride_bytes;
    address = run_end - run_bytes;
  }

  HWY_INLINE void take(int64_t most) {
    for (; most > 0 && lines > 0; --most, --lines) step();
  }
};

/// Keeps a loop's running offset as it is written. The compiler would otherwise derive one for each row, and
/// spend on them the issue slots that the multiplications need.
template <class T>
HWY_INLINE void hide_from_optimizer(T& value) {
  asm("" : "+r"(value));
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
