// Resampling of signals and images, one dimension after another.
#include "ops/indexing.h"

namespace rushlight {
namespace {

/// How many input elements lie between two outputs, in `dtype`. A given factor wins over the rounded sizes.
Value spacing(Size from, Size to, Value factor, DType dtype) {
  return factor ? cast(1 / factor, dtype) : cast(number(from), dtype) / cast(number(to), dtype);
}

/// The element that `position` falls in. Clamping as an integer also makes a NaN safe.
Value element_at(Value position, Size length) {
  return minimum(maximum(cast(position, DType::Int64), 0), number(length - 1));
}

Value sample_nearest(Value x, int64_t dim, Size count, Value factor, bool from_centres) {
  const Value outputs = cast(iota(count), DType::Float32);
  const Value position =
      (from_centres ? outputs + 0.5 : outputs) * spacing(x.size(dim), count, factor, DType::Float32);
  return take_slices(x, dim, element_at(position, x.size(dim)));
}

Value sample_linear(Value x, int64_t dim, Size count, Value factor, bool align_corners) {
  const Size length = x.size(dim);
  const Value outputs = cast(iota(count), x.dtype());
  const Value position = align_corners
                             ? outputs * spacing(length - 1, max(count - 1, 1), {}, x.dtype())
                             : maximum((outputs + 0.5) * spacing(length, count, factor, x.dtype()) - 0.5, 0);
  const Value before = element_at(position, length), after = minimum(before + 1, number(length - 1));
  const Value share = along(position - before, dim, x.rank());
  return take_slices(x, dim, before) * (1 - share) + take_slices(x, dim, after) * share;
}

Value resize(Value input, const Shape& size, std::string_view mode, bool align_corners, Value first_factor,
             Value second_factor, Value third_factor) {
  const int64_t count = std::ssize(size);
  if (count < 1 || count > 3 || input.rank() != count + 2) {
    fail(ErrorKind::NotImplemented,
         "input must be [batch, channels] and 1 to 3 more dimensions, but has shape {}", input.shape());
  }
  constexpr std::string_view kLinearModes[] = {"linear", "bilinear", "trilinear"};
  const bool linear = mode == kLinearModes[count - 1];
  if (!linear && mode != "nearest" && mode != "nearest-exact") {
    fail(ErrorKind::NotImplemented, "for input {} mode must be 'nearest', 'nearest-exact' or '{}', not '{}'",
         input.shape(), kLinearModes[count - 1], mode);
  }
  if (linear) require_floating(input);
  const Value factors[] = {first_factor, second_factor, third_factor};
  Value x = linear ? widen(input) : input;
  for (int64_t axis = 0; axis < count; ++axis) {
    if (input.size(axis + 2) < 1 || size[axis] < 1) fail("cannot resize input {} to {}", input.shape(), size);
    x = linear ? sample_linear(x, axis + 2, size[axis], factors[axis], align_corners)
               : sample_nearest(x, axis + 2, size[axis], factors[axis], mode == "nearest-exact");
  }
  return cast(x, input.dtype());
}
RUSHLIGHT_OP("_resize", resize,
             "input: Tensor, size: Sizes, mode: str, align_corners: bool, first_factor: Number? = None, "
             "second_factor: Number? = None, third_factor: Number? = None",
             kKeepsChannelsLast, "Resamples the dimensions after batch and channels to size.");

}  // namespace
}  // namespace rushlight
