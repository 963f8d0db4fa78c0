#include "api/rejection.h"

#include <cmath>

#include "tensor/tensor_impl.h"

namespace rushlight {
namespace {

double unit_draw(Generator& generator) {
  return static_cast<double>(generator.bits() & ((uint64_t{1} << 53) - 1)) * 0x1p-53;
}

/// Marsaglia and Tsang, "A simple method for generating gamma variables".
double gamma_draw(Generator& generator, double shape) {
  if (shape == 0 || std::isinf(shape) || std::isnan(shape)) return shape;
  if (shape < 0) fail("gamma: the concentration must not be negative, but is {}", shape);
  const double boost = shape < 1 ? std::pow(1 - unit_draw(generator), 1 / shape) : 1;
  const double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3, c = 1 / std::sqrt(9 * d);
  while (true) {
    const double x = *generator.normal({1}, 0, 1, DType::Float64)->storage->memory.data<double>();
    const double root = 1 + c * x;
    if (root <= 0) continue;
    const double v = root * root * root, u = 1 - unit_draw(generator), square = x * x;
    if (u < 1 - 0.0331 * square * square || std::log(u) < 0.5 * square + d * (1 - v + std::log(v)))
      return boost * d * v;
  }
}

/// For large rates: Hormann, "The transformed rejection method for generating Poisson random variables".
double poisson_draw(Generator& generator, double rate) {
  if (!(rate >= 0 && rate < 0x1p63)) fail("poisson: a rate must lie from 0 to 2**63, but one is {}", rate);
  if (rate == 0) return 0;
  if (rate < 10) {
    const double limit = std::exp(-rate);
    double count = 0, product = 1;
    while ((product *= unit_draw(generator)) > limit) ++count;
    return count;
  }
  const double b = 0.931 + 2.53 * std::sqrt(rate), a = -0.059 + 0.02483 * b;
  const double alpha = 1.1239 + 1.1328 / (b - 3.4), squeeze = 0.9277 - 3.6224 / (b - 2);
  while (true) {
    const double u = unit_draw(generator) - 0.5, v = unit_draw(generator), margin = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && v <= squeeze) return k;
    if (k < 0 || (margin < 0.013 && v > margin)) continue;
    if (std::log(v * alpha / (a / (margin * margin) + b)) <= k * std::log(rate) - rate - std::lgamma(k + 1))
      return k;
  }
}

/// For large means: Hormann, "The generation of binomial random variates".
double binomial_draw(Generator& generator, double count, double p) {
  if (std::isnan(p) || std::isnan(count)) return NAN;
  if (count <= 0 || p <= 0) return 0;
  if (p >= 1) return count;
  if (count > 0x1p53) fail("binomial: a count must be at most 2**53, but one is {}", count);
  if (p > 0.5) return count - binomial_draw(generator, count, 1 - p);
  if (count * p < 10) {
    double successes = 0, trials = 0;
    while ((trials += std::ceil(std::log(unit_draw(generator)) / std::log1p(-p))) <= count) ++successes;
    return successes;
  }
  const double spread = std::sqrt(count * p * (1 - p)), b = 1.15 + 2.53 * spread;
  const double a = -0.0873 + 0.0248 * b + 0.01 * p, alpha = (2.83 + 5.1 / b) * spread;
  const auto log_mass = [&](double k) {
    return k * std::log(p / (1 - p)) - std::lgamma(k + 1) - std::lgamma(count - k + 1);
  };
  while (true) {
    const double u = unit_draw(generator) - 0.5, v = unit_draw(generator), margin = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / margin + b) * u + count * p + 0.5);
    if (k < 0 || k > count) continue;
    if (margin >= 0.07 && v <= 0.92 - 4.2 / b) return k;
    const double height = log_mass(k) - log_mass(std::floor((count + 1) * p));
    if (std::log(v * alpha / (a / (margin * margin) + b)) <= height) return k;
  }
}

template <class Draw>
Tensor draw_for_each(const Tensor& parameter, const Draw& draw) {
  const std::vector<double> values = parameter.values();
  Tensor result = make_empty(parameter.sizes(), DType::Float64);
  for (size_t index = 0; index < values.size(); ++index)
    result->storage->memory.data<double>()[index] = draw(values[index], index);
  return result;
}

}  // namespace

Tensor draw_gamma(Generator& generator, const Tensor& concentration) {
  return draw_for_each(concentration, [&](double shape, size_t) { return gamma_draw(generator, shape); });
}

Tensor draw_poisson(Generator& generator, const Tensor& rate) {
  return draw_for_each(rate, [&](double mean, size_t) { return poisson_draw(generator, mean); });
}

Tensor draw_binomial(Generator& generator, const Tensor& count, const Tensor& probability) {
  const std::vector<double> chances = probability.values();
  ensure(std::ssize(chances) == count.numel(), "each count has a probability");
  return draw_for_each(
      count, [&](double trials, size_t index) { return binomial_draw(generator, trials, chances[index]); });
}

}  // namespace rushlight
