// Finding values in sorted sequences, and counting them in bins.
#include "ops/everyday/doubling.h"

namespace rushlight {
namespace {

/// How many elements along the last dimension of `sorted` come before each value. Unless `sorted` is 1-d,
/// their other dimensions are the same. NaN is the greatest.
Value count_before(Value sorted, Value values, bool with_equal) {
  const int64_t last = sorted.rank() - 1;
  const Size length = sorted.size(last);
  Value count = full(values.shape(), 0, DType::Int64);
  if (is_unbacked(length)) {  // It may be 0 in the next call, and there must be an element to read.
    sorted = concat({sorted, full(with_size(sorted.shape(), last, 1), 0, sorted.dtype())}, last);
  } else if (length == 0) {
    return count;
  }
  for (int bit = bits_for(length); bit-- > 0;) {
    const Value further = minimum(count + (int64_t{1} << bit), number(length));
    const Value place = maximum(further - 1, 0);
    const Value met = last == 0 ? take_slices(sorted, 0, place) : take_along(sorted, last, place);
    count = where((with_equal ? met <= values : met < values) | is_nan(values), further, count);
  }
  return count;
}

Value search_sorted(Value sorted_sequence, Value input, bool out_int32, bool right,
                    std::optional<std::string_view> side, Value sorter) {
  if (side && side != "left" && side != "right") fail("side must be 'left' or 'right', not '{}'", *side);
  if (side == "left" && right) fail("side='left' contradicts right=True; give one of them");
  const int64_t last = sorted_sequence.rank() - 1;
  if (last < 0) fail("the sorted sequence must have at least one dimension");
  if (last > 0 && (input.rank() != last + 1 ||
                   !same_shape(sizes_of(input, 0, last), sizes_of(sorted_sequence, 0, last)))) {
    fail("the sorted sequence {} must be 1-d, or match input {} in all but the last dimension",
         sorted_sequence.shape(), input.shape());
  }
  if (sorter) {
    if (sorter.dtype() != DType::Int64 || !same_shape(sorter.shape(), sorted_sequence.shape())) {
      fail("sorter must be int64 of shape {}, but is {} of shape {}", sorted_sequence.shape(), sorter.dtype(),
           sorter.shape());
    }
    const Size length = sorter.size(last);
    sorter = checked(sorter, in_range(sorter, length), ErrorKind::Runtime,
                     "sorter holds {0}, but the sequence has {1} elements", {length});
    sorted_sequence = take_along(sorted_sequence, last, sorter);
  }
  const DType dtype = result_type({sorted_sequence, input});
  const Value count =
      count_before(cast(sorted_sequence, dtype), cast(input, dtype), right || side == "right");
  return cast(count, out_int32 ? DType::Int32 : DType::Int64);
}
RUSHLIGHT_OP("searchsorted", search_sorted,
             "sorted_sequence: Tensor, input: Operand, *, out_int32: bool = False, right: bool = False, "
             "side: str? = None, sorter: Tensor? = None",
             kFunction,
             "Where each value would go in the last dimension to keep it sorted: before equal elements, or "
             "right of them.");

Value bucketize(Value input, Value boundaries, bool out_int32, bool right) {
  require_rank(boundaries, "boundaries", 1);
  return search_sorted(boundaries, input, out_int32, right, std::nullopt, {});
}
RUSHLIGHT_OP("bucketize", bucketize,
             "input: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False", kFunction,
             "How many of the ascending boundaries lie below each element; with right, at it too.");

Value is_in(Value elements, Value test_elements, bool /*assume_unique*/, bool invert) {
  require_not_bool(elements, ErrorKind::Runtime);
  require_not_bool(test_elements, ErrorKind::Runtime);
  const DType dtype = result_type({elements, test_elements});
  const Value x = cast(elements, dtype),
              set = merge_dims(cast(test_elements, dtype), 0, test_elements.rank());
  Value found;
  if (is_unbacked(set.size(0)) || set.size(0) < 64) {
    found = squeeze(reduce(ScalarOp::Max, equal(unsqueeze(x, x.rank()), set), {x.rank()}), {x.rank()});
  } else {
    const Value sorted = take_slices(set, 0, argsort(set, 0, false, set.size(0)));
    found = equal(take_slices(sorted, 0, maximum(count_before(sorted, x, true) - 1, 0)), x);
  }
  return invert ? ~found : found;
}
RUSHLIGHT_OP(
    "isin", is_in,
    "elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool = False",
    kFunction, "Whether each element is one of test_elements.");

Value equal_bin_counts(Value input, Size bins, Value min, Value max) {
  require_floating(input);
  if (bins < 1) fail("bins must be positive, but is {}", bins);
  const Value x = stop_gradient(widen(merge_dims(input, 0, input.rank())));
  const Value from_data = equal(min, max) & (number(x.size(0)) > 0);
  Value low = where(from_data, squeeze(reduce(ScalarOp::Min, x, {0}), {0}), cast(min, x.dtype()));
  Value high = where(from_data, squeeze(reduce(ScalarOp::Max, x, {0}), {0}), cast(max, x.dtype()));
  const Value margin = cast(equal(low, high), x.dtype());
  low = checked(low - margin, abs(low) < kInfinity, ErrorKind::Runtime,
                "the range starts at {0}; give a finite min");
  high = checked(high + margin, (high < kInfinity) & (high + margin >= low), ErrorKind::Runtime,
                 "the range ends at {0}; give a finite max above min");
  const Value bin = minimum(cast((x - low) * number(bins) / (high - low), DType::Int64), number(bins - 1));
  const Value inside = (x >= low) & (x <= high) & (bin >= 0);
  const Value counts = scatter(full({bins}, 0, DType::Int64), {where(inside, bin, 0)}, {by_index(0)},
                               cast(inside, DType::Int64), true);
  return cast(counts, input.dtype());
}
RUSHLIGHT_OP(
    "histc", equal_bin_counts, "input: Tensor, bins: Size = 100, min: Number = 0, max: Number = 0", kGeneral,
    "Counts the elements in equal bins from min to max. If those are equal, the bins span the data.");

}  // namespace
}  // namespace rushlight
