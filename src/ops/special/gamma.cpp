// The logarithm of the gamma function, its derivatives, and the Hurwitz zeta function.
#include "ops/special/special.h"

namespace rushlight {
namespace {

/// The series below converge for large arguments, so each function first steps up by this much.
constexpr int kGammaShift = 10;
/// The Bernoulli numbers B(2), B(4), ...
constexpr double kBernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                 5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
constexpr int kBernoulliCount = std::ssize(kBernoulli);
constexpr int64_t kHighestPolygamma = 150;  // Soon after this, n! overflows.

/// The sum over k = 1, 2, ... of B(2k) / divisor(2k) / z ** (2k - 2).
Value bernoulli_series(Value z, double (*divisor)(double)) {
  const Value step = 1 / (z * z);
  Value total = 0.0;
  for (int k = kBernoulliCount; k > 0; --k) total = total * step + kBernoulli[k - 1] / divisor(2 * k);
  return total;
}

/// pi times the distance from the nearest integer, which keeps sines exact for large x.
Value reduced_angle(Value x) { return std::numbers::pi * (x - pointwise(ScalarOp::Round, x)); }

Value log_gamma_of(Value x) {
  const Value positive = where(x < 0, 1 - x, x), is_small = positive < kGammaShift;
  Value product = positive;
  for (int step = 1; step < kGammaShift; ++step) product = product * (positive + step);
  const Value z = where(is_small, positive + kGammaShift, positive);
  const Value stirling = (z - 0.5) * (log(z) - 1) + 0.5 * (std::log(2 * std::numbers::pi) - 1) +
                         bernoulli_series(z, [](double n) { return n * (n - 1); }) / z;
  const Value right = stirling - log(where(is_small, product, 1));
  const Value result = where(x < 0, -log(abs(sin(reduced_angle(x))) * std::numbers::inv_pi) - right, right);
  return where(equal(abs(x), kInfinity), kInfinity, where(equal(x, 1) | equal(x, 2), 0, result));
}
Value log_gamma_slope(Value x, Value) { return digamma(x); }
RUSHLIGHT_OP("lgamma", in_double<log_gamma>, "input: Tensor", kPointwise,
             "The logarithm of the gamma function's magnitude.");

/// The sum of (q + k) ** -s over k = 0, 1, ..., by the Euler-Maclaurin formula. For s > 1 and q > 0.
Value hurwitz_sum(Value s, Value q) {
  const Value z = q + kGammaShift, last = pow(z, -s);
  Value total = pow(z, 1 - s) / (s - 1) + 0.5 * last, term = last * s / z;
  double factorial = 2;
  for (int k = 1; k <= kBernoulliCount; ++k) {
    total = total + term * (kBernoulli[k - 1] / factorial);
    term = term * (s + (2 * k - 1)) * (s + 2 * k) / (z * z);
    factorial *= (2 * k + 1) * (2 * k + 2);
  }
  for (int step = kGammaShift; step-- > 0;) total = total + pow(q + step, -s);
  return total;
}

Value positive_digamma(Value x) {
  const Value z = x + kGammaShift;
  Value total = log(z) - 0.5 / z - bernoulli_series(z, [](double n) { return n; }) / (z * z);
  for (int step = kGammaShift; step-- > 0;) total = total - 1 / (x + step);
  return total;
}

/// The derivative of this order of pi * cot(pi * x), which is a polynomial in the cotangent.
Value cotangent_derivative(int64_t order, Value x) {
  std::vector<double> powers{0, std::numbers::pi};
  for (int64_t done = 0; done < order; ++done) {
    std::vector<double> next(powers.size() + 1);
    for (size_t power = 1; power < powers.size(); ++power) {
      const double slope = -std::numbers::pi * static_cast<double>(power) * powers[power];
      next[power - 1] += slope;
      next[power + 1] += slope;
    }
    powers = std::move(next);
  }
  const Value angle = reduced_angle(x);
  const Value cotangent = where(equal(abs(angle), std::numbers::pi / 2), 0, 1 / tan(angle));
  Value total = powers.back();
  for (size_t power = powers.size() - 1; power-- > 0;) total = total * cotangent + powers[power];
  return total;
}

Value polygamma_call(int64_t order, Value x);
Values define_polygamma(const Values& inputs, const Ints& attributes) {
  const int64_t order = attributes[0];
  const Value x = inputs[0], positive = where(x < 0, 1 - x, x);
  const double parity = order % 2 == 0 ? 1 : -1, degree = static_cast<double>(order + 1);
  const Value right =
      order == 0 ? positive_digamma(positive) : -parity * std::tgamma(degree) * hurwitz_sum(degree, positive);
  const Value left = where(equal(reduced_angle(x), 0), order == 0 ? kNotANumber : -parity * kInfinity,
                           parity * right - cotangent_derivative(order, x));
  // Adding the first step of 0 would lose the sign of -0.
  return {where(x < 0, left, order == 0 ? where(equal(x, 0), -1 / x, right) : right)};
}
Values polygamma_derivative(const Backward& backward) {
  return {backward.gradients[0] * polygamma_call(backward.attributes[0] + 1, backward.inputs[0])};
}
constexpr Function kPolygamma{"polygamma", define_polygamma, polygamma_derivative};
Value polygamma_call(int64_t order, Value x) { return call(kPolygamma, {x}, {order})[0]; }

Value polygamma(Value input, int64_t n) {
  if (n < 0 || n > kHighestPolygamma) fail("n must lie from 0 to {}, but is {}", kHighestPolygamma, n);
  const Value x = to_floating(input);
  return cast(polygamma_call(n, as_double(x)), x.dtype());
}
RUSHLIGHT_OP("polygamma", polygamma, "input: Tensor, n: int", kMethod | kInPlace | kKeepsLayout,
             "The derivative of order n of digamma.");
RUSHLIGHT_OP("digamma", in_double<digamma>, "input: Tensor", kPointwise, "The derivative of lgamma.");

Value zeta(Value s, Value q) {
  const auto is_whole = [](Value x) { return equal(pointwise(ScalarOp::Floor, x), x); };
  checked(q, ~((q <= -kGammaShift / 2) & ~is_whole(q) & is_whole(s) & (s > 1)), ErrorKind::NotImplemented,
          "other is {0}, but only values above -5 are supported");
  const Value is_pole = equal(s, 1) | ((s > 1) & (q <= 0) & is_whole(q));
  return where(is_pole, kInfinity, where(s < 1, kNotANumber, hurwitz_sum(s, q)));
}
RUSHLIGHT_OP("special_zeta", pair_in_double<zeta>, "input: Operand, other: Operand", kKeepsLayout,
             "The Hurwitz zeta function.");

Value multivariate_log_gamma(Value input, int64_t p) {
  if (p < 1) fail("p must be at least 1, but is {}", p);
  require_not_bool(input, ErrorKind::Runtime);
  const Value x = to_floating(input);
  const Dims last{x.rank()};
  const Value terms = log_gamma(unsqueeze(as_double(x), x.rank()) - 0.5 * as_double(iota(p)));
  const double pairs = static_cast<double>(p) * static_cast<double>(p - 1) / 4;
  return cast(squeeze(sum(terms, last), last) + pairs * std::log(std::numbers::pi), x.dtype());
}
RUSHLIGHT_OP("mvlgamma", multivariate_log_gamma, "input: Tensor, p: int", kPointwise,
             "The logarithm of the gamma function of p variables.");

}  // namespace

Value log_gamma(Value x) { return with_slope<log_gamma_of, log_gamma_slope>(x); }
Value digamma(Value x) { return polygamma_call(0, x); }

}  // namespace rushlight
