// Elementary expressions that take their limit where the formula breaks down.
#include "ops/special/special.h"

namespace rushlight {
namespace {

Value sinc_of(Value x) {
  // Near zero the series also keeps the derivatives exact.
  const Value is_small = abs(x) < 1e-3, angle = std::numbers::pi * where(is_small, 1, x);
  const Value small = std::numbers::pi * where(is_small, x, 0), square = small * small;
  return where(is_small, 1 - square / 6 * (1 - square / 20), sin(angle) / angle);
}
RUSHLIGHT_OP("sinc", in_double<sinc_of>, "input: Tensor", kPointwise,
             "sin(pi * input) / (pi * input), and 1 at zero.");

Value entropy_of(Value x) { return where(x < 0, -kInfinity, where(equal(x, 0), 0, -x * log(x))); }
Value entropy_slope(Value x, Value) { return -(1 + log(x)); }
constexpr auto kEntropy = with_slope<entropy_of, entropy_slope>;
RUSHLIGHT_OP("special_entr", in_double<kEntropy>, "input: Tensor", kKeepsLayout,
             "-input * log(input), and 0 at zero.");

Value xlog1py(Value x, Value y) {
  return x * log1p(where(equal(x, 0) & ((y <= -1) | equal(y, kInfinity)), 0, y));
}
RUSHLIGHT_OP("special_xlog1py", pair_in_double<xlog1py>, "input: Operand, other: Operand", kKeepsLayout,
             "input * log1p(other), and 0 where input is 0.");

Value logit_of(Value p) { return log(p / (1 - p)); }
Value logit_slope(Value p, Value) { return where((p >= 0) & (p <= 1), 1 / (p * (1 - p)), kNotANumber); }

Value logit(Value input, Value eps) {
  const Value x = to_floating(input);
  Value p = widen(x);
  if (eps) {
    const Value low = cast(eps, p.dtype()), high = 1 - low;
    p = where(eps < 0, p, where(p < low, low, where(p > high, high, p)));
  }
  return cast(with_slope<logit_of, logit_slope>(p), x.dtype());
}
RUSHLIGHT_OP("logit", logit, "input: Tensor, eps: Number? = None", kPointwise,
             "log(input / (1 - input)), after clamping input to [eps, 1 - eps].");

}  // namespace
}  // namespace rushlight
