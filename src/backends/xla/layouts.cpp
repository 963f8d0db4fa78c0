// Tensors that lie in flat memory by strides, which StableHLO does not have.
#include <optional>

#include "backends/xla/lowering.h"
#include "base/permutation.h"

namespace rushlight::xla {
namespace {

/// Strides of which each divides the last, so that the tensor is a corner of the memory in another shape.
struct Nesting {
  Dims dims;  // Those along which the position changes, outermost first.
  Shape whole, corner;
};

std::optional<Nesting> nesting_of(ShapeSpan shape, ShapeSpan strides) {
  if (!is_static(shape) || !is_static(strides)) return std::nullopt;
  Nesting nesting;
  for (const int64_t dim : row_major(shape.size())) {
    if (shape[dim].hint() > 1 && strides[dim].hint() != 0) nesting.dims.push_back(dim);
  }
  std::ranges::stable_sort(nesting.dims, std::greater(), [&](int64_t dim) { return strides[dim].hint(); });
  int64_t outer = 0;
  for (const int64_t dim : nesting.dims) {
    const int64_t size = shape[dim].hint(), stride = strides[dim].hint();
    if (stride < 0 || (outer != 0 && (outer % stride != 0 || outer / stride < size))) return std::nullopt;
    nesting.whole.push_back(outer == 0 ? size : outer / stride);
    nesting.corner.push_back(size);
    outer = stride;
  }
  if (outer > 1) {
    nesting.whole.push_back(outer);
    nesting.corner.push_back(1);
  }
  return nesting;
}

/// `memory` ends with the tensor's last element, and is padded to whole rows.
Ssa in_rows(Writer& writer, const Ssa& memory, const Nesting& nesting) {
  const Shape padded{product(nesting.whole)};
  if (identical(memory.shape, padded)) return writer.reshape(memory, nesting.whole);
  return writer.reshape(writer.update(writer.full(padded, 0, memory.dtype), memory, {0}), nesting.whole);
}

}  // namespace

Size span_in(ShapeSpan shape, ShapeSpan strides) {
  Size span = 1;
  for (size_t dim = 0; dim < shape.size(); ++dim) span = span + (shape[dim] - 1) * strides[dim];
  return resolve(span);
}

Ssa read_strided(Writer& writer, const Ssa& memory, const Shape& shape, ShapeSpan strides, Size offset) {
  const std::optional<Nesting> nesting = nesting_of(shape, strides);
  if (!nesting) return take(writer, memory, 0, positions_of(writer, shape, strides, offset));
  const Ssa rows = in_rows(writer, writer.slice(memory, {offset}, {span_in(shape, strides)}), *nesting);
  const Ssa elements = writer.slice(rows, Shape(rows.rank(), 0), nesting->corner);
  Dims rising = nesting->dims, order = row_major(rising.size());
  std::ranges::sort(rising);
  std::ranges::sort(order, {}, [&](int64_t place) { return nesting->dims[place]; });
  const Ssa distinct = writer.transpose(writer.reshape(elements, permuted(shape, nesting->dims)), order);
  return identical(product(distinct.shape), product(shape)) ? writer.reshape(distinct, shape)
                                                            : writer.broadcast(distinct, shape, rising);
}

Ssa write_strided(Writer& writer, const Ssa& memory, const Ssa& value, ShapeSpan strides) {
  const std::optional<Nesting> nesting = nesting_of(value.shape, strides);
  if (!nesting)
    return scattered(writer, memory, {{positions_of(writer, value.shape, strides)}, {by_index(0)}}, value,
                     false);
  Dims order = nesting->dims;
  for (const int64_t dim : row_major(value.rank())) {
    if (value.shape[dim].is_constant(1)) order.push_back(dim);
  }
  if (std::ranges::is_sorted(nesting->dims)) std::ranges::sort(order);
  const Ssa elements = writer.transpose(value, order);
  if (identical(product(value.shape), memory.shape[0])) return writer.flatten(elements);
  const Ssa rows = writer.update(in_rows(writer, memory, *nesting), writer.reshape(elements, nesting->corner),
                                 Shape(nesting->whole.size(), 0));
  return writer.slice(writer.flatten(rows), {0}, memory.shape);
}

}  // namespace rushlight::xla
