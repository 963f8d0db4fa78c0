// Runs of steps of recurrent layers. A run is one operator, so that it is dispatched once and its weight's
// gradient is one product. The caller has projected the inputs, and cuts long sequences into runs.
//
// Each function takes the projected inputs [steps, batch, gates], the weight [gates, hidden] and the state
// [batch, hidden], and its first attribute is the number of steps. It gives every step's state, then the
// last.
#include "ops/elementary.h"
#include "ops/matmul.h"

namespace rushlight {
namespace {

constexpr int64_t kMostSteps = 256;  // The definitions are unrolled.
// A routine packs the weight, which fewer steps do not repay. Those go by names that no back end knows.
constexpr int64_t kFewestStepsForRoutine = 4;

Value at_step(Value sequence, int64_t step) { return squeeze(slice(sequence, 0, step, 1), {0}); }
Value before_step(Value sequence, int64_t step, Value first) {
  return step == 0 ? first : at_step(sequence, step - 1);
}

Value as_sequence(Values steps) {
  for (Value& step : steps) step = unsqueeze(step, 0);
  return steps.size() == 1 ? steps[0] : concat(steps, 0);
}

/// Part `which` of `gates`, each as wide as `like`.
Value gate(Value gates, int64_t which, Value like) {
  return slice(gates, 1, like.size(1) * which, like.size(1));
}

/// The gradient of a result that is saved for the derivative, or none. Only a second derivative sends one.
Value unless_zero(Value gradient) {
  const Value source = gradient->primitive == Primitive::Broadcast ? gradient->inputs[0] : gradient;
  return literal_of(source) == 0.0 ? Value() : gradient;
}

/// The gates' gradients side by side, with those that reach the saved gates directly.
Value joined_gates(Values parts, Value direct, int64_t step) {
  for (int64_t which = 0; direct && which < std::ssize(parts); ++which)
    parts[which] = parts[which] + gate(at_step(direct, step), which, parts[which]);
  return concat(parts, 1);
}

Value through_sigmoid(Value gradient, Value y) { return gradient * (y * (1 - y)); }
Value through_tanh(Value gradient, Value y) { return gradient * (1 - y * y); }

/// From the gradients of the products of the weight with each step's previous state.
Value recurrent_weight_gradient(const Backward& backward, Value gradients) {
  if (!backward.needs(1)) return {};
  const int64_t steps = backward.attributes[0];
  Value previous = unsqueeze(backward.inputs[2], 0);
  if (steps > 1) previous = concat({previous, slice(backward.outputs[0], 0, 0, steps - 1)}, 0);
  return matrix_product(transposed(merge_dims(gradients, 0, 2)), merge_dims(previous, 0, 2));
}

Values differentiate_run(const Function& function, const Values& inputs, const Ints& attributes,
                         bool is_second) {
  const bool suits_routine = !is_second && attributes[0] >= kFewestStepsForRoutine;
  return suits_routine ? call(function, inputs, attributes) : function.define(inputs, attributes);
}

// The second attribute chooses relu over tanh.
Values define_elman(const Values& inputs, const Ints& attributes) {
  Value state = inputs[2];
  Values states;
  for (int64_t step = 0; step < attributes[0]; ++step) {
    const Value total = matrix_product(state, transposed(inputs[1]), at_step(inputs[0], step));
    states.push_back(state = attributes[1] != 0 ? maximum(total, 0) : tanh(total));
  }
  return {as_sequence(states), state};
}
Values elman_derivative(const Backward& backward) {
  Value carried = backward.gradients[1];
  Values slopes(backward.attributes[0], Value());
  for (int64_t step = std::ssize(slopes); step-- > 0;) {
    const Value gradient = carried + at_step(backward.gradients[0], step),
                state = at_step(backward.outputs[0], step);
    slopes[step] =
        backward.attributes[1] != 0 ? where(state <= 0, 0, gradient) : through_tanh(gradient, state);
    carried = matrix_product(slopes[step], backward.inputs[1]);
  }
  const Value all = as_sequence(slopes);
  return {all, recurrent_weight_gradient(backward, all), carried};
}
constexpr Function kElman{"elman", define_elman, elman_derivative};

struct LstmGates {
  Value input, forget, candidate, output;

