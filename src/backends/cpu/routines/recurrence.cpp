// Runs of recurrent steps. The weight is packed once, in strips of units. A task multiplies one strip and
// then applies its gates while the sums are in cache, so a step needs one barrier at most.
#include "backends/cpu/routines/cell_kernels.h"
#include "backends/cpu/routines/kernels.h"
#include "backends/cpu/routines/resources.h"
#include "backends/cpu/routines/routines.h"
#include "base/small_vector.h"

namespace rushlight::cpu {
namespace {

/// An array of one to three dimensions as a matrix for each step, with a unit column stride.
class Sequence {
 public:
  explicit Sequence(const Array& array) {
    int64_t sizes[] = {1, 1, 1}, strides[] = {0, 0, 0};
    std::ranges::copy(array.sizes, std::end(sizes) - array.sizes.size());
    std::ranges::copy(array.strides, std::end(strides) - array.strides.size());
    first_ = {static_cast<float*>(array.data), strides[1]};
    step_stride_ = strides[0];
    const auto [steps, rows, columns] = sizes;
    if (strides[2] == 1 || columns <= 1) return;
    copy_ = Allocation(steps * rows * columns * sizeof(float));
    for (int64_t step = 0; step < steps; ++step)
      matrix_kernels<float>().copy(rows, columns, {(*this)[step].data, strides[1], strides[2]},
                                   {copy_.data<float>() + step * rows * columns, columns});
    first_ = {copy_.data<float>(), strides[1] == 0 ? 0 : columns};
    step_stride_ = rows * columns;
  }

  Matrix<float> operator[](int64_t step) const {
    return {first_.data + step * step_stride_, first_.row_stride};
  }
  Matrix<float> before(int64_t step, const Sequence& first) const {
    return step == 0 ? first[0] : (*this)[step - 1];
  }

 private:
  Matrix<float> first_;
  int64_t step_stride_ = 0;
  Allocation copy_;
};

void copy_state(const Array& from, const Array& to) {
  matrix_kernels<float>().copy(to.sizes[0], to.sizes[1],
                               {static_cast<const float*>(from.data), from.strides[0], from.strides[1]},
                               {static_cast<float*>(to.data), to.strides[0]});
}

/// Copies the last step of a contiguous sequence.
void keep_last(const Array& sequence, const Array& to) {
  const int64_t size = to.sizes[0] * to.sizes[1];
  std::copy_n(static_cast<const float*>(sequence.data) + (sequence.sizes[0] - 1) * size, size,
              static_cast<float*>(to.data));
}

enum class Direction : uint8_t { Forward, Backward };

class Recurrence {
 public:
  Recurrence(const Array& weight, int64_t batch, Direction direction)
      : batch_(batch),
        hidden_(weight.sizes[1]),
        depth_(direction == Direction::Forward ? hidden_ : weight.sizes[0]),
        gates_(direction == Direction::Forward ? weight.sizes[0] / hidden_ : 1),
        vectors_(ceil_div(hidden_, kernels_.lanes)),
        panels_(vectors_ * kernels_.lanes * gates_ * depth_ * sizeof(float)) {
    const int64_t weights = gates_ * depth_ * hidden_;
    // Barriers are dear beside a small step, but rows of the batch need none between them.
    constexpr int64_t kFewestRows = 4, kMostRows = 96, kGateCost = 64;
    threads_ = threads_for(static_cast<double>(batch + kFewestRows) *
                           static_cast<double>(weights + kGateCost * weight.sizes[0]));
    const bool fits = weights * static_cast<int64_t>(sizeof(float)) <= kCacheBudgetBytes;
    shares_rows_ = threads_ == 1 || (fits && batch >= kFewestRows * threads_);
    if (shares_rows_)
      threads_ =
          std::clamp<int64_t>(batch / kFewestRows, 1, threads_for(8 * static_cast<double>(batch * weights)));
    strips_ =
        std::min(round_up(ceil_div(hidden_, kernels_.panel_width), shares_rows_ ? 1 : threads_), vectors_);
    const int64_t bands = ceil_div(batch, kMostRows);
    rows_ = ceil_div(batch, bands * parts_to_share(bands * (shares_rows_ ? 1 : strips_), threads_));

    const Matrix<const float> stored{static_cast<const float*>(weight.data), weight.strides[0],
                                     weight.strides[1]};
    const Matrix<const float> factor = direction == Direction::Forward ? stored.transposed() : stored;
    for (int64_t strip = 0; strip <= strips_; ++strip)
      edges_.push_back(vectors_ * strip / strips_ * kernels_.lanes);
    for_each_item(strips_, threads_for(kElementCost * static_cast<double>(weights)), [&](int64_t strip) {
      const Range units = units_of(strip);
      for (int64_t gate = 0; gate < gates_; ++gate)
        kernels_.pack(depth_, units.count, factor.from(0, gate * hidden_ + units.first), panel(units, gate),
                      padded(units));
    });
  }

