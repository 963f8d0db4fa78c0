// Checks on batches of matrices, and their parts.
#include "graph/graph.h"
#include "ops/linalg/factorizations.h"

namespace rushlight {

Value routine_result(Value matrices, const Shape& sizes, std::optional<DType> dtype) {
  Shape shape = batch_of(matrices);
  shape.append(sizes);
  return unknown(dtype.value_or(matrices.dtype()), shape);
}

void require_matrices(Value x, const char* name) {
  if (x.rank() < 2) fail("{} must be a matrix or a batch of them, but has shape {}", name, x.shape());
  if (x.dtype() != DType::Float32 && x.dtype() != DType::Float64) {
    fail(ErrorKind::NotImplemented, "{} is {}, but must be float32 or float64; convert it with .float()",
         name, x.dtype());
  }
}

void require_square(Value x, const char* name) {
  require_matrices(x, name);
  if (x.size(-2) != x.size(-1)) fail("{} must hold square matrices, but has shape {}", name, x.shape());
}

Value batched_with(Value x, Value other) {
  return with_batch(x, broadcast_shapes(batch_of(x), batch_of(other)));
}

Value band_numbers(Value x) { return iota(x.size(-1)) - unsqueeze(iota(x.size(-2)), 1); }
Value lower_part(Value x, int64_t diagonal) { return where(band_numbers(x) <= diagonal, x, 0); }
Value upper_part(Value x, int64_t diagonal) { return where(band_numbers(x) >= diagonal, x, 0); }
Value identity_like(Value x) { return broadcast_to(cast(equal(band_numbers(x), 0), x.dtype()), x.shape()); }

Value diagonal_of(Value x) {
  const int64_t last = x.rank() - 1;
  const Value places = coordinates(with_size(sizes_of(x, 0, last), last - 1, shorter_side(x)), last - 1);
  Dims map = dim_range(0, last - 1);
  map.append(Dims{by_index(0), by_index(0)});
  return gather(x, {places}, map);
}

Value first_rows(Value x, Size count) { return slice(x, x.rank() - 2, 0, count); }
Value first_columns(Value x, Size count) { return slice(x, x.rank() - 1, 0, count); }

Value reorder_rows(Value x, Value order, bool reverse) {
  const Value rows = broadcast_to(as_column(order), x.shape());
  Dims map = dim_range(0, x.rank());
  map[x.rank() - 2] = by_index(0);
  return reverse ? scatter(zeros_like(x), {rows}, map, x, true) : gather(x, {rows}, map);
}

}  // namespace rushlight
