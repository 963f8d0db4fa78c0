// The regularized incomplete gamma functions. Their series need a number of terms that depends on the data,
// so these integrate the density instead, over u = log(t / x), with one fixed double-exponential rule.
#include "ops/special/special.h"

namespace rushlight {
namespace {

/// The side of x on which the gamma density falls away, sampled along a new last dimension.
class GammaTail {
 public:
  GammaTail(Value a, Value x) : is_upper(x >= a + 1), last_(a.rank()) {
    constexpr int64_t kNodes = 144;
    constexpr double kStep = 1.0 / 16, kFirst = -3.75;
    const Value position = as_double(iota(kNodes)) * kStep + kFirst, decay = exp(-position);
    const Value width =
        1 / (where(is_upper, x - a, maximum(a - x, 0)) + where(is_upper, sqrt(x), minimum(a, sqrt(a))));
    const Value distance = nodes(stop_gradient(width)) * exp(position - decay);
    steps = where(nodes(is_upper), distance, -distance);
    weights_ = exp(nodes(a) * steps - nodes(x) * expm1(steps)) * distance * (1 + decay) * kStep;
  }

  Value nodes(Value x) const { return unsqueeze(x, last_); }
  /// The integral of `factor` times the density, in units of x times the density at x.
  Value integral(Value factor) const { return squeeze(sum(scaled(weights_, factor), {last_}), {last_}); }

  Value is_upper;
  Value steps;

 private:
  int64_t last_;
  Value weights_;
};

Values define_gamma_fraction(const Values& inputs, const Ints& attributes) {
  const Value a = inputs[0], x = inputs[1];
  const bool upper = attributes[0] != 0;
  const GammaTail tail(a, x);
  const Value mass = exp(a * log(x) - x - log_gamma(a)) * tail.integral(1);
  const Value fraction = where(upper ? tail.is_upper : ~tail.is_upper, mass, 1 - mass);
  const Value all_below = equal(a, 0) | equal(x, kInfinity), all_above = equal(x, 0) | equal(a, kInfinity);
  const Value edge = where(all_below | all_above, as_double(upper ? all_above : all_below), fraction);
  return {where((a >= 0) & (x >= 0) & ~(all_below & all_above), edge, kNotANumber)};
}
Values gamma_fraction_derivative(const Backward& backward) {
  if (backward.needs(0)) fail(ErrorKind::NotImplemented, "there is no derivative for the first argument");
  const Value a = backward.inputs[0], x = backward.inputs[1];
  const Value density = exp((a - 1) * log(x) - x - log_gamma(a));
  return {Value(), backward.gradients[0] * (backward.attributes[0] != 0 ? -density : density)};
}
constexpr Function kGammaFraction{"gamma_fraction", define_gamma_fraction, gamma_fraction_derivative};

template <bool kUpper>
Value incomplete_gamma(Value a, Value x) {
  return call(kGammaFraction, {a, x}, {int64_t{kUpper}})[0];
}
RUSHLIGHT_OP("igamma", pair_in_double<incomplete_gamma<false>>, "input: Tensor, other: Tensor", kPointwise,
             "The regularized lower incomplete gamma function.");
RUSHLIGHT_OP("igammac", pair_in_double<incomplete_gamma<true>>, "input: Tensor, other: Tensor", kPointwise,
             "The regularized upper incomplete gamma function.");

// (concentration, draw) gives the draw, which moves with the concentration so that its quantile stays.
Values define_gamma_draw(const Values& inputs, const Ints&) { return {inputs[1]}; }
Values gamma_draw_derivative(const Backward& backward) {
  const Value a = backward.inputs[0], x = backward.outputs[0];
  const GammaTail tail(a, x);
  const Value slope = x * tail.integral(tail.nodes(log(x) - digamma(a)) + tail.steps);
  return {backward.gradients[0] * where(tail.is_upper, slope, -slope)};
}
constexpr Function kGammaDraw{"gamma_draw", define_gamma_draw, gamma_draw_derivative};

Value gamma_draw(Value concentration, Value draw) { return call(kGammaDraw, {concentration, draw})[0]; }
RUSHLIGHT_OP("_gamma_draw", pair_in_double<gamma_draw>, "concentration: Tensor, draw: Tensor", 0,
             "A draw from the gamma distribution, as a function of the concentration.");

}  // namespace
}  // namespace rushlight
