// Writes the record of a call that `jit` traces as StableHLO.
#include "backends/xla/standalone.h"
#include "python/xla.h"
#include "tensor/record_formulas.h"
#include "tensor/recorder.h"
#include "tensor/symbolic_tensor.h"

namespace rushlight::python {
namespace {

struct LoweredCall {
  size_t argument_count = 0, result_count = 0, record_count = 0;
  bool has_ended = false;
  xla::Standalone module;
  Tensors inputs;
  Ints updated;
  std::optional<Error> failure;  // Thrown later, so that the call itself ends as usual.
};
thread_local LoweredCall* lowered_call = nullptr;

template <class Number>
std::vector<Size> formulas_for(const std::vector<Number>& values,
                               std::span<const RecordFormulas::Place> places) {
  std::vector<Size> formulas;
  formulas.reserve(values.size());
  for (const Number value : values) formulas.emplace_back(static_cast<int64_t>(value));
  for (const auto& [index, formula] : places) formulas[index] = formula;
  return formulas;
}

/// The user's own tensor, if it is still there.
Tensor tensor_for(const Program::Input& input, const RecordFormulas::External& external) {
  const Geometry geometry{hints_of(input.shape), hints_of(input.strides),
                          external.byte_offset.hint() / item_size(input.dtype)};
  for (TensorImpl* tensor : tracer()->tensors) {
    if (tensor && tensor->storage.get() == external.storage && tensor->dtype == input.dtype &&
        tensor->sizes == geometry.sizes && tensor->offset == geometry.offset &&
        (input.is_contiguous ? tensor->is_contiguous : tensor->strides == geometry.strides))
      return handle_of(*tensor);
  }
  return make_on_storage(Ref<Storage>(external.storage), input.dtype, geometry);
}

/// `as_strided`, `diagonal` and their like make a second external of one storage, which must follow the
/// first.
std::optional<xla::Bindings::View> as_view_of_earlier(const Program& program, const RecordFormulas& formulas,
                                                      size_t index, size_t argument_count) {
  const auto& externals = formulas.externals;
  const auto first =
      std::ranges::find(externals, externals[index].storage, &RecordFormulas::External::storage);
  const size_t source = first - externals.begin();
  const Program::Input &whole = program.inputs[source], &part = program.inputs[index];
  if (source == index) return std::nullopt;
  const Size offset = floor_div(externals[index].byte_offset - first->byte_offset, item_size(part.dtype));
  const int64_t end = offset.hint() + span_of(SymbolicGeometry{part.shape, part.strides}).hint();
  if (whole.is_contiguous && whole.dtype == part.dtype && offset.hint() >= 0 &&
      end <= product(whole.shape).hint())
    return xla::Bindings::View{source, offset};
  if (source >= argument_count) return std::nullopt;
  fail(ErrorKind::NotImplemented,
       "the function looks at the memory of an argument by other strides or as another dtype; clone() it "
       "first");
}

void lower_record(const Record& record, const RecordFormulas& formulas, LoweredCall& call) {
  SizeEnv sizes;
  Program program = trace_record(record, sizes);
  xla::Bindings bindings{tracer()->env, formulas_for(record.integers, formulas.integers),
                         formulas_for(record.numbers, formulas.numbers)};
  Ints places;
  for (size_t index = 0; index < formulas.externals.size(); ++index) {
    places.push_back(std::ssize(call.inputs));
    if (const auto view = as_view_of_earlier(program, formulas, index, call.argument_count)) {
      bindings.views.emplace(index, *view);
    } else {
      call.inputs.push_back(tensor_for(program.inputs[index], formulas.externals[index]));
    }
  }
  // The results are the last tensors that the call made. Others that live on, such as gradients, are left
  // out.
  const std::vector<Program::Output> all = std::exchange(program.outputs, {});
  std::ranges::copy_if(all, std::back_inserter(program.outputs),
                       [](const Program::Output& output) { return output.destination == Program::kFresh; });
  ensure(program.outputs.size() >= call.result_count, "the one record has made the results");
  program.outputs.erase(program.outputs.begin(),
                        program.outputs.end() - static_cast<ptrdiff_t>(call.result_count));
  for (const Program::Output& output : all) {
    if (output.destination == Program::kFresh) continue;
    program.outputs.push_back(output);
    call.updated.push_back(places[output.destination]);
  }
  call.module = xla::standalone_module(program, sizes, bindings);
}

void note_record(const Record& record, const RecordFormulas& formulas) {
  LoweredCall& call = *lowered_call;
  if (call.record_count++ > 0 || !call.has_ended) return;
  try {
    lower_record(record, formulas, call);
  } catch (const Error& error) {
    call.failure = error;
  }
}

/// Calls a function that traces. Gives the text, the tensors, the scalars, and the places of those updated.
Object lower_traced_call(PyObject*, PyObject* function) {
  if (tracer() || is_compiling()) fail("stablehlo: it cannot be called inside compile or jit");
  LoweredCall call;
  lowered_call = &call;
  on_traced_run = note_record;
  PyObject* const result = PyObject_CallFunctionObjArgs(function, nullptr);
  on_traced_run = nullptr;
  lowered_call = nullptr;
  Object::check(result);
  if (call.record_count == 0) fail(ErrorKind::Value, "stablehlo: the function computes nothing");
  if (call.failure && call.record_count == 1)
    fail(call.failure->kind(), "stablehlo: {}", call.failure->what());
  if (call.record_count > 1 || call.module.text.empty()) {
    fail(ErrorKind::NotImplemented,
         "stablehlo: the function does not run as one graph, which is all that a module holds; leave out "
         "item(), "
         "cond, while_loop, sizes that depend on data, and copies between devices");
  }
  const auto wrap_scalar = [](const xla::Standalone::Scalar& scalar) {
    return Object::check(
        PyTuple_Pack(2, wrap_text(scalar.name).get(), wrap_element(scalar.value, scalar.dtype).get()));
  };
  return Object::check(PyTuple_Pack(4, wrap_text(call.module.text).get(), wrap_all(call.inputs).get(),
                                    tuple_of(call.module.scalars, wrap_scalar).get(),
                                    tuple_of(call.updated, wrap_int).get()));
}

/// How many of the record's first tensors are arguments, and how many of its last are results.
Object note_traced_ends(PyObject*, PyObject* counts) {
  Py_ssize_t arguments = 0, results = 0;
  parse(counts, "nn", &arguments, &results);
  ensure(lowered_call != nullptr, "a call is being lowered");
  lowered_call->argument_count = arguments;
  lowered_call->result_count = results;
  lowered_call->has_ended = true;
  return none();
}

PyMethodDef stablehlo_functions[] = {{"lower_traced_call", entry<lower_traced_call>, METH_O},
                                     {"note_traced_ends", entry<note_traced_ends>, METH_VARARGS},
                                     {}};

}  // namespace

void add_stablehlo_functions(PyObject* module) {
  checked(PyModule_AddFunctions(module, stablehlo_functions));
}

}  // namespace rushlight::python
