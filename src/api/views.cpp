// The functions that give views. They check their arguments and reduce them to a ViewStep.
#include "api/views.h"

#include "api/reinterpret.h"
#include "base/permutation.h"
#include "tensor/geometry.h"
#include "tensor/recorder.h"
#include "tensor/view_geometry.h"

namespace rushlight {
namespace {

using Kind = ViewStep::Kind;

const Tensor& self(const Bound& arguments) { return arguments[0]->tensor; }
int64_t dim_at(const Bound& arguments, size_t index) {
  return wrap_dim(int_of(*arguments[index]), self(arguments)->rank());
}

/// For what has no meaning on a 0-d tensor.
int64_t real_dim_at(const Bound& arguments, size_t index) {
  if (self(arguments)->rank() == 0) fail(ErrorKind::Index, "the tensor needs at least one dimension");
  return dim_at(arguments, index);
}

Ints distinct_dims(const Argument& argument, int64_t rank) {
  Ints dims;
  for (const int64_t given : ints_of(argument)) {
    const int64_t dim = wrap_dim(given, rank);
    if (std::find(dims.begin(), dims.end(), dim) != dims.end())
      fail("dimension {} is repeated in {}", dim, ints_of(argument));
    dims.push_back(dim);
  }
  return dims;
}

/// Replaces a -1 by the size that makes `count` elements.
Ints inferred_sizes(const Ints& given, int64_t count) {
  Ints sizes = given;
  int64_t* const unknown = std::find(sizes.begin(), sizes.end(), -1);
  if (unknown != sizes.end()) *unknown = 1;
  if (std::any_of(sizes.begin(), sizes.end(), [](int64_t size) { return size < 0; })) {
    fail("shape {} is invalid: one size may be -1, and no other may be negative", given);
  }
  const int64_t known = checked_numel(sizes);
  if (unknown != sizes.end() && known == 0)
    fail("shape {} is ambiguous: with a size of 0, the -1 could be anything", given);
  if (unknown != sizes.end() ? count % known != 0 : count != known)
    fail("shape {} is invalid for an input of {} elements", given, count);
  if (unknown != sizes.end()) *unknown = count / known;
  return sizes;
}

Tensors reshape(const Bound& arguments) {
  return {apply_view(self(arguments),
                     {Kind::Reshape, {}, inferred_sizes(ints_of(*arguments[1]), self(arguments)->numel)})};
}
RUSHLIGHT_NATIVE("reshape", reshape, "input: Tensor, *shape: Sizes", kGeneral,
                 "The same elements in another shape: a view if possible, else a copy.");

Tensors view(const Bound& arguments) {
  const Tensor& x = self(arguments);
  const ViewStep step{Kind::Reshape, {}, inferred_sizes(ints_of(*arguments[1]), x->numel)};
  if (!x->is_contiguous && !reshaped_strides(impl_of(x), step.sizes)) {
    fail("a tensor of shape {} and strides {} cannot be viewed as {}; use reshape(), which copies if it must",
         x->sizes, x->strides, step.sizes);
  }
  return {apply_view(x, step)};
}
RUSHLIGHT_NATIVE("view", view, "input: Tensor, *size: Sizes", kMethod, "The same memory in another shape.");

Tensors view_dtype(const Bound& arguments) {
  return {view_as_dtype(self(arguments), static_cast<DType>(arguments[1]->integer))};
}
RUSHLIGHT_NATIVE("view", view_dtype, "input: Tensor, dtype: dtype", kMethod,
                 "The same bytes as another dtype.");

Tensors flatten(const Bound& arguments) {
  const Tensor& x = self(arguments);
  if (x->rank() == 0) return {unsqueeze(x, 0)};
  const int64_t first = dim_at(arguments, 1), last = dim_at(arguments, 2);
  if (first > last) fail("start_dim {} comes after end_dim {}", first, last);
  if (first == last) return {x};
  return {apply_view(x, {Kind::Regroup,
                         {first, last + 1},
                         {checked_numel(IntSpan(x->sizes).subspan(first, last + 1 - first))}})};
}
RUSHLIGHT_NATIVE("flatten", flatten, "input: Tensor, start_dim: int = 0, end_dim: int = -1", kGeneral,
                 "Merges a run of dimensions.");

Tensors unflatten(const Bound& arguments) {
  const int64_t dim = real_dim_at(arguments, 1);
  const Ints sizes = ints_of(*arguments[2]);
  if (sizes.empty()) fail("sizes must not be empty");
  return {apply_view(self(arguments),
                     {Kind::Regroup, {dim, dim + 1}, inferred_sizes(sizes, self(arguments)->sizes[dim])})};
}
RUSHLIGHT_NATIVE("unflatten", unflatten, "input: Tensor, dim: int, sizes: Sizes", kGeneral,
                 "Splits a dimension into several.");

Tensors permute(const Bound& arguments) {
  const Tensor& x = self(arguments);
  const Ints order = distinct_dims(*arguments[1], x->rank());
  if (order.size() != x->sizes.size())
    fail("{} is not an order of the dimensions of shape {}", ints_of(*arguments[1]), x->sizes);
  return {apply_view(x, {Kind::Permute, order})};
}
RUSHLIGHT_NATIVE("permute", permute, "input: Tensor, *dims: ints", kGeneral, "Reorders the dimensions.");

Tensor swapped(const Tensor& x, int64_t a, int64_t b) {
  Ints order = row_major(x->rank());
  if (a != b) std::swap(order[a], order[b]);
  return apply_view(x, {Kind::Permute, order});
}

Tensors transpose(const Bound& arguments) {
  return {swapped(self(arguments), dim_at(arguments, 1), dim_at(arguments, 2))};
}
RUSHLIGHT_NATIVE("transpose", transpose, "input: Tensor, dim0: int, dim1: int", kGeneral,
                 "Swaps two dimensions.");

Tensors transpose_matrix(const Bound& arguments) {
  const Tensor& x = self(arguments);
  if (x->rank() > 2) fail("expected at most 2 dimensions, but the shape is {}; use transpose()", x->sizes);
  return {swapped(x, 0, x->rank() == 2 ? 1 : 0)};
}
RUSHLIGHT_NATIVE("t", transpose_matrix, "input: Tensor", kGeneral, "Transposes a matrix.");

Tensors movedim(const Bound& arguments) {
  const Tensor& x = self(arguments);
  const Ints from = distinct_dims(*arguments[1], x->rank()), to = distinct_dims(*arguments[2], x->rank());
  if (from.size() != to.size()) fail("source {} and destination {} differ in length", from, to);
  Ints order(x->rank(), -1);
  for (size_t index = 0; index < from.size() && x->rank() > 0; ++index) order[to[index]] = from[index];
  for (const int64_t dim : row_major(x->rank())) {
    if (std::find(from.begin(), from.end(), dim) == from.end())
      *std::find(order.begin(), order.end(), -1) = dim;
  }
  return {apply_view(x, {Kind::Permute, order})};
}
RUSHLIGHT_NATIVE("movedim", movedim, "input: Tensor, source: ints, destination: ints", kGeneral,
                 "Moves dimensions to new places.");

Tensors expand(const Bound& arguments) {
  const Tensor& x = self(arguments);
  const Ints given = ints_of(*arguments[1]);
  if (given.size() < x->sizes.size())
    fail("shape {} cannot be expanded to {}, which has fewer dimensions", x->sizes, given);
  Ints sizes = given;
  for (size_t dim = 0, added = sizes.size() - x->sizes.size(); dim < x->sizes.size(); ++dim) {
    int64_t& size = sizes[added + dim];
    if (size == -1) size = x->sizes[dim];
    if (size != x->sizes[dim] && x->sizes[dim] != 1)
      fail("shape {} cannot be expanded to {}: only a size of 1 can change", x->sizes, given);
  }
  checked_numel(sizes);
  return {apply_view(x, {Kind::Expand, {}, sizes})};
}
RUSHLIGHT_NATIVE("expand", expand, "input: Tensor, *size: Sizes", kMethod,
                 "Repeats dimensions of size 1 without copying.");
RUSHLIGHT_NATIVE("broadcast_to", expand, "input: Tensor, *size: Sizes", kGeneral, "The same as `expand`.");

Tensors squeeze(const Bound& arguments) {
  Tensor x = self(arguments);
  Ints dims = arguments[1]->kind == Argument::Kind::None ? row_major(x->rank())
                                                         : distinct_dims(*arguments[1], x->rank());
  std::sort(dims.begin(), dims.end(), std::greater());
  for (const int64_t dim : dims) {
    if (x->rank() > 0 && x->sizes[dim] == 1) x = apply_view(x, {Kind::Squeeze, {dim}});
  }
  return {same_tensor(x, self(arguments)) ? swapped(x, 0, 0) : x};
}
RUSHLIGHT_NATIVE("squeeze", squeeze, "input: Tensor, *dim: ints? = None", kGeneral,
                 "Removes dimensions of size 1.");

Tensors unsqueeze_at(const Bound& arguments) {
  return {unsqueeze(self(arguments), wrap_dim(int_of(*arguments[1]), self(arguments)->rank() + 1))};
}
RUSHLIGHT_NATIVE("unsqueeze", unsqueeze_at, "input: Tensor, dim: int", kGeneral,
                 "Adds a dimension of size 1.");

Tensors narrow(const Bound& arguments) {
  const int64_t dim = real_dim_at(arguments, 1), size = self(arguments)->sizes[dim];
  const int64_t given = int_of(*arguments[2]), length = int_of(*arguments[3]);
  if (given < -size || given > size)
    fail(ErrorKind::Index, "start {} is out of range for dimension {} of size {}", given, dim, size);
  const int64_t start = given < 0 ? given + size : given;
  if (length < 0 || length > size - start)
    fail("{} elements from {} do not fit dimension {} of size {}", length, start, dim, size);
  return {apply_view(self(arguments), {Kind::Slice, {dim, 1}, {start, length}})};
}
RUSHLIGHT_NATIVE("narrow", narrow, "input: Tensor, dim: int, start: Size, length: Size", kGeneral,
                 "A run of one dimension.");

Tensors select_at(const Bound& arguments) {
  const int64_t dim = real_dim_at(arguments, 1);
  return {select(self(arguments), dim, int_of(*arguments[2]), dim)};
}
RUSHLIGHT_NATIVE("select", select_at, "input: Tensor, dim: int, index: Size", kGeneral,
                 "One position of a dimension, which goes.");

Ints pieces_of(int64_t size, int64_t piece) {
  Ints lengths;
  for (int64_t left = size; left > 0 || lengths.empty(); left -= piece)
    lengths.push_back(std::min(left, piece));
  return lengths;
}

Tensors split(const Bound& arguments) {
  const int64_t dim = real_dim_at(arguments, 2), size = self(arguments)->sizes[dim];
  Ints lengths = ints_of(*arguments[1]);
  if (arguments[1]->kind == Argument::Kind::Int || arguments[1]->kind == Argument::Kind::Tensor) {
    if (lengths[0] < (size == 0 ? 0 : 1)) fail("the size of a piece must be positive, not {}", lengths[0]);
    lengths = pieces_of(size, lengths[0]);
  }
  int64_t left = size;
  for (const int64_t length : lengths) left = length < 0 || left < 0 ? -1 : left - length;
  if (left != 0)
    fail("the sizes {} must not be negative, and must add up to {}, the size of dimension {}", lengths, size,
         dim);
  return apply_split(self(arguments), dim, lengths);
}
RUSHLIGHT_NATIVE("split", split, "tensor: Tensor, split_size_or_sections: Sizes, dim: int = 0",
                 kGeneral | kReturnsList, "Views of consecutive pieces, of one size or of the sizes listed.");
RUSHLIGHT_NATIVE("split", split, "tensor: Tensor, split_size: Sizes, dim: int = 0", kGeneral | kReturnsList,
                 "");

Tensors chunk(const Bound& arguments) {
  const int64_t dim = real_dim_at(arguments, 2), size = self(arguments)->sizes[dim],
                count = int_of(*arguments[1]);
  if (count < 1 || (size == 0 && count > INT32_MAX / 256))
    fail("{} is not a possible number of chunks", count);
  return apply_split(self(arguments), dim,
                     size == 0 ? Ints(count, 0) : pieces_of(size, (size - 1) / count + 1));
}
RUSHLIGHT_NATIVE("chunk", chunk, "input: Tensor, chunks: Size, dim: int = 0", kGeneral | kReturnsList,
                 "Views of up to `chunks` equal pieces; the last may be shorter.");

Tensors unbind(const Bound& arguments) {
  const int64_t dim = real_dim_at(arguments, 1);
  Tensors parts = apply_split(self(arguments), dim, Ints(self(arguments)->sizes[dim], 1));
  for (Tensor& part : parts) part = apply_view(part, {Kind::Squeeze, {dim}});
  return parts;
}
RUSHLIGHT_NATIVE("unbind", unbind, "input: Tensor, dim: int = 0", kGeneral | kReturnsList,
                 "Views of each position of a dimension.");

Tensors as_strided(const Bound& arguments) {
  const Tensor& x = self(arguments);
  const Geometry view{ints_of(*arguments[1]), ints_of(*arguments[2]),
                      arguments[3]->kind == Argument::Kind::None ? x->offset : int_of(*arguments[3])};
  checked_numel(view.sizes);
  if (view.sizes.size() != view.strides.size() || view.offset < 0 ||
      std::any_of(view.strides.begin(), view.strides.end(), [](int64_t s) { return s < 0; })) {
    fail("shape {} needs as many strides, and neither the strides {} nor the offset {} may be negative",
         view.sizes, view.strides, view.offset);
  }
  const int64_t span = span_of(view), available = x->storage->bytes / item_size(x->dtype);
  if (span > 0 && span > available - view.offset) {
    fail("shape {} with strides {} at offset {} does not fit a storage of {} elements", view.sizes,
         view.strides, view.offset, available);
  }
  return {apply_view(x, strided_step(view))};
}
RUSHLIGHT_NATIVE("as_strided", as_strided,
                 "input: Tensor, size: Sizes, stride: Sizes, storage_offset: Size? = None", kGeneral,
                 "Any view of the tensor's storage.");

Tensors unfold(const Bound& arguments) {
  const Tensor x = self(arguments)->rank() == 0 ? unsqueeze(self(arguments), 0) : self(arguments);
  const int64_t dim = dim_at(arguments, 1), size = int_of(*arguments[2]), step = int_of(*arguments[3]);
  if (size < 0 || size > x->sizes[dim] || step < 1) {
    fail("windows of size {} and step {} do not fit dimension {} of size {}", size, step, dim, x->sizes[dim]);
  }
  Geometry view = impl_of(x);
  view.sizes.push_back(size);
  view.strides.push_back(x->strides[dim]);
  view.sizes[dim] = (x->sizes[dim] - size) / step + 1;
  view.strides[dim] = checked_multiply(x->strides[dim], step);
  const Tensor windows = apply_view(x, strided_step(view));
  return {self(arguments)->rank() == 0 ? select(windows, 0, 0, 0) : windows};
}
RUSHLIGHT_NATIVE("unfold", unfold, "input: Tensor, dimension: int, size: Size, step: Size", kMethod,
                 "Sliding windows, in a new last dimension.");

Tensors diagonal(const Bound& arguments) {
  const Tensor& x = self(arguments);
  const int64_t rows = real_dim_at(arguments, 2), columns = real_dim_at(arguments, 3);
  if (rows == columns) fail("dim1 and dim2 must differ, but both are {}", rows);
  const int64_t offset = std::clamp(int_of(*arguments[1]), -x->sizes[rows], x->sizes[columns]);
  const int64_t row = std::max<int64_t>(-offset, 0), column = std::max<int64_t>(offset, 0);
  Geometry view{.offset = x->offset + row * x->strides[rows] + column * x->strides[columns]};
  for (int64_t dim = 0; dim < x->rank(); ++dim) {
    if (dim == rows || dim == columns) continue;
    view.sizes.push_back(x->sizes[dim]);
    view.strides.push_back(x->strides[dim]);
  }
  view.sizes.push_back(std::min(x->sizes[rows] - row, x->sizes[columns] - column));
  view.strides.push_back(x->strides[rows] + x->strides[columns]);
  return {apply_view(x, strided_step(view))};
}
RUSHLIGHT_NATIVE("diagonal", diagonal, "input: Tensor, offset: Size = 0, dim1: int = 0, dim2: int = 1",
                 kGeneral, "A diagonal, as a new last dimension.");

Tensors detach(const Bound& arguments) { return {make_twin(self(arguments))}; }
RUSHLIGHT_NATIVE("detach", detach, "input: Tensor", kGeneral, "The same memory with no history.");

}  // namespace

Tensor select(const Tensor& source, int64_t dim, int64_t index, int64_t shown_dim) {
  const int64_t size = source->sizes[dim];
  if (index < -size || index >= size)
    fail(ErrorKind::Index, "index {} is out of bounds for dimension {} with size {}", index, shown_dim, size);
  return apply_view(source, {Kind::Select, {dim}, {index < 0 ? index + size : index}});
}

Tensor unsqueeze(const Tensor& source, int64_t dim) { return apply_view(source, {Kind::Unsqueeze, {dim}}); }

}  // namespace rushlight
