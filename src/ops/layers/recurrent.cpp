// Runs of steps of recurrent layers. A run is one operator, so that it is dispatched once and its weight's
// gradient is one product. The caller has projected the inputs, and cuts long sequences into runs.
//
// Each function takes the projected inputs [steps, batch, gates], the weight [gates, hidden] and the state
// [batch, hidden]. It gives every step's state, then the last.
//
// A definition is unrolled, so it fixes the number of steps and takes time to trace. Where nothing will look
// inside it, a float32 LSTM or GRU is traced as an outline instead, which leaves the work to the back end's
// routine.
#include "ops/layers/recurrent.h"

#include "graph/graph.h"
#include "ops/elementary.h"
#include "ops/matmul.h"

namespace rushlight {
namespace {

constexpr int64_t kMostSteps = 256;

int64_t steps_of(Value sequence) { return specialize(sequence.size(0)); }

/// A single step is better fused with its neighbours.
bool can_outline(Value sequence) {
  return sequence.dtype() == DType::Float32 && Graph::current().batching_depth == 0 && sequence.size(0) > 1;
}
bool can_outline_backward(Value sequence) {
  return Graph::current().differentiating_depth == 0 && can_outline(sequence);
}

Values unknown_like(const Values& values) {
  Values results;
  for (const Value value : values) results.push_back(unknown(value.dtype(), value.shape()));
  return results;
}
Value for_each_step(Value state, Value sequence) {
  return broadcast_to(state, {sequence.size(0), state.size(0), state.size(1)});
}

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
  const Value states = backward.outputs[0];
  Value previous = unsqueeze(backward.inputs[2], 0);
  if (states.size(0) > 1) previous = concat({previous, slice(states, 0, 0, states.size(0) - 1)}, 0);
  return matrix_product(transposed(merge_dims(gradients, 0, 2)), merge_dims(previous, 0, 2));
}

// The attribute chooses relu over tanh.
Values define_elman(const Values& inputs, const Ints& attributes) {
  Value state = inputs[2];
  Values states;
  for (int64_t step = 0; step < steps_of(inputs[0]); ++step) {
    const Value total = matrix_product(state, transposed(inputs[1]), at_step(inputs[0], step));
    states.push_back(state = attributes[0] != 0 ? maximum(total, 0) : tanh(total));
  }
  return {as_sequence(states), state};
}
Values elman_derivative(const Backward& backward) {
  Value carried = backward.gradients[1];
  Values slopes(steps_of(backward.outputs[0]), Value());
  for (int64_t step = std::ssize(slopes); step-- > 0;) {
    const Value gradient = carried + at_step(backward.gradients[0], step),
                state = at_step(backward.outputs[0], step);
    slopes[step] =
        backward.attributes[0] != 0 ? where(state <= 0, 0, gradient) : through_tanh(gradient, state);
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
Values define_lstm(const Values& inputs, const Ints&) {
  Value state = inputs[2], cell = inputs[3];
  Values states, cells, totals;
  for (int64_t step = 0; step < steps_of(inputs[0]); ++step) {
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
Values define_lstm_backward(const Values& inputs) {
  const Value weight = inputs[3], totals = inputs[5], cells = inputs[6];
  Value carried = inputs[1], cell_gradient = inputs[2];
  Values slopes(steps_of(totals), Value());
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
Values outline_lstm_backward(const Values& inputs, const Ints&) {
  return unknown_like({inputs[5], inputs[4], inputs[4]});
}
constexpr Function kLstmBackward{"lstm_backward", outline_lstm_backward};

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
  const bool outlines = !inputs[7] && !inputs[8] && can_outline_backward(inputs[5]);
  const Values results = outlines ? call(kLstmBackward, inputs) : define_lstm_backward(inputs);
  return {results[0], recurrent_weight_gradient(backward, results[0]), results[1], results[2]};
}
Values outline_lstm(const Values& inputs, const Ints&) {
  const Value states = for_each_step(inputs[3], inputs[0]);
  return unknown_like({states, inputs[3], inputs[3], inputs[0], states});
}
constexpr Function kLstm{"unrolled_lstm", define_lstm, lstm_derivative};
constexpr Function kLstmOutline{"lstm", outline_lstm, lstm_derivative};

struct GruGates {
  Value reset, keep, recalled, candidate;

  GruGates(Value from_input, Value from_state, Value state)
      : reset(sigmoid(gate(from_input, 0, state) + gate(from_state, 0, state))),
        keep(sigmoid(gate(from_input, 1, state) + gate(from_state, 1, state))),
        recalled(gate(from_state, 2, state)),
        candidate(tanh(gate(from_input, 2, state) + reset * recalled)) {}
};

// The fourth input is the state's bias, or none. The last result is every step's projected state.
Values define_gru(const Values& inputs, const Ints&) {
  Value state = inputs[2];
  Values states, projections;
  for (int64_t step = 0; step < steps_of(inputs[0]); ++step) {
    projections.push_back(matrix_product(state, transposed(inputs[1]), inputs[3]));
    const GruGates gates(at_step(inputs[0], step), projections.back(), state);
    states.push_back(state = (state - gates.candidate) * gates.keep + gates.candidate);
  }
  return {as_sequence(states), state, as_sequence(projections)};
}
// The gradients of the states and the last state; the projected inputs, the weight, the first state, and
// every step's state and projection; and optionally the projections' gradient. Gives the gradients of the
// projected inputs, the projections and the state.
Values define_gru_backward(const Values& inputs) {
  Value carried = inputs[1];
  Values of_inputs(steps_of(inputs[2]), Value()), of_states = of_inputs;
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
Values outline_gru_backward(const Values& inputs, const Ints&) {
  return unknown_like({inputs[2], inputs[2], inputs[4]});
}
constexpr Function kGruBackward{"gru_backward", outline_gru_backward};

Values gru_derivative(const Backward& backward) {
  const Values inputs{
      backward.gradients[0], backward.gradients[1], backward.inputs[0],  backward.inputs[1],
      backward.inputs[2],    backward.outputs[0],   backward.outputs[2], unless_zero(backward.gradients[2])};
  const bool outlines = !inputs[7] && can_outline_backward(inputs[2]);
  const Values results = outlines ? call(kGruBackward, inputs) : define_gru_backward(inputs);
  return {results[0], recurrent_weight_gradient(backward, results[1]), results[2],
          backward.needs(3) ? results[1] : Value()};
}
Values outline_gru(const Values& inputs, const Ints&) {
  return unknown_like({for_each_step(inputs[2], inputs[0]), inputs[2], inputs[0]});
}
constexpr Function kGru{"unrolled_gru", define_gru, gru_derivative};
constexpr Function kGruOutline{"gru", outline_gru, gru_derivative};

/// Checks the operands, and runs `function` on them in either direction. `width` is that of a gate.
Values run_steps(const Function& function, const Function* outline, Values operands, int64_t gate_count,
                 Size width, bool reverse, bool relu = false) {
  const Value inputs = operands[0], weight = operands[1], state = operands[2];
  require_rank(inputs, "the projected input", 3);
  require_floating(inputs);
  const Size steps = inputs.size(0);
  if (steps < 1 || steps > kMostSteps) fail("a run has 1 to {} steps, not {}", kMostSteps, steps);
  if (state.rank() != 2 || !same_shape(weight.shape(), {width * gate_count, state.size(1)}) ||
      !same_shape(inputs.shape(), {steps, state.size(0), width * gate_count}) ||
      (state.size(1) != width && steps > 1)) {
    fail("the projected input {}, weight {} and state {} do not fit together", inputs.shape(), weight.shape(),
         state.shape());
  }
  for (Value& operand : operands) {
    require_same_dtype(inputs, "input", operand, "a weight or state");
    if (operand) operand = widen(operand);
  }
  if (reverse) operands[0] = flip(operands[0], 0);
  const bool outlines = outline && can_outline(operands[0]);
  Values results = call(outlines ? *outline : function, operands, {relu});
  if (reverse) results[0] = flip(results[0], 0);
  const size_t visible = &function == &kLstm ? 3 : 2;
  for (size_t which = 0; which < visible; ++which) {
    results[which] = cast(results[which], inputs.dtype());
  }
  return results;
}

Values elman_steps(Value inputs, Value weight, Value state, bool reverse, bool relu) {
  return run_steps(kElman, nullptr, {inputs, weight, state}, 1, state.size(-1), reverse, relu);
}
RUSHLIGHT_OP("_rnn_steps", elman_steps,
             "inputs: Tensor, weight: Tensor, state: Tensor, reverse: bool, relu: bool -> states, last", 0,
             "Steps of a plain recurrent layer.");

Values lstm_steps(Value inputs, Value weight, Value state, Value cell, bool reverse) {
  if (cell.rank() != 2 || cell.size(0) != state.size(0))
    fail("the state {} and the cell {} must have one batch", state.shape(), cell.shape());
  return run_steps(kLstm, &kLstmOutline, {inputs, weight, state, cell}, 4, cell.size(1), reverse);
}
RUSHLIGHT_OP("_lstm_steps", lstm_steps,
             "inputs: Tensor, weight: Tensor, state: Tensor, cell: Tensor, reverse: bool -> states, last, "
             "cell | gates, cells",
             0, "Steps of a long short-term memory.");

Values gru_steps(Value inputs, Value weight, Value state, Value bias, bool reverse) {
  if (bias && !same_shape(bias.shape(), {weight.size(0)}))
    fail("bias {} does not fit weight {}", bias.shape(), weight.shape());
  return run_steps(kGru, &kGruOutline, {inputs, weight, state, bias}, 3, state.size(-1), reverse);
}
RUSHLIGHT_OP("_gru_steps", gru_steps,
             "inputs: Tensor, weight: Tensor, state: Tensor, bias: Tensor?, reverse: bool -> states, last | "
             "projections",
             0, "Steps of a gated recurrent unit.");

}  // namespace

Values unrolled_outline(std::string_view name, const Values& inputs) {
  if (name == kLstmOutline.name) return define_lstm(inputs, {});
  if (name == kGruOutline.name) return define_gru(inputs, {});
  return name == kLstmBackward.name ? define_lstm_backward(inputs) : define_gru_backward(inputs);
}

}  // namespace rushlight
