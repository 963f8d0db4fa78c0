// Channels lie across the lanes: a patch of a vector's worth of them is transposed into a padded window.
#include "backends/cpu/routines/depthwise.h"

#include "backends/cpu/routines/depthwise_kernels.h"
#include "backends/cpu/routines/patches.h"
#include "backends/cpu/routines/resources.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kWindowPixels = 512;
constexpr int64_t kMostPixelsForOneOutput = 4096;

/// An axis whose inputs lie `gap` apart, with zeros between them.
struct GappedAxis : Axis {
  int64_t gap = 1;

  int64_t window(int64_t count) const { return (count - 1) * step + (taps - 1) * spacing + 1; }

  /// The inputs that some outputs read.
  Range inputs_of(Range some) const {
    const auto inputs_before = [&](int64_t position) {
      return std::min(ceil_div(std::max<int64_t>(position, 0), gap), inputs);
    };
    const int64_t origin = start + some.first * step, first = inputs_before(origin);
    return {first, inputs_before(origin + window(some.count)) - first};
  }
  int64_t place_in_window(int64_t input, Range some) const { return input * gap - start - some.first * step; }
};

/// The gradient of a forward axis's inputs correlates that of its outputs with the taps, last first.
GappedAxis reversed(const Axis& axis) {
  return {
      {axis.outputs, axis.inputs, axis.taps, 1, -axis.start - (axis.taps - 1) * axis.spacing, axis.spacing},
      axis.step};
}

/// What one patch of outputs reads, in any image and any vector of channels.
class Window {
 public:
  Window(const GappedAxis& rows, const GappedAxis& columns, const Patch& patch)
      : pitch_(columns.window(patch.columns.count) * kernels_.lanes),
        size_(rows.window(patch.rows.count) * pitch_),
        rows_(rows.inputs_of(patch.rows)),
        columns_(columns.inputs_of(patch.columns)),
        inside_{nullptr, rows.gap * pitch_, columns.gap * kernels_.lanes},
        memory_(size_),
        dense_(rows_.count * columns_.count * kernels_.lanes),
        starts_(patch.area()),
        taps_(rows.taps * columns.taps),
        view_{memory_.data(), starts_.data(), patch.area(), taps_.data(), rows.taps * columns.taps} {
    std::fill_n(memory_.data(), size_, 0.0F);
    list(starts_.data(), patch.rows.count, rows.step, patch.columns.count, columns.step);
    list(taps_.data(), rows.taps, rows.spacing, columns.taps, columns.spacing);
    if (rows_.count == 0 || columns_.count == 0) return;
    inside_.data = &memory_[rows.place_in_window(rows_.first, patch.rows) * pitch_ +
                            columns.place_in_window(columns_.first, patch.columns) * kernels_.lanes];
  }

  const LaneWindows& fill(Planes<const float> input, int64_t image, Range channels) const {
    if (!inside_.data) return view_;
    const int64_t lanes = kernels_.lanes;
    const Planes<const float> from = input.from(image, channels.first, rows_.first, columns_.first);
    // Short rows would each leave most of a transposed square empty.
    const bool joins_rows = 4 * columns_.count < 3 * round_up(columns_.count, lanes) && rows_.count > 1;
    if (joins_rows) {
      pack_pixels(channels.count, rows_.count, columns_.count, from, dense_.data(), lanes);
      depthwise_kernels().spread(dense_.data(), rows_.count, columns_.count, inside_);
      return view_;
    }
    for (int64_t row = 0; row < rows_.count; ++row)
      kernels_.pack(columns_.count, channels.count,
                    {from.data + row * from.row_stride, from.column_stride, from.channel_stride},
                    &inside_(row, 0), inside_.column_stride);
    return view_;
  }

  Lookahead lookahead(Planes<const float> input, int64_t image, Range channels) const {
    if (!inside_.data || input.column_stride != 1 || !input.is_one_line(rows_.count, columns_.count))
      return {};
    const Matrix<const float> runs{input.from(image, channels.first, rows_.first, columns_.first).data,
                                   input.channel_stride};
    return lookahead_for(runs, channels.count, rows_.count * columns_.count);
  }

 private:
  void list(int64_t* offsets, int64_t rows, int64_t row_step, int64_t columns, int64_t column_step) const {
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < columns; ++column)
        *offsets++ = row * row_step * pitch_ + column * column_step * kernels_.lanes;
  }

  const MatrixKernels<float>& kernels_ = matrix_kernels<float>();
  int64_t pitch_, size_;
  Range rows_, columns_;  // Of the input.
  Matrix<float> inside_;  // Where those go.
  Scratch<float> memory_, dense_;
  Scratch<int64_t> starts_, taps_;
  LaneWindows view_;
};

/// One patch of one vector of channels of one image.
struct Visit {
  const Patch& patch;
  int64_t image;
  Range channels;
  const LaneWindows& windows;
  Lookahead next;
  float* pixels;  // Room for a vector for each output.
};

struct Pass {
  int64_t images, channels;
  GappedAxis rows, columns;
  Planes<const float> input;
  int64_t lanes = matrix_kernels<float>().lanes, vectors = ceil_div(channels, lanes),
          taps = rows.taps * columns.taps;
  Patches patches{1, rows.outputs, columns.outputs, patch_pixels()};

