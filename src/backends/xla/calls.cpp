// The named calls that StableHLO has operations for: products, convolutions and runs of recurrent steps.
#include "backends/xla/lowering.h"
#include "base/permutation.h"
#include "ops/layers/recurrent.h"

namespace rushlight::xla {
namespace {

// Otherwise a TPU would round float32 factors to bfloat16.
constexpr std::string_view kFullPrecision =
    "precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]";

Ssa matrix_product_of(Writer& writer, const Ssas& inputs, Value result) {
  const DType dtype = inputs[0].dtype == inputs[1].dtype ? inputs[0].dtype : result.dtype();
  const int64_t rows = result.rank() - 2;
  const Ssa product =
      writer.op("dot_general", {writer.convert(inputs[0], dtype), writer.convert(inputs[1], dtype)},
                result.dtype(), result.shape(),
                fmt::format("dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = {0}, "
                            "rhs_batching_dimensions = {0}, lhs_contracting_dimensions = [{1}], "
                            "rhs_contracting_dimensions = [{2}]>, {3}",
                            list_text(row_major(rows)), rows + 1, rows, kFullPrecision));
  return inputs[2] ? writer.apply("add", {product, inputs[2]}) : product;
}

struct Convolution {
  /// The attributes of ops/convolution.cpp.
  explicit Convolution(IntSpan geometry)
      : strides(geometry.first(2)),
        before(geometry.subspan(2, 2)),
        after(before),
        kernel_gaps(geometry.subspan(4, 2)),
        feature_groups(geometry[6]) {}

  /// The windows that `after` allows may be more than `shape` has.
  Ssa operator()(Writer& writer, const Ssa& x, const Ssa& kernel, const Shape& shape) const {
    Shape whole = shape;
    for (const int64_t axis : {0, 1}) {
      const Size room = (x.shape[2 + axis] - 1) * input_gaps[axis] + before[axis] + after[axis] -
                        (kernel.shape[2 + axis] - 1) * kernel_gaps[axis];
      whole[2 + axis] = resolve(floor_div(room, strides[axis]) + 1);
    }
    const Ssa result = writer.op(
        "convolution", {x, kernel}, x.dtype, whole,
        fmt::format(
            "dimension_numbers = #stablehlo.conv<{}>, window_strides = {}, padding = dense<[[{}, {}], "
            "[{}, {}]]> : tensor<2x2xi64>, lhs_dilation = {}, rhs_dilation = {}, feature_group_count "
            "= {} : i64, batch_group_count = {} : i64, {}",
            dims, array_text(strides), before[0], after[0], before[1], after[1], array_text(input_gaps),
            array_text(kernel_gaps), feature_groups, batch_groups, kFullPrecision));
    return writer.slice(result, Shape(4, 0), shape);
  }

  std::string_view dims = "[b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1]";
  Ints strides, before, after, kernel_gaps, input_gaps{1, 1};
  int64_t feature_groups, batch_groups = 1;
};

Ssa forward_convolution(Writer& writer, Convolution convolution, const Ssas& inputs, const Shape& shape) {
  const Ssa result = convolution(writer, inputs[0], inputs[1], shape);
  return inputs[2] ? writer.apply("add", {result, writer.broadcast(inputs[2], shape, {1})}) : result;
}

Ssa input_gradient_of(Writer& writer, Convolution convolution, const Ssas& inputs, const Shape& shape) {
  const Shape& sizes = inputs[1].shape;
  const int64_t groups = convolution.feature_groups;
  const Size outputs = floor_div(sizes[0], groups);
  const Ssa grouped = writer.reshape(inputs[1], {groups, outputs, sizes[1], sizes[2], sizes[3]});
  const Ssa kernel = writer.reshape(writer.transpose(grouped, {0, 2, 1, 3, 4}),
                                    {sizes[1] * groups, outputs, sizes[2], sizes[3]});
  std::swap(convolution.strides, convolution.input_gaps);
  for (const int64_t axis : {0, 1}) {
    const int64_t padding = convolution.before[axis], gap = convolution.input_gaps[axis];
    const Size needed = resolve(shape[2 + axis] + padding - (inputs[0].shape[2 + axis] - 1) * gap - 1);
    convolution.before[axis] = (sizes[2 + axis].hint() - 1) * convolution.kernel_gaps[axis] - padding;
    convolution.after[axis] = needed.is_constant() ? needed.hint() : convolution.before[axis] + gap - 1;
  }
  return convolution(writer, inputs[0], writer.reverse(kernel, {2, 3}), shape);
}

Ssa weight_gradient_of(Writer& writer, Convolution convolution, const Ssas& inputs, const Shape& shape) {
  const Ssa &gradient = inputs[0], &x = inputs[1];
  convolution.dims = "[f, b, 0, 1]x[i, o, 0, 1]->[f, b, 0, 1]";
  std::swap(convolution.strides, convolution.kernel_gaps);
  std::swap(convolution.feature_groups, convolution.batch_groups);
  for (const int64_t axis : {0, 1}) {
    const Size needed = resolve((shape[2 + axis] - 1) * convolution.strides[axis] +
                                (gradient.shape[2 + axis] - 1) * convolution.kernel_gaps[axis] + 1 -
                                x.shape[2 + axis] - convolution.before[axis]);
    if (needed.is_constant()) convolution.after[axis] = needed.hint();
  }
  return convolution(writer, x, gradient, shape);
}

/// How one step of a run, as ops/layers/recurrent.cpp defines it, gets its inputs.
struct Recurrence {
  enum class Kind : uint8_t {
    Fixed,
    Sequence,
    Carried,  // From the result `source` of the step before.
    Earlier,  // It comes before the first of the sequence `source`.
  };
  struct Feed {
    Kind kind = Kind::Fixed;
    size_t source = 0;
  };

