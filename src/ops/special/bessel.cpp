// The modified Bessel functions of the first kind, of orders 0 and 1.
#include "ops/special/special.h"

namespace rushlight {
namespace {

/// exp(-x) * I(order, x): the power series, or for large x the asymptotic one.
long double reference_bessel(int order, long double x) {
  const bool is_large = x > 50;
  long double total = 0;
  long double term = is_large ? 1 / std::sqrt(2 * std::numbers::pi_v<long double> * x)
                              : std::exp(-x) * (order == 0 ? 1 : x / 2);
  for (int k = 1; k < (is_large ? 30 : 150); ++k) {
    total += term;
    term *= is_large ? ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * x) : x * x / (4 * k * (k + order));
  }
  return total;
}

template <int kOrder>
Value scaled_bessel_of(Value x) {
  constexpr double kSplit = 8;
  static const Chebyshev kNear(32, [](long double t) {
    const long double at = kSplit / 2 * (1 + t);
    return reference_bessel(kOrder, at) / (kOrder == 0 ? 1 : at);
  });
  static const Chebyshev kFar(26, [](long double t) {
    const long double at = 2 * kSplit / (1 + t);
    return reference_bessel(kOrder, at) * std::sqrt(at);
  });
  const Value size = abs(x), near = kNear(size * (2 / kSplit) - 1);
  const Value far = kFar(2 * kSplit / size - 1) / sqrt(size);
  return kOrder == 0 ? where(size <= kSplit, near, far) : where(size <= kSplit, near * x, far * sign(x));
}

Value i0e(Value x);
Value i1e(Value x);
Value i0(Value x);
Value i1(Value x);

/// `y / x` for a function of order 1, whose slope at zero is a half.
Value over_argument(Value y, Value x) { return where(equal(x, 0), 0.5, y / where(equal(x, 0), 1, x)); }

Value i0e_slope(Value x, Value y) { return i1e(x) - sign(x) * y; }
Value i1e_slope(Value x, Value y) { return i0e(x) - sign(x) * y - over_argument(y, x); }
Value i0e(Value x) { return with_slope<scaled_bessel_of<0>, i0e_slope>(x); }
Value i1e(Value x) { return with_slope<scaled_bessel_of<1>, i1e_slope>(x); }

template <int kOrder>
Value bessel_of(Value x) {
  return exp(abs(x)) * scaled_bessel_of<kOrder>(x);
}
Value i0_slope(Value x, Value) { return i1(x); }
Value i1_slope(Value x, Value y) { return i0(x) - over_argument(y, x); }
Value i0(Value x) { return with_slope<bessel_of<0>, i0_slope>(x); }
Value i1(Value x) { return with_slope<bessel_of<1>, i1_slope>(x); }

RUSHLIGHT_OP("i0", in_double<i0>, "input: Tensor", kPointwise, "The modified Bessel function of order 0.");
RUSHLIGHT_OP("special_i1", in_double<i1>, "input: Tensor", kKeepsLayout,
             "The modified Bessel function of order 1.");
RUSHLIGHT_OP("special_i0e", in_double<i0e>, "input: Tensor", kKeepsLayout, "exp(-abs(input)) * i0(input).");
RUSHLIGHT_OP("special_i1e", in_double<i1e>, "input: Tensor", kKeepsLayout, "exp(-abs(input)) * i1(input).");

}  // namespace
}  // namespace rushlight
