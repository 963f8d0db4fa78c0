// The direct method with output channels across the lanes. It copies the weights and transposes the results,
// but every vector is full and aligned, however small the images are and whatever the step.
#include "backends/cpu/routines/band.h"
#include "backends/cpu/routines/correlation.h"
#include "backends/cpu/routines/kernels.h"
#include "backends/cpu/routines/patches.h"
#include "backends/cpu/routines/resources.h"

namespace rushlight::cpu {
namespace {

// A task's sums stay in the second-level cache while the inputs and their filters pass by.
constexpr int64_t kMostPatchPixels = 384;
constexpr int64_t kMostPatchOutputs = 128;
constexpr int64_t kMostFilterTerms = 384;

void correlate_patch(const Correlation& c, const Patch& patch, int64_t group, Range outputs) {
  const MatrixKernels<float>& kernels = matrix_kernels<float>();
  const int64_t taps = c.taps(), pixels = patch.size(), width = kernels.panel_width;
  const int64_t most_inputs = even_piece(c.input_channels, kMostFilterTerms / taps);
  const Band band(c.rows.part(patch.rows), c.columns.part(patch.columns), patch.rows.count,
                  Band::Form::Plain);
  const int64_t image_size = most_inputs * band.channel_size(),
                stride = round_up(outputs.count, kernels.lanes);
  const Scratch<int64_t> starts(pixels), offsets(most_inputs * taps);
  const Scratch<Term> terms(most_inputs * taps);
  const Scratch<float> input(patch.images.count * image_size), filters(most_inputs * taps * width),
      sums(pixels * stride);
  band.list_outputs(patch.images.count, image_size, patch.rows.count, starts.data());
  band.list_taps(most_inputs, offsets.data());
  for (int64_t term = 0; term < most_inputs * taps; ++term) terms[term] = {offsets[term], term * width};
  // Every run of channels has its padding in the same places.
  std::fill_n(input.data(), patch.images.count * image_size, 0.0F);

  const int64_t first_output = group * c.output_channels + outputs.first;
  if (c.bias.data)
    kernels.pack(pixels, outputs.count, {&c.bias(first_output, 0), 0, c.bias.row_stride}, sums.data(),
                 stride);
  Planes<const float> weights = c.weights;
  weights.data += group * c.weight_group_stride;
  for (int64_t first = 0; first < c.input_channels; first += most_inputs) {
    const int64_t inputs = std::min(most_inputs, c.input_channels - first);
    for (int64_t image = 0; image < patch.images.count; ++image)
      band.fill_inside(&input[image * image_size], c.input, patch.images.first + image,
                       {group * c.input_channels + first, inputs}, {0, patch.rows.count});
    for (int64_t column = 0; column < outputs.count; column += width) {
      const int64_t columns = std::min(width, outputs.count - column);
      pack_filters(columns, inputs, c.rows.taps, c.columns.taps, weights.from(outputs.first + column, first),
                   filters.data(), width);
      multiply_indexed({pixels,
                        columns,
                        inputs * taps,
                        input.data(),
                        starts.data(),
                        filters.data(),
                        terms.data(),
                        4 * width,
                        {&sums[column], stride},
                        nullptr,
                        first > 0 || c.bias.data,
                        width});
    }
  }
  for (int64_t image = 0; image < patch.images.count; ++image)
    unpack_pixels(
        outputs.count, patch.rows.count, patch.columns.count, &sums[image * patch.area() * stride], stride,
        c.output.from(patch.images.first + image, first_output, patch.rows.first, patch.columns.first));
}

}  // namespace

void correlate_across_channels(const Correlation& c) {
  const int64_t threads = threads_for(c.cost()), pixels = c.images * c.pixels();
  const int64_t width = matrix_kernels<float>().panel_width;
  // Threads that split the pixels each copy all the weights; those that split the outputs, all the input.
  const bool splits_outputs = pixels < threads * kMostPatchPixels / 2;
  const int64_t outputs = even_piece(
      c.output_channels,
      splits_outputs ? std::min(kMostPatchOutputs, ceil_div(c.output_channels, threads)) : kMostPatchOutputs,
      std::min<int64_t>(width, 32));
  const int64_t strips = ceil_div(c.output_channels, outputs), blocks = c.groups * strips;
  const int64_t fewest = ceil_div(pixels, kMostPatchPixels);
  const Patches patches(c.images, c.rows.outputs, c.columns.outputs,
                        ceil_div(pixels, fewest * parts_to_share(fewest * blocks, threads)));
  for_each_item(patches.count() * blocks, threads, [&](int64_t item) {
    const int64_t block = item % blocks;
    correlate_patch(c, patches[item / blocks], block / strips,
                    piece(block % strips, outputs, c.output_channels));
  });
}

}  // namespace rushlight::cpu
