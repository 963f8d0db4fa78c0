// The module itself: its settings, `compile`, and its statistics.
#include "python/collector.h"
#include "python/devices.h"
#include "python/diagnostics.h"
#include "python/distributed.h"
#include "python/dlpack.h"
#include "python/jit.h"
#include "python/overrides.h"
#include "python/storage.h"
#include "tensor/plan_cache.h"
#include "tensor/recorder.h"

namespace rushlight::python {
namespace {

Object register_types(PyObject*, PyObject* arguments) {
  PyObject *tensor = nullptr, *size = nullptr, *dtypes = nullptr, *named_results = nullptr;
  parse(arguments, "O!OOO", &PyType_Type, &tensor, &size, &dtypes, &named_results);
  std::vector<Object> listed = items_of(dtypes);
  ensure(PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(tensor), types.tensor_base) != 0,
         "Tensor derives from TensorBase");
  ensure(listed.size() == kDTypeCount, "every dtype has an object");
  for (int code = 0; code < kDTypeCount; ++code) types.dtypes[code] = listed[code].release();
  types.tensor = reinterpret_cast<PyTypeObject*>(Object::borrow(tensor).release());
  types.size = Object::borrow(size).release();
  types.named_results = Object::borrow(named_results).release();
  return none();
}

Object get_default_dtype(PyObject*, PyObject*) { return wrap_dtype(default_float()); }

Object set_default_dtype(PyObject*, PyObject* dtype) {
  set_default_float(to_dtype(dtype));
  return none();
}

Object result_dtype(PyObject*, PyObject* arguments) {
  PyObject* objects[2] = {};
  parse(arguments, "OO", &objects[0], &objects[1]);
  Graph graph;
  const Graph::Scope scope(graph);
  Values operands;
  for (PyObject* object : objects) {
    Argument number;
    if (is_tensor(object)) {
      operands.push_back(unknown(unwrap(object)->dtype, Shape(unwrap(object)->sizes.size(), 1)));
    } else if (to_operand(object, number)) {
      const bool is_int = number.kind == Argument::Kind::Int;
      operands.push_back(input(0,
                               number.kind == Argument::Kind::Bool ? DType::Bool
                               : is_int                            ? DType::Int64
                                                                   : DType::Float64,
                               {}, true));
    } else {
      fail(ErrorKind::Type, "result_type: expected a tensor or a number, not {}", type_name_of(object));
    }
  }
  return wrap_dtype(result_type(operands));
}

Object promote(PyObject*, PyObject* arguments) {
  PyObject *a = nullptr, *b = nullptr;
  parse(arguments, "OO", &a, &b);
  return wrap_dtype(promote_types(to_dtype(a), to_dtype(b)));
}

Object call_recording(PyObject*, PyObject* arguments) {
  PyObject *function = nullptr, *positional = nullptr, *keywords = nullptr, *site = Py_None;
  int fullgraph = 0, dynamic = 0;
  parse(arguments, "OO!O!pp|O", &function, &PyTuple_Type, &positional, &PyDict_Type, &keywords, &fullgraph,
        &dynamic, &site);
  prepare_to_compile(site);
  Object result;
  std::optional<WatchedCall> watched(site_of(site));
  run_compiled({fullgraph != 0, dynamic != 0},
               [&] { result = Object::check(PyObject_Call(function, positional, keywords)); });
  watched.reset();
  deliver_events(function, positional, keywords);
  return result;
}

Object is_recording(PyObject*, PyObject*) { return wrap_bool(is_compiling()); }
Object last_plan(PyObject*, PyObject*) { return wrap_text(describe_last_plan()); }

Object dict_of(std::initializer_list<std::pair<const char*, Object>> entries) {
  Object dict = Object::check(PyDict_New());
  for (const auto& [name, value] : entries) checked(PyDict_SetItemString(dict.get(), name, value.get()));
  return dict;
}

Object stats(PyObject*, PyObject*) {
  const CompilerStats totals = compiler_stats();
  return dict_of({{"compiles", wrap_int(totals.compiles)},
                  {"kernels", wrap_int(totals.kernels)},
                  {"breaks", wrap_int(totals.breaks)},
                  {"cache_hits", wrap_int(totals.cache_hits)},
                  {"compile_seconds", Object::check(PyFloat_FromDouble(totals.compile_seconds))}});
}

Object memory(PyObject*, PyObject*) {
  const MemoryStats totals = memory_stats();
  return dict_of({{"in_use", Object::check(PyLong_FromSize_t(totals.in_use))},
                  {"cached", Object::check(PyLong_FromSize_t(totals.cached))},
                  {"total_allocated",
                   Object::check(PyLong_FromSize_t(totals.total_allocated + total_allocated_on_devices))}});
}

Object release_cache(PyObject*, PyObject*) {
  empty_cache();
  return none();
}

Object get_threads(PyObject*, PyObject*) { return wrap_int(get_num_threads()); }

Object set_threads(PyObject*, PyObject* count) {
  set_num_threads(static_cast<int>(std::clamp<int64_t>(to_int(count), INT_MIN, INT_MAX)));
  return none();
}

PyMethodDef functions[] = {
    {"register_types", entry<register_types>, METH_VARARGS},
    {"get_default_dtype", entry<get_default_dtype>, METH_NOARGS},
    {"set_default_dtype", entry<set_default_dtype>, METH_O},
    {"result_type", entry<result_dtype>, METH_VARARGS,
     "result_type(tensor1, tensor2, /)\n--\n\nThe dtype of arithmetic on two tensors or numbers."},
    {"promote_types", entry<promote>, METH_VARARGS,
     "promote_types(type1, type2, /)\n--\n\nThe dtype in which two dtypes are combined."},
    {"call_compiled", entry<call_recording>, METH_VARARGS},
    {"is_recording", entry<is_recording>, METH_NOARGS},
    {"describe_last_plan", entry<last_plan>, METH_NOARGS},
    {"stats", entry<stats>, METH_NOARGS},
    {"memory_stats", entry<memory>, METH_NOARGS},
    {"empty_cache", entry<release_cache>, METH_NOARGS},
    {"get_num_threads", entry<get_threads>, METH_NOARGS,
     "get_num_threads()\n--\n\nHow many threads an operator may use."},
    {"set_num_threads", entry<set_threads>, METH_O,
     "set_num_threads(count, /)\n--\n\nSets how many threads an operator may use."},
    {},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "rushlight._C", "Rushlight's private extension.", -1,
                          functions};

PyObject* add_exception(PyObject* module, const char* name) {
  Object type = Object::check(
      PyErr_NewException(fmt::format("rushlight.{}", name).c_str(), PyExc_RuntimeError, nullptr));
  add_object(module, name, type);
  return type.release();
}

Object make_module() {
  Object module = Object::check(PyModule_Create(&definition));
  types.out_of_memory_error = add_exception(module.get(), "OutOfMemoryError");
  types.internal_error = add_exception(module.get(), "InternalError");
  types.linalg_error = add_exception(module.get(), "_LinAlgError");
  std::vector<std::string_view> dtype_names(kDTypeCount);
  for (int code = 0; code < kDTypeCount; ++code) dtype_names[code] = name_of(static_cast<DType>(code));
  add_object(module.get(), "dtype_names", tuple_of(dtype_names, wrap_text));
  for (const auto add : {add_tensor_type, add_operators, add_data_functions, add_mapping_functions,
                         add_storage_functions, add_autograd, add_generator_type})
    add(module.get());
  for (const auto add : {add_symbols, add_tracing, add_jit_entries, add_exporting}) add(module.get());
  add_device_functions(module.get());
  add_distributed(module.get());
  add_pytorch_functions(module.get());
  add_overrides(module.get());
  add_collector(module.get());
  add_diagnostics(module.get());
  return module;
}

}  // namespace
}  // namespace rushlight::python

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python derives this name from the module's.
extern "C" RUSHLIGHT_API PyObject* PyInit__C() {
  return rushlight::python::guarded(rushlight::python::make_module);
}
