// Special functions of float64 Values, and what makes operators of them. Float32 is computed in float64 too,
// so that one formula serves both.
#pragma once

#include <functional>
#include <numbers>
#include <vector>

#include "ops/common.h"

namespace rushlight {

inline constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

inline Value as_double(Value x) { return cast(x, DType::Float64); }

/// Applies `kFormula` in float64, and rounds once. Integers become the default float.
template <Value (*kFormula)(Value)>
Value in_double(Value input) {
  const Value x = to_floating(input);
  return cast(kFormula(as_double(x)), x.dtype());
}

/// The same for two operands, which are broadcast first.
template <Value (*kFormula)(Value, Value)>
Value pair_in_double(Value a, Value b) {
  const DType common = result_type({a, b}), dtype = is_floating(common) ? common : default_float();
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  const auto prepared = [&](Value x) { return broadcast_to(as_double(operand(x, dtype)), shape); };
  return cast(kFormula(prepared(a), prepared(b)), dtype);
}

/// `kFormula` as a named call whose derivative is `kSlope`, not that of the approximation.
template <Value (*kFormula)(Value), Value (*kSlope)(Value x, Value result)>
Value with_slope(Value x) {
  static constexpr Function kFunction{
      "special_function", [](const Values& inputs, const Ints&) -> Values { return {kFormula(inputs[0])}; },
      [](const Backward& backward) -> Values {
        return {backward.gradients[0] * kSlope(backward.inputs[0], backward.outputs[0])};
      }};
  return call(kFunction, {x})[0];
}

/// A smooth function on [-1, 1] as a sum of Chebyshev polynomials. It is fitted to a slow reference at first
/// use, so the source holds no tables.
class Chebyshev {
 public:
  Chebyshev(int terms, const std::function<long double(long double)>& reference);
  Value operator()(Value t) const;

 private:
  std::vector<double> coefficients_;
};

/// exp(x * x) * erfc(x), for x >= 0.
Value scaled_tail(Value x);
Value log_gamma(Value x);
Value digamma(Value x);

}  // namespace rushlight
