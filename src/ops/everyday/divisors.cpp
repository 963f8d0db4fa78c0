// Common divisors and multiples of integers.
#include "ops/common.h"

namespace rushlight {
namespace {

Value common_divisor(Value input, Value other) {
  const DType dtype = result_type({input, other});
  if (!is_integer(dtype))
    fail(ErrorKind::NotImplemented, "needs integers, but got {} and {}", input.dtype(), other.dtype());
  Value a = cast(input, dtype), b = cast(other, dtype);
  // Euclid's algorithm is slowest on Fibonacci numbers, which take 1.44 steps for each bit.
  for (int64_t step = 0; step < 12 * static_cast<int64_t>(item_size(dtype)) + 2; step += 2) {
    a = where(equal(b, 0), a, binary(ScalarOp::Rem, a, b));
    b = where(equal(a, 0), b, binary(ScalarOp::Rem, b, a));
  }
  return abs(a + b);
}
RUSHLIGHT_OP("gcd", common_divisor, "input: Tensor, other: Tensor", kPointwise,
             "The greatest common divisor.");

Value common_multiple(Value input, Value other) {
  const Value divisor = common_divisor(input, other);
  return abs(binary(ScalarOp::Div, cast(input, divisor.dtype()), divisor) * cast(other, divisor.dtype()));
}
RUSHLIGHT_OP("lcm", common_multiple, "input: Tensor, other: Tensor", kPointwise,
             "The least common multiple.");

}  // namespace
}  // namespace rushlight
