// Moving an image's elements between its channels and its plane.
#include "ops/windows.h"

namespace rushlight {
namespace {

Slides patch_slides(const Ints& kernel_size, const Ints& dilation, const Ints& padding, const Ints& stride) {
  const Ints sizes = per_dimension(kernel_size, 2, "kernel_size", 1);
  return slides_of({sizes[0], sizes[1]}, stride, padding, dilation);
}

Value unfold_patches(Value input, const Ints& kernel_size, const Ints& dilation, const Ints& padding,
                     const Ints& stride) {
  require_spatial(input, 2);
  if (input.dtype() != DType::Bool) require_floating(input);
  const Slides slides = patch_slides(kernel_size, dilation, padding, stride);
  require_windows_fit(input, slides);
  const Value patches = permute(windows_of(with_rank(input, 4), slides, 0), {0, 1, 4, 5, 2, 3});
  return batched_like(input, merge_dims(merge_dims(patches, 4, 6), 1, 4), 2);
}
RUSHLIGHT_OP("_unfold_patches", unfold_patches,
             "input: Tensor, kernel_size: ints, dilation: ints = 1, padding: ints = 0, stride: ints = 1", 0,
             "[batch, channels, height, width] as [batch, the elements of a patch, patches].");

Value fold_patches(Value input, const Shape& output_size, const Ints& kernel_size, const Ints& dilation,
                   const Ints& padding, const Ints& stride) {
  require_spatial(input, 1);
  if (input.dtype() != DType::Bool) require_floating(input);
  if (output_size.empty() || output_size.size() > 2)
    fail("output_size must be one integer or two, but is {}", output_size);
  const Slides slides = patch_slides(kernel_size, dilation, padding, stride);
  const Value x = with_rank(widen(to_floating(input)), 3);
  const Size height = output_size.front(), width = output_size.back(), area = slides[0].size * slides[1].size;
  const Size channels = floor_div(x.size(1), area), rows = slides[0].count(height),
             columns = slides[1].count(width);
  if (channels * area != x.size(1))
    fail("the {} rows of input {} do not divide into patches of {}", x.size(1), input.shape(), kernel_size);
  if (height < 0 || width < 0 || rows < 1 || columns < 1)
    fail("output_size {} is too small for kernel_size {}", output_size, kernel_size);
  if (rows * columns != x.size(2))
    fail("output_size {} holds {} x {} patches, but input {} has {}", output_size, rows, columns,
         input.shape(), x.size(2));
  const Value patches =
      regroup(regroup(x, 2, 3, {rows, columns}), 1, 2, {channels, slides[0].size, slides[1].size});
  const Shape shape{x.size(0), channels, height, width};
  return batched_like(input, fold_windows(permute(patches, {0, 1, 4, 5, 2, 3}), shape, slides), 1);
}
RUSHLIGHT_OP("_fold_patches", fold_patches,
             "input: Tensor, output_size: Sizes, kernel_size: ints, dilation: ints = 1, padding: ints = 0, "
             "stride: ints = 1",
             0, "Adds [batch, the elements of a patch, patches] into images of output_size.");

/// Splits dimension `dim` into `parts` and the rest, in either order.
Value split_off(Value x, int64_t dim, Size parts, bool parts_first) {
  const Size rest = floor_div(x.size(dim), parts);
  if (rest * parts != x.size(dim)) fail("a dimension of size {} does not divide by {}", x.size(dim), parts);
  return regroup(x, dim, dim + 1, parts_first ? Shape{parts, rest} : Shape{rest, parts});
}

/// The dimension of channels.
int64_t checked_shuffle(Value input, int64_t factor, const char* name) {
  per_dimension({factor}, 1, name, 1);
  if (input.rank() < 3) fail("input must be [..., channels, height, width], but has shape {}", input.shape());
  return input.rank() - 3;
}

Value permute_last(Value x, const Dims& order) {
  const int64_t first = x.rank() - std::ssize(order);
  Dims dims = dim_range(0, first);
  for (const int64_t dim : order) dims.push_back(first + dim);
  return permute(x, dims);
}

Value pixel_shuffle(Value input, int64_t factor) {
  const int64_t dim = checked_shuffle(input, factor, "upscale_factor");
  const Value blocks =
      regroup(split_off(input, dim, factor * factor, false), dim + 1, dim + 2, {factor, factor});
  return merge_dims(merge_dims(permute_last(blocks, {0, 3, 1, 4, 2}), dim + 3, dim + 5), dim + 1, dim + 3);
}
RUSHLIGHT_OP("pixel_shuffle", pixel_shuffle, "input: Tensor, upscale_factor: int",
             kFunction | kKeepsChannelsLast,
             "Spreads each group of upscale_factor ** 2 channels over a square of pixels.");

Value pixel_unshuffle(Value input, int64_t factor) {
  const int64_t dim = checked_shuffle(input, factor, "downscale_factor");
  const Value blocks = split_off(split_off(input, dim + 2, factor, false), dim + 1, factor, false);
  return merge_dims(permute_last(blocks, {0, 2, 4, 1, 3}), dim, dim + 3);
}
RUSHLIGHT_OP("pixel_unshuffle", pixel_unshuffle, "input: Tensor, downscale_factor: int",
             kFunction | kKeepsChannelsLast, "The reverse of pixel_shuffle.");

Value channel_shuffle(Value input, int64_t groups) {
  checked_shuffle(input, groups, "groups");
  return merge_dims(transpose(split_off(input, 1, groups, true), 1, 2), 1, 3);
}
RUSHLIGHT_OP("channel_shuffle", channel_shuffle, "input: Tensor, groups: int", kFunction | kKeepsChannelsLast,
             "Interleaves the groups of channels.");

}  // namespace
}  // namespace rushlight
