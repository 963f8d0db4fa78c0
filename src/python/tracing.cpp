// The trace of one call, as the package drives it.
#include "jit/trace.h"
#include "python/jit.h"
#include "tensor/recorder.h"

namespace rushlight::python {
namespace {

class PythonFrontend : public jit::Frontend {
 public:
  PythonFrontend(Object place, Object refuse) : place_(std::move(place)), refuse_(std::move(refuse)) {}

  std::string place() override {
    return std::string(to_text(Object::check(PyObject_CallFunctionObjArgs(place_.get(), nullptr)).get()));
  }

  void refuse_value(const std::string& formula) override {
    Object::check(PyObject_CallFunctionObjArgs(refuse_.get(), wrap_text(formula).get(), nullptr));
  }

  std::optional<std::string> take_exception() override {
    if (!PyErr_Occurred() || !PyErr_ExceptionMatches(PyExc_Exception)) return std::nullopt;
    PyObject *type = nullptr, *value = nullptr, *traceback = nullptr;
    PyErr_Fetch(&type, &value, &traceback);
    const Object text = Object::borrow(value ? value : type);
    for (PyObject* part : {type, value, traceback}) Py_XDECREF(part);
    return std::string(to_text(Object::check(PyObject_Str(text.get())).get()));
  }

 private:
  Object place_, refuse_;
};

struct TraceObject {
  PyObject_HEAD std::shared_ptr<jit::Trace> trace;
};

jit::Trace& trace_of(PyObject* self) { return *reinterpret_cast<TraceObject*>(self)->trace; }

PyObject* construct_trace(PyTypeObject* type, PyObject* arguments, PyObject*) {
  return guarded([&] {
    PyObject *place = nullptr, *refuse = nullptr;
    parse(arguments, "OO", &place, &refuse);
    auto made = std::make_shared<jit::Trace>(
        std::make_unique<PythonFrontend>(Object::borrow(place), Object::borrow(refuse)));
    Object object = Object::check(PyType_GenericAlloc(type, 0));
    std::construct_at(&reinterpret_cast<TraceObject*>(object.get())->trace, std::move(made));
    return object;
  });
}

void destroy_trace(PyObject* self) {
  std::destroy_at(&reinterpret_cast<TraceObject*>(self)->trace);
  free_instance(self);
}

template <void (jit::Trace::*kMethod)()>
Object without_result(PyObject* self, PyObject*) {
  (trace_of(self).*kMethod)();
  return none();
}

Object add_traced_argument(PyObject* self, PyObject* arguments) {
  PyObject *stand_in = nullptr, *original = nullptr, *listed = nullptr;
  const char* name = nullptr;
  parse(arguments, "OOsO", &stand_in, &original, &name, &listed);
  std::vector<jit::DimensionMark> marks;
  for (const Object& item : items_of(listed)) {
    const std::vector<int64_t> mark = to_ints(item.get());
    marks.push_back({static_cast<jit::DimensionMark::Kind>(mark.at(0)), {mark.at(1), mark.at(2)}});
  }
  trace_of(self).add_argument(optional_tensor(stand_in), optional_tensor(original), name, marks);
  return none();
}

Object add_traced_number(PyObject* self, PyObject* arguments) {
  PyObject* value = nullptr;
  const char* name = nullptr;
  parse(arguments, "Os", &value, &name);
  const auto [kind, bits] = number_in(value);
  return wrap_number({kind, trace_of(self).add_number(bits.hint(), name)});
}

Object call_with_tensors(PyObject* function, const Tensors& tensors) {
  return Object::check(PyObject_Call(function, wrap_all(tensors).get(), nullptr));
}

jit::Trace::Body body_of(PyObject* function) {
  return [function](const Tensors& tensors) {
    return optional_tensors(call_with_tensors(function, tensors).get());
  };
}

Object trace_branch(PyObject* self, PyObject* arguments) {
  PyObject *predicate = nullptr, *when_true = nullptr, *when_false = nullptr;
  parse(arguments, "OOO", &predicate, &when_true, &when_false);
  return wrap_all(
      trace_of(self).branch(number_in(predicate).formula, body_of(when_true), body_of(when_false)));
}

Object trace_loop(PyObject* self, PyObject* arguments) {
  PyObject *initial = nullptr, *test = nullptr, *body = nullptr, *whole = nullptr;
  parse(arguments, "OOOO", &initial, &test, &body, &whole);
  const auto goes_on = [&](const Tensors& tensors) {
    return number_in(call_with_tensors(test, tensors).get()).formula;
  };
  return wrap_all(trace_of(self).loop(optional_tensors(initial), goes_on, body_of(body), body_of(whole)));
}

void use_slots(std::vector<LeafSource>& sources, const jit::SlotList& slots) {
  for (LeafSource& source : sources) source.index = source.number ? slots[source.index] : source.index;
}

/// Has each replay build a pattern, which calls some function. In this call that gave `given`: None, an int,
/// or a new tensor whose shape has the formulas `sizes`.
Object add_host_call(PyObject* self, PyObject* arguments) {
  PyObject *description = nullptr, *leaves = nullptr, *given = nullptr, *sizes = nullptr;
  parse(arguments, "OOOO", &description, &leaves, &given, &sizes);
  jit::Trace& trace = trace_of(self);
  Tensors tensors;
  Shape numbers;
  std::vector<LeafSource> sources = sort_leaves(leaves, tensors, numbers);
  std::vector<jit::TensorForm> forms;
  for (const Tensor& tensor : tensors) forms.push_back(trace.form_of(tensor));
  jit::SlotList slots;
  for (const Size number : numbers) slots.push_back(trace.slot_of(number));
  use_slots(sources, slots);

  Object result = Object::borrow(given);
  jit::TensorForm made;
  std::optional<jit::Slot> number_slot;
  if (is_tensor(given)) {
    made = trace.adopt(unwrap(given), to_sizes(sizes).formulas());
  } else if (given != Py_None) {
    const auto [symbol, place] = trace.add_unbacked(to_int(given), {});
    result = wrap_size(symbol);
    number_slot = place;
  }
  trace.add_host_step([pattern = Pattern(description), sources, forms, made, number_slot](jit::Frame& frame) {
    Tensors taken;
    for (const jit::TensorForm& form : forms) taken.push_back(frame.tensor(form));
    const Object value = pattern.build(wrap_leaves(sources, taken, frame));
    if (number_slot) frame.slots[*number_slot] = to_int(value.get());
    if (made.cell == jit::kNoCell) return;
    const Tensor tensor = optional_tensor(value.get());
    ensure(tensor && tensor->storage->data && tensor->dtype == made.dtype && tensor->is_contiguous &&
               tensor->offset == 0 && tensor->sizes == frame.values_of(made.sizes),
           "a call on the host gives a tensor of the traced shape");
    frame.cells[made.cell] = tensor->storage;
  });
  return result;
}

/// Gives the entry, and this call's result.
Object finish_trace(PyObject* self, PyObject* arguments) {
  PyObject *positional = nullptr, *keywords = nullptr, *watches = nullptr, *result = nullptr,
           *effects = nullptr, *leaves = nullptr;
  parse(arguments, "OOOOOO", &positional, &keywords, &watches, &result, &effects, &leaves);
  auto made =
      std::make_unique<JitEntry>(JitEntry{Pattern(positional), Pattern(keywords), {}, Pattern(result)});
  if (effects != Py_None) made->effects.emplace(effects);
  Tensors tensors;
  Shape numbers;
  made->sources = sort_leaves(leaves, tensors, numbers);
  jit::SlotList slots;
  jit::Call call;
  made->script = trace_of(self).finish(tensors, numbers, slots, call);
  use_slots(made->sources, slots);
  for (const Object& item : items_of(watches)) {
    const std::vector<Object> watch = items_of(item.get());
    made->watches.push_back({watch.at(0), watch.at(1), Pattern(watch.at(2).get())});
  }
  const Object value = made->finish(call);
  return tuple_of(std::array{wrap_entry(std::move(made)), value}, [](const Object& part) { return part; });
}

Object add_key(PyObject* self, PyObject*) { return wrap_size(trace_of(self).add_key()); }
Object has_met(PyObject* self, PyObject* tensor) {
  return wrap_bool(is_tensor(tensor) && trace_of(self).has_met(impl_of(unwrap(tensor))));
}
Object has_lasting(PyObject* self, PyObject*) { return wrap_bool(trace_of(self).has_lasting_tensors()); }
Object is_repeatable(PyObject* self, PyObject*) { return wrap_bool(trace_of(self).is_repeatable); }
Object is_dry(PyObject* self, PyObject*) { return wrap_bool(trace_of(self).is_dry()); }
Object is_in_block(PyObject* self, PyObject*) { return wrap_bool(trace_of(self).is_in_block()); }

Object data_sources(PyObject* self, PyObject*) {
  return tuple_of(trace_of(self).data_sources(), [](const auto& source) {
    return tuple_of(std::array{source.first, source.second}, wrap_text);
  });
}

Object is_tracing(PyObject*, PyObject*) { return wrap_bool(tracer() != nullptr); }

Object run_open_record(PyObject*, PyObject*) {
  run_record();
  return none();
}

/// A predicate's value, for which `cond` and `while_loop` may wait even under `fullgraph`.
Object read_predicate(PyObject*, PyObject* object) {
  const Tensor predicate = optional_tensor(object);
  if (!tracer() && is_pending(predicate)) run_for_library("the predicate of cond or while_loop");
  return Object::check(PyObject_CallMethod(object, "item", nullptr));
}

PyMethodDef trace_methods[] = {
    {"resume", entry<without_result<&jit::Trace::resume>>, METH_NOARGS},
    {"suspend", entry<without_result<&jit::Trace::suspend>>, METH_NOARGS},
    {"close", entry<without_result<&jit::Trace::close>>, METH_NOARGS},
    {"add_argument", entry<add_traced_argument>, METH_VARARGS},
    {"add_number", entry<add_traced_number>, METH_VARARGS},
    {"add_host_call", entry<add_host_call>, METH_VARARGS},
    {"add_key", entry<add_key>, METH_NOARGS},
    {"has_met", entry<has_met>, METH_O},
    {"undo_writes", entry<without_result<&jit::Trace::undo_writes_on_close>>, METH_NOARGS},
    {"branch", entry<trace_branch>, METH_VARARGS},
    {"loop", entry<trace_loop>, METH_VARARGS},
    {"finish", entry<finish_trace>, METH_VARARGS},
    {"has_lasting_tensors", entry<has_lasting>, METH_NOARGS},
    {"is_repeatable", entry<is_repeatable>, METH_NOARGS},
    {"is_dry", entry<is_dry>, METH_NOARGS},
    {"is_in_block", entry<is_in_block>, METH_NOARGS},
    {"data_sources", entry<data_sources>, METH_NOARGS},
    {}};

PyMethodDef tracing_functions[] = {{"is_tracing", entry<is_tracing>, METH_NOARGS},
                                   {"run_record", entry<run_open_record>, METH_NOARGS},
                                   {"read_predicate", entry<read_predicate>, METH_O},
                                   {}};

}  // namespace

void add_tracing(PyObject* module) {
  add_type(module, "rushlight._C.Trace", sizeof(TraceObject), 0,
           {{Py_tp_new, slot(construct_trace)},
            {Py_tp_dealloc, slot(destroy_trace)},
            {Py_tp_methods, trace_methods}});
  checked(PyModule_AddFunctions(module, tracing_functions));
}

}  // namespace rushlight::python
