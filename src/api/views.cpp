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

constexpr unsigned kView = kGeneral | kSymbolic;

const Tensor& self(const Bound& arguments) { return arguments[0]->tensor; }
Size extent(const Bound& arguments, int64_t dim) { return size_of(impl_of(self(arguments)), dim); }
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
Shape inferred_sizes(const SizeList& given, Size count) {
  Shape sizes = given.formulas();
  Size* const unknown =
      std::find_if(sizes.begin(), sizes.end(), [](Size size) { return size.hint() == -1 && size == -1; });
  if (unknown != sizes.end()) *unknown = 1;
  if (std::any_of(sizes.begin(), sizes.end(), [](Size size) { return static_cast<bool>(size < 0); })) {
    fail("shape {} is invalid: one size may be -1, and no other may be negative", Ints(given));
  }
  checked_numel(hints_of(sizes));
  const Size known = product(sizes);
  if (unknown != sizes.end() && known == 0)
    fail("shape {} is ambiguous: with a size of 0, the -1 could be anything", Ints(given));
  if (unknown != sizes.end()) *unknown = floor_div(count, known);
  if ((unknown != sizes.end() ? *unknown * known : known) != count)
    fail("shape {} is invalid for an input of {} elements", Ints(given), current(count));
  return sizes;
}

ViewStep reshaping_step(const Bound& arguments) {
  return {Kind::Reshape, {}, inferred_sizes(sizes_of(*arguments[1]), numel_of(impl_of(self(arguments))))};
}

Tensors reshape(const Bound& arguments) { return {apply_view(self(arguments), reshaping_step(arguments))}; }
RUSHLIGHT_NATIVE("reshape", reshape, "input: Tensor, *shape: Sizes", kView,
                 "The same elements in another shape: a view if possible, else a copy.");

Tensors view(const Bound& arguments) {
  const Tensor& x = self(arguments);
  // Whether it can be viewed may hang on a size that is not known yet.
  if (!x->is_contiguous && !tracer()) fix_sizes(impl_of(x));
  const ViewStep step = reshaping_step(arguments);
  if (!x->is_contiguous && !reshaped_strides(impl_of(x), step.sizes)) {
    fail("a tensor of shape {} and strides {} cannot be viewed as {}; use reshape(), which copies if it must",
         x->sizes, x->strides, Ints(step.sizes));
  }
  return {apply_view(x, step)};
}
RUSHLIGHT_NATIVE("view", view, "input: Tensor, *size: Sizes", kMethod | kSymbolic,
                 "The same memory in another shape.");

Tensors view_dtype(const Bound& arguments) {
  return {view_as_dtype(self(arguments), static_cast<DType>(arguments[1]->integer))};
}
RUSHLIGHT_NATIVE("view", view_dtype, "input: Tensor, dtype: dtype", kMethod | kSymbolic,
                 "The same bytes as another dtype.");

Tensors flatten(const Bound& arguments) {
  const Tensor& x = self(arguments);
  if (x->rank() == 0) return {unsqueeze(x, 0)};
  const int64_t first = dim_at(arguments, 1), last = dim_at(arguments, 2);
  if (first > last) fail("start_dim {} comes after end_dim {}", first, last);
  if (first == last) return {x};
  return {apply_view(x, {Kind::Regroup,
                         {first, last + 1},
                         {product(ShapeSpan(shape_of(impl_of(x))).subspan(first, last + 1 - first))}})};
}
RUSHLIGHT_NATIVE("flatten", flatten, "input: Tensor, start_dim: int = 0, end_dim: int = -1", kView,
                 "Merges a run of dimensions.");

Tensors unflatten(const Bound& arguments) {
  const int64_t dim = real_dim_at(arguments, 1);
  const SizeList sizes = sizes_of(*arguments[2]);
  if (sizes.empty()) fail("sizes must not be empty");
  return {apply_view(self(arguments),
                     {Kind::Regroup, {dim, dim + 1}, inferred_sizes(sizes, extent(arguments, dim))})};
}
RUSHLIGHT_NATIVE("unflatten", unflatten, "input: Tensor, dim: int, sizes: Sizes", kView,
                 "Splits a dimension into several.");

