#include "tensor/geometry.h"

#include "graph/value.h"
#include "symbolic/size_env.h"

namespace rushlight {
namespace {

bool is_empty(IntSpan sizes) { return std::find(sizes.begin(), sizes.end(), 0) != sizes.end(); }

Ints by_falling_stride(const Geometry& geometry) {
  Ints order;
  for (size_t dim = 0; dim < geometry.sizes.size(); ++dim) {
    // Of two dimensions with one stride, the longer lies further out.
    const auto key = [&](size_t which) { return std::pair(geometry.strides[which], geometry.sizes[which]); };
    const int64_t* place = order.end();
    while (place != order.begin() && key(place[-1]) < key(dim)) --place;
    order.insert(place, static_cast<int64_t>(dim));
  }
  return order;
}

}  // namespace

int64_t checked_numel(IntSpan sizes) {
  if (sizes.size() > kMaxRank)
    fail("a tensor may have at most {} dimensions, not {}", kMaxRank, sizes.size());
  // Strides skip zeros, so the product must fit without them too.
  int64_t product = 1;
  for (const int64_t size : sizes) {
    if (size < 0) fail("sizes must not be negative, but the shape is {}", Ints(sizes));
    if (__builtin_mul_overflow(product, std::max<int64_t>(size, 1), &product) ||
        product > (int64_t{1} << 59)) {
      fail("the number of bytes in a tensor of shape {} overflows int64; use smaller sizes", Ints(sizes));
    }
  }
  return is_empty(sizes) ? 0 : product;
}

Ints dense_strides_of(IntSpan sizes, const Ints& order) {
  Ints strides = sizes;
  int64_t step = 1;
  for (size_t index = sizes.size(); index-- > 0;) {
    const size_t dim = order.empty() ? index : order[index];
    strides[dim] = step;
    step *= std::max<int64_t>(sizes[dim], 1);
  }
  return strides;
}

bool is_dense_in(const Geometry& geometry, const Ints& order) {
  int64_t step = 1;
  for (size_t index = geometry.sizes.size(); index-- > 0;) {
    const size_t dim = order.empty() ? index : order[index];
    if (geometry.sizes[dim] != 1 && geometry.strides[dim] != step) return is_empty(geometry.sizes);
    step *= geometry.sizes[dim];
  }
  return true;
}

Ints order_of(const Geometry& geometry) {
  if (is_stretched(geometry)) return {};
  const Ints order = by_falling_stride(geometry);
  return is_dense_in({geometry.sizes, dense_strides_of(geometry.sizes, order)}) ? Ints() : order;
}

int64_t span_of(const Geometry& geometry) {
  if (is_empty(geometry.sizes)) return 0;
  int64_t span = 1;
  for (size_t dim = 0; dim < geometry.sizes.size(); ++dim) {
    span = checked_add(span, checked_multiply(geometry.sizes[dim] - 1, geometry.strides[dim]));
  }
  return span;
}

bool is_stretched(const Geometry& geometry) {
  for (size_t dim = 0; dim < geometry.sizes.size(); ++dim) {
    if (geometry.sizes[dim] > 1 && geometry.strides[dim] == 0) return !is_empty(geometry.sizes);
  }
  return false;
}

bool may_overlap(const Geometry& geometry) {
  const Ints order = by_falling_stride(geometry);
  int64_t reach = 0;
  for (size_t index = order.size(); index-- > 0;) {
    const int64_t size = geometry.sizes[order[index]], stride = geometry.strides[order[index]];
    if (size <= 1) continue;
    if (stride <= reach) return !is_empty(geometry.sizes);
    reach += (size - 1) * stride;
  }
  return false;
}

std::optional<Ints> reshaped_strides(const Geometry& geometry, IntSpan sizes) {
  if (is_dense_in(geometry)) return dense_strides_of(sizes);
  Ints strides = sizes;
  // From the innermost out, each new dimension is cut from the run of old ones that lie together.
  size_t old_dim = geometry.sizes.size();
  int64_t run = 1, step = 1;
  for (size_t dim = sizes.size(); dim-- > 0;) {
    while (run % sizes[dim] != 0) {
      const int64_t size = geometry.sizes[--old_dim];
      if (size == 1) continue;
      if (run == 1) step = geometry.strides[old_dim];
      if (geometry.strides[old_dim] != step * run) return std::nullopt;
      run *= size;
    }
    strides[dim] = step;
    step *= sizes[dim];
    run /= sizes[dim];
  }
  return strides;
}

}  // namespace rushlight
