// Vector helpers. Highway includes this file once for each target, hence the toggling guard.
#if defined(RUSHLIGHT_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUSHLIGHT_VECTORS_INL_H
#undef RUSHLIGHT_VECTORS_INL_H
#else
#define RUSHLIGHT_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
inline constexpr hn::ScalableTag<T> kTag;
template <class T>
using Vector = hn::Vec<hn::ScalableTag<T>>;
template <class T>
inline constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());

inline constexpr int kRegisters =
    HWY_TARGET == HWY_AVX3 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64) ? 32 : 16;

template <class T>
HWY_INLINE Vector<T> splat(T value) {
  return hn::Set(kTag<T>, value);
}
template <class T>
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
template <class T>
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

/// Keeps a loop's running offset as it is written. The compiler would otherwise derive one for each row, and
/// spend on them the issue slots that the multiplications need.
template <class T>
HWY_INLINE void hide_from_optimizer(T& value) {
  asm("" : "+r"(value));
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