Tensors permute(const Bound& arguments) {
  const Tensor& x = self(arguments);
  const Ints order = distinct_dims(*arguments[1], x->rank());
  if (order.size() != x->sizes.size())
    fail("{} is not an order of the dimensions of shape {}", ints_of(*arguments[1]), x->sizes);
  return {apply_view(x, {Kind::Permute, order})};
}
RUSHLIGHT_NATIVE("permute", permute, "input: Tensor, *dims: ints", kView, "Reorders the dimensions.");

Tensor swapped(const Tensor& x, int64_t a, int64_t b) {
  Ints order = row_major(x->rank());
  if (a != b) std::swap(order[a], order[b]);
  return apply_view(x, {Kind::Permute, order});
}

Tensors transpose(const Bound& arguments) {
  return {swapped(self(arguments), dim_at(arguments, 1), dim_at(arguments, 2))};
}
RUSHLIGHT_NATIVE("transpose", transpose, "input: Tensor, dim0: int, dim1: int", kView,
                 "Swaps two dimensions.");

Tensors transpose_matrix(const Bound& arguments) {
  const Tensor& x = self(arguments);
  if (x->rank() > 2) fail("expected at most 2 dimensions, but the shape is {}; use transpose()", x->sizes);
  return {swapped(x, 0, x->rank() == 2 ? 1 : 0)};
}
RUSHLIGHT_NATIVE("t", transpose_matrix, "input: Tensor", kView, "Transposes a matrix.");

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
RUSHLIGHT_NATIVE("movedim", movedim, "input: Tensor, source: ints, destination: ints", kView,
                 "Moves dimensions to new places.");

Tensors expand(const Bound& arguments) {
  const Tensor& x = self(arguments);
  Shape sizes = sizes_of(*arguments[1]).formulas();
  const Ints given = hints_of(sizes);
  if (given.size() < x->sizes.size())
    fail("shape {} cannot be expanded to {}, which has fewer dimensions", x->sizes, given);
  const Shape own = shape_of(impl_of(x));
  for (size_t dim = 0, added = sizes.size() - own.size(); dim < own.size(); ++dim) {
    Size& size = sizes[added + dim];
    if (size.hint() == -1 && size == -1) size = own[dim];
    if (proves(own[dim] == 1)) continue;
    if ((size.hint() == own[dim].hint() || own[dim] != 1) && size != own[dim])
      fail("shape {} cannot be expanded to {}: only a size of 1 can change", x->sizes, given);
  }
  for (const Size size : sizes) {
    if (size < 0) fail("sizes must not be negative, but the shape is {}", given);
  }
  checked_numel(hints_of(sizes));
  return {apply_view(x, {Kind::Expand, {}, sizes})};
}
RUSHLIGHT_NATIVE("expand", expand, "input: Tensor, *size: Sizes", kMethod | kSymbolic,
                 "Repeats dimensions of size 1 without copying.");
RUSHLIGHT_NATIVE("broadcast_to", expand, "input: Tensor, *size: Sizes", kView, "The same as `expand`.");

Tensors squeeze(const Bound& arguments) {
  Tensor x = self(arguments);
  Ints dims = arguments[1]->kind == Argument::Kind::None ? row_major(x->rank())
                                                         : distinct_dims(*arguments[1], x->rank());
  std::sort(dims.begin(), dims.end(), std::greater());
  for (const int64_t dim : dims) {
    if (x->rank() > 0 && size_of(impl_of(x), dim) == 1) x = apply_view(x, {Kind::Squeeze, {dim}});
  }
  return {same_tensor(x, self(arguments)) ? swapped(x, 0, 0) : x};
}
RUSHLIGHT_NATIVE("squeeze", squeeze, "input: Tensor, *dim: ints? = None", kView,
                 "Removes dimensions of size 1.");

Tensors unsqueeze_at(const Bound& arguments) {
  return {unsqueeze(self(arguments), wrap_dim(int_of(*arguments[1]), self(arguments)->rank() + 1))};
}
RUSHLIGHT_NATIVE("unsqueeze", unsqueeze_at, "input: Tensor, dim: int", kView, "Adds a dimension of size 1.");

