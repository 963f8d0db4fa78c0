// Random tensors from a key, for devices on which a serial generator would be slow.
#include <numbers>

#include "ops/dropout.h"

namespace rushlight {
namespace {

/// 64 random bits for each element. `stream` tells apart several draws from one key.
Value random_bits(const Shape& size, Value key, int stream) {
  for (const Size extent : size) {
    if (extent < 0) fail("sizes must not be negative, but the shape is {}", size);
  }
  const auto half = [](Value x, int shift) {
    return cast(binary(ScalarOp::ShiftRight, x, shift), DType::Int32);
  };
  const Value place = broadcast_to(flat_position(size, dim_range(0, std::ssize(size)), DType::Int64), size);
  const Value seed = cast(key, DType::Int64);
  const auto [low, high] = philox(half(place, 0), half(place, 32) + half(seed, 32), half(seed, 0) + stream);
  return binary(ScalarOp::ShiftLeft, cast(high, DType::Int64), 32) |
         (cast(low, DType::Int64) & constant(0xFFFFFFFF, DType::Int64));
}

/// From [0, 1), in the type that arithmetic on `dtype` is done in.
Value unit_draws(const Shape& size, Value key, DType dtype, int stream = 0) {
  const int digits = dtype == DType::Float64 ? 53 : 24;
  const Value whole = random_bits(size, key, stream) & constant((uint64_t{1} << digits) - 1, DType::Int64);
  return cast(whole, compute_type(dtype)) * std::ldexp(1.0, -digits);
}

Value uniform_draws(const Shape& size, Value key, DType dtype, Value low, Value high) {
  const Value from = cast(low, compute_type(dtype)), to = cast(high, compute_type(dtype));
  const Value drawn = cast(unit_draws(size, key, dtype) * (to - from) + from, dtype);
  return where(equal(drawn, cast(to, dtype)), cast(from, dtype),
               drawn);  // Rounding must not reach the open end.
}
RUSHLIGHT_OP("_uniform_draws", uniform_draws,
             "size: Sizes, key: Number, dtype: dtype, low: Number, high: Number", 0,
             "Uniform numbers from low up to high.");

Value normal_draws(const Shape& size, Value key, DType dtype, Value mean, Value deviation) {
  const DType real = compute_type(dtype);
  const Value radius = sqrt(-2 * log1p(-unit_draws(size, key, dtype)));
  const Value standard = radius * cos(unit_draws(size, key, dtype, 1) * (2 * std::numbers::pi));
  return cast(standard * cast(deviation, real) + cast(mean, real), dtype);
}
RUSHLIGHT_OP("_normal_draws", normal_draws,
             "size: Sizes, key: Number, dtype: dtype, mean: Number, std: Number", 0,
             "Normal numbers, by the Box-Muller transform.");

Value exponential_draws(const Shape& size, Value key, DType dtype, Value rate) {
  // Callers divide by these, so none may be zero.
  const Value least = cast(dtype == DType::Float64 ? 0x1p-54 : 0x1p-24, compute_type(dtype));
  return cast(maximum(-log1p(-unit_draws(size, key, dtype)), least) / cast(rate, compute_type(dtype)), dtype);
}
RUSHLIGHT_OP("_exponential_draws", exponential_draws, "size: Sizes, key: Number, dtype: dtype, rate: Number",
             0, "Exponential numbers with this rate.");

Value integer_draws(const Shape& size, Value key, DType dtype, Value low, Value high) {
  const Value bits = random_bits(size, key, 0), from = cast(low, DType::Int64),
              range = cast(high, DType::Int64) - from;
  const Value narrow = binary(ScalarOp::Rem, bits & constant(INT64_MAX, DType::Int64), range);
  // A range of 2^63 or more wraps. It then holds over half of all patterns, and the rest fold into it.
  const Value wide = where((bits < 0) & (bits >= range), bits - range, bits);
  return cast(where(range > 0, narrow, wide) + from, dtype);
}
RUSHLIGHT_OP("_integer_draws", integer_draws,
             "size: Sizes, key: Number, dtype: dtype, low: Number, high: Number", 0,
             "Whole numbers from low up to high.");

}  // namespace
}  // namespace rushlight
