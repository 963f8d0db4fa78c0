// The two halves of a call among processes. They have no definition, so a back end must have their routines.
// runtime/collectives.cpp reads their attributes.
#include "base/collective.h"
#include "graph/graph.h"
#include "ops/operator.h"

namespace rushlight {
namespace {

Values no_definition(const Values&, const Ints&) {
  fail(ErrorKind::NotImplemented, "Rushlight cannot transform a collective");
}

constexpr Function kStartCollective{"start_collective", no_definition};
constexpr Function kFinishCollective{"finish_collective", no_definition};

/// A call that runs, in its place, although nothing may use it.
Value effect(const Function& function, const Values& inputs, const Shape& settings, Value type) {
  Graph& graph = Graph::current();
  Shape attributes{static_cast<int64_t>(graph.size())};  // Two equal calls must stay two.
  attributes.append(settings);
  const Value named = graph.intern(
      {.primitive = Primitive::Call, .inputs = inputs, .attributes = attributes, .detail = &function});
  const Value result = graph.intern({.primitive = Primitive::Result,
                                     .dtype = type.dtype(),
                                     .shape = type->shape,
                                     .inputs = Values{named, type},
                                     .attributes = Shape{0, 1}});
  graph.results[named->id] = {result};
  graph.checks.push_back(named);
  return result;
}

Value start_collective(const Values& tensors, std::string_view kind, const Shape& settings) {
  const auto* found = std::ranges::find(Collective::kKindNames, kind);
  if (found == std::end(Collective::kKindNames)) fail(ErrorKind::Value, "there is no collective '{}'", kind);
  Shape attributes{found - Collective::kKindNames};
  attributes.append(settings);
  return effect(kStartCollective, tensors, attributes, unknown(DType::UInt8, {1}));
}
RUSHLIGHT_OP("_start_collective", start_collective, "tensors: Tensors, kind: str, settings: Sizes",
             kHasEffects, "Starts a call among processes with a copy of the tensors, and gives its receipt.");

/// `fixed` is for the sizes of a parameter, which plans take as constants.
Value finish_collective(Value receipt, const Shape& size, const Ints& fixed, DType dtype,
                        const Shape& settings) {
  Shape shape = size;
  for (const int64_t extent : fixed) shape.push_back(extent);
  return effect(kFinishCollective, {receipt}, settings, unknown(dtype, shape));
}
RUSHLIGHT_OP("_finish_collective", finish_collective,
             "receipt: Tensor, size: Sizes, fixed: ints, dtype: dtype, settings: Sizes", kHasEffects,
             "Waits for a call among processes, and gives a part of its result.");

}  // namespace
}  // namespace rushlight
