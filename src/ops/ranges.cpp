// Evenly spaced values. The creation functions work out the count and the dtype.
#include "ops/common.h"

namespace rushlight {
namespace {

Value positions(Size count) {
  if (count < 0) fail("the number of values must not be negative, but is {}", count);
  return iota(count);
}

Value arange(Size count, Value start, Value step, DType dtype) {
  const DType exact = is_floating(dtype) ? DType::Float64 : DType::Int64;
  return cast(cast(start, exact) + cast(positions(count), exact) * cast(step, exact), dtype);
}
RUSHLIGHT_OP("_arange", arange, "count: Size, start: Number, step: Number, dtype: dtype", 0,
             "start, start + step, and so on.");

Value linspace(Value start, Value end, Size steps, DType dtype) {
  const auto exact = [](Value x) { return cast(x, DType::Float64); };
  const DType spacing = is_floating(dtype) ? compute_type(dtype) : DType::Float64;
  const Value first = cast(cast(start, dtype), spacing), last = cast(cast(end, dtype), spacing);
  const Value step = exact((last - first) / number(max(steps - 1, 1))), index = exact(positions(steps));
  // Counting from the nearer end makes both ends exact.
  const Value from_start = index < number(max(floor_div(steps, 2), 1));
  return cast(
      where(from_start, exact(first) + step * index, exact(last) - step * (number(steps - 1) - index)),
      dtype);
}
RUSHLIGHT_OP("_linspace", linspace, "start: Number, end: Number, steps: Size, dtype: dtype", 0,
             "Evenly spaced values from start to end, both included.");

}  // namespace
}  // namespace rushlight
