// Questions about concrete sizes and strides. Dimensions of size 1 never matter.
#pragma once

#include <optional>

#include "tensor/tensor_impl.h"

namespace rushlight {

/// Refuses negative sizes, too many of them, and a product that overflows.
int64_t checked_numel(IntSpan sizes);
/// `order` lists dimensions from outermost to innermost; empty is row-major.
Ints dense_strides_of(IntSpan sizes, const Ints& order = {});
bool is_dense_in(const Geometry& geometry, const Ints& order = {});
/// The dimensions by falling stride; empty if that is row-major.
Ints order_of(const Geometry& geometry);
/// How many elements lie from the first that it names to the last.
int64_t span_of(const Geometry& geometry);
/// Whether a zero stride makes it name an element twice.
bool is_stretched(const Geometry& geometry);
/// False only if it surely names no element twice.
bool may_overlap(const Geometry& geometry);
/// The strides that show the same elements in the shape `sizes`, if there are any.
std::optional<Ints> reshaped_strides(const Geometry& geometry, IntSpan sizes);

/// Calls `visit` with each element's position in the storage, in row-major order.
template <class Visit>
void for_each_position(const Geometry& geometry, const Visit& visit) {
  const size_t rank = geometry.sizes.size();
  if (std::find(geometry.sizes.begin(), geometry.sizes.end(), 0) != geometry.sizes.end()) return;
  Ints index(rank, 0);
  for (int64_t position = geometry.offset;;) {
    visit(position);
    size_t dim = rank;
    for (; dim > 0 && ++index[dim - 1] == geometry.sizes[dim - 1]; --dim) {
      position -= (geometry.sizes[dim - 1] - 1) * geometry.strides[dim - 1];
      index[dim - 1] = 0;
    }
    if (dim == 0) return;
    position += geometry.strides[dim - 1];
  }
}

}  // namespace rushlight
