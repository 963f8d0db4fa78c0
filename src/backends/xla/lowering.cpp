#include "backends/xla/lowering.h"

#include <set>

#include "compiler/passes/passes.h"

namespace rushlight::xla {
namespace {

/// Has `simplify` keep the calls that are lowered whole, and those that have no definition.
class KeptCalls final : public Target {
 public:
  explicit KeptCalls(const Graph& graph) {
    for (size_t id = 0; id < graph.size(); ++id) {
      const Value node = graph[id];
      if (node->primitive != Primitive::Result) continue;
      if (!node->inputs[1] || node->inputs[1]->primitive == Primitive::Hole)
        undefined_.insert(function_name(node->inputs[0]));
    }
  }

  std::unique_ptr<Launchable> prepare(const Kernel&) const override { return nullptr; }
  const Routine* find_routine(std::string_view name, DType dtype) const override {
    static constexpr Routine kKept, kProduct{.widens_second_input = true, .widens_first_input = true};
    if (name == "matmul") return &kProduct;
    return has_lowering(name, dtype) || undefined_.contains(name) ? &kKept : nullptr;
  }

 private:
  std::set<std::string_view> undefined_;
};

/// `node`'s attributes that give a shape or a step, and not a start or a number.
std::span<Size> steps_among(std::span<Size> attributes, Value node) {
  switch (node->primitive) {
    case Primitive::Slice: return attributes.subspan(2);
    case Primitive::Window: return attributes;
    case Primitive::Strided: return attributes.first(node->shape.size());
    default: return {};
  }
}

/// The same nodes, with their sizes resolved, or else made constants.
Program with_sizes(const Program& program, Sizes sizes) {
  const Graph& graph = *program.graph;
  Program result{.inputs = program.inputs};
  Values rebuilt;
  const auto settle = [&](std::span<Size> list, bool fixes) {
    for (Size& size : list) size = fixes ? Size(specialize(size)) : resolve(size);
  };
  for (size_t id = 0; id < graph.size(); ++id) {
    Node node = *graph[id].node();
    Shape shape = node.shape, attributes = node.attributes;
    Values inputs = node.inputs;
    settle(shape, sizes == Sizes::Fixed);
    settle(steps_among(attributes, graph[id]), sizes == Sizes::Fixed);
    settle(attributes, false);
    for (Value& input : inputs) input = input ? rebuilt[input->id] : input;
    node.shape = shape;
    node.attributes = attributes;
    node.inputs = inputs;
    rebuilt.push_back(result.graph->intern(node));
    if (id < program.origins.size()) result.origins.resize(result.graph->size(), program.origins[id]);
  }
  for (const auto& [call, results] : graph.results) {
    Values& now = result.graph->results[rebuilt[call]->id] = results;
    for (Value& each : now) each = rebuilt[each->id];
  }
  for (const Program::Output& output : program.outputs)
    result.outputs.push_back({rebuilt[output.value->id], output.destination, output.order});
  return result;
}

Dims dims_in(int64_t mask, int64_t rank) {
  Dims dims;
  for (int64_t dim = 0; dim < rank; ++dim) {
    if ((mask >> dim & 1) != 0) dims.push_back(dim);
  }
  return dims;
}

/// The node that computes the elements of `x`, but for their sign.
Value source_of(Value x) {
  const auto passes_on = [](Value node) {
    if (node->primitive == Primitive::Reduce) return identical(node->shape, node->inputs[0]->shape);
    if (node->primitive == Primitive::Pointwise) return node->op == ScalarOp::Neg;
    return is_view(node->primitive) || node->primitive == Primitive::Alias ||
           node->primitive == Primitive::Check;
  };
  while (passes_on(x)) x = x->inputs[0];
  return x;
}

/// Whether XLA would merge `user` with what gives an operand, and so round or overflow otherwise: as a
/// product with a sum, or `log` with `exp`.
bool would_merge(Value user, size_t operand) {
  using enum ScalarOp;
  const Value source = source_of(user->inputs[operand]);
  if (source->primitive != Primitive::Pointwise) return false;
  switch (user->op) {
    case Add:
    case Sub:
    case Sqrt: return source->op == Mul;
    case Mul: return source->op == Exp && operand == 1;
    case Div: return source->op == Div || source->op == Exp || source->op == Pow || source->op == Sqrt;
    case Log:
    case Pow: return source->op == Exp || source->op == Pow || source->op == Sqrt;
    default: return false;
  }
}

uint64_t bits_between(int64_t first, int64_t end) { return (uint64_t{1} << end) - (uint64_t{1} << first); }

}  // namespace

Program prepared(const Program& program, Sizes sizes) {
  const Program live = simplify(program, KeptCalls(*program.graph));
  const Graph& graph = *live.graph;
  for (size_t id = 0; id < graph.size(); ++id) {
    const Value node = graph[id];
    // The inputs come first, so that the guard which a new size fails speaks of what the user passed.
    if (node->primitive == Primitive::Input && sizes == Sizes::Fixed) fix_all(node->shape);
    if (node->primitive == Primitive::Call && sizes == Sizes::Symbolic) fix_call_sizes(node);
  }
  return with_sizes(live, sizes);
}

bool is_foreign_call(Value node) {
  return node->primitive == Primitive::Call && !has_lowering(function_name(node), node->inputs[0].dtype());
}

bool is_region(Value node) {
  while (is_view(node->primitive)) node = node->inputs[0];
  return node->primitive == Primitive::Hole;
}

Lowering::Lowering(const Program& program, Writer& writer, std::function<Ssa(Value)> fetch, size_t first,
                   size_t end)
    : program_(program),
      writer_(writer),
      fetch_(std::move(fetch)),
      first_(first),
      uniform_dims_(end - first),
      is_skippable_(end - first) {
  find_skippable_steps(end);
  for (size_t id = first; id < end; ++id) {
    const Value node = (*program.graph)[id];
    if (is_empty(node->shape) || is_region(node)) continue;
    uniform_dims_[id - first] = find_uniform_dims(node);
    if (const Ssa value = lower(node)) values_[node->id] = value;
  }
}

// Choosing between two whole tensors would cost a write to a small part its speed, and its place in memory.
// So where no check comes between its steps, each of them is told to do nothing instead.
void Lowering::find_skippable_steps(size_t end) {
  std::vector<uint32_t> check_ids;
  for (size_t id = first_; id < end; ++id) {
    if ((*program_.graph)[id]->primitive == Primitive::Check) check_ids.push_back(id);
  }
  for (const Program::Output& output : program_.outputs) {
    const Value written = output.value;
    const auto next_check = std::ranges::upper_bound(check_ids, written->id);
    if (output.destination == Program::kFresh || written->id >= end || next_check == check_ids.begin())
      continue;
    Values steps{written};
    Value base = written->inputs[0];
    for (; base->id > next_check[-1] &&
           (base->primitive == Primitive::Overwrite || base->primitive == Primitive::Scatter);
         base = base->inputs[0])
      steps.push_back(base);
    if (base->primitive != Primitive::Input || base->attribute(0) != output.destination) continue;
    for (const Value step : steps) is_skippable_[step->id - first_] = true;
  }
}

Ssa Lowering::value_of(Value node) {
  if (!node) return {};
  if (const auto found = values_.find(node->id); found != values_.end()) return found->second;
  if (node->primitive == Primitive::Constant) return writer_.constant(node->attribute(0), node.dtype());
  return values_[node->id] =
             is_empty(node->shape) ? writer_.full(node.shape(), 0, node.dtype()) : fetch_(node);
}

Ssa Lowering::replacement(Value written, const std::function<Ssa()>& old) {
  const Ssa value = value_of(written);
  const auto permission = permissions_.find(written->id);
  return permission == permissions_.end() ? value : writer_.select(permission->second, value, old());
}

Ssa Lowering::lower(Value node) {
  const auto input = [&](size_t index) { return value_of(node->inputs[index]); };
  const auto all_inputs = [&] {
    Ssas values;
    for (const Value each : node->inputs) values.push_back(value_of(each));
    return values;
  };
  switch (node->primitive) {
    case Primitive::Input:
    case Primitive::Constant:
    case Primitive::Hole:
    case Primitive::Result: break;
    case Primitive::SizeValue: return writer_.integer(node->attributes[0]);
    case Primitive::Iota: return writer_.iota(node.shape(), 0);
    case Primitive::Pointwise: return lower_pointwise(node);
    case Primitive::Alias:
      if (is_sound && !is_skippable_[node->id - first_]) permissions_[node->id] = is_sound;
      return input(0);
    case Primitive::StopGradient: return input(0);
    case Primitive::Check: return lower_check(node);
    case Primitive::Permute:
    case Primitive::Broadcast:
    case Primitive::Slice:
    case Primitive::Window:
    case Primitive::Reshape:
    case Primitive::Strided: return view_of(writer_, node, input(0));
    case Primitive::Reduce: {
      const Dims dims = dims_in(node->attribute(0), node.rank());
      return writer_.reshape(reduced(writer_, node->op, input(0), dims), node.shape());
    }
    case Primitive::Scan: return scanned(writer_, node->op, input(0), node->attribute(0));
    case Primitive::ArgSort:
      return writer_.slice(sorted_positions(writer_, input(0), node->attribute(0), node->attribute(1) != 0),
                           Shape(node.rank(), 0), node.shape());
    case Primitive::Concat: {
      Ssas parts = all_inputs();
      std::erase_if(parts, [](const Ssa& part) { return is_empty(part.shape); });
      return writer_.concatenate(parts, node->attribute(0), node.shape());
    }
    case Primitive::Overwrite: {
      const Ssa base = input(0);
      return overwritten(writer_, node, base, input(2), permission_for(node));
    }
    case Primitive::Gather:
    case Primitive::Scatter: return lower_indexing(node);
    case Primitive::Call: {
      const Values& results = program_.graph->results.at(node->id);
      const Ssas values = lower_call(writer_, node, all_inputs(), results);
      for (size_t index = 0; index < results.size(); ++index) values_[results[index]->id] = values[index];
      break;
    }
  }
  return {};
}

uint64_t Lowering::find_uniform_dims(Value node) const {
  const auto of = [&](Value x) { return x->id < first_ ? 0 : uniform_dims_[x->id - first_]; };
  const Value x = node->inputs.empty() ? Value() : node->inputs[0];
  uint64_t dims = 0;
  if (node->primitive == Primitive::Pointwise) {
    dims = of(x);
    for (const Value input : node->inputs) dims &= of(input);
  } else if (node->primitive == Primitive::Check || node->primitive == Primitive::Slice) {
    dims = of(x);
  } else if (node->primitive == Primitive::Broadcast) {
    dims = of(x) << (node.rank() - x.rank()) | node->attribute(0);
  } else if (node->primitive == Primitive::Permute) {
    for (int64_t dim = 0; dim < node.rank(); ++dim) dims |= (of(x) >> node->attribute(dim) & 1) << dim;
  } else if (node->primitive == Primitive::Reshape) {
    const Ints ends = hints_of(node->attributes);
    for (size_t group = 0; group < ends.size(); group += 2) {
      const uint64_t sources = bits_between(group == 0 ? 0 : ends[group - 2], ends[group]);
      if ((of(x) & sources) == sources)
        dims |= bits_between(group == 0 ? 0 : ends[group - 1], ends[group + 1]);
    }
  }
  for (int64_t dim = 0; dim < node.rank(); ++dim) dims |= uint64_t{node->shape[dim].is_constant(1)} << dim;
  return dims;
}

Ssa Lowering::lower_pointwise(Value node) {
  Ssas operands;
  for (const Value input : node->inputs) {
    Ssa& operand = operands.emplace_back(value_of(input));
    if (!writer_.hidden_zero || !is_floating(operand.dtype) || !would_merge(node, operands.size() - 1))
      continue;
    const Ssa zero = writer_.convert(writer_.hidden_zero(), compute_type(operand.dtype));
    operand = writer_.apply(
        "add", {writer_.convert(operand, zero.dtype), writer_.broadcast(zero, operand.shape, {})});
  }
  // XLA would multiply by the reciprocal of a divisor that repeats, and 49 / 49 would be under 1. So the
  // divisor is made to depend on the dividend, where that is NaN and the result is too.
  if (writer_.hidden_zero && node->op == ScalarOp::Div && is_floating(node.dtype())) {
    for (Ssa& operand : operands) operand = writer_.convert(operand, compute_type(node.dtype()));
    operands[1] = writer_.select(writer_.compare("NE", operands[0], operands[0]), operands[0], operands[1]);
  }
  return compute(writer_, node->op, node.dtype(), operands);
}

Ssa Lowering::lower_check(Value node) {
  Ssa subject = value_of(node->inputs[0]);
  const Ssa ok = value_of(node->inputs[1]);
  const DType dtype = witness_dtype_of(node);
  const Dims dims = dims_in(-1, node.rank());
  const Ssa holds = reduced(writer_, ScalarOp::Min, ok, dims);
  const Ssa lowest = writer_.full(subject.shape, identity_of(ScalarOp::Max, dtype), dtype);
  const Ssa offenders = writer_.select(ok, lowest, compute(writer_, ScalarOp::Cast, dtype, {subject}));
  checks.push_back({node, writer_.apply("not", {holds}), reduced(writer_, ScalarOp::Max, offenders, dims)});
  is_sound = is_sound ? writer_.apply("and", {is_sound, holds}) : holds;
  return subject;
}

Ssa Lowering::lower_indexing(Value node) {
  const size_t skipped = node->primitive == Primitive::Scatter ? 1 : 0;
  Indexing indexing{.map = hints_of(node->attributes.subspan(skipped)), .uniform_dims = ~uint64_t{0}};
  for (const Value index : node->inputs.subspan(1 + skipped)) {
    indexing.indices.push_back(value_of(index));
    indexing.uniform_dims &= index->id < first_ ? 0 : uniform_dims_[index->id - first_];
  }
  const Ssa x = value_of(node->inputs[0]);
  if (node->primitive == Primitive::Gather) return gathered(writer_, x, indexing);
  return scattered(writer_, x, indexing, value_of(node->inputs[1]), node->attribute(0) != 0,
                   permission_for(node));
}

}  // namespace rushlight::xla
