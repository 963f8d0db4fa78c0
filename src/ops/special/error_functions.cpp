// The error function's complement and inverse, and the normal distribution's.
#include "ops/special/special.h"

namespace rushlight {
namespace {

constexpr double kErfSlope = 2 * std::numbers::inv_sqrtpi;
constexpr double kRootTwoPi = std::numbers::sqrt2 / std::numbers::inv_sqrtpi;
constexpr double kRootHalf = 1 / std::numbers::sqrt2;

long double reference_scaled_tail(long double x) {
  if (x < 25) return std::exp(x * x) * std::erfc(x);
  long double total = 0, term = 1;
  for (int odd = 1; odd < 30; odd += 2) {
    total += term;
    term *= -odd / (2 * x * x);
  }
  return total * std::numbers::inv_sqrtpi_v<long double> / x;
}

Value erfc_of(Value x) {
  const Value tail = where(equal(x, 0), 1, exp(-(x * x)) * scaled_tail(abs(x)));
  return where(x < 0, 2 - tail, tail);
}
Value erfc_slope(Value x, Value) { return -kErfSlope * exp(-(x * x)); }
constexpr auto kErfc = with_slope<erfc_of, erfc_slope>;
RUSHLIGHT_OP("erfc", in_double<kErfc>, "input: Tensor", kPointwise, "1 - erf(input), accurate in the tail.");

Value erfcx_of(Value x) {
  const Value tail = scaled_tail(abs(x));
  return where(x < 0, 2 * exp(x * x) - tail, tail);
}
Value erfcx_slope(Value x, Value y) { return 2 * x * y - kErfSlope; }
constexpr auto kErfcx = with_slope<erfcx_of, erfcx_slope>;
RUSHLIGHT_OP("special_erfcx", in_double<kErfcx>, "input: Tensor", kKeepsLayout,
             "exp(input ** 2) * erfc(input).");

/// The x >= 0 at which erf is `level` and erfc is `tail`. The two add up to 1, and the smaller is the exact
/// one.
Value inverse_erf(Value level, Value tail) {
  // Winitzki's estimate is good to 0.2%, and each of Newton's steps doubles the digits.
  constexpr double kShape = 0.147;
  const Value is_tail = tail < 0.5, log_tail = log(tail);
  const Value logarithm = where(is_tail, log_tail + log1p(level), log1p(-(level * level)));
  const Value middle = 2 / (std::numbers::pi * kShape) + 0.5 * logarithm, product = -logarithm / kShape;
  Value x = sqrt(product / (sqrt(middle * middle + product) + middle));
  for (int step = 0; step < 3; ++step) {
    // In the tail the logarithm is far nearer to a straight line.
    const Value scaled = scaled_tail(x), square = x * x;
    x = x + where(is_tail, (log(scaled) - square - log_tail) * scaled, (level - erf(x)) * exp(square)) /
                kErfSlope;
  }
  return where(equal(tail, 0), kInfinity, x);
}

Value erfinv_of(Value y) {
  const Value x = inverse_erf(abs(y), 1 - abs(y));
  return where(y < 0, -x, x);
}
Value erfinv_slope(Value, Value x) { return exp(x * x) / kErfSlope; }
constexpr auto kErfinv = with_slope<erfinv_of, erfinv_slope>;
RUSHLIGHT_OP("erfinv", in_double<kErfinv>, "input: Tensor", kPointwise, "The inverse of erf.");

Value ndtr(Value x) { return 0.5 * kErfc(x * -kRootHalf); }
RUSHLIGHT_OP("special_ndtr", in_double<ndtr>, "input: Tensor", kKeepsLayout,
             "The standard normal distribution function.");

Value ndtri_of(Value p) {
  const Value x = std::numbers::sqrt2 * inverse_erf(abs(2 * p - 1), 2 * minimum(p, 1 - p));
  return where(p < 0.5, -x, x);
}
Value ndtri_slope(Value, Value x) { return kRootTwoPi * exp(0.5 * x * x); }
constexpr auto kNdtri = with_slope<ndtri_of, ndtri_slope>;
RUSHLIGHT_OP("special_ndtri", in_double<kNdtri>, "input: Tensor", kKeepsLayout, "The inverse of ndtr.");

Value log_ndtr_of(Value x) {
  const Value half_tail = 0.5 * scaled_tail(abs(x) * kRootHalf), exponent = -0.5 * x * x;
  return where(x < 0, log(half_tail) + exponent, log1p(-half_tail * exp(exponent)));
}
Value log_ndtr_slope(Value x, Value y) {
  // On the left the two terms of the exponent would cancel.
  const Value is_left = x < 0;
  return where(is_left, 2 / kErfcx(where(is_left, x, 0) * -kRootHalf), exp(-0.5 * x * x - y)) / kRootTwoPi;
}
constexpr auto kLogNdtr = with_slope<log_ndtr_of, log_ndtr_slope>;
RUSHLIGHT_OP("special_log_ndtr", in_double<kLogNdtr>, "input: Tensor", kKeepsLayout,
             "The logarithm of ndtr, accurate in both tails.");

}  // namespace

Value scaled_tail(Value x) {
  // Shepherd and Laframboise's map of [0, infinity) to [-1, 1).
  constexpr double kCentre = 3.75;
  static const Chebyshev kFit(26, [](long double t) {
    const long double at = kCentre * (1 + t) / (1 - t);
    return (0.5L + at) * reference_scaled_tail(at);
  });
  return kFit(1 - 2 * kCentre / (x + kCentre)) / (0.5 + x);
}

}  // namespace rushlight