  /// Calls `body(step, block)` for every block of each step. A step may read all of its rows' earlier steps.
  template <class Body>
  void run(int64_t steps, const Body& body) const {
    const int64_t bands = ceil_div(batch_, rows_);
    if (shares_rows_) {
      return for_each_item(bands, threads_, [&](int64_t band) {
        const Range rows = piece(band, rows_, batch_);
        for (int64_t step = 0; step < steps; ++step)
          for (int64_t strip = 0; strip < strips_; ++strip)
            body(step, CellBlock{rows, units_of(strip), hidden_});
      });
    }
    for (int64_t step = 0; step < steps; ++step) {
      for_each_item(strips_ * bands, threads_, [&](int64_t item) {
        body(step, CellBlock{piece(item % bands, rows_, batch_), units_of(item / bands), hidden_});
      });
    }
  }

  /// A block's part of c = a @ weight + addend, with the weight transposed if it goes forward.
  void multiply(const CellBlock& block, Matrix<const float> a, Matrix<const float> addend,
                Matrix<float> c) const {
    constexpr int64_t kMostTerms = 400;
    const auto [rows, units, hidden] = block;
    const int64_t width = padded(units),
                  most = depth_ <= kMostTerms ? depth_ : even_piece(depth_, kMostTerms);
    for (int64_t gate = 0; gate < gates_; ++gate) {
      const int64_t column = gate * hidden + units.first;
      const Product<float> whole{rows.count,
                                 units.count,
                                 depth_,
                                 a.from(rows.first, 0),
                                 {panel(units, gate), width},
                                 c.from(rows.first, column),
                                 addend.from(rows.first, column)};
      for (int64_t first = 0; first < depth_; first += most) {
        const Product<float> part = whole.terms({first, std::min(most, depth_ - first)});
        // Panels follow one another. Those of a large weight have left the cache since the last step.
        Lookahead next =
            is_large() ? lookahead_for(part.b.from(part.depth, 0), 1, part.depth * width) : Lookahead{};
        next.output_is_cold = first == 0;
        kernels_.multiply(part, next);
      }
    }
  }

 private:
  Range units_of(int64_t strip) const {
    return {edges_[strip], std::min(edges_[strip + 1], hidden_) - edges_[strip]};
  }
  int64_t padded(Range units) const { return (units.count + kernels_.lanes - 1) & -kernels_.lanes; }
  float* panel(Range units, int64_t gate) const {
    return panels_.data<float>() + (units.first * gates_ + gate * padded(units)) * depth_;
  }
  bool is_large() const {
    return gates_ * depth_ * hidden_ * int64_t{sizeof(float)} > kCacheBudgetBytes * threads_;
  }

