// Dropout, drawn inside the kernel that uses it.
#include "ops/dropout.h"

namespace rushlight {
namespace {

Value word(uint32_t bits) { return constant(bits, DType::Int32); }

/// Each of the last `shared` dimensions uses one draw throughout.
Value dropout(Value input, Value p, Value seed, int64_t shared) {
  require_floating(input, "input", ErrorKind::Runtime);
  if (shared < 0 || shared > input.rank())
    fail("input {} does not have {} dimensions", input.shape(), shared);
  Shape shape = sizes_of(input, 0, input.rank() - shared);
  shape.resize(input.rank(), 1);
  const Value x = widen(input);
  return cast(x * dropout_factors(shape, p, seed, x.dtype()), input.dtype());
}
RUSHLIGHT_OP("_dropout", dropout, "input: Tensor, p: Number, seed: Number, shared: int = 0", kKeepsLayout,
             "Zeroes elements with probability p, and scales the others by 1 / (1 - p).");

}  // namespace

std::pair<Value, Value> philox(Value first, Value second, Value key) {
  constexpr int kRounds = 10;
  const Value multiplier = word(0xD256D193), key_step = word(0x9E3779B9);
  for (int round = 0; round < kRounds; ++round) {
    const Value mixed = binary(ScalarOp::MulHigh, first, multiplier) ^ key ^ second;
    second = first * multiplier;
    first = mixed;
    key = key + key_step;
  }
  return {first, second};
}

Value dropout_factors(const Shape& shape, Value p, Value seed, DType dtype) {
  // The counter is the column and the row, which needs no 64-bit arithmetic for each element.
  const int64_t last = std::max<int64_t>(std::ssize(shape) - 1, 0);
  const Value column = flat_position(shape, dim_range(last, std::ssize(shape)), DType::Int32);
  const Value row = flat_position(shape, dim_range(0, last), DType::Int32);
  const Value seed_high = cast(binary(ScalarOp::ShiftRight, seed, 32), DType::Int32);
  const Value draw = philox(column, row + seed_high, cast(seed, DType::Int32)).first;

  constexpr int kLevels = 1 << 30;
  const Value rate = cast(p, DType::Float64);
  return where((draw & (kLevels - 1)) < cast(rate * kLevels, DType::Int32), 0, cast(1 / (1 - rate), dtype));
}

}  // namespace rushlight
