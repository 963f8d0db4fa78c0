#include "backends/cpu/routines/cell_kernels.h"

#include "backends/cpu/routines/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/routines/cell_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/routines/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

using Floats = Vector<float>;
using In = CellKernels::In;
using Out = CellKernels::Out;

HWY_INLINE Floats one() { return splat(1.0F); }

HWY_INLINE Floats sigmoid(Floats x) {
  const Floats small = exp_or_zero(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(x < splat(0.0F), small, one()) / (one() + small);
}

HWY_INLINE Floats tanh(Floats x) {
  const Floats size = hn::Abs(x), saturated = splat(10.0F);
  const Exponential decay(hn::IfThenElse(size > saturated, saturated, size) * splat(-2.0F));
  const Floats less_one = hn::MulAdd(decay.scale, decay.excess, decay.scale - one());
  return hn::CopySign(less_one / (less_one + splat(2.0F)), x);
}

HWY_INLINE Floats through_sigmoid(Floats gradient, Floats y) { return gradient * (y * (one() - y)); }
HWY_INLINE Floats through_tanh(Floats gradient, Floats y) { return gradient * (one() - y * y); }

/// Steps through a block a vector at a time.
class Cursor {
 public:
  explicit Cursor(const CellBlock& block) : block_(block), row_(block.rows.first), unit_(block.units.first) {}

  HWY_INLINE bool is_inside() const { return row_ < block_.rows.end(); }
  HWY_INLINE void advance() {
    if ((unit_ += kLanes<float>) < block_.units.end()) return;
    unit_ = block_.units.first;
    ++row_;
  }
  HWY_INLINE Floats get(In matrix, int64_t gate = 0) const {
    return load_first(matrix.data + offset(matrix, gate), count());
  }
  HWY_INLINE void set(Out matrix, Floats value, int64_t gate = 0) const {
    store_first(value, matrix.data + offset(matrix, gate), count());
  }

 private:
  HWY_INLINE int64_t count() const { return std::min(block_.units.end() - unit_, kLanes<float>); }
  HWY_INLINE int64_t offset(In matrix, int64_t gate) const {
    return row_ * matrix.row_stride + gate * block_.hidden + unit_;
  }

  const CellBlock block_;
  int64_t row_, unit_;
};

struct LstmGates {
  Floats input, forget, candidate, output;

  HWY_INLINE LstmGates(const Cursor& at, In totals)
      : input(sigmoid(at.get(totals, 0))),
        forget(sigmoid(at.get(totals, 1))),
        candidate(tanh(at.get(totals, 2))),
        output(sigmoid(at.get(totals, 3))) {}
};

void lstm_cell(const CellBlock& block, In totals, In cell_before, Out cell, Out state) {
  // In two passes, so that the processor can overlap neighbours: one would be a long chain.
  for (Cursor at(block); at.is_inside(); at.advance()) {
    const LstmGates gates(at, totals);
    at.set(cell, gates.forget * at.get(cell_before) + gates.input * gates.candidate);
    at.set(state, gates.output);
  }
  for (Cursor at(block); at.is_inside(); at.advance()) at.set(state, at.get(state) * tanh(at.get(cell)));
}

void lstm_cell_backward(const CellBlock& block, In totals, In cell_before, In cell, In direct, In carried,
                        Out cell_gradient, Out slopes) {
  for (Cursor at(block); at.is_inside(); at.advance()) {
    const LstmGates gates(at, totals);
    const Floats of_state = at.get(carried) + at.get(direct), squashed = tanh(at.get(cell));
    const Floats of_cell = at.get(cell_gradient) + through_tanh(of_state * gates.output, squashed);
    at.set(slopes, through_sigmoid(of_cell * gates.candidate, gates.input), 0);
    at.set(slopes, through_sigmoid(of_cell * at.get(cell_before), gates.forget), 1);
    at.set(slopes, through_tanh(of_cell * gates.input, gates.candidate), 2);
    at.set(slopes, through_sigmoid(of_state * squashed, gates.output), 3);
    at.set(cell_gradient, of_cell * gates.forget);
  }
}

struct GruGates {
  Floats reset, keep, recalled, candidate;

  HWY_INLINE GruGates(const Cursor& at, In from_input, In from_state)
      : reset(sigmoid(at.get(from_input, 0) + at.get(from_state, 0))),
        keep(sigmoid(at.get(from_input, 1) + at.get(from_state, 1))),
        recalled(at.get(from_state, 2)),
        candidate(tanh(at.get(from_input, 2) + reset * recalled)) {}
};

void gru_cell(const CellBlock& block, In from_input, In from_state, In before, Out state) {
  for (Cursor at(block); at.is_inside(); at.advance()) {
    const GruGates gates(at, from_input, from_state);
    at.set(state, (at.get(before) - gates.candidate) * gates.keep + gates.candidate);
  }
}

void gru_cell_backward(const CellBlock& block, In from_input, In from_state, In before, In direct,
                       Out carried, Out of_input, Out of_state) {
  for (Cursor at(block); at.is_inside(); at.advance()) {
    const GruGates gates(at, from_input, from_state);
    const Floats gradient = at.get(carried) + at.get(direct);
    const Floats candidate = through_tanh(gradient * (one() - gates.keep), gates.candidate);
    const Floats reset = through_sigmoid(candidate * gates.recalled, gates.reset);
    const Floats keep = through_sigmoid(gradient * (at.get(before) - gates.candidate), gates.keep);
    for (const Out slopes : {of_input, of_state}) {
      at.set(slopes, reset, 0);
      at.set(slopes, keep, 1);
    }
    at.set(of_input, candidate, 2);
    at.set(of_state, candidate * gates.reset, 2);
    at.set(carried, gradient * gates.keep);
  }
}

}  // namespace

const CellKernels* cell_table() {
  static constexpr CellKernels kKernels = {lstm_cell, lstm_cell_backward, gru_cell, gru_cell_backward};
  return &kKernels;
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rushlight::cpu {

HWY_EXPORT(cell_table);

const CellKernels& cell_kernels() { return *HWY_DYNAMIC_DISPATCH(cell_table)(); }

}  // namespace rushlight::cpu
#endif