  /// A patch has enough rows that most of its window is not shared with the next.
  int64_t patch_pixels() const {
    const int64_t least_rows = std::min(3 * (rows.window(1) - 1), rows.outputs);
    return std::clamp(least_rows * columns.outputs * rows.step * columns.step, kWindowPixels,
                      8 * kWindowPixels) /
           (rows.step * columns.step);
  }

  int64_t threads() const {
    const auto outputs = static_cast<double>(images * channels * rows.outputs * columns.outputs);
    return std::min(threads_for(outputs * (static_cast<double>(taps) + 4 * kElementCost)), visits());
  }
  int64_t visits() const { return patches.count() * images * vectors; }

  /// Makes one of `parts` even shares of the visits.
  template <class Body>
  void run(int64_t part, int64_t parts, const Body& body) const {
    const int64_t end = visits() * (part + 1) / parts;
    for (int64_t at = visits() * part / parts; at < end;) {
      const Patch patch = patches[at / (images * vectors)];
      const Window window(rows, columns, patch);
      const Scratch<float> pixels(round_up(patch.area(), kLaneOutputs) * lanes);
      for (int64_t image = at / vectors % images, vector = at % vectors; image < images && at < end; ++at) {
        const Range now = piece(vector, lanes, channels);
        const int64_t own_image = image;
        if (++vector == vectors) vector = 0, ++image;
        const Lookahead next =
            image < images ? window.lookahead(input, image, piece(vector, lanes, channels)) : Lookahead{};
        body(Visit{patch, own_image, now, window.fill(input, own_image, now), next, pixels.data()});
      }
    }
  }
};

void correlate_depthwise(const Pass& pass, Planes<const float> weights, Matrix<const float> bias,
                         Planes<float> output) {
  const int64_t lanes = pass.lanes, taps = pass.taps;
  const Scratch<float> filters(pass.vectors * taps * lanes), biases(pass.vectors * lanes);
  for (int64_t vector = 0; vector < pass.vectors; ++vector) {
    const Range channels = piece(vector, lanes, pass.channels);
    pack_filters(channels.count, 1, pass.rows.taps, pass.columns.taps, weights.from(channels.first, 0),
                 &filters[channels.first * taps], lanes);
  }
  const float zero = 0;
  matrix_kernels<float>().pack(
      1, pass.channels, bias.data ? bias.transposed() : Matrix<const float>{&zero, 0, 0}, biases.data(), 0);
  const int64_t threads = pass.threads();
  const int64_t parts = threads == 1 ? 1 : std::min(4 * threads, pass.visits());
  parallel_for(parts, [&](int64_t part) {
    pass.run(part, parts, [&](const Visit& visit) {
      const auto& [patch, image, channels, windows, next, pixels] = visit;
      depthwise_kernels().correlate(windows, &filters[channels.first * taps], &biases[channels.first], pixels,
                                    next);
      unpack_pixels(channels.count, patch.rows.count, patch.columns.count, pixels, lanes,
                    output.from(image, channels.first, patch.rows.first, patch.columns.first));
    });
  });
}

}  // namespace

bool suits_depthwise(const CorrelationShape& shape) {
  const auto reach = [](const Axis& axis) { return std::max(GappedAxis{axis}.window(1), axis.step); };
  return shape.input_channels == 1 && shape.output_channels == 1 &&
         2 * shape.groups > matrix_kernels<float>().lanes && reach(shape.rows) <= kMostPixelsForOneOutput &&
         reach(shape.columns) <= kMostPixelsForOneOutput / reach(shape.rows);
}

void depthwise_forward(const CorrelationShape& shape, Planes<const float> input, Planes<const float> weights,
                       Matrix<const float> bias, Planes<float> output) {
  correlate_depthwise({shape.images, shape.groups, {shape.rows}, {shape.columns}, input}, weights, bias,
                      output);
}

void depthwise_input_gradient(const CorrelationShape& shape, Planes<const float> gradient,
                              Planes<const float> weights, Planes<float> result) {
  weights = weights.from(0, 0, shape.rows.taps - 1, shape.columns.taps - 1);
  weights.row_stride = -weights.row_stride;
  weights.column_stride = -weights.column_stride;
  correlate_depthwise({shape.images, shape.groups, reversed(shape.rows), reversed(shape.columns), gradient},
                      weights, {}, result);
}

void depthwise_weight_gradient(const CorrelationShape& shape, Planes<const float> input,
                               Planes<const float> gradient, float* result) {
  const Pass pass{shape.images, shape.groups, {shape.rows}, {shape.columns}, input};
  const int64_t lanes = pass.lanes, taps = pass.taps, size = pass.vectors * taps * lanes,
                parts = pass.threads();
  const Scratch<float> total(size);
  const PartialSums<float> sums(total.data(), size, parts);
  parallel_for(parts, [&](int64_t part) {
    std::fill_n(sums.part(part), size, 0.0F);
    pass.run(part, parts, [&](const Visit& visit) {
      const auto& [patch, image, channels, windows, next, pixels] = visit;
      pack_pixels(channels.count, patch.rows.count, patch.columns.count,
                  gradient.from(image, channels.first, patch.rows.first, patch.columns.first), pixels, lanes);
      depthwise_kernels().add_weight_gradients(windows, pixels, sums.part(part) + channels.first * taps,
                                               next);
    });
  });
  sums.add_up();
  for (int64_t first = 0; first < pass.channels; first += lanes)
    matrix_kernels<float>().copy(std::min(lanes, pass.channels - first), taps,
                                 {&total[first * taps], 1, lanes}, {result + first * taps, taps});
}

}  // namespace rushlight::cpu
