// Joining, repeating, reordering and padding: results whose elements are copies of the inputs'.
#include "ops/indexing.h"
#include "ops/windows.h"

namespace rushlight {
namespace {

Value join(const Values& parts, int64_t dim, DType dtype) {
  Values converted;
  for (const Value part : parts) converted.push_back(cast(part, dtype));
  return concat(converted, dim);
}

DType common_dtype(const Values& tensors) {
  DType dtype = tensors[0].dtype();
  for (const Value tensor : tensors) dtype = promote_types(dtype, tensor.dtype());
  return dtype;
}

Value cat(const Values& tensors, int64_t dim) {
  if (tensors.empty()) fail(ErrorKind::Value, "the list of tensors is empty");
  Value model = tensors[0];
  for (const Value tensor : tensors) {
    if (tensor.rank() == 0) fail("0-d tensors cannot be joined along a dimension; use stack");
    if (tensor.rank() > model.rank()) model = tensor;
  }
  dim = wrap_dim(dim, model.rank());
  Values parts;
  for (size_t which = 0; which < tensors.size(); ++which) {
    const Value tensor = tensors[which];
    // A tensor of shape [0] stands for an empty one of any rank.
    if (tensor.rank() == 1 && model.rank() > 1 && tensor.size(0) == 0) continue;
    if (tensor.rank() != model.rank() ||
        !same_shape(with_size(tensor.shape(), dim, 0), with_size(model.shape(), dim, 0))) {
      fail("tensor {} has shape {}, which must match {} except in dimension {}", which, tensor.shape(),
           model.shape(), dim);
    }
    parts.push_back(tensor);
  }
  return join(parts, dim, common_dtype(tensors));
}
RUSHLIGHT_OP("cat", cat, "tensors: Tensors, dim: int = 0", kFunction | kJoins,
             "Joins tensors along a dimension.");
RUSHLIGHT_OP("concat", cat, "tensors: Tensors, dim: int = 0", kFunction | kJoins, "Another name for cat.");
RUSHLIGHT_OP("concatenate", cat, "tensors: Tensors, dim: int = 0", kFunction | kJoins,
             "Another name for cat.");

Value stack(const Values& tensors, int64_t dim) {
  if (tensors.empty()) fail("the list of tensors is empty");
  dim = wrap_dim(dim, tensors[0].rank() + 1);
  Values parts;
  for (const Value tensor : tensors) {
    if (!same_shape(tensor.shape(), tensors[0].shape())) {
      fail("tensor {} has shape {} but tensor 0 has shape {}; pad them to one shape", parts.size(),
           tensor.shape(), tensors[0].shape());
    }
    parts.push_back(unsqueeze(tensor, dim));
  }
  return join(parts, dim, common_dtype(tensors));
}
RUSHLIGHT_OP("stack", stack, "tensors: Tensors, dim: int = 0", kFunction | kJoins,
             "Joins tensors along a new dimension.");

/// `x` with a new dimension at `dim`, along which it is repeated.
Value copies_along(Value x, int64_t dim, Size count) {
  if (count < 0) fail("cannot repeat {} times", count);
  x = unsqueeze(x, dim);
  return broadcast_to(x, with_size(x.shape(), dim, count));
}

Value repeat(Value input, const Shape& repeats) {
  const int64_t rank = std::ssize(repeats);
  if (rank < input.rank())
    fail("input {} needs a count for each dimension, but got {}", input.shape(), repeats);
  Value x = with_rank(input, rank);
  // Merging last makes this one copy, however many dimensions repeat.
  for (int64_t dim = 0; dim < rank; ++dim) x = copies_along(x, 2 * dim, repeats[dim]);
  for (int64_t dim = 0; dim < rank; ++dim) x = merge_dims(x, dim, dim + 2);
  return x;
}
RUSHLIGHT_OP("repeat", repeat, "input: Tensor, *repeats: Sizes", kMethod,
             "Copies the whole tensor this many times along each dimension.");

Value tile(Value input, const Shape& dims) {
  Shape repeats(std::max<int64_t>(input.rank() - std::ssize(dims), 0), 1);
  repeats.append(dims);
  return repeat(input, repeats);
}
RUSHLIGHT_OP("tile", tile, "input: Tensor, *dims: Sizes", kGeneral,
             "repeat, where missing leading counts are 1.");

Value repeat_each(Value input, Size repeats, int64_t dim) {
  if (input.rank() == 0) fail(ErrorKind::Index, "a 0-d tensor has no dimension {}", dim);
  dim = wrap_dim(dim, input.rank());
  return merge_dims(copies_along(input, dim + 1, repeats), dim, dim + 2);
}
RUSHLIGHT_OP("_repeat_each", repeat_each, "input: Tensor, repeats: Size, dim: int", 0,
             "Repeats each slice along dim in place.");

/// Each position of the 1-d `counts`, as many times as its count says.
Value repeat_positions(Value counts, Size total) {
  require_rank(counts, "repeats", 1);
  counts = cast(counts, DType::Int64);
  counts = checked(counts, counts >= 0, ErrorKind::Runtime, "cannot repeat {0} times");
  if (total < 0) fail("the repeats must not be negative, but add up to {}", total);
  // The position goes up by one wherever a run ends.
  Value ends = scan(ScalarOp::Add, counts, 0);
  ends = checked(ends, in_range(ends, total + 1), ErrorKind::Runtime,
                 "the repeats reach {0}, beyond output_size {1}", {total});
  const Value all = sum(counts, {0});
  checked(all, equal(all, number(total)), ErrorKind::Runtime,
          "the repeats add up to {0}, not output_size {1}", {total});
  const Value steps =
      scatter(full({total + 1}, 0, DType::Int64), {ends}, {by_index(0)}, full_like(ends, 1), true);
  return scan(ScalarOp::Add, slice(steps, 0, 0, total), 0);
}
RUSHLIGHT_OP("_repeat_positions", repeat_positions, "repeats: Tensor, output_size: Size", 0,
             "Each position, as many times as repeats says.");

Value reversed(Value input, const Ints& dims) {
  for (const int64_t dim : distinct_dims(dims, input.rank())) input = flip(input, dim);
  return input;
}
RUSHLIGHT_OP("flip", reversed, "input: Tensor, *dims: ints", kGeneral | kKeepsLayout,
             "Reverses the order along each of dims.");

Value roll(Value input, const Shape& shifts, const std::optional<Ints>& named_dims) {
  const Ints dims = named_dims.value_or(Ints());
  if (dims.empty() && shifts.size() == 1) {
    return regroup(roll(merge_dims(input, 0, input.rank()), shifts, Ints{0}), 0, 1, input.shape());
  }
  if (shifts.empty() || shifts.size() != dims.size())
    fail("shifts {} and dims {} must pair up", shifts, dims);
  if (input.rank() == 0) fail(ErrorKind::Index, "a 0-d tensor has no dimension {}", dims[0]);
  for (size_t which = 0; which < dims.size(); ++which) {
    const int64_t dim = wrap_dim(dims[which], input.rank());
    const Size length = input.size(dim), wrapped = floor_mod(shifts[which], max(length, 1));
    input =
        concat({slice(input, dim, length - wrapped, wrapped), slice(input, dim, 0, length - wrapped)}, dim);
  }
  return input;
}
RUSHLIGHT_OP("roll", roll, "input: Tensor, shifts: Sizes, dims: ints? = None", kGeneral,
             "Shifts along dims, or along the flattened input; what leaves one end enters the other.");

/// For each element of a batch of matrices, the number of its diagonal.
Value diagonal_numbers(Size rows, Size columns) { return iota(columns) - unsqueeze(iota(rows), 1); }

template <bool kLower>
Value triangle(Value input, Size diagonal) {
  if (input.rank() < 2) fail("input must be a matrix or a batch of them, but has shape {}", input.shape());
  const Value numbers = diagonal_numbers(input.size(-2), input.size(-1));
  return where(kLower ? numbers <= number(diagonal) : numbers >= number(diagonal), input,
               cast(0, input.dtype()));
}
RUSHLIGHT_OP("tril", triangle<true>, "input: Tensor, diagonal: Size = 0", kGeneral | kInPlace,
             "Zeroes the elements above this diagonal.");
RUSHLIGHT_OP("triu", triangle<false>, "input: Tensor, diagonal: Size = 0", kGeneral | kInPlace,
             "Zeroes the elements below this diagonal.");

Value diag(Value input, Size diagonal) {
  if (input.rank() != 1 && input.rank() != 2)
    fail("input must be 1-d or 2-d, but has shape {}", input.shape());
  const Size row = max(-diagonal, 0), column = max(diagonal, 0);
  const auto places = [&](Size count) {
    return Values{iota(count) + number(row), iota(count) + number(column)};
  };
  const Dims map{by_index(0), by_index(1)};
  if (input.rank() == 2)
    return gather(input, places(max(min(input.size(0) - row, input.size(1) - column), 0)), map);
  const Size side = input.size(0) + row + column;
  return scatter(full({side, side}, 0, input.dtype()), places(input.size(0)), map, input, false);
}
RUSHLIGHT_OP("diag", diag, "input: Tensor, diagonal: Size = 0", kGeneral,
             "A matrix with this vector on a diagonal, or a copy of a matrix's diagonal.");

Value trace(Value input) {
  require_rank(input, "input", 2);
  const Value elements = diag(input, 0);
  return squeeze(sum(is_floating(input.dtype()) ? elements : cast(elements, DType::Int64), {0}), {0});
}
RUSHLIGHT_OP("trace", trace, "input: Tensor", kGeneral, "The sum of a matrix's diagonal.");

/// Pads `dim` with elements of `x` itself.
Value extend(Value x, int64_t dim, Size before, Size after, std::string_view mode) {
  const Size length = x.size(dim);
  if (length < 1) fail("dimension {} of input {} is empty, so it has nothing to pad with", dim, x.shape());
  const Value position = iota(before + length + after) - number(before), last = number(length - 1);
  if (mode == "replicate") return take_slices(x, dim, minimum(maximum(position, 0), last));
  const Size widest = mode == "reflect" ? length - 1 : length;
  if (max(before, after) > widest) {
    fail("'{}' can pad dimension {} of input {} by at most {}, but got {} and {}", mode, dim, x.shape(),
         widest, before, after);
  }
  if (mode == "reflect") return take_slices(x, dim, last - abs(last - abs(position)));
  const Value period = number(length);
  return take_slices(
      x, dim, where(position < 0, position + period, where(position > last, position - period, position)));
}

Value pad(Value input, const Shape& widths, std::string_view mode, Value value) {
  const int64_t count = std::ssize(widths) / 2, first = input.rank() - count;
  if (widths.size() % 2 != 0 || first < 0) {
    fail("pad must hold a pair for some of the last dimensions of input {}, but is {}", input.shape(),
         widths);
  }
  const bool constant = mode == "constant";
  if (!constant && mode != "reflect" && mode != "replicate" && mode != "circular") {
    fail(ErrorKind::NotImplemented, "mode must be 'constant', 'reflect', 'replicate' or 'circular', not '{}'",
         mode);
  }
  // Negative widths cut. That is worth a plan of its own: a slice costs the gradient another pass.
  Size narrowest = 0;
  for (const Size width : widths) narrowest = min(narrowest, width);
  const bool cuts = static_cast<bool>(narrowest < 0);
  Value x = input;
  Shape border_before, border_after;
  for (int64_t dim = first; dim < input.rank(); ++dim) {
    const int64_t pair = 2 * (input.rank() - 1 - dim);
    const Size before = widths[pair], after = widths[pair + 1];
    const Size start = cuts ? max(-before, 0) : 0, end = cuts ? max(-after, 0) : 0;
    const Size kept = input.size(dim) - start - end;
    if (kept < 0) fail("pad {} cuts more than dimension {} of input {} holds", widths, dim, input.shape());
    if (mode == "circular") {  // It wraps what is left after cutting.
      x = extend(cuts ? slice(x, dim, start, kept) : x, dim, before + start, after + end, mode);
    } else {
      x = constant ? slice(x, dim, start, kept) : extend(x, dim, before, after, mode);
    }
    border_before.push_back(before + start);
    border_after.push_back(after + end);
  }
  return constant ? with_border(x, border_before, border_after, element(value ? value : 0, x.dtype())) : x;
}
RUSHLIGHT_OP(
    "pad", pad, "input: Tensor, pad: Sizes, mode: str = 'constant', value: Number? = None",
    kKeepsChannelsLast,
    "Pads the last dimensions. `pad` holds the widths before and after, for the last dimension first.");

}  // namespace
}  // namespace rushlight