  std::string_view name;
  bool runs_backward;
  Feed feeds[9];
};

constexpr Recurrence::Feed kFixed, kSequence{Recurrence::Kind::Sequence};
constexpr Recurrence::Feed carried(size_t result) { return {Recurrence::Kind::Carried, result}; }
constexpr Recurrence::Feed earlier(size_t input) { return {Recurrence::Kind::Earlier, input}; }

constexpr Recurrence kRecurrences[] = {
    {"lstm", false, {kSequence, kFixed, carried(1), carried(2)}},
    {"lstm_backward", true, {kSequence, carried(1), carried(2), kFixed, earlier(6), kSequence, kSequence}},
    {"gru", false, {kSequence, kFixed, carried(1)}},
    {"gru_backward", true, {kSequence, carried(2), kSequence, kFixed, earlier(5), kSequence, kSequence}},
};

const Recurrence* find_recurrence(std::string_view name) {
  const auto* found = std::ranges::find(kRecurrences, name, &Recurrence::name);
  return found == std::end(kRecurrences) ? nullptr : found;
}

Ssas one_step(Writer& writer, std::string_view name, const Ssas& inputs) {
  Program step;
  {
    const Graph::Scope scope(*step.graph);
    Values values;
    for (const Ssa& each : inputs)
      values.push_back(each ? input(std::ssize(values), each.dtype, each.shape) : Value());
    for (const Value result : unrolled_outline(name, values)) step.outputs.push_back({result});
  }
  const Program program = prepared(step, Sizes::Symbolic);
  Lowering lowering(
      program, writer, [&](Value node) { return inputs[node->attribute(0)]; }, 0, program.graph->size());
  Ssas results;
  for (const Program::Output& output : program.outputs) results.push_back(lowering.value_of(output.value));
  return results;
}

Ssas all_steps(Writer& writer, const Recurrence& recurrence, Ssas inputs, const Values& results) {
  using enum Recurrence::Kind;
  const Size steps = inputs[0].shape[0];
  Ssas state;
  for (const Value result : results) state.push_back(writer.full(result.shape(), 0, result.dtype()));
  for (size_t index = 0; index < inputs.size(); ++index) {
    const auto [kind, source] = recurrence.feeds[index];
    if (kind == Carried) state[source] = inputs[index];
    if (kind != Earlier) continue;
    const Ssa& rest = inputs[source];
    inputs[index] = writer.concatenate({writer.reshape(inputs[index], replaced(rest.shape, 0, 1)), rest}, 0,
                                       replaced(rest.shape, 0, steps + 1));
  }
  state.push_back(writer.integer(0));

  const auto test = [&](const Ssas& now) {
    return Ssas{writer.compare("LT", now.back(), writer.integer(steps))};
  };
  const auto body = [&](const Ssas& now) {
    const Ssa& done = now.back();
    const Ssa zero = writer.integer(0);
    const Ssas corner{
        recurrence.runs_backward ? writer.apply("subtract", {writer.integer(steps - 1), done}) : done, zero,
        zero};
    Ssas given = inputs;
    for (size_t index = 0; index < given.size(); ++index) {
      const auto [kind, source] = recurrence.feeds[index];
      Ssa& each = given[index];
      if (kind == Carried) each = now[source];
      if (kind == Sequence || kind == Earlier)
        each = writer.slice_from(each, corner, replaced(each.shape, 0, 1));
      if (kind == Earlier) each = writer.reshape(each, ShapeSpan(each.shape).subspan(1));
    }
    Ssas next = one_step(writer, recurrence.name, given);
    for (size_t index = 0; index < next.size(); ++index) {
      if (next[index].rank() == 3) next[index] = writer.update_from(now[index], next[index], corner);
    }
    next.push_back(writer.apply("add", {done, writer.integer(1)}));
    return next;
  };
  return writer.loop(state, test, body);
}

}  // namespace

bool has_lowering(std::string_view name, DType dtype) {
  const bool convolves =
      name == "conv2d" || name == "conv2d_input_gradient" || name == "conv2d_weight_gradient";
  return name == "matmul" || (convolves && is_floating(dtype)) || find_recurrence(name);
}

void fix_call_sizes(Value call) {
  if (function_name(call) == "conv2d_input_gradient") fix_all(call->inputs[1]->shape);
}

Ssas lower_call(Writer& writer, Value call, const Ssas& inputs, const Values& results) {
  const std::string_view name = function_name(call);
  if (const Recurrence* recurrence = find_recurrence(name))
    return all_steps(writer, *recurrence, inputs, results);
  const Shape shape = results[0].shape();
  if (name == "matmul") return {matrix_product_of(writer, inputs, results[0])};
  if (is_empty(shape) || is_empty(inputs[0].shape)) return {writer.full(shape, 0, results[0].dtype())};
  const auto lower = name == "conv2d_input_gradient"    ? input_gradient_of
                     : name == "conv2d_weight_gradient" ? weight_gradient_of
                                                        : forward_convolution;
  return {lower(writer, Convolution(hints_of(call->attributes)), inputs, shape)};
}

}  // namespace rushlight::xla
