// Reading images and volumes at the points that a grid lists.
#include "ops/indexing.h"
#include "ops/layers/interpolation.h"

namespace rushlight {
namespace {

/// The elements along one dimension that a point draws on, and their weights.
struct Taps {
  Values positions, weights;
};

/// One dimension of the input, and the rules for what lies beyond it.
struct SampledAxis {
  Size length;
  std::string_view padding;
  bool align_corners;

  /// From [-1, 1] to positions of elements.
  Value position_of(Value coordinate) const {
    return align_corners ? (coordinate + 1) / 2 * number(length - 1)
                         : ((coordinate + 1) * number(length) - 1) / 2;
  }

  Value reflected(Value position) const {
    const double edge = align_corners ? 0 : -0.5;
    const Value span = cast(number(align_corners ? max(length - 1, 1) : length), position.dtype());
    const Value distance = abs(position - edge);
    const Value turns = stop_gradient(pointwise(ScalarOp::Floor, distance / span)),
                rest = distance - turns * span;
    return where(equal(binary(ScalarOp::Rem, turns, 2), 0), rest, span - rest) + edge;
  }

  Value padded(Value position) const {
    if (padding == "zeros") return position;
    if (padding == "reflection") position = reflected(position);
    const Value last = cast(number(length - 1), position.dtype());
    return where(position > 0, where(position >= last, last, position), 0);
  }

  Taps taps(Value coordinate, std::string_view mode) const {
    const bool cubic = mode == "bicubic";
    const Value position = cubic ? position_of(coordinate) : padded(position_of(coordinate));
    if (mode == "nearest") return {{stop_gradient(pointwise(ScalarOp::Round, position))}, {Value(1)}};
    const Value before = stop_gradient(pointwise(ScalarOp::Floor, position)), share = position - before;
    if (!cubic) return {{before, before + 1}, {1 - share, share}};
    return {{padded(before - 1), padded(before), padded(before + 1), padded(before + 2)},
            cubic_weights(share)};
  }
};

/// The weighted sum over the taps of the dimensions that `indices` does not yet address.
Value interpolate(Value x, const Shape& shape, const std::vector<Taps>& taps, const Values& indices,
                  Value inside) {
  const int64_t axis = std::ssize(indices);
  if (axis == std::ssize(taps)) {
    Dims map{0, 1};
    for (int64_t which = 0; which < axis; ++which) map.push_back(by_index(which));
    return where(inside, gather(x, indices, map), 0);
  }
  const Size length = x.size(axis + 2);
  Value total;
  for (size_t tap = 0; tap < taps[axis].positions.size(); ++tap) {
    const Value position = taps[axis].positions[tap], within = (position >= 0) & (position < number(length));
    Values more = indices;
    more.push_back(broadcast_to(element_at(position, length), shape));
    const Value term =
        scaled(interpolate(x, shape, taps, more, inside ? inside & within : within), taps[axis].weights[tap]);
    total = total ? total + term : term;
  }
  return total;
}

Value grid_sample(Value input, Value grid, std::string_view mode, std::string_view padding_mode,
                  bool align_corners) {
  if (mode != "bilinear" && mode != "nearest" && mode != "bicubic")
    fail(ErrorKind::Value, "mode must be 'bilinear', 'nearest' or 'bicubic', not '{}'", mode);
  if (padding_mode != "zeros" && padding_mode != "border" && padding_mode != "reflection")
    fail(ErrorKind::Value, "padding_mode must be 'zeros', 'border' or 'reflection', not '{}'", padding_mode);
  const int64_t count = input.rank() - 2;
  if (count < 2 || count > 3 || grid.rank() != input.rank() || grid.size(0) != input.size(0) ||
      grid.size(-1) != count) {
    fail(
        "input and grid must be [N, C, H, W] and [N, h, w, 2], or [N, C, D, H, W] and [N, d, h, w, 3], but "
        "are {} and {}",
        input.shape(), grid.shape());
  }
  if (count == 3 && mode == "bicubic") fail("mode 'bicubic' needs a 4-d input, not {}", input.shape());
  require_floating(input);
  require_same_dtype(input, "input", grid, "grid");
  Shape shape{input.size(0), input.size(1)};
  shape.append(sizes_of(grid, 1, count + 1));
  std::vector<Taps> taps;
  for (int64_t axis = 0; axis < count; ++axis) {
    if (input.size(axis + 2) < 1) fail("input {} has an empty spatial dimension", input.shape());
    // A point lists its coordinates from the last dimension to the first.
    const Value coordinate = squeeze(slice(widen(grid), count + 1, count - 1 - axis, 1), {count + 1});
    taps.push_back(
        SampledAxis{input.size(axis + 2), padding_mode, align_corners}.taps(unsqueeze(coordinate, 1), mode));
  }
  return cast(interpolate(widen(input), shape, taps, {}, {}), input.dtype());
}
RUSHLIGHT_OP("grid_sample", grid_sample,
             "input: Tensor, grid: Tensor, mode: str, padding_mode: str, align_corners: bool", 0,
             "The input's values at the points of grid, where -1 and 1 are its edges.");

}  // namespace
}  // namespace rushlight