  const MatrixKernels<float>& kernels_ = matrix_kernels<float>();
  int64_t batch_, hidden_, depth_, gates_, vectors_;
  Allocation panels_;
  bool shares_rows_ = false;
  int64_t threads_ = 1, strips_ = 1, rows_ = 1;
  Ints edges_;  // Where each strip starts.
};

bool is_empty_state(const Array& state) { return state.sizes[0] == 0 || state.sizes[1] == 0; }

}  // namespace

void lstm(Arrays inputs, Arrays outputs, IntSpan attributes) {
  if (is_empty_state(outputs[1])) return;
  const Sequence projected(inputs[0]), first_state(inputs[2]), first_cell(inputs[3]);
  const Sequence states(outputs[0]), totals(outputs[3]), cells(outputs[4]);
  const Recurrence recurrence(inputs[1], outputs[1].sizes[0], Direction::Forward);
  const auto apply_gates = cell_kernels().lstm;
  recurrence.run(attributes[0], [&](int64_t step, const CellBlock& block) {
    recurrence.multiply(block, states.before(step, first_state), projected[step], totals[step]);
    apply_gates(block, totals[step], cells.before(step, first_cell), cells[step], states[step]);
  });
  keep_last(outputs[0], outputs[1]);
  keep_last(outputs[4], outputs[2]);
}

void lstm_backward(Arrays inputs, Arrays outputs, IntSpan attributes) {
  if (is_empty_state(outputs[1])) return;
  const Sequence direct(inputs[0]), first_cell(inputs[4]), totals(inputs[5]), cells(inputs[6]);
  const Sequence slopes(outputs[0]), carried(outputs[1]), cell_gradient(outputs[2]);
  copy_state(inputs[1], outputs[1]);
  copy_state(inputs[2], outputs[2]);
  const Recurrence recurrence(inputs[3], outputs[1].sizes[0], Direction::Backward);
  const auto apply_gates = cell_kernels().lstm_backward;
  recurrence.run(attributes[0] + 1, [&](int64_t done, const CellBlock& block) {
    const int64_t step = attributes[0] - 1 - done;
    if (done > 0) recurrence.multiply(block, slopes[step + 1], {}, carried[0]);
    if (step >= 0)
      apply_gates(block, totals[step], cells.before(step, first_cell), cells[step], direct[step], carried[0],
                  cell_gradient[0], slopes[step]);
  });
}

void gru(Arrays inputs, Arrays outputs, IntSpan attributes) {
  if (is_empty_state(outputs[1])) return;
  const Sequence projected(inputs[0]), first_state(inputs[2]), bias(inputs.size() > 3 ? inputs[3] : Array());
  const Sequence states(outputs[0]), projections(outputs[2]);
  const Recurrence recurrence(inputs[1], outputs[1].sizes[0], Direction::Forward);
  const auto apply_gates = cell_kernels().gru;
  recurrence.run(attributes[0], [&](int64_t step, const CellBlock& block) {
    const Matrix<const float> before = states.before(step, first_state);
    recurrence.multiply(block, before, bias[0], projections[step]);
    apply_gates(block, projected[step], projections[step], before, states[step]);
  });
  keep_last(outputs[0], outputs[1]);
}

void gru_backward(Arrays inputs, Arrays outputs, IntSpan attributes) {
  if (is_empty_state(outputs[2])) return;
  const Sequence direct(inputs[0]), projected(inputs[2]), first_state(inputs[4]), states(inputs[5]),
      projections(inputs[6]);
  const Sequence of_inputs(outputs[0]), of_states(outputs[1]), carried(outputs[2]);
  copy_state(inputs[1], outputs[2]);
  const Recurrence recurrence(inputs[3], outputs[2].sizes[0], Direction::Backward);
  const auto apply_gates = cell_kernels().gru_backward;
  recurrence.run(attributes[0] + 1, [&](int64_t done, const CellBlock& block) {
    const int64_t step = attributes[0] - 1 - done;
    if (done > 0) recurrence.multiply(block, of_states[step + 1], carried[0], carried[0]);
    if (step >= 0)
      apply_gates(block, projected[step], projections[step], states.before(step, first_state), direct[step],
                  carried[0], of_inputs[step], of_states[step]);
  });
}

}  // namespace rushlight::cpu