  LstmGates(Value gates, Value cell)
      : input(sigmoid(gate(gates, 0, cell))),
        forget(sigmoid(gate(gates, 1, cell))),
        candidate(tanh(gate(gates, 2, cell))),
        output(sigmoid(gate(gates, 3, cell))) {}
};

// The fourth input is the cell. The last cell is a third result; then come every step's gates and cell.
Values define_lstm(const Values& inputs, const Ints& attributes) {
  Value state = inputs[2], cell = inputs[3];
  Values states, cells, totals;
  for (int64_t step = 0; step < attributes[0]; ++step) {
    totals.push_back(matrix_product(state, transposed(inputs[1]), at_step(inputs[0], step)));
    const LstmGates gates(totals.back(), cell);
    cells.push_back(cell = gates.forget * cell + gates.input * gates.candidate);
    states.push_back(state = gates.output * tanh(cell));
  }
  return {as_sequence(states), state, cell, as_sequence(totals), as_sequence(cells)};
}
// The gradients of the states, the last state and the last cell; the weight, the first cell, and every step's
// gates and cell; and optionally the gradients of those two. Gives the gradients of the gates, the state and
// the cell.
Values define_lstm_backward(const Values& inputs, const Ints& attributes) {
  const Value weight = inputs[3], totals = inputs[5], cells = inputs[6];
  Value carried = inputs[1], cell_gradient = inputs[2];
  Values slopes(attributes[0], Value());
  for (int64_t step = std::ssize(slopes); step-- > 0;) {
    const Value gradient = carried + at_step(inputs[0], step), squashed = tanh(at_step(cells, step));
    const LstmGates gates(at_step(totals, step), squashed);
    if (inputs[8]) cell_gradient = cell_gradient + at_step(inputs[8], step);
    cell_gradient = cell_gradient + through_tanh(gradient * gates.output, squashed);
    slopes[step] =
        joined_gates({through_sigmoid(cell_gradient * gates.candidate, gates.input),
                      through_sigmoid(cell_gradient * before_step(cells, step, inputs[4]), gates.forget),
                      through_tanh(cell_gradient * gates.input, gates.candidate),
                      through_sigmoid(gradient * squashed, gates.output)},
                     inputs[7], step);
    cell_gradient = cell_gradient * gates.forget;
    carried = matrix_product(slopes[step], weight);
  }
  return {as_sequence(slopes), carried, cell_gradient};
}
constexpr Function kLstmBackward{"lstm_backward", define_lstm_backward};

Values lstm_derivative(const Backward& backward) {
  const auto& gradients = backward.gradients;
  const Values inputs{gradients[0],
                      gradients[1],
                      gradients[2],
                      backward.inputs[1],
                      backward.inputs[3],
                      backward.outputs[3],
                      backward.outputs[4],
                      unless_zero(gradients[3]),
                      unless_zero(gradients[4])};
  const Values results =
      differentiate_run(kLstmBackward, inputs, backward.attributes, inputs[7] || inputs[8]);
  return {results[0], recurrent_weight_gradient(backward, results[0]), results[1], results[2]};
}
constexpr Function kLstm{"lstm", define_lstm, lstm_derivative},
    kShortLstm{"short_lstm", define_lstm, lstm_derivative};

struct GruGates {
  Value reset, keep, recalled, candidate;

