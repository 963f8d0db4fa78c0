// Pooling to a given size, one dimension after another. `kCount` is the number of spatial dimensions.
#include "ops/indexing.h"
#include "ops/windows.h"

namespace rushlight {
namespace {

/// `count` windows that cover dimension `dim` of x. They overlap where it does not divide evenly.
struct Cover {
  int64_t dim, rank;
  Value start, end;  // [count, 1]
  Value position;    // [count, the widest window]; it runs past the end of the others.

  Cover(Value x, int64_t along_dim, int64_t count) : dim(along_dim), rank(x.rank()) {
    const Size length = x.size(dim);
    const int64_t divisor = std::max<int64_t>(count, 1);
    const Value window = unsqueeze(iota(count), 1);
    start = binary(ScalarOp::Div, window * number(length), divisor);
    end = binary(ScalarOp::Div, (window + 1) * number(length) + (divisor - 1), divisor);
    position = start + iota(floor_div(length + count - 1, divisor) + 1);
  }

  /// A short window repeats its last element.
  Value clamped() const { return minimum(position, end - 1); }
  Value windows(Value x) const { return take_slices(x, dim, clamped()); }
  /// In a shape that broadcasts to the windows.
  Value placed(Value grid) const { return regroup(grid, 2, 2, Shape(rank - dim - 1, 1)); }
};

Ints checked_output_size(Value input, const Ints& output_size, int64_t count) {
  require_spatial(input, count);
  require_floating(input);
  return per_dimension(output_size, count, "output_size", 0);
}

void require_elements(Value input, const Dims& spatial) {
  if (count_over(input, spatial) == 0) fail("input {} has an empty spatial dimension", input.shape());
}

template <int kCount>
Value adaptive_avg_pool(Value input, const Ints& output_size) {
  const Ints counts = checked_output_size(input, output_size, kCount);
  const Dims spatial = dim_range(input.rank() - kCount, input.rank());
  Value x = widen(input);
  if (counts == Ints(kCount, 1)) return cast(mean_over(x, spatial), input.dtype());
  require_elements(input, spatial);
  for (int64_t axis = 0; axis < kCount; ++axis) {
    const Cover cover(x, spatial[axis], counts[axis]);
    const Dims within{cover.dim + 1};
    const Value elements = where(cover.placed(cover.position < cover.end), cover.windows(x), 0);
    x = squeeze(sum(elements, within) / cover.placed(cover.end - cover.start), within);
  }
  return cast(x, input.dtype());
}

template <int kCount>
Values adaptive_max_pool(Value input, const Ints& output_size) {
  const Ints counts = checked_output_size(input, output_size, kCount);
  const int64_t first = input.rank() - kCount;
  const Dims spatial = dim_range(first, input.rank());
  require_elements(input, spatial);
  Value best = stop_gradient(input);
  Value places = broadcast_to(flat_position(input.shape(), spatial, DType::Int64), input.shape());
  for (int64_t axis = 0; axis < kCount; ++axis) {
    const Cover cover(best, spatial[axis], counts[axis]);
    const Dims within{cover.dim + 1};
    const Value windows = cover.windows(best), peak = reduce(ScalarOp::Max, windows, within);
    const Value found = equal(windows, peak) | is_nan(windows);
    const Value candidates = where(found, cover.windows(places), std::numeric_limits<int64_t>::max());
    places = squeeze(reduce(ScalarOp::Min, candidates, within), within);
    best = squeeze(peak, within);
  }
  // Reading the winners gives them the whole gradient.
  Dims map = dim_range(0, first);
  map.push_back(by_index(0));
  return {gather(merge_dims(input, first, input.rank()), {places}, map), places};
}

constexpr const char* kAdaptiveMean = "input: Tensor, output_size: ints";
constexpr const char* kAdaptiveMeanDoc = "The means of output_size windows that cover the input.";
RUSHLIGHT_OP("adaptive_avg_pool1d", adaptive_avg_pool<1>, kAdaptiveMean, kFunction, kAdaptiveMeanDoc);
RUSHLIGHT_OP("adaptive_avg_pool2d", adaptive_avg_pool<2>, kAdaptiveMean, kKeepsChannelsLast,
             kAdaptiveMeanDoc);
RUSHLIGHT_OP("adaptive_avg_pool3d", adaptive_avg_pool<3>, kAdaptiveMean, kKeepsChannelsLast,
             kAdaptiveMeanDoc);

constexpr const char* kAdaptiveMax = "input: Tensor, output_size: ints -> output, indices";
constexpr const char* kAdaptiveMaxDoc =
    "The maxima of output_size windows that cover the input, and their positions.";
RUSHLIGHT_OP("adaptive_max_pool1d", adaptive_max_pool<1>, kAdaptiveMax, kFunction, kAdaptiveMaxDoc);
RUSHLIGHT_OP("adaptive_max_pool2d", adaptive_max_pool<2>, kAdaptiveMax, kKeepsChannelsLast, kAdaptiveMaxDoc);
RUSHLIGHT_OP("adaptive_max_pool3d", adaptive_max_pool<3>, kAdaptiveMax, kKeepsChannelsLast, kAdaptiveMaxDoc);

}  // namespace
}  // namespace rushlight
