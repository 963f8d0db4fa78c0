// In the transformed domain a correlation is 36 matrix products, [tiles, inputs] @ [inputs, outputs].
// Transformed filters are four times the size of the weights, so large ones are made a block at a time.
#include "backends/cpu/routines/winograd.h"

#include <atomic>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "backends/cpu/routines/tiling.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kLeastChannels = 16;
constexpr int64_t kLeastTiles = 8;

// These keep a task's buffers, which are 36 times as large, in or near the second-level cache.
constexpr int64_t kMostSharedFilters = 4096;  // Inputs times outputs.
constexpr int64_t kSharedBlock = 2048;        // Tiles times the channels in and out.
constexpr int64_t kStreamedBlock = 6400;      // Tiles times outputs.
constexpr int64_t kStreamedTiles = 50;
constexpr int64_t kStreamedInputs = 64;
constexpr int64_t kGradientTiles = 32;
constexpr int64_t kGradientChannels = 64;

int64_t tile_count(const CorrelationShape& shape) {
  return shape.images * ceil_div(shape.rows.outputs, kTileSide) * ceil_div(shape.columns.outputs, kTileSide);
}

/// Writes the transformed filters of some inputs and outputs from the first row and column of `to`.
void transform_filters(Planes<const float> weights, Range inputs, Range outputs, const PointMatrices& to) {
  const int64_t lanes = matrix_kernels<float>().lanes;
  const Scratch<float> taps(inputs.count * kFilterTaps * lanes);
  for (int64_t output = 0; output < outputs.count; output += lanes) {
    pack_filters(std::min(lanes, outputs.count - output), inputs.count, 3, 3,
                 weights.from(outputs.first + output, inputs.first), taps.data(), lanes);
    winograd_kernels().transform_filters({taps.data(), kFilterTaps * lanes, lanes}, inputs.count,
                                         to.spectra(0, output));
  }
}

Lookahead take_runs(Lookahead& rest, int64_t most) {
  Lookahead taken = rest;
  taken.runs = std::min(most, rest.runs);
  rest.runs -= taken.runs;
  if (rest.runs > 0) rest.start = static_cast<const char*>(rest.start) + most * rest.stride_bytes;
  return taken;
}

/// c = a @ b at every point, added to c if `accumulate`. `p` gives the sizes, and a at the first point.
void multiply_points(Product<float> p, const PointMatrices& a, const PointMatrices& b, const PointMatrices& c,
                     bool accumulate, std::initializer_list<Lookahead> next) {
  const auto multiply = matrix_kernels<float>().multiply;
  const float* first_a = p.a.data;
  const int64_t points_each = kPoints / std::ssize(next);
  int64_t point = 0;
  for (Lookahead rest : next) {
    const int64_t runs_each = ceil_div(rest.runs, points_each);
    for (const int64_t end = point + points_each; point < end; ++point) {
      p.a.data = first_a + point * a.point_stride();
      p.b = b.at(point);
      p.c = c.at(point);
      if (accumulate) p.addend = p.c;
      multiply(p, take_runs(rest, runs_each));
    }
  }
}

/// For filters that fit in cache: they are transformed once, and small blocks of tiles pass by them.
bool correlate_with_shared_filters(const Correlation& c, int64_t threads) {
  const Range inputs{0, c.input_channels}, outputs{0, c.output_channels};
  const int64_t most_tiles =
      std::min(kSharedBlock / (inputs.count + outputs.count), ceil_div(tile_count(c), threads));
  const Tiling tiling(c, most_tiles);
  const int64_t shares = std::min(threads, tiling.blocks());
  std::vector<std::atomic<int64_t>> claimed(shares);
  std::atomic<bool> finite = true;
  // Each thread transforms the filters itself, which is quicker than fetching them from another's cache.
  // So there is one task for each, which works through its own run of blocks and then helps with the others.
  parallel_for(shares, [&](int64_t own_share) {
    const PointScratch filters(inputs.count, outputs.count), tiles(tiling.most_tiles(), inputs.count),
        sums(tiling.most_tiles(), outputs.count);
    bool has_filters = false;
    for (int64_t turn = 0; turn < shares; ++turn) {
      const int64_t share = (own_share + turn) % shares;
      const Range run = piece(share, ceil_div(tiling.blocks(), shares), tiling.blocks());
      for (int64_t block = 0; finite && (block = run.first + claimed[share]++) < run.end();) {
        if (!std::exchange(has_filters, true)) transform_filters(c.weights, inputs, outputs, filters);
        tiling.transform_inputs(block, c.input, inputs, tiles);
        multiply_points({tiling.tiles_in(block), sums.stride, inputs.count, tiles.at(0)}, tiles, filters,
                        sums, false,
                        {tiling.lookahead(block + 1, c.input, inputs, true),
                         tiling.lookahead(block, c.output, outputs, false)});
        if (!tiling.restore_outputs(block, sums, outputs, c.bias, c.output)) finite = false;
      }
    }
  });
  return finite;
}