  GruGates(Value from_input, Value from_state, Value state)
      : reset(sigmoid(gate(from_input, 0, state) + gate(from_state, 0, state))),
        keep(sigmoid(gate(from_input, 1, state) + gate(from_state, 1, state))),
        recalled(gate(from_state, 2, state)),
        candidate(tanh(gate(from_input, 2, state) + reset * recalled)) {}
};

// The fourth input is the state's bias, or none. The last result is every step's projected state.
Values define_gru(const Values& inputs, const Ints& attributes) {
  Value state = inputs[2];
  Values states, projections;
  for (int64_t step = 0; step < attributes[0]; ++step) {
    projections.push_back(matrix_product(state, transposed(inputs[1]), inputs[3]));
    const GruGates gates(at_step(inputs[0], step), projections.back(), state);
    states.push_back(state = (state - gates.candidate) * gates.keep + gates.candidate);
  }
  return {as_sequence(states), state, as_sequence(projections)};
}
// The gradients of the states and the last state; the projected inputs, the weight, the first state, and
// every step's state and projection; and optionally the projections' gradient. Gives the gradients of the
// projected inputs, the projections and the state.
Values define_gru_backward(const Values& inputs, const Ints& attributes) {
  Value carried = inputs[1];
  Values of_inputs(attributes[0], Value()), of_states = of_inputs;
  for (int64_t step = std::ssize(of_inputs); step-- > 0;) {
    const Value gradient = carried + at_step(inputs[0], step),
                previous = before_step(inputs[5], step, inputs[4]);
    const GruGates gates(at_step(inputs[2], step), at_step(inputs[6], step), previous);
    const Value candidate = through_tanh(gradient * (1 - gates.keep), gates.candidate);
    const Value reset = through_sigmoid(candidate * gates.recalled, gates.reset);
    const Value keep = through_sigmoid(gradient * (previous - gates.candidate), gates.keep);
    of_inputs[step] = concat({reset, keep, candidate}, 1);
    of_states[step] = joined_gates({reset, keep, candidate * gates.reset}, inputs[7], step);
    carried = matrix_product(of_states[step], inputs[3], gradient * gates.keep);
  }
  return {as_sequence(of_inputs), as_sequence(of_states), carried};
}
constexpr Function kGruBackward{"gru_backward", define_gru_backward};

Values gru_derivative(const Backward& backward) {
  const Values inputs{
      backward.gradients[0], backward.gradients[1], backward.inputs[0],  backward.inputs[1],
      backward.inputs[2],    backward.outputs[0],   backward.outputs[2], unless_zero(backward.gradients[2])};
  const Values results =
      differentiate_run(kGruBackward, inputs, backward.attributes, static_cast<bool>(inputs[7]));
  return {results[0], recurrent_weight_gradient(backward, results[1]), results[2],
          backward.needs(3) ? results[1] : Value()};
}
constexpr Function kGru{"gru", define_gru, gru_derivative},
    kShortGru{"short_gru", define_gru, gru_derivative};

/// Checks the operands, and runs `function` on them in either direction. `width` is that of a gate.
Values run_steps(const Function& function, Values operands, int64_t gate_count, Size width, bool reverse,
                 bool relu = false) {
  const Value inputs = operands[0], weight = operands[1], state = operands[2];
  require_rank(inputs, "the projected input", 3);
  require_floating(inputs);
  const int64_t steps = specialize(inputs.size(0));
  if (steps < 1 || steps > kMostSteps) fail("a run has 1 to {} steps, not {}", kMostSteps, steps);
  if (state.rank() != 2 || !same_shape(weight.shape(), {width * gate_count, state.size(1)}) ||
      !same_shape(inputs.shape(), {steps, state.size(0), width * gate_count}) ||
      (steps > 1 && state.size(1) != width)) {
    fail("the projected input {}, weight {} and state {} do not fit together", inputs.shape(), weight.shape(),
         state.shape());
  }
  for (Value& operand : operands) {
    require_same_dtype(inputs, "input", operand, "a weight or state");
    if (operand) operand = widen(operand);
  }
  if (reverse) operands[0] = flip(operands[0], 0);
  const Function& if_short = &function == &kLstm ? kShortLstm : &function == &kGru ? kShortGru : function;
  Values results = call(steps < kFewestStepsForRoutine ? if_short : function, operands, {steps, relu});
  if (reverse) results[0] = flip(results[0], 0);
  const size_t visible = &function == &kLstm ? 3 : 2;
  for (size_t which = 0; which < visible; ++which) {
    results[which] = cast(results[which], inputs.dtype());
  }
  return results;
}

Values elman_steps(Value inputs, Value weight, Value state, bool reverse, bool relu) {
  return run_steps(kElman, {inputs, weight, state}, 1, state.size(-1), reverse, relu);
}
RUSHLIGHT_OP("_rnn_steps", elman_steps,
             "inputs: Tensor, weight: Tensor, state: Tensor, reverse: bool, relu: bool -> states, last", 0,
             "Steps of a plain recurrent layer.");

Values lstm_steps(Value inputs, Value weight, Value state, Value cell, bool reverse) {
  if (cell.rank() != 2 || cell.size(0) != state.size(0))
    fail("the state {} and the cell {} must have one batch", state.shape(), cell.shape());
  return run_steps(kLstm, {inputs, weight, state, cell}, 4, cell.size(1), reverse);
}
RUSHLIGHT_OP("_lstm_steps", lstm_steps,
             "inputs: Tensor, weight: Tensor, state: Tensor, cell: Tensor, reverse: bool -> states, last, "
             "cell | gates, cells",
             0, "Steps of a long short-term memory.");

Values gru_steps(Value inputs, Value weight, Value state, Value bias, bool reverse) {
  if (bias && !same_shape(bias.shape(), {weight.size(0)}))
    fail("bias {} does not fit weight {}", bias.shape(), weight.shape());
  return run_steps(kGru, {inputs, weight, state, bias}, 3, state.size(-1), reverse);
}
RUSHLIGHT_OP("_gru_steps", gru_steps,
             "inputs: Tensor, weight: Tensor, state: Tensor, bias: Tensor?, reverse: bool -> states, last | "
             "projections",
             0, "Steps of a gated recurrent unit.");

}  // namespace
}  // namespace rushlight
