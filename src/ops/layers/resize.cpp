// Resampling of signals and images, one dimension after another.
#include <numbers>

#include "ops/indexing.h"
#include "ops/layers/interpolation.h"

namespace rushlight {
namespace {

/// One dimension, and the length that it is to have.
struct Resampling {
  int64_t dim;
  Size from, to;
  Value factor;  // If given, it wins over the rounded sizes.
  bool align_corners, is_bytes;

  /// Linear and smooth sampling then copy, whatever the factor.
  Value keeps_length() const { return equal(number(from), number(to)); }

  /// How many input elements lie between two outputs.
  Value spacing(DType dtype) const {
    const auto real = [&](Size size) { return cast(number(size), dtype); };
    if (align_corners) return real((from - 1) * min(to - 1, 1)) / real(max(to - 1, 1));
    return factor ? cast(1 / factor, dtype) : real(from) / real(to);
  }

  /// Where each output lies, when input element i lies at i.
  Value positions(DType dtype) const {
    const Value outputs = cast(iota(to), dtype);
    return align_corners ? outputs * spacing(dtype) : (outputs + 0.5) * spacing(dtype) - 0.5;
  }

  Value term(Value x, Value position, Value weight) const {
    return take_slices(x, dim, element_at(position, from)) * along(weight, dim, x.rank());
  }
};

/// Rounds weights to the finest 16-bit fixed point that holds `largest`, so that bytes come out as PyTorch's.
Value in_fixed_point(Value weights, Value largest) {
  const auto rounded = [](Value x) { return sign(x) * pointwise(ScalarOp::Floor, abs(x) + 0.5); };
  const Value scales = cast(binary(ScalarOp::ShiftLeft, 2, iota(22)), weights.dtype());
  const Value top = reduce(ScalarOp::Max, merge_dims(largest, 0, largest.rank()), {0});
  const Value scale = reduce(ScalarOp::Max, where(rounded(top * scales) < 32768, scales, 1), {0});
  return rounded(weights * scale) / scale;
}

Value sample_nearest(Value x, const Resampling& axis, bool from_centres) {
  const Value outputs = cast(iota(axis.to), DType::Float32);
  const Value position = (from_centres ? outputs + 0.5 : outputs) * axis.spacing(DType::Float32);
  return take_slices(x, axis.dim, element_at(position, axis.from));
}

Value sample_linear(Value x, const Resampling& axis) {
  const Value position =
      where(axis.keeps_length(), cast(iota(axis.to), x.dtype()), maximum(axis.positions(x.dtype()), 0));
  const Value before = element_at(position, axis.from), share = position - before;
  const auto weight = [&](Value part) {
    return axis.is_bytes ? in_fixed_point(part, maximum(share, 1 - share)) : part;
  };
  return axis.term(x, before, weight(1 - share)) + axis.term(x, before + 1, weight(share));
}

Value sample_cubic(Value x, const Resampling& axis) {
  const Value position = axis.positions(x.dtype()), before = pointwise(ScalarOp::Floor, position);
  Value total;
  int offset = -1;
  for (const Value weight : cubic_weights(position - before)) {
    const Value term = axis.term(x, before + offset++, weight);
    total = total ? total + term : term;
  }
  return total;
}

/// The filter that reaches `radius` elements: a triangle, a cubic or Lanczos's.
Value filter_at(Value distance, int radius) {
  if (radius == 1) return 1 - distance;
  if (radius == 2) return where(distance < 1, cubic_near(distance, -0.5), cubic_far(distance, -0.5));
  const auto sinc = [](Value angle) { return where(equal(angle, 0), 1, sin(angle) / angle); };
  return sinc(distance * std::numbers::pi) * sinc(distance * (std::numbers::pi / radius));
}

/// Stretches the filter by the factor of reduction, so that every input element counts.
Value sample_smoothly(Value x, const Resampling& axis, int radius) {
  const Value spacing = where(axis.keeps_length(), 1, axis.spacing(x.dtype())), stretch = maximum(spacing, 1);
  const Size gaps = axis.align_corners ? max(axis.to - 1, 1) : axis.to;
  const Size taps = min(floor_div(axis.from * (2 * radius), gaps) + 2 * radius + 1, axis.from);
  const Value centre = unsqueeze((cast(iota(axis.to), x.dtype()) + 0.5) * spacing, 1);
  const Value element = element_at(centre - stretch * radius + 0.5, axis.from) + iota(taps);
  const Value distance = abs((element - centre + 0.5) / stretch);
  Value weights = where((distance < radius) & (element < number(axis.from)), filter_at(distance, radius), 0);
  const Value total = sum(weights, {1});
  weights = weights / where(equal(total, 0), 1, total);
  if (axis.is_bytes) weights = in_fixed_point(weights, weights);
  weights = regroup(weights, 2, 2, Shape(x.rank() - axis.dim - 1, 1));
  const Value terms = take_slices(x, axis.dim, element_at(element, axis.from)) * weights;
  return squeeze(sum(terms, {axis.dim + 1}), {axis.dim + 1});
}

/// How far the filter of `mode` reaches; 0 for the nearest element.
int radius_of(std::string_view mode, Value input) {
  constexpr std::string_view kLinearModes[] = {"linear", "bilinear", "trilinear"};
  const std::string_view linear = kLinearModes[input.rank() - 3];
  if (mode == "nearest" || mode == "nearest-exact") return 0;
  if (mode == linear) return 1;
  if (input.rank() == 4 && (mode == "bicubic" || mode == "lanczos")) return mode == "bicubic" ? 2 : 3;
  fail(ErrorKind::NotImplemented,
       "for input {} mode must be 'nearest', 'nearest-exact', 'area'{} or '{}', not '{}'", input.shape(),
       input.rank() == 4 ? ", 'bicubic', 'lanczos'" : "", linear, mode);
}

Value resize(Value input, const Shape& size, std::string_view mode, bool align_corners, bool antialias,
             Value first_factor, Value second_factor, Value third_factor) {
  const int64_t count = std::ssize(size);
  if (count < 1 || count > 3 || input.rank() != count + 2) {
    fail(ErrorKind::NotImplemented,
         "input must be [batch, channels] and 1 to 3 more dimensions, but has shape {}", input.shape());
  }
  const int radius = radius_of(mode, input);
  const bool pixels = radius > 0 && count == 2 && input.dtype() == DType::UInt8;
  if (radius > 0 && !pixels) require_floating(input);
  const Value factors[] = {first_factor, second_factor, third_factor};
  Value x = radius == 0 ? input : pixels ? cast(input, DType::Float64) : widen(input);
  // The last dimension goes first, so that the others copy whole rows.
  for (int64_t dim = count + 1; dim >= 2; --dim) {
    const Resampling axis{dim, input.size(dim), size[dim - 2], factors[dim - 2], align_corners, pixels};
    if (axis.from < 1 || axis.to < 1) fail("cannot resize input {} to {}", input.shape(), size);
    if (radius == 0) {
      x = sample_nearest(x, axis, mode == "nearest-exact");
    } else if (antialias || radius == 3) {
      x = sample_smoothly(x, axis, radius);
    } else {
      x = radius == 1 ? sample_linear(x, axis) : sample_cubic(x, axis);
    }
    if (pixels) x = minimum(maximum(pointwise(ScalarOp::Floor, x + 0.5), 0), 255);
  }
  return cast(x, input.dtype());
}
RUSHLIGHT_OP("_resize", resize,
             "input: Tensor, size: Sizes, mode: str, align_corners: bool, antialias: bool, "
             "first_factor: Number? = None, second_factor: Number? = None, third_factor: Number? = None",
             kKeepsChannelsLast, "Resamples the dimensions after batch and channels to size.");

/// Nearest sampling by whole factors, which needs no index and whose gradient is a plain sum.
Value enlarge(Value input, const Ints& factors) {
  const int64_t first = input.rank() - std::ssize(factors);
  if (first < 0) fail("input {} has fewer dimensions than the factors {}", input.shape(), factors);
  Value x = input;
  for (int64_t dim = input.rank(); dim-- > first;) x = unsqueeze(x, dim + 1);
  Shape shape = x.shape();
  for (size_t axis = 0; axis < factors.size(); ++axis) {
    if (factors[axis] < 1) fail("the factors {} must be positive", factors);
    shape[first + 2 * axis + 1] = factors[axis];
  }
  x = broadcast_to(x, shape);
  for (int64_t dim = first; dim < input.rank(); ++dim) x = merge_dims(x, dim, dim + 2);
  return x;
}
RUSHLIGHT_OP("_enlarge", enlarge, "input: Tensor, factors: ints", kKeepsChannelsLast,
             "Repeats each element along the last dimensions.");

}  // namespace
}  // namespace rushlight