Lookahead filter_lookahead(Planes<const float> weights, Range inputs, Range outputs) {
  if (weights.channel_stride != kFilterTaps) return {};
  const Matrix<const float> filters{weights.plane(outputs.first, inputs.first).data, weights.image_stride};
  return lookahead_for(filters, outputs.count, inputs.count * kFilterTaps);
}

/// How many outputs' filters to transform at once. With few tiles, a narrow strip is read fewer times.
int64_t strip_width(const Tiling& tiling) { return tiling.most_tiles() <= kRowStep ? 32 : 64; }

/// For large filters: the sums of a large block of tiles stay in cache while the filters pass by them.
bool stream_filters(const Correlation& c, const Tiling& tiling, int64_t block, Range all_outputs) {
  const int64_t count = tiling.tiles_in(block),
                depth = even_piece(c.input_channels, kStreamedInputs, matrix_kernels<float>().lanes);
  const int64_t width = strip_width(tiling), strips = ceil_div(all_outputs.count, width),
                steps = ceil_div(c.input_channels, depth) * strips;
  const PointScratch tiles(count, depth), sums(count, all_outputs.count), filters(depth, width);
  const auto inputs_of = [&](int64_t step) { return piece(step / strips, depth, c.input_channels); };
  const auto outputs_of = [&](int64_t step) {
    const Range strip = piece(step % strips, width, all_outputs.count);
    return Range{all_outputs.first + strip.first, strip.count};
  };
  for (int64_t step = 0; step < steps; ++step) {
    const Range inputs = inputs_of(step), outputs = outputs_of(step);
    if (step % strips == 0) tiling.transform_inputs(block, c.input, inputs, tiles);
    transform_filters(c.weights, inputs, outputs, filters);
    PointMatrices strip_sums = sums;
    strip_sums.data += outputs.first - all_outputs.first;
    multiply_points(
        {count, round_up(outputs.count, matrix_kernels<float>().lanes), inputs.count, tiles.at(0)}, tiles,
        filters, strip_sums, inputs.first > 0,
        {step + 1 < steps ? filter_lookahead(c.weights, inputs_of(step + 1), outputs_of(step + 1))
                          : Lookahead{}});
  }
  return tiling.restore_outputs(block, sums, all_outputs, c.bias, c.output);
}

bool correlate_with_streamed_filters(const Correlation& c, int64_t threads) {
  const Tiling tiling(c, kStreamedTiles);
  const int64_t fewest_parts = ceil_div(c.output_channels, kStreamedBlock / tiling.most_tiles());
  const int64_t wanted_parts = fewest_parts * parts_to_share(tiling.blocks() * fewest_parts, threads);
  const int64_t outputs = round_up(ceil_div(c.output_channels, wanted_parts), strip_width(tiling)),
                parts = ceil_div(c.output_channels, outputs);
  std::atomic<bool> finite = true;
  for_each_item(tiling.blocks() * parts, threads, [&](int64_t item) {
    if (finite && !stream_filters(c, tiling, item / parts, piece(item % parts, outputs, c.output_channels)))
      finite = false;
  });
  return finite;
}