Tensors narrow(const Bound& arguments) {
  const int64_t dim = real_dim_at(arguments, 1);
  const Size given = size_of(*arguments[2]), length = size_of(*arguments[3]), size = extent(arguments, dim);
  if (given < -size || given > size)
    fail(ErrorKind::Index, "start {} is out of range for dimension {} of size {}", given, dim, size);
  const Size start = wrap_position(given, size);
  if (length < 0 || length > size - start)
    fail("{} elements from {} do not fit dimension {} of size {}", length, start, dim, size);
  return {apply_view(self(arguments), {Kind::Slice, {dim, 1}, {start, length}})};
}
RUSHLIGHT_NATIVE("narrow", narrow, "input: Tensor, dim: int, start: Size, length: Size", kView,
                 "A run of one dimension.");

Tensors select_at(const Bound& arguments) {
  const int64_t dim = real_dim_at(arguments, 1);
  return {select(self(arguments), dim, size_of(*arguments[2]), dim)};
}
RUSHLIGHT_NATIVE("select", select_at, "input: Tensor, dim: int, index: Size", kView,
                 "One position of a dimension, which goes.");

/// The number of pieces is fixed, because Python gets that many tensors.
Shape pieces_of(Size size, Size piece) {
  if (size <= piece) return {size};
  const int64_t count = specialize(floor_div(size - 1, piece)) + 1;
  Shape lengths(count - 1, piece);
  const Size last = size - piece * (count - 1);
  lengths.push_back(last.hint() == piece.hint() && !is_unbacked(last) && last == piece ? piece : last);
  return lengths;
}

Tensors split(const Bound& arguments) {
  const int64_t dim = real_dim_at(arguments, 2);
  Shape lengths = sizes_of(*arguments[1]).formulas();
  const Size size = extent(arguments, dim);
  if (arguments[1]->kind == Argument::Kind::Int || arguments[1]->kind == Argument::Kind::Tensor) {
    if (lengths[0] < min(size, 1)) fail("the size of a piece must be positive, not {}", lengths[0]);
    return apply_split(self(arguments), dim, pieces_of(size, lengths[0]));
  }
  const auto is_impossible = [&](Size length) {
    return length < 0 || (length.is_constant() && length > size);
  };
  if (std::any_of(lengths.begin(), lengths.end(), is_impossible) || sum_of(lengths) != size)
    fail("the sizes {} must not be negative, and must add up to {}, the size of dimension {}", lengths,
         current(size), dim);
  return apply_split(self(arguments), dim, lengths);
}
RUSHLIGHT_NATIVE("split", split, "tensor: Tensor, split_size_or_sections: Sizes, dim: int = 0",
                 kView | kReturnsList, "Views of consecutive pieces, of one size or of the sizes listed.");
RUSHLIGHT_NATIVE("split", split, "tensor: Tensor, split_size: Sizes, dim: int = 0", kView | kReturnsList, "");

Tensors chunk(const Bound& arguments) {
  const int64_t dim = real_dim_at(arguments, 2), count = int_of(*arguments[1]);
  const Size size = extent(arguments, dim);
  if (count < 1 || (count > INT32_MAX / 256 && size == 0))
    fail("{} is not a possible number of chunks", count);
  const Size piece = floor_div(size, count);
  return apply_split(self(arguments), dim,
                     piece * count == size ? Shape(count, piece) : pieces_of(size, piece + 1));
}
RUSHLIGHT_NATIVE("chunk", chunk, "input: Tensor, chunks: Size, dim: int = 0", kView | kReturnsList,
                 "Views of up to `chunks` equal pieces; the last may be shorter.");

Tensors unbind(const Bound& arguments) {
  const int64_t dim = real_dim_at(arguments, 1);
  Tensors parts = apply_split(self(arguments), dim, Ints(specialize(extent(arguments, dim)), 1));
  for (Tensor& part : parts) part = apply_view(part, {Kind::Squeeze, {dim}});
  return parts;
}
RUSHLIGHT_NATIVE("unbind", unbind, "input: Tensor, dim: int = 0", kView | kReturnsList,
                 "Views of each position of a dimension.");

