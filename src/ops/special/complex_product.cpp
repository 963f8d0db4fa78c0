// The one complex operator with a definition of its own, since rotary embeddings call it in every layer.
#include "ops/common.h"

namespace rushlight {
namespace {

Value complex_product(Value a, Value b) {
  const auto part = [](Value pairs, int64_t which) {
    if (pairs.size(-1) != 2) fail("the last dimension must hold two parts, in shape {}", pairs.shape());
    return slice(pairs, pairs.rank() - 1, which, 1);
  };
  const Value real = part(a, 0) * part(b, 0) - part(a, 1) * part(b, 1);
  return concat({real, part(a, 0) * part(b, 1) + part(a, 1) * part(b, 0)}, real.rank() - 1);
}
RUSHLIGHT_OP("complex_product", complex_product, "input: Tensor, other: Tensor", 0,
             "The product of complex numbers that are pairs along the last dimension.");

}  // namespace
}  // namespace rushlight
