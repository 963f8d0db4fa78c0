// Reading and writing at positions that tensors give. Kernels check no bounds, so every index is checked
// here.
#include "ops/indexing.h"

namespace rushlight {
namespace {

/// What gather and scatter take.
struct Addresses {
  Values indices;
  Dims map;

  Shape shape() const { return indices[0].shape(); }
};

/// For an index of x's rank that replaces the coordinate in `dim`.
Addresses address_along(int64_t dim, Value index) {
  Dims map = dim_range(0, index.rank());
  map[dim] = by_index(0);
  return {{index}, map};
}

/// For indices that broadcast together and address the ascending `dims`. Their dimensions take the place of
/// `dims` if those are adjacent, and otherwise come first.
Addresses address_slices(Value x, const Values& indices, const Dims& dims) {
  Shape common;
  for (const Value index : indices) common = broadcast_shapes(common, index.shape());
  const int64_t place = dims.back() - dims.front() + 1 == std::ssize(dims) ? dims.front() : 0;

  Addresses addresses;
  Shape shape = sizes_of(x, 0, place);
  shape.append(common);
  const size_t leading = shape.size();
  int64_t used = 0;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (used < std::ssize(dims) && dims[used] == dim) {
      addresses.map.push_back(by_index(used++));
    } else if (dim < place) {
      addresses.map.push_back(dim);
    } else {
      addresses.map.push_back(std::ssize(shape));
      shape.push_back(x.size(dim));
    }
  }
  const Shape trailing(shape.size() - leading, 1);
  for (const Value index : indices) {
    addresses.indices.push_back(broadcast_to(regroup(index, index.rank(), index.rank(), trailing), shape));
  }
  return addresses;
}

Value read(Value x, const Addresses& at) { return gather(x, at.indices, at.map); }

Value write(Value x, const Addresses& at, Value values, bool accumulate) {
  values = broadcast_to(values, at.shape());
  if (!accumulate || x.dtype() != DType::Bool) return scatter(x, at.indices, at.map, values, accumulate);
  return truth(scatter(cast(x, DType::Int64), at.indices, at.map, cast(values, DType::Int64), true));
}

Value as_index(Value index, const char* name) {
  if (index.dtype() != DType::Int64 && index.dtype() != DType::Int32) {
    fail("{} must be int64 or int32, but is {}; convert it with .long()", name, index.dtype());
  }
  return cast(index, DType::Int64);
}

constexpr const char* kOutOfBounds = "index {0} is out of bounds for dimension {1} with size {2}";

Value checked_index(Value index, Value x, int64_t dim, ErrorKind kind) {
  index = as_index(index, "index");
  return checked(index, in_range(index, x.size(dim)), kind, kOutOfBounds, {dim, x.size(dim)});
}

/// As `checked_index`, but negative indices count from the end.
Value wrapped_index(Value index, Value x, int64_t dim) {
  const Value size = number(x.size(dim));
  index = cast(index, DType::Int64);
  const Value ok = (index >= -size) & (index < size);
  index = checked(index, ok, ErrorKind::Index, kOutOfBounds, {dim, x.size(dim)});
  return where(index < 0, index + size, index);
}

/// Undoes `with_rank(like, 1)`.
Value with_rank_of(Value like, Value x) { return like.rank() == 0 ? squeeze(x, {0}) : x; }

// Advanced indexing.

void require_indices_broadcast(const Values& indices) {
  try {
    Shape common;
    for (const Value index : indices) common = broadcast_shapes(common, index.shape());
  } catch (const Error& error) {
    fail(ErrorKind::Index, "the index tensors must broadcast together: {}", error.what());
  }
}

Addresses address_subscript(Value input, const Values& indices, const Ints& dims) {
  if (indices.empty() || indices.size() != dims.size() || distinct_dims(dims, input.rank()) != dims) {
    fail(ErrorKind::Index, "{} indices cannot address dimensions {} of shape {}", indices.size(), dims,
         input.shape());
  }
  require_indices_broadcast(indices);
  Values wrapped;
  for (size_t which = 0; which < indices.size(); ++which) {
    if (!is_integer(indices[which].dtype())) {
      fail(ErrorKind::Index, "an index must be an integer or bool tensor, but is {}", indices[which].dtype());
    }
    wrapped.push_back(wrapped_index(indices[which], input, dims[which]));
  }
  return address_slices(input, wrapped, dims);
}

Value subscript(Value input, const Values& indices, const Ints& dims) {
  return read(input, address_subscript(input, indices, dims));
}
RUSHLIGHT_OP("_index", subscript, "input: Tensor, indices: Tensors, dims: ints", 0,
             "input[indices], where the indices address dims.");

Value assign_subscript(Value input, const Values& indices, const Ints& dims, Value values, bool accumulate) {
  require_same_dtype(input, "the tensor", values, "the value");
  const Addresses at = address_subscript(input, indices, dims);
  while (values.rank() > std::ssize(at.shape())) {
    if (values.size(0) != 1) fail("a value of shape {} does not broadcast to {}", values.shape(), at.shape());
    values = squeeze(values, {0});
  }
  return write(input, at, values, accumulate);
}
RUSHLIGHT_OP("_index_put", assign_subscript,
             "input: Tensor, indices: Tensors, dims: ints, values: Tensor, accumulate: bool", 0,
             "input, with values stored or added at the indices, which address dims.");

// One element for each index.

/// Requires that `index` is no larger than `x` in any dimension but `except`.
void require_index_within(Value index, Value x, const char* name, int64_t except) {
  if (index.rank() != x.rank()) {
    fail("index {} must have as many dimensions as {} {}", index.shape(), name, x.shape());
  }
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (dim != except && index.size(dim) > x.size(dim)) {
      fail("index {} is larger than {} {} in dimension {}", index.shape(), name, x.shape(), dim);
    }
  }
}