Tensors as_strided(const Bound& arguments) {
  SymbolicGeometry view = geometry_of(impl_of(self(arguments)));
  view.sizes = sizes_of(*arguments[1]).formulas();
  view.strides = sizes_of(*arguments[2]).formulas();
  if (arguments[3]->kind != Argument::Kind::None) view.offset = size_of(*arguments[3]);
  checked_numel(hints_of(view.sizes));
  const auto is_negative = [](Size size) { return static_cast<bool>(size < 0); };
  if (view.sizes.size() != view.strides.size() || view.offset < 0 ||
      std::ranges::any_of(view.sizes, is_negative) || std::ranges::any_of(view.strides, is_negative)) {
    fail("shape {} needs as many strides, and neither the strides {} nor the offset {} may be negative",
         view.sizes, view.strides, view.offset);
  }
  const Size available = floor_div(view.storage_bytes, item_size(self(arguments)->dtype));
  if (span_of(view) > max(available - view.offset, 0)) {
    fail("shape {} with strides {} at offset {} does not fit a storage of {} elements", view.sizes,
         view.strides, view.offset, available);
  }
  return {apply_view(self(arguments), strided_step(view))};
}
RUSHLIGHT_NATIVE("as_strided", as_strided,
                 "input: Tensor, size: Sizes, stride: Sizes, storage_offset: Size? = None", kView,
                 "Any view of the tensor's storage.");

Tensors unfold(const Bound& arguments) {
  const Tensor x = self(arguments)->rank() == 0 ? unsqueeze(self(arguments), 0) : self(arguments);
  const int64_t dim = dim_at(arguments, 1);
  const Size size = size_of(*arguments[2]), step = size_of(*arguments[3]);
  SymbolicGeometry view = geometry_of(impl_of(x));
  const Size length = view.sizes[dim], stride = view.strides[dim];
  if (size < 0 || size > length || step < 1) {
    fail("windows of size {} and step {} do not fit dimension {} of size {}", size, step, dim, x->sizes[dim]);
  }
  view.sizes.push_back(size);
  view.strides.push_back(stride);
  view.sizes[dim] = floor_div(length - size, step) + 1;
  view.strides[dim] = stride * step;
  const Tensor windows = apply_view(x, strided_step(view));
  return {self(arguments)->rank() == 0 ? select(windows, 0, 0, 0) : windows};
}
RUSHLIGHT_NATIVE("unfold", unfold, "input: Tensor, dimension: int, size: Size, step: Size",
                 kMethod | kSymbolic, "Sliding windows, in a new last dimension.");

Tensors diagonal(const Bound& arguments) {
  const Tensor& x = self(arguments);
  const int64_t rows = real_dim_at(arguments, 2), columns = real_dim_at(arguments, 3);
  if (rows == columns) fail("dim1 and dim2 must differ, but both are {}", rows);
  const SymbolicGeometry whole = geometry_of(impl_of(x));
  const Size offset = min(max(size_of(*arguments[1]), -whole.sizes[rows]), whole.sizes[columns]);
  const Size row = max(-offset, 0), column = max(offset, 0);
  SymbolicGeometry view{.offset = whole.offset + row * whole.strides[rows] + column * whole.strides[columns]};
  for (int64_t dim = 0; dim < x->rank(); ++dim) {
    if (dim == rows || dim == columns) continue;
    view.sizes.push_back(whole.sizes[dim]);
    view.strides.push_back(whole.strides[dim]);
  }
  view.sizes.push_back(max(min(whole.sizes[rows] - row, whole.sizes[columns] - column), 0));
  view.strides.push_back(whole.strides[rows] + whole.strides[columns]);
  return {apply_view(x, strided_step(view))};
}
RUSHLIGHT_NATIVE("diagonal", diagonal, "input: Tensor, offset: Size = 0, dim1: int = 0, dim2: int = 1", kView,
                 "A diagonal, as a new last dimension.");

Tensors detach(const Bound& arguments) { return {make_twin(self(arguments))}; }
RUSHLIGHT_NATIVE("detach", detach, "input: Tensor", kView, "The same memory with no history.");

}  // namespace

Size wrap_position(Size position, Size size) {
  if (is_unbacked(position)) return position + size * min(max(-position, 0), 1);
  return position < 0 ? position + size : position;
}

Tensor select(const Tensor& source, int64_t dim, Size index, int64_t shown_dim) {
  const Size size = size_of(impl_of(source), dim);
  if (index < -size || index >= size)
    fail(ErrorKind::Index, "index {} is out of bounds for dimension {} with size {}", index, shown_dim,
         current(size));
  return apply_view(source, {Kind::Select, {dim}, {wrap_position(index, size)}});
}

Tensor unsqueeze(const Tensor& source, int64_t dim) { return apply_view(source, {Kind::Unsqueeze, {dim}}); }

}  // namespace rushlight
