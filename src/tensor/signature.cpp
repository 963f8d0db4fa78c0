#include "tensor/signature.h"

#include "base/stats.h"

namespace rushlight {
namespace {

/// A definition that branches on a size's value could otherwise make lookups ever slower.
constexpr size_t kMostSpecializations = 256;

Specialization trace_specialization(const Signature& signature, const Operands& operands) {
  const CompileTimer timer;
  SizeEnv sizes;
  Graph graph;
  const Graph::Scope scope(graph);
  const TracedOperands inputs = signature.stand_ins(operands, sizes);
  const Values results = signature.trace(inputs);
  Specialization specialization;
  for (size_t id = 0; id < graph.size(); ++id)
    specialization.checks_data |= graph[id]->primitive == Primitive::Check;
  if (!graph.checks.empty()) {
    const std::vector<bool> is_read = reachable_from(graph.checks);
    // A check on a factorization's result is not made early, because that would factorize twice.
    bool reads_call = false;
    for (size_t id = 0; id < is_read.size(); ++id)
      reads_call |= is_read[id] && graph[id]->primitive == Primitive::Call;
    for (const Value tensor : reads_call ? Values() : inputs.tensors)
      specialization.checked_tensors.push_back(is_read[tensor->id]);
  }
  SizeProgramBuilder formulas(sizes);
  for (const Value value : results) {
    Specialization::Result& result = specialization.results.emplace_back();
    if (!value) continue;
    result = {true, is_floating(value.dtype()) && value->primitive != Primitive::StopGradient, value.dtype()};
    for (const Size size : value->shape) result.sizes.push_back(formulas.slot_of(size));
  }
  specialization.formulas = std::move(formulas).finish();
  return specialization;
}

}  // namespace

Values Signature::trace(const TracedOperands& operands) const {
  Graph::current().origin = name;
  try {
    return define(operands);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", name, error.what());
  }
}

TracedOperands Signature::stand_ins(const Operands& operands, SizeEnv& sizes) const {
  TracedOperands traced;
  int64_t index = 0;
  for (const TensorImpl* tensor : operands.tensors) {
    Shape shape;
    for (const int64_t size : tensor->sizes) shape.push_back(sizes.size_symbol(size));
    traced.tensors.push_back(input(index++, tensor->dtype, shape));
  }
  for (const int64_t size : operands.sizes) traced.sizes.push_back(sizes.symbol(size));
  for (const DType dtype : numbers) traced.numbers.push_back(input(index++, dtype, {}, true));
  return traced;
}

Specialization& Signature::specialize(const Operands& operands, Slots& slots) {
  for (const TensorImpl* tensor : operands.tensors) slots.append(tensor->sizes);
  slots.append(operands.sizes);
  const auto accepts = [&](const Specialization& candidate) {
    slots.grow_to(candidate.formulas.slot_count());
    return candidate.formulas.run(slots.data());
  };
  for (Specialization& candidate : specializations) {
    if (accepts(candidate)) return candidate;
  }
  Specialization made = trace_specialization(*this, operands);
  if (!accepts(made)) fail("{}: a size overflows int64; use smaller sizes", name);
  if (specializations.size() == kMostSpecializations) specializations.pop_front();
  return specializations.emplace_back(std::move(made));
}

}  // namespace rushlight
