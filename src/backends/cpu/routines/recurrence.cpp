// Runs of recurrent steps. The weight is packed once, in strips of units. A task multiplies one strip and
// then applies its gates while the sums are in cache, so a step needs one barrier at most.
#include "backends/cpu/routines/cell_kernels.h"
#include "backends/cpu/routines/kernels.h"
#include "backends/cpu/routines/product.h"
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

/// How the blocks of a step are shared among threads.
struct StepGrid {
  bool shares_rows;  // Each thread takes some rows through all steps, and needs no barrier.
  int64_t threads;
  int64_t rows;  // Of a block.
  Ints edges;    // Where each strip of units starts, and where the last ends.
};

StepGrid grid_for(const Array& weight, int64_t batch) {
  constexpr int64_t kFewestRows = 4, kMostRows = 96, kGateCost = 64, kStepsPerBarrier = 8;
  const MatrixKernels<float>& kernels = matrix_kernels<float>();
  const int64_t hidden = weight.sizes[1], weights = weight.sizes[0] * hidden;
  const double step_cost =
      static_cast<double>(batch + kFewestRows) * static_cast<double>(weights + kGateCost * weight.sizes[0]);
  int64_t threads = threads_for(step_cost);
  const bool fits_each_cache = weights * int64_t{sizeof(float)} <= kCacheBudgetBytes;
  const bool shares_rows = threads == 1 || (fits_each_cache && batch >= kFewestRows * threads);
  if (shares_rows)
    threads = std::clamp<int64_t>(batch / kFewestRows, 1, threads_for(kStepsPerBarrier * step_cost));

  const int64_t vectors = ceil_div(hidden, kernels.lanes), bands = ceil_div(batch, kMostRows);
  const int64_t strips =
      std::min(round_up(ceil_div(hidden, kernels.panel_width), shares_rows ? 1 : threads), vectors);
  StepGrid grid{shares_rows, threads,
                ceil_div(batch, bands * parts_to_share(bands * (shares_rows ? 1 : strips), threads))};
  for (int64_t strip = 0; strip <= strips; ++strip)
    grid.edges.push_back(std::min(vectors * strip / strips * kernels.lanes, hidden));
  return grid;
}

class Recurrence {
 public:
  Recurrence(const Array& weight, int64_t batch, int64_t steps, Direction direction)
      : batch_(batch),
        hidden_(weight.sizes[1]),
        depth_(direction == Direction::Forward ? hidden_ : weight.sizes[0]),
        gates_(direction == Direction::Forward ? weight.sizes[0] / hidden_ : 1),
        factor_{static_cast<const float*>(weight.data), weight.strides[0], weight.strides[1]},
        grid_(grid_for(weight, batch)),
        strips_(std::ssize(grid_.edges) - 1) {
    constexpr int64_t kStepsThatRepayPacking = 4;
    if (direction == Direction::Forward) factor_ = factor_.transposed();
    if (steps < kStepsThatRepayPacking) return;
    const int64_t size = padded({0, hidden_}) * gates_ * depth_;
    panels_ = Allocation(size * sizeof(float));
    is_large_ = size * int64_t{sizeof(float)} > kCacheBudgetBytes * grid_.threads;
    for_each_item(strips_, threads_for(kElementCost * static_cast<double>(size)), [&](int64_t strip) {
      const Range units = units_of(strip);
      for (int64_t gate = 0; gate < gates_; ++gate)
        kernels_.pack(depth_, units.count, factor_.from(0, gate * hidden_ + units.first), panel(units, gate),
                      padded(units));
    });
  }

