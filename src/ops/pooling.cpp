// The maximum or the mean of each window. `kCount` is the number of spatial dimensions.
#include "ops/windows.h"

namespace rushlight {
namespace {

// A pooling's geometry holds, for each dimension: size, stride, padding, dilation and ceil_mode.
using PoolGeometry = Ints;
constexpr size_t kFields = 5;

Slides pool_slides(const PoolGeometry& geometry) {
  Slides slides;
  for (const int64_t* field = geometry.begin(); field != geometry.end(); field += kFields) {
    slides.push_back({field[0], field[1], field[2], field[3], field[4] != 0});
  }
  return slides;
}

PoolGeometry checked_geometry(int64_t count, Value input, const Ints& kernel_size,
                              const std::optional<Ints>& stride, const Ints& padding, const Ints& dilation,
                              bool ceil_mode) {
  require_spatial(input, count);
  require_not_bool(input);
  if (input.size(-count - 1) == 0) fail("input {} has no channels", input.shape());
  const Ints sizes = per_dimension(kernel_size, count, "kernel_size", 1);
  const Ints strides = stride && !stride->empty() ? per_dimension(*stride, count, "stride", 1) : sizes;
  const Ints paddings = per_dimension(padding, count, "padding", 0);
  const Ints dilations = per_dimension(dilation, count, "dilation", 1);
  PoolGeometry geometry;
  for (int64_t axis = 0; axis < count; ++axis) {
    if (paddings[axis] > sizes[axis] / 2)
      fail("padding {} must be at most half of kernel_size {}", padding, kernel_size);
    geometry.append(Ints{sizes[axis], strides[axis], paddings[axis], dilations[axis], ceil_mode});
  }
  require_windows_fit(input, pool_slides(geometry));
  return geometry;
}

/// A result, in a shape that broadcasts over the elements of its windows.
Value per_window(Value y, const Slides& slides) {
  return regroup(y, y.rank(), y.rank(), Shape(slides.size(), 1));
}

/// The int32 row-major position of each element within its window.
Value places_in_window(const Slides& slides) {
  Shape shape;
  for (const Slide& slide : slides) shape.push_back(slide.size);
  return flat_position(shape, dim_range(0, std::ssize(shape)), DType::Int32);
}

// (x) -> each window's maximum, and its place in the window, which alone gets the gradient.
Values define_max_pool(const Values& inputs, const PoolGeometry& geometry) {
  const Value x = inputs[0];
  const Slides slides = pool_slides(geometry);
  const Value windows = windows_of(x, slides, lowest(x.dtype()));
  const Dims within = dim_range(x.rank(), windows.rank());
  const Value best = reduce(ScalarOp::Max, windows, within);
  const Value found = equal(windows, best) | is_nan(windows);
  const Value places = where(found, places_in_window(slides), std::numeric_limits<int32_t>::max());
  return {squeeze(best, within), squeeze(reduce(ScalarOp::Min, places, within), within)};
}
Values max_pool_derivative(const Backward& backward) {
  const Slides slides = pool_slides(backward.attributes);
  const Value chosen = equal(per_window(backward.outputs[1], slides), places_in_window(slides));
  const Value windows = where(chosen, per_window(backward.gradients[0], slides), 0);
  return {fold_windows(windows, backward.inputs[0].shape(), slides)};
}
constexpr Function kMaxPool{"max_pool", define_max_pool, max_pool_derivative, 1};

template <int kCount>
Values max_pool(Value input, const Ints& kernel_size, const std::optional<Ints>& stride, const Ints& padding,
                const Ints& dilation, bool ceil_mode) {
  return call(kMaxPool, {input},
              checked_geometry(kCount, input, kernel_size, stride, padding, dilation, ceil_mode));
}

/// Turns places in windows into row-major positions in the input's spatial dimensions.
Value positions_in_input(Value places, Value input, const Slides& slides) {
  Value rest = cast(places, DType::Int64), position = 0;
  Size pitch = 1;
  int64_t dim = input.rank();
  for (size_t axis = slides.size(); axis-- > 0;) {
    const Slide& slide = slides[axis];
    const Value start = coordinates(places.shape(), --dim) * slide.stride - slide.padding;
    const Value coordinate = start + binary(ScalarOp::Rem, rest, number(slide.size)) * slide.dilation;
    // The padding wins only a tie of lowest values, which belongs to the first real element.
    const Value first_real = binary(ScalarOp::Rem, start + slide.padding * slide.dilation, slide.dilation);
    position = position + where(coordinate < 0, first_real, coordinate) * number(pitch);
    rest = binary(ScalarOp::Div, rest, number(slide.size));
    pitch = pitch * input.size(dim);
  }
  return position;
}

template <int kCount>
Values max_pool_with_indices(Value input, const Ints& kernel_size, const std::optional<Ints>& stride,
                             const Ints& padding, const Ints& dilation, bool ceil_mode) {
  const PoolGeometry geometry =
      checked_geometry(kCount, input, kernel_size, stride, padding, dilation, ceil_mode);
  const Values pooled = call(kMaxPool, {input}, geometry);
  return {pooled[0], positions_in_input(pooled[1], input, pool_slides(geometry)), pooled[1]};
}

#define RUSHLIGHT_MAX_POOL_PARAMETERS                                                               \
  "input: Tensor, kernel_size: ints, stride: ints? = None, padding: ints = 0, dilation: ints = 1, " \
  "ceil_mode: bool = False"
constexpr const char* kMaxPoolSchema = RUSHLIGHT_MAX_POOL_PARAMETERS " -> output | places";
constexpr const char* kMaxPoolWithIndicesSchema =
    RUSHLIGHT_MAX_POOL_PARAMETERS " -> output, indices | places";
#undef RUSHLIGHT_MAX_POOL_PARAMETERS
RUSHLIGHT_OP("max_pool1d", max_pool<1>, kMaxPoolSchema, kFunction, "The maximum of each window.");
RUSHLIGHT_OP("max_pool2d", max_pool<2>, kMaxPoolSchema, kFunction | kKeepsChannelsLast,
             "The maximum of each window.");
RUSHLIGHT_OP("max_pool3d", max_pool<3>, kMaxPoolSchema, kFunction | kKeepsChannelsLast,
             "The maximum of each window.");
RUSHLIGHT_OP("max_pool3d_with_indices", max_pool_with_indices<3>, kMaxPoolWithIndicesSchema,
             kKeepsChannelsLast, "max_pool3d, and the position of each maximum in its flattened volume.");
RUSHLIGHT_OP("max_pool1d_with_indices", max_pool_with_indices<1>, kMaxPoolWithIndicesSchema, kFunction,
             "max_pool1d, and the position of each maximum.");
RUSHLIGHT_OP("max_pool2d_with_indices", max_pool_with_indices<2>, kMaxPoolWithIndicesSchema,
             kKeepsChannelsLast, "max_pool2d, and the position of each maximum in its flattened plane.");

/// How many elements each window covers along a dimension of `length`.
Value covered(const Slide& slide, Size length, bool count_include_pad) {
  const int64_t margin = count_include_pad ? slide.padding : 0;
  const Value start = iota(slide.count(length)) * slide.stride - slide.padding;
  return minimum(start + number(slide.size), number(length + margin)) - maximum(start, -margin);
}

// (x) -> each window's sum. The derived gradient would unfold one dimension at a time, through memory.
Values define_sum_pool(const Values& inputs, const PoolGeometry& geometry) {
  const Value windows = windows_of(inputs[0], pool_slides(geometry), 0);
  const Dims within = dim_range(inputs[0].rank(), windows.rank());
  return {squeeze(sum(windows, within), within)};
}
Values sum_pool_derivative(const Backward& backward) {
  const Slides slides = pool_slides(backward.attributes);
  return {fold_windows(per_window(backward.gradients[0], slides), backward.inputs[0].shape(), slides)};
}
constexpr Function kSumPool{"sum_pool", define_sum_pool, sum_pool_derivative};

template <int kCount>
Value avg_pool(Value input, const Ints& kernel_size, const std::optional<Ints>& stride, const Ints& padding,
               bool ceil_mode, bool count_include_pad, std::optional<int64_t> divisor_override) {
  if (input.dtype() != DType::Int64) require_floating(input);
  if (divisor_override == 0) fail("divisor_override must not be zero");
  const PoolGeometry geometry = checked_geometry(kCount, input, kernel_size, stride, padding, {1}, ceil_mode);
  const Slides slides = pool_slides(geometry);
  Value divisor = divisor_override.value_or(1);
  for (int64_t axis = 0; axis < kCount && !divisor_override; ++axis) {
    const Slide& slide = slides[axis];
    const bool uniform = !ceil_mode && (count_include_pad || slide.padding == 0);
    divisor = divisor *
              (uniform ? number(slide.size)
                       : along(covered(slide, input.size(axis - kCount), count_include_pad), axis, kCount));
  }
  return cast(binary(ScalarOp::Div, call(kSumPool, {widen(input)}, geometry)[0], divisor), input.dtype());
}
Value avg_pool1d(Value input, const Ints& kernel_size, const std::optional<Ints>& stride, const Ints& padding,
                 bool ceil_mode, bool count_include_pad) {
  return avg_pool<1>(input, kernel_size, stride, padding, ceil_mode, count_include_pad, std::nullopt);
}
RUSHLIGHT_OP(
    "avg_pool1d", avg_pool1d,
    "input: Tensor, kernel_size: ints, stride: ints? = None, padding: ints = 0, ceil_mode: bool = False, "
    "count_include_pad: bool = True",
    kFunction, "The mean of each window.");
constexpr const char* kAveragePoolSchema =
    "input: Tensor, kernel_size: ints, stride: ints? = None, padding: ints = 0, ceil_mode: bool = False, "
    "count_include_pad: bool = True, divisor_override: int? = None";
RUSHLIGHT_OP("avg_pool2d", avg_pool<2>, kAveragePoolSchema, kKeepsChannelsLast, "The mean of each window.");
RUSHLIGHT_OP("avg_pool3d", avg_pool<3>, kAveragePoolSchema, kKeepsChannelsLast, "The mean of each window.");

}  // namespace
}  // namespace rushlight
