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

/// Touches only the first `count` elements, at most a vector's worth; the other lanes are zero.
template <class T>
HWY_INLINE Vector<T> load_first(const T* from, int64_t count) {
  if (HWY_TARGET != HWY_AVX3 && count == kLanes<T>) return load(from);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(kTag<T>, count), kTag<T>, from);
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
  hn::BlendedStore(value, hn::FirstN(kTag<T>, count), kTag<T>, to);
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

/// Asks for a line in the second-level cache. The address need not be valid, so it is not a pointer.
HWY_INLINE void prefetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
