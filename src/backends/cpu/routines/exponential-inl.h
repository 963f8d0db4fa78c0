// The exponential of numbers up to about 0, within 2e-7 of its size.
#if defined(RUSHLIGHT_EXPONENTIAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUSHLIGHT_EXPONENTIAL_INL_H
#undef RUSHLIGHT_EXPONENTIAL_INL_H
#else
#define RUSHLIGHT_EXPONENTIAL_INL_H
#endif

#include "backends/cpu/routines/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

inline constexpr float kNegligibleExponent = -80;

/// exp(x) = scale * (1 + excess), for x from kNegligibleExponent on. The scale is a power of two.
struct Exponential {
  Vector<float> scale, excess;

  HWY_INLINE explicit Exponential(Vector<float> x) {
    constexpr float kLog2E = 1.44269504F, kLn2High = 0.693359375F, kLn2Low = -2.12194440e-4F;
    // Adding this rounds to an integer, and leaves that integer's biased exponent in the lowest bits.
    constexpr float kRounder = 0x1.8p23F + 127;
    const auto shifted = hn::MulAdd(x, splat(kLog2E), splat(kRounder)), power = shifted - splat(kRounder);
    const auto rest = hn::NegMulAdd(power, splat(kLn2Low), hn::NegMulAdd(power, splat(kLn2High), x));
    Vector<float> series = splat(1.0F / 5040);
    RUSHLIGHT_UNROLL(6)
    for (const float factorial : {720.0F, 120.0F, 24.0F, 6.0F, 2.0F, 1.0F})
      series = hn::MulAdd(series, rest, splat(1 / factorial));
    excess = series * rest;
    scale = hn::BitCast(kTag<float>, hn::ShiftLeft<23>(hn::BitCast(kTag<uint32_t>, shifted)));
  }
};

/// Results too small to matter become zero, because subnormal ones would slow what follows a hundredfold.
HWY_INLINE Vector<float> exp_or_zero(Vector<float> x) {
  const auto negligible = x < splat(kNegligibleExponent);
  const Exponential parts(hn::IfThenZeroElse(negligible, x));
  return hn::IfThenZeroElse(negligible, hn::MulAdd(parts.scale, parts.excess, parts.scale));
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