  /// Calls `body(step, block)` for every block of each step. A step may read all of its rows' earlier steps.
  template <class Body>
  void run(int64_t steps, const Body& body) const {
    const int64_t bands = ceil_div(batch_, grid_.rows);
    if (grid_.shares_rows) {
      return for_each_item(bands, grid_.threads, [&](int64_t band) {
        const Range rows = piece(band, grid_.rows, batch_);
        for (int64_t step = 0; step < steps; ++step)
          for (int64_t strip = 0; strip < strips_; ++strip)
            body(step, CellBlock{rows, units_of(strip), hidden_});
      });
    }
    for (int64_t step = 0; step < steps; ++step) {
      for_each_item(strips_ * bands, grid_.threads, [&](int64_t item) {
        body(step, CellBlock{piece(item % bands, grid_.rows, batch_), units_of(item / bands), hidden_});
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
      Product<float> whole{rows.count,
                           units.count,
                           depth_,
                           a.from(rows.first, 0),
                           factor_.from(0, column),
                           c.from(rows.first, column),
                           addend.from(rows.first, column)};
      if (!panels_.data()) {
        cpu::multiply(whole, 1);
        continue;
      }
      whole.b = {panel(units, gate), width};
      for (int64_t first = 0; first < depth_; first += most) {
        const Product<float> part = whole.terms({first, std::min(most, depth_ - first)});
        // Panels follow one another. Those of a large weight have left the cache since the last step.
        Lookahead next =
            is_large_ ? lookahead_for(part.b.from(part.depth, 0), 1, part.depth * width) : Lookahead{};
        next.output_is_cold = first == 0;
        kernels_.multiply(part, next);
      }
    }
  }

 private:
  Range units_of(int64_t strip) const {
    return {grid_.edges[strip], grid_.edges[strip + 1] - grid_.edges[strip]};
  }
  int64_t padded(Range units) const { return (units.count + kernels_.lanes - 1) & -kernels_.lanes; }
  float* panel(Range units, int64_t gate) const {
    return panels_.data<float>() + (units.first * gates_ + gate * padded(units)) * depth_;
  }

  const MatrixKernels<float>& kernels_ = matrix_kernels<float>();
  int64_t batch_, hidden_, depth_, gates_;
  Matrix<const float> factor_;
  StepGrid grid_;
  int64_t strips_;
  Allocation panels_;  // Empty for a few steps, which read the weight where it is.
  bool is_large_ = false;
};

bool is_empty_state(const Array& state) { return state.sizes[0] == 0 || state.sizes[1] == 0; }

}  // namespace

void lstm(Arrays inputs, Arrays outputs, IntSpan /*attributes*/) {
  if (is_empty_state(outputs[1])) return;
  const Sequence projected(inputs[0]), first_state(inputs[2]), first_cell(inputs[3]);
  const Sequence states(outputs[0]), totals(outputs[3]), cells(outputs[4]);
  const int64_t steps = outputs[0].sizes[0];
  const Recurrence recurrence(inputs[1], outputs[1].sizes[0], steps, Direction::Forward);
  const auto apply_gates = cell_kernels().lstm;
  recurrence.run(steps, [&](int64_t step, const CellBlock& block) {
    recurrence.multiply(block, states.before(step, first_state), projected[step], totals[step]);
    apply_gates(block, totals[step], cells.before(step, first_cell), cells[step], states[step]);
  });
  keep_last(outputs[0], outputs[1]);
  keep_last(outputs[4], outputs[2]);
}

void lstm_backward(Arrays inputs, Arrays outputs, IntSpan /*attributes*/) {
  if (is_empty_state(outputs[1])) return;
  const Sequence direct(inputs[0]), first_cell(inputs[4]), totals(inputs[5]), cells(inputs[6]);
  const Sequence slopes(outputs[0]), carried(outputs[1]), cell_gradient(outputs[2]);
  copy_state(inputs[1], outputs[1]);
  copy_state(inputs[2], outputs[2]);
  const int64_t steps = outputs[0].sizes[0];
  const Recurrence recurrence(inputs[3], outputs[1].sizes[0], steps, Direction::Backward);
  const auto apply_gates = cell_kernels().lstm_backward;
  recurrence.run(steps + 1, [&](int64_t done, const CellBlock& block) {
    const int64_t step = steps - 1 - done;
    if (done > 0) recurrence.multiply(block, slopes[step + 1], {}, carried[0]);
    if (step >= 0)
      apply_gates(block, totals[step], cells.before(step, first_cell), cells[step], direct[step], carried[0],
                  cell_gradient[0], slopes[step]);
  });
}

void gru(Arrays inputs, Arrays outputs, IntSpan /*attributes*/) {
  if (is_empty_state(outputs[1])) return;
  const Sequence projected(inputs[0]), first_state(inputs[2]), bias(inputs.size() > 3 ? inputs[3] : Array());
  const Sequence states(outputs[0]), projections(outputs[2]);
  const int64_t steps = outputs[0].sizes[0];
  const Recurrence recurrence(inputs[1], outputs[1].sizes[0], steps, Direction::Forward);
  const auto apply_gates = cell_kernels().gru;
  recurrence.run(steps, [&](int64_t step, const CellBlock& block) {
    const Matrix<const float> before = states.before(step, first_state);
    recurrence.multiply(block, before, bias[0], projections[step]);
    apply_gates(block, projected[step], projections[step], before, states[step]);
  });
  keep_last(outputs[0], outputs[1]);
}

void gru_backward(Arrays inputs, Arrays outputs, IntSpan /*attributes*/) {
  if (is_empty_state(outputs[2])) return;
  const Sequence direct(inputs[0]), projected(inputs[2]), first_state(inputs[4]), states(inputs[5]),
      projections(inputs[6]);
  const Sequence of_inputs(outputs[0]), of_states(outputs[1]), carried(outputs[2]);
  copy_state(inputs[1], outputs[2]);
  const int64_t steps = outputs[0].sizes[0];
  const Recurrence recurrence(inputs[3], outputs[2].sizes[0], steps, Direction::Backward);
  const auto apply_gates = cell_kernels().gru_backward;
  recurrence.run(steps + 1, [&](int64_t done, const CellBlock& block) {
    const int64_t step = steps - 1 - done;
    if (done > 0) recurrence.multiply(block, of_states[step + 1], carried[0], carried[0]);
    if (step >= 0)
      apply_gates(block, projected[step], projections[step], states.before(step, first_state), direct[step],
                  carried[0], of_inputs[step], of_states[step]);
  });
}

}  // namespace rushlight::cpu
