// Runs of LSTM and GRU steps: for each, a product and then one loop over the gates. The operands and the
// formulas are those of ops/layers/recurrent.cpp.
#include "backends/gpu/routines.h"

namespace rushlight::gpu {
namespace {

using Term = NestBuilder::Term;

Term squashed(Term x) { return x.apply(ScalarOp::Tanh); }
Term logistic(Term x) { return x.like(1) / (x.like(1) + x.apply(ScalarOp::Neg).apply(ScalarOp::Exp)); }
Term through_logistic(Term gradient, Term y) { return gradient * (y * (y.like(1) - y)); }
Term through_squashing(Term gradient, Term y) { return gradient * (y.like(1) - y * y); }

/// One step's loop over [batch, hidden].
struct StepLoop : NestBuilder {
  StepLoop(const Operand& state, int64_t step)
      : NestBuilder(state.sizes), hidden(state.sizes[1]), step(step) {}

  Operand gate_of(const Operand& sequence, int64_t gate) const {
    return sequence.select(0, step).slice(1, gate * hidden, hidden);
  }
  Term read(const Operand& sequence, int64_t gate = 0) { return load(gate_of(sequence, gate)); }
  void write(const Operand& sequence, std::initializer_list<Term> gates) {
    for (const Term& gate : gates) store(gate_of(sequence, &gate - gates.begin()), gate);
  }

  int64_t hidden, step;
};

Operand before_step(const Operand& sequence, int64_t step, const Operand& first) {
  return step == 0 ? first : sequence.select(0, step - 1);
}

void keep_last_step(Recipe& recipe, const Operand& to, const Operand& sequence) {
  add_copy(recipe, to, sequence.select(0, sequence.sizes[0] - 1));
}

struct LstmTerms {
  LstmTerms(StepLoop& loop, const Operand& totals)
      : input(logistic(loop.read(totals, 0))),
        forget(logistic(loop.read(totals, 1))),
        candidate(squashed(loop.read(totals, 2))),
        output(logistic(loop.read(totals, 3))) {}

  Term input, forget, candidate, output;
};

struct GruTerms {
  GruTerms(StepLoop& loop, const Operand& projected, const Operand& projections)
      : reset(logistic(loop.read(projected, 0) + loop.read(projections, 0))),
        keep(logistic(loop.read(projected, 1) + loop.read(projections, 1))),
        recalled(loop.read(projections, 2)),
        candidate(squashed(loop.read(projected, 2) + reset * recalled)) {}

  Term reset, keep, recalled, candidate;
};

}  // namespace

void lstm(Recipe& recipe, Operands inputs, Operands outputs, IntSpan /*attributes*/) {
  const Operand &states = outputs[0], &totals = outputs[3], &cells = outputs[4];
  for (int64_t step = 0; step < states.sizes[0]; ++step) {
    const Operand projected = inputs[0].select(0, step);
    add_matmul(recipe, totals.select(0, step), before_step(states, step, inputs[2]), inputs[1].transposed(),
               &projected);
    StepLoop loop(inputs[3], step);
    const LstmTerms gates(loop, totals);
    const Term kept = gates.forget * loop.load(before_step(cells, step, inputs[3]));
    const Term cell = kept + gates.input * gates.candidate;
    loop.write(states, {gates.output * squashed(cell)});
    loop.write(cells, {cell});
    loop.add_to(recipe);
  }
  keep_last_step(recipe, outputs[1], states);
  keep_last_step(recipe, outputs[2], cells);
}

void lstm_backward(Recipe& recipe, Operands inputs, Operands outputs, IntSpan /*attributes*/) {
  const Operand &cells = inputs[6], &slopes = outputs[0], &carried = outputs[1], &cell_gradient = outputs[2];
  add_copy(recipe, carried, inputs[1]);
  add_copy(recipe, cell_gradient, inputs[2]);
  for (int64_t step = slopes.sizes[0]; step-- > 0;) {
    StepLoop loop(carried, step);
    const LstmTerms gates(loop, inputs[5]);
    const Term gradient = loop.load(carried) + loop.read(inputs[0]), cell = squashed(loop.read(cells));
    const Term previous = loop.load(before_step(cells, step, inputs[4]));
    const Term of_cell = loop.load(cell_gradient) + through_squashing(gradient * gates.output, cell);
    loop.write(slopes, {through_logistic(of_cell * gates.candidate, gates.input),
                        through_logistic(of_cell * previous, gates.forget),
                        through_squashing(of_cell * gates.input, gates.candidate),
                        through_logistic(gradient * cell, gates.output)});
    loop.store(cell_gradient, of_cell * gates.forget);
    loop.add_to(recipe);
    add_matmul(recipe, carried, slopes.select(0, step), inputs[3]);
  }
}

void gru(Recipe& recipe, Operands inputs, Operands outputs, IntSpan /*attributes*/) {
  const Operand &states = outputs[0], &projections = outputs[2];
  Operand bias = projections.select(0, 0);
  if (inputs.size() > 3) bias = {inputs[3].at, bias.dtype, bias.sizes, {0, inputs[3].strides[0]}};
  for (int64_t step = 0; step < states.sizes[0]; ++step) {
    const Operand before = before_step(states, step, inputs[2]);
    add_matmul(recipe, projections.select(0, step), before, inputs[1].transposed(),
               inputs.size() > 3 ? &bias : nullptr);
    StepLoop loop(before, step);
    const GruTerms gates(loop, inputs[0], projections);
    loop.write(states, {(loop.load(before) - gates.candidate) * gates.keep + gates.candidate});
    loop.add_to(recipe);
  }
  keep_last_step(recipe, outputs[1], states);
}

void gru_backward(Recipe& recipe, Operands inputs, Operands outputs, IntSpan /*attributes*/) {
  const Operand &of_inputs = outputs[0], &of_states = outputs[1], &carried = outputs[2];
  const ScratchScope scope(recipe);
  const Operand kept = recipe.scratch(carried.dtype, carried.sizes);
  add_copy(recipe, carried, inputs[1]);
  for (int64_t step = of_inputs.sizes[0]; step-- > 0;) {
    StepLoop loop(carried, step);
    const GruTerms gates(loop, inputs[2], inputs[6]);
    const Term gradient = loop.load(carried) + loop.read(inputs[0]);
    const Term previous = loop.load(before_step(inputs[5], step, inputs[4]));
    const Term candidate = through_squashing(gradient * (gradient.like(1) - gates.keep), gates.candidate);
    const Term reset = through_logistic(candidate * gates.recalled, gates.reset);
    const Term keep = through_logistic(gradient * (previous - gates.candidate), gates.keep);
    loop.write(of_inputs, {reset, keep, candidate});
    loop.write(of_states, {reset, keep, candidate * gates.reset});
    loop.store(kept, gradient * gates.keep);
    loop.add_to(recipe);
    add_matmul(recipe, carried, of_states.select(0, step), inputs[3], &kept);
  }
}

}  // namespace rushlight::gpu