/// Sums one block of the weights' gradient over some blocks of tiles.
bool sum_filter_gradients(const Tiling& tiling, Range blocks, Planes<const float> input, Range inputs,
                          Planes<const float> gradient, Range outputs, Matrix<float> result) {
  const PointScratch tiles(tiling.most_tiles(), inputs.count), gradients(tiling.most_tiles(), outputs.count),
      sums(inputs.count, outputs.count);
  for (int64_t block = blocks.first; block < blocks.end(); ++block) {
    tiling.transform_inputs(block, input, inputs, tiles);
    tiling.transform_output_gradients(block, gradient, outputs, gradients);
    multiply_points({inputs.count, sums.stride, tiling.tiles_in(block), tiles.at(0).transposed()}, tiles,
                    gradients, sums, block > blocks.first,
                    {tiling.lookahead(block + 1, input, inputs, true),
                     tiling.lookahead(block + 1, gradient, outputs, false)});
  }
  const MatrixKernels<float>& kernels = matrix_kernels<float>();
  const int64_t lanes = kernels.lanes;
  const Scratch<float> taps(inputs.count * kFilterTaps * lanes);
  for (int64_t output = 0; output < outputs.count; output += lanes) {
    if (!winograd_kernels().restore_filter_gradients(sums.spectra(0, output), inputs.count,
                                                     {taps.data(), kFilterTaps * lanes, lanes}))
      return false;
    kernels.copy(std::min(lanes, outputs.count - output), inputs.count * kFilterTaps, {taps.data(), 1, lanes},
                 result.from(output, 0));
  }
  return true;
}

}  // namespace

bool suits_winograd(const CorrelationShape& shape) {
  const auto fits = [](const Axis& axis) {
    return axis.taps == 3 && axis.step == 1 && axis.spacing == 1 && axis.outputs >= 3;
  };
  if (!fits(shape.rows) || !fits(shape.columns) || shape.groups != 1) return false;
  if (std::min(shape.input_channels, shape.output_channels) < kLeastChannels ||
      tile_count(shape) < kLeastTiles)
    return false;
  const char* setting = std::getenv("RUSHLIGHT_WINOGRAD");
  return !setting || std::string_view(setting) != "0";
}

bool suits_winograd_for_weights(const CorrelationShape& shape) {
  constexpr int64_t kLeastPixelsPerTile = 10;
  return suits_winograd(shape) && shape.images * shape.pixels() >= kLeastPixelsPerTile * tile_count(shape);
}

bool correlate_by_winograd(const Correlation& c) {
  const int64_t threads = threads_for(c.cost() / 2);
  if (c.input_channels * c.output_channels <= kMostSharedFilters)
    return correlate_with_shared_filters(c, threads);
  return correlate_with_streamed_filters(c, threads);
}

bool correlate_for_weights_by_winograd(const CorrelationShape& shape, Planes<const float> input,
                                       Planes<const float> gradient, float* result) {
  const int64_t threads = threads_for(shape.cost() / 2), lanes = matrix_kernels<float>().lanes;
  const Tiling tiling(shape, kGradientTiles);
  const int64_t inputs = even_piece(shape.input_channels, kGradientChannels, lanes),
                input_blocks = ceil_div(shape.input_channels, inputs);
  const int64_t outputs = even_piece(shape.output_channels, kGradientChannels, lanes),
                filter_blocks = input_blocks * ceil_div(shape.output_channels, outputs);
  const int64_t blocks = ceil_div(tiling.blocks(), parts_to_share(filter_blocks, threads)),
                parts = ceil_div(tiling.blocks(), blocks);
  const int64_t filter_size = shape.input_channels * kFilterTaps;
  const PartialSums<float> sums(result, shape.output_channels * filter_size, parts);
  std::atomic<bool> finite = true;
  for_each_item(parts * filter_blocks, threads, [&](int64_t item) {
    const int64_t part = item / filter_blocks, block = item % filter_blocks;
    const Range some_inputs = piece(block % input_blocks, inputs, shape.input_channels);
    const Range some_outputs = piece(block / input_blocks, outputs, shape.output_channels);
    const Matrix<float> filters =
        Matrix<float>{sums.part(part), filter_size}.from(some_outputs.first, some_inputs.first * kFilterTaps);
    if (!sum_filter_gradients(tiling, piece(part, blocks, tiling.blocks()), input, some_inputs, gradient,
                              some_outputs, filters))
      finite = false;
  });
  if (finite) sums.add_up();
  return finite;
}

}  // namespace rushlight::cpu