bool is_oddly_empty(Value index, Value x) {
  return (index.dtype() != DType::Int64 || index.rank() != x.rank()) && index.numel() == 0;
}

Addresses address_elements(Value x, int64_t dim, Value index) {
  dim = wrap_dim(dim, x.rank());
  index = with_rank(index, 1);
  // PyTorch accepts an empty index of any dtype and rank.
  if (is_oddly_empty(index, x)) index = full(Shape(x.rank(), 0), 0, DType::Int64);
  require_index_within(index, x, "input", dim);
  return address_along(dim, checked_index(index, x, dim, ErrorKind::Runtime));
}

Value gather_elements(Value input, int64_t dim, Value index, bool sparse_grad) {
  if (sparse_grad) fail(ErrorKind::NotImplemented, "sparse_grad=True is not supported");
  const Value x = with_rank(input, 1);
  if (is_oddly_empty(index, x))
    return read(merge_dims(x, 0, x.rank()), {{cast(index, DType::Int64)}, {by_index(0)}});
  return with_rank_of(index, read(x, address_elements(x, dim, index)));
}
RUSHLIGHT_OP("gather", gather_elements,
             "input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False", kGeneral,
             "For each element of index, the element of input at that position along dim.");

Value take_along_dim(Value input, Value indices, std::optional<int64_t> dim) {
  if (!dim)
    return take_along_dim(merge_dims(input, 0, input.rank()), merge_dims(indices, 0, indices.rank()), 0);
  if (indices.rank() != input.rank()) {
    fail("indices {} must have as many dimensions as input {}", indices.shape(), input.shape());
  }
  const int64_t axis = wrap_dim(*dim, input.rank());
  const Size length = input.size(axis), count = indices.size(axis);
  const Shape shape =
      broadcast_shapes(with_size(input.shape(), axis, 1), with_size(indices.shape(), axis, 1));
  const Value index = wrapped_index(as_index(indices, "indices"), input, axis);
  return take_along(broadcast_to(input, with_size(shape, axis, length)), axis,
                    broadcast_to(index, with_size(shape, axis, count)));
}
RUSHLIGHT_OP("take_along_dim", take_along_dim, "input: Tensor, indices: Tensor, dim: int? = None", kGeneral,
             "gather, where input and indices broadcast in the other dimensions.");

template <bool kAccumulate>
Value scatter_elements(Value input, int64_t dim, Value index, Value src) {
  const auto [positions, values] = scattered_elements(input, dim, index, src);
  const Addresses at = address_along(wrap_dim(dim, input.rank()), positions);
  return with_rank_of(input, write(with_rank(input, 1), at, values, kAccumulate));
}
Value scatter_value(Value input, int64_t dim, Value index, Value value) {
  const Value x = with_rank(input, 1);
  return with_rank_of(input, write(x, address_elements(x, dim, index), element(value, x.dtype()), false));
}
constexpr unsigned kWrites = kGeneral | kInPlace;
RUSHLIGHT_OP(
    "scatter", scatter_elements<false>, "input: Tensor, dim: int, index: Tensor, src: Tensor", kWrites,
    "input, with each element of src, or one value, stored at the position that index gives along dim.");
RUSHLIGHT_OP("scatter", scatter_value, "input: Tensor, dim: int, index: Tensor, value: Number", kWrites, "");
RUSHLIGHT_OP("scatter_add", scatter_elements<true>, "input: Tensor, dim: int, index: Tensor, src: Tensor",
             kWrites, "input, with each element of src added at the position that index gives along dim.");

// One slice for each index.

Value as_list(Value index) {
  if (index.rank() > 1)
    fail(ErrorKind::Index, "index must be 1-d, but has shape {}; flatten it", index.shape());
  return with_rank(index, 1);
}

Addresses address_listed(Value x, int64_t dim, Value index, ErrorKind kind = ErrorKind::Index) {
  dim = wrap_dim(dim, x.rank());
  return address_slices(x, {checked_index(as_list(index), x, dim, kind)}, {dim});
}

Value index_select(Value input, int64_t dim, Value index) {
  if (input.rank() == 0 && index.numel() != 1) fail("a 0-d input takes one index, but got {}", index.numel());
  const Value x = with_rank(input, 1);
  return with_rank_of(input, read(x, address_listed(x, dim, index)));
}
RUSHLIGHT_OP("index_select", index_select, "input: Tensor, dim: int, index: Tensor", kGeneral,
             "The slices along dim that index lists.");

