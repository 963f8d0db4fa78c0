// Algorithms that take a step for each bit of a length, written out as that many operations.
#pragma once

#include "ops/indexing.h"

namespace rushlight {

/// A number of bits that holds `length`. It is guarded, and goes up in threes so that few plans serve all
/// sizes.
inline int bits_for(Size length) {
  int bits =
      is_unbacked(length) ? 33 : 3;  // A size that depends on data may be far greater in the next call.
  while (bits < 60 && length.hint() >= int64_t{1} << bits) bits += 3;
  ensure(static_cast<bool>(length < int64_t{1} << bits), "a length has under 60 bits");
  return bits;
}

/// Combines each element with all before it along `dim`, back to position `first`, which broadcasts to `x`.
template <class Combine>
Value scan_by_doubling(Value x, int64_t dim, Value first, Combine combine) {
  const int bits = bits_for(x.size(dim));
  for (int bit = 0; bit < bits; ++bit) {
    const Value earlier = iota(x.size(dim)) - (int64_t{1} << bit);
    x = where(along(earlier, dim, x.rank()) >= first, combine(take_slices(x, dim, maximum(earlier, 0)), x),
              x);
  }
  return x;
}

/// For each element of `keys`, the position along `dim` at which its run of equal elements starts.
inline Value run_starts(Value keys, int64_t dim) {
  const Value before = take_slices(keys, dim, maximum(iota(keys.size(dim)) - 1, 0));
  return scan(ScalarOp::Max, where(equal(keys, before), 0, coordinates(keys.shape(), dim)), dim);
}

}  // namespace rushlight
