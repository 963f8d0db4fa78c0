#include "tensor/late_sizes.h"

#include "tensor/observers.h"
#include "tensor/plan_cache.h"
#include "tensor/recorder.h"
#include "tensor/symbolic_tensor.h"

namespace rushlight {
namespace {

/// Hints that are unlike each other, and unlike the sizes that programs use, so that the plan assumes nothing
/// of them. Where it does even so, a guard fails and the record runs again.
constexpr int64_t kUnlikeSizes[LateSizes::kMost] = {1009, 1013, 1019, 1021, 1031, 1033, 1039, 1049,
                                                    1051, 1061, 1063, 1069, 1087, 1091, 1093, 1097,
                                                    1103, 1109, 1117, 1123, 1129, 1151, 1153, 1163};

std::vector<Shape> trace_shapes(const Signature& signature, const Operands& operands) {
  Graph graph;
  const Graph::Scope scope(graph);
  TracedOperands traced{.sizes = operands.sizes.formulas()};
  int64_t index = 0;
  for (const TensorImpl* tensor : operands.tensors)
    traced.tensors.push_back(input(index++, tensor->dtype, shape_of(*tensor)));
  for (const DType dtype : signature.numbers) traced.numbers.push_back(input(index++, dtype, {}, true));
  std::vector<Shape> shapes;
  for (const Value result : signature.trace(traced)) {
    Shape& shape = shapes.emplace_back();
    for (const Size size : result ? result->shape : ShapeSpan()) shape.push_back(resolve(size));
  }
  return shapes;
}

/// The scope of a size among the operands that is not a constant.
SymbolScope* scope_among(const Operands& operands) {
  Shape sizes = operands.sizes.formulas();
  for (const TensorImpl* tensor : operands.tensors) sizes.append(shape_of(*tensor));
  const Size* found = std::find_if(sizes.begin(), sizes.end(), [](Size size) { return !size.is_constant(); });
  return found == sizes.end() ? nullptr : &scope_of(*found);
}

}  // namespace

class LateSizes::Reader : public SizeReader {
 public:
  Reader(LateSizes& sizes, Record& record, const RecordFormulas& formulas)
      : sizes_(sizes), record_(record), formulas_(formulas) {}

  IntSpan learn(int64_t value) override {
    sizes_.env.set_value(sizes_.symbols_[next_++], value);
    sizes_.known_count_ = std::max(sizes_.known_count_, next_);
    for (const auto& [index, formula] : formulas_.integers)
      record_.integers[index] = sizes_.env.value_of(formula);
    return record_.integers;
  }

  void* allocate_output(size_t index) override {
    Storage& storage = *formulas_.outputs[index];
    if (!storage.data) {
      storage.bytes = sizes_.env.value_of(formulas_.bytes_of(storage));
      allocate(storage);
    }
    return storage.data;
  }

 private:
  LateSizes& sizes_;
  Record& record_;
  const RecordFormulas& formulas_;
  size_t next_ = 0;
};

Size LateSizes::add() {
  return symbols_.emplace_back(env.unbacked_symbol(kUnlikeSizes[symbols_.size()], {.low = 0}));
}

void LateSizes::run(Record& record, const RecordFormulas& formulas, const Executor*& started) {
  const size_t input_count = record.buffers.size();
  // Starting again is harmless, because a record reads no size after it has written to an input.
  for (bool is_done = false; !is_done;) {
    started = nullptr;
    record.buffers.resize(input_count);
    Executor& executor = executor_for(record, true);
    record.buffers.resize(executor.plan().buffer_count());
    Reader reader(*this, record, formulas);
    started = &executor;
    is_done = executor.run_reading_sizes(record.buffers, reader);
  }
  if (record_observer) record_observer->sizes_read(record, started->plan());
}

void LateSizes::close() {
  for (size_t index = known_count_; index < symbols_.size(); ++index) env.set_value(symbols_[index], 0);
  is_closed = true;
  for (TensorImpl* tensor : tensors) {
    if (!tensor) continue;
    take_values(*tensor, tensor->formulas->geometry);
    tensor->formulas.reset();
  }
}

void LateSizes::settle() {
  if (!is_closed) wait_for_sizes();
}

bool LateSizes::confirm_unbacked(const Condition& fact) {
  return holds(value_now(fact.difference), fact.relation);
}

int64_t LateSizes::value_now(Size size) {
  if (is_probing) throw Unknown();
  settle();
  return env.value_of(size);
}

std::vector<Shape> symbolic_shapes(const Signature& signature, Operands& operands) {
  admit_to_record(operands.tensors);
  operands.sizes.refresh();
  operands.numbers.refresh();
  SymbolScope* scope = scope_among(operands);
  if (!scope) return {};
  if (scope == tracer()) return trace_shapes(signature, operands);

  auto& late = static_cast<LateSizes&>(*scope);
  late.is_probing = true;
  try {
    std::vector<Shape> shapes = trace_shapes(signature, operands);
    late.is_probing = false;
    return shapes;
  } catch (...) {
    // An error too may come of the hints alone. If it is real, the real sizes raise it again.
    late.is_probing = false;
  }
  late.settle();
  operands.sizes.refresh();
  return {};
}

}  // namespace rushlight