Value write_slices(Value input, int64_t dim, Value index, Value source, bool accumulate) {
  const Value x = with_rank(input, 1), values = with_rank(source, 1);
  // PyTorch's class for a bad index depends on which of its kernels runs.
  const ErrorKind kind = accumulate && x.rank() > 1 ? ErrorKind::Runtime : ErrorKind::Index;
  const Addresses at = address_listed(x, dim, index, kind);
  if (!same_shape(values.shape(), at.shape())) {
    fail("source must have shape {}, a slice for each index, but has shape {}", at.shape(), source.shape());
  }
  return with_rank_of(input, write(x, at, values, accumulate));
}

Value index_add(Value input, int64_t dim, Value index, Value source, Value alpha) {
  require_same_dtype(input, "input", source, "source");
  if (literal_of(alpha) != 1.0) source = source * element(alpha, source.dtype());
  return write_slices(input, dim, index, source, true);
}
RUSHLIGHT_OP("index_add", index_add,
             "input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1", kWrites,
             "input, with alpha * source added to the slices along dim that index lists.");

Value index_copy(Value input, int64_t dim, Value index, Value source) {
  require_same_dtype(input, "input", source, "source");
  return write_slices(input, dim, index, source, false);
}
RUSHLIGHT_OP("index_copy", index_copy, "input: Tensor, dim: int, index: Tensor, source: Tensor", kWrites,
             "input, with source stored in the slices along dim that index lists.");

Value index_fill(Value input, int64_t dim, Value index, Value value) {
  const Value x = with_rank(input, 1);
  dim = wrap_dim(dim, x.rank());
  const Addresses at = address_subscript(x, {as_list(index)}, {dim});
  if (value.is_number()) return with_rank_of(input, write(x, at, element(value, x.dtype()), false));
  // A slice that is listed twice must count once in the value's gradient.
  const Value listed = write(full(x.shape(), 0, DType::Bool), at, cast(1, DType::Bool), false);
  return with_rank_of(input, where(listed, cast(value, x.dtype()), x));
}
RUSHLIGHT_OP("index_fill", index_fill, "input: Tensor, dim: int, index: Tensor, value: Number", kWrites,
             "input, with value in the slices along dim that index lists.");

// Classes and tokens.

Value embedding(Value input, Value weight, std::optional<int64_t> padding_idx) {
  require_rank(weight, "weight", 2);
  const Size rows = weight.size(0);
  if (rows == 0 && input.numel() != 0) fail("weight {} has no rows to look up", weight.shape());
  Value ids = as_index(input, "input");
  ids = checked(ids, in_range(ids, rows), ErrorKind::Index,
                "index {0} is out of range for a table of {1} rows; check num_embeddings", {rows});
  const Value vectors = take_slices(weight, 0, ids);
  if (!padding_idx) return vectors;
  const Size padding = *padding_idx < 0 ? rows + *padding_idx : *padding_idx;
  if (padding < 0 || padding >= rows)
    fail("padding_idx {} is not within a table of {} rows", *padding_idx, rows);
  return where(unsqueeze(equal(ids, number(padding)), ids.rank()), stop_gradient(vectors), vectors);
}
RUSHLIGHT_OP("embedding", embedding, "input: Tensor, weight: Tensor, padding_idx: int? = None", 0,
             "The rows of weight that input names. The row at padding_idx gets no gradient.");

Value one_hot(Value tensor, Size num_classes) {
  if (tensor.dtype() != DType::Int64)
    fail("tensor must be int64, but is {}; convert it with .long()", tensor.dtype());
  if (num_classes < 1) fail("num_classes must be positive, but is {}", num_classes);
  const Value classes = checked(tensor, in_range(tensor, num_classes), ErrorKind::Runtime,
                                "class {0} is out of range for {1} classes", {num_classes});
  return cast(equal(unsqueeze(classes, classes.rank()), iota(num_classes)), DType::Int64);
}
RUSHLIGHT_OP("one_hot", one_hot, "tensor: Tensor, num_classes: Size", 0,
             "A new last dimension that holds 1 at each class, and 0 elsewhere.");

}  // namespace

std::pair<Value, Value> scattered_elements(Value input, int64_t dim, Value index, Value src) {
  require_same_dtype(input, "input", src, "src");
  const Value x = with_rank(input, 1);
  const Addresses at = address_elements(x, dim, index);
  Value values = with_rank(src, 1);
  require_index_within(at.indices[0], values, "src", -1);
  for (int64_t axis = 0; axis < x.rank(); ++axis) values = slice(values, axis, 0, at.indices[0].size(axis));
  return {at.indices[0], values};
}

Value take_along(Value x, int64_t dim, Value index) { return read(x, address_along(dim, index)); }

Value take_slices(Value x, int64_t dim, Value index) { return read(x, address_slices(x, {index}, {dim})); }

}  // namespace rushlight
