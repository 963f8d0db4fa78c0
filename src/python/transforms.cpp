// What `rushlight.func` and autocast are built on.
#include "python/transforms.h"

#include "autograd/autocast.h"
#include "autograd/batched.h"
#include "autograd/watching.h"

namespace rushlight::python {
namespace {

Object make_sample(PyObject*, PyObject* arguments) {
  PyObject* batch = nullptr;
  unsigned long long level = 0;
  parse(arguments, "O!K", types.tensor_base, &batch, &level);
  return wrap(sample_of(unwrap(batch), level));
}

Object sample_level(PyObject*, PyObject* object) {
  return wrap_int(is_tensor(object) ? static_cast<int64_t>(level_of(unwrap(object))) : 0);
}

Object sample_batch(PyObject*, PyObject* object) {
  if (!is_tensor(object)) fail(ErrorKind::Type, "expected a tensor, not {}", type_name_of(object));
  return wrap(batch_of(unwrap(object)));
}

Object retire_leaves(PyObject*, PyObject* tensors) {
  for (const Tensor& tensor : optional_tensors(tensors)) {
    if (tensor) retire(impl_of(tensor));
  }
  return none();
}

Object is_any_watched(PyObject*, PyObject* tensors) {
  return wrap_bool(is_watched(optional_tensors(tensors)));
}

Object get_autocast(PyObject*, PyObject* kind) {
  const auto [is_enabled, dtype] = autocast.settings.at(to_int(kind));
  return tuple_of(std::array{wrap_bool(is_enabled), wrap_dtype(dtype)}, [](Object item) { return item; });
}

Object set_autocast(PyObject*, PyObject* arguments) {
  int kind = 0, is_enabled = 0;
  PyObject* dtype = nullptr;
  parse(arguments, "ipO", &kind, &is_enabled, &dtype);
  autocast.settings.at(kind) = {is_enabled != 0, to_dtype(dtype)};
  autocast.is_any_enabled = std::ranges::any_of(autocast.settings, &AutocastState::Setting::is_enabled);
  return none();
}

Object call_transformed(PyObject*, PyObject* arguments) {
  PyObject *function = nullptr, *positional = nullptr, *keywords = nullptr;
  parse(arguments, "OO!O!", &function, &PyTuple_Type, &positional, &PyDict_Type, &keywords);
  ++transform_depth;
  PyObject* result = PyObject_Call(function, positional, keywords);
  --transform_depth;
  return Object::check(result);
}

Object is_transforming(PyObject*, PyObject*) { return wrap_bool(transform_depth > 0); }

PyMethodDef transform_functions[] = {
    {"call_transformed", entry<call_transformed>, METH_VARARGS},
    {"is_transforming", entry<is_transforming>, METH_NOARGS},
    {"sample_of", entry<make_sample>, METH_VARARGS},
    {"level_of", entry<sample_level>, METH_O},
    {"batch_of", entry<sample_batch>, METH_O},
    {"retire", entry<retire_leaves>, METH_O},
    {"is_watched", entry<is_any_watched>, METH_O},
    {"get_autocast", entry<get_autocast>, METH_O},
    {"set_autocast", entry<set_autocast>, METH_VARARGS},
    {},
};

}  // namespace

void add_transforms(PyObject* module) { checked(PyModule_AddFunctions(module, transform_functions)); }

}  // namespace rushlight::python
