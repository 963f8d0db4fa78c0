// Gathers and scatters. Ours have an index for each element. StableHLO's move whole slices, which is much
// faster, so the dimensions along which no index changes become those of a slice.
#include "backends/xla/lowering.h"
#include "base/permutation.h"

namespace rushlight::xla {
namespace {

struct Slices {
  Ssa corners;        // Its last dimension has a coordinate for each of `indexed_dims`.
  Dims indexed_dims;  // Of the tensor that is indexed.
  Dims inner_dims;    // Of the indices' shape: those within a slice.
  Ints sizes;         // Of a slice.

  std::string numbers_text(const char* inner, const char* indexed, const char* map) const {
    return fmt::format("<{} = {}, {} = {}, {} = {}, index_vector_dim = {}>", inner, list_text(inner_dims),
                       indexed, list_text(indexed_dims), map, list_text(indexed_dims), corners.rank() - 1);
  }
};

Slices slices_of(Writer& writer, const Indexing& indexing) {
  const auto& [indices, map, uniform_dims] = indexing;
  const Shape& domain = indices[0].shape;
  Slices slices;
  Shape thinned = domain;
  for (const int64_t dim : row_major(map.size())) {
    const int64_t from = map[dim];
    const bool is_inner = from >= 0 && (uniform_dims >> from & 1) != 0 && domain[from].is_constant() &&
                          std::ranges::count(map, from) == 1 &&
                          (slices.inner_dims.empty() || from > slices.inner_dims.back());
    is_inner ? slices.inner_dims.push_back(from) : slices.indexed_dims.push_back(dim);
    slices.sizes.push_back(is_inner ? domain[from].hint() : 1);
    if (is_inner) thinned[from] = 1;
  }
  Shape outer;
  for (const int64_t dim : row_major(domain.size())) {
    if (std::ranges::count(slices.inner_dims, dim) == 0) outer.push_back(domain[dim]);
  }
  outer.push_back(1);
  Ssas coordinates;
  for (const int64_t dim : slices.indexed_dims) {
    const Ssa coordinate = map[dim] >= 0
                               ? writer.iota(thinned, map[dim])
                               : writer.slice(indices[by_index(map[dim])], Shape(domain.size(), 0), thinned);
    coordinates.push_back(writer.reshape(coordinate, outer));
  }
  outer.back() = std::ssize(coordinates);
  slices.corners = writer.concatenate(coordinates, std::ssize(outer) - 1, outer);
  return slices;
}

}  // namespace

Ssa gathered(Writer& writer, const Ssa& x, const Indexing& indexing) {
  const Shape& shape = indexing.indices[0].shape;
  // No index into an empty tensor passes its check.
  if (is_empty(x.shape)) return writer.full(shape, 0, x.dtype);
  if (x.rank() == 0) return writer.broadcast(x, shape, {});
  const Slices slices = slices_of(writer, indexing);
  return writer.op("gather", {x, slices.corners}, x.dtype, shape,
                   "dimension_numbers = #stablehlo.gather" +
                       slices.numbers_text("offset_dims", "collapsed_slice_dims", "start_index_map") +
                       ", slice_sizes = " + array_text(slices.sizes));
}

Ssa scattered(Writer& writer, const Ssa& base, const Indexing& indexing, const Ssa& values, bool adds,
              const Ssa& permission) {
  if (is_empty(values.shape)) return base;
  const Slices slices = slices_of(writer, indexing);
  // What lies out of range is dropped.
  const Ssa corners = permission ? writer.select(permission, slices.corners, writer.like(slices.corners, -1))
                                 : slices.corners;
  Writer::Region update = combiner(writer, ScalarOp::Add, base.dtype);
  if (!adds) update.body = [](const Ssas& pair) { return Ssas{pair[1]}; };
  return writer.op_with_regions(
      "scatter", {base, corners, values}, {base},
      "scatter_dimension_numbers = #stablehlo.scatter" +
          slices.numbers_text("update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims"),
      {update})[0];
}

Ssa take(Writer& writer, const Ssa& x, int64_t dim, const Ssa& positions) {
  Shape shape = ShapeSpan(x.shape).first(dim);
  shape.append(positions.shape);
  shape.append(ShapeSpan(x.shape).subspan(dim + 1));
  const Dims all = row_major(shape.size()), own = IntSpan(all).subspan(dim, positions.rank());
  Indexing indexing{{writer.broadcast(positions, shape, own)}, IntSpan(all).first(dim), ~uint64_t{0}};
  indexing.map.push_back(by_index(0));
  indexing.map.append(IntSpan(all).subspan(dim + positions.rank()));
  return gathered(writer, x, indexing);
}

Ssa positions_of(Writer& writer, const Shape& shape, ShapeSpan strides, Size offset) {
  const auto everywhere = [&](Size size) { return writer.broadcast(writer.integer(size), shape, {}); };
  Ssa positions = everywhere(offset);
  for (const int64_t dim : row_major(shape.size())) {
    const Ssa steps = writer.apply("multiply", {writer.iota(shape, dim), everywhere(strides[dim])});
    positions = writer.apply("add", {positions, steps});
  }
  return positions;
}

}  // namespace rushlight::xla
