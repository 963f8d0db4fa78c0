#include "autograd/custom_function.h"
#include "autograd/engine.h"
#include "python/transforms.h"

namespace rushlight::python {
namespace {

Object is_grad_enabled(PyObject*, PyObject*) { return wrap_bool(grad_enabled); }

Object set_grad_enabled(PyObject*, PyObject* enabled) {
  grad_enabled = checked(PyObject_IsTrue(enabled)) != 0;
  return none();
}

Tensors required_tensors(PyObject* sequence) {
  Tensors tensors = optional_tensors(sequence);
  if (std::any_of(tensors.begin(), tensors.end(), [](const Tensor& tensor) { return !tensor; })) {
    fail(ErrorKind::Type, "backward: outputs and inputs must be tensors, not None");
  }
  return tensors;
}

Object backward(PyObject*, PyObject* arguments) {
  PyObject *outputs = nullptr, *gradients = nullptr, *inputs = nullptr;
  int retain_graph = 0, create_graph = 0, accumulates = 0;
  parse(arguments, "OOppOp", &outputs, &gradients, &retain_graph, &create_graph, &inputs, &accumulates);
  return wrap_all(
      run_backward({required_tensors(outputs), optional_tensors(gradients), required_tensors(inputs),
                    accumulates != 0, retain_graph != 0, create_graph != 0}));
}

Object attach(PyObject*, PyObject* arguments) {
  const char* name = nullptr;
  PyObject *rule = nullptr, *inputs = nullptr, *outputs = nullptr, *dirty = nullptr, *saved = nullptr;
  parse(arguments, "sOOOOO", &name, &rule, &inputs, &outputs, &dirty, &saved);
  CustomFunction function{
      name, {}, optional_tensors(inputs), optional_tensors(outputs), optional_tensors(saved)};
  function.backward = [callable = Object::borrow(rule)](const Tensors& tensors, const Tensors& gradients) {
    const Object first = wrap_all(tensors), second = wrap_all(gradients);
    return optional_tensors(
        Object::check(PyObject_CallFunctionObjArgs(callable.get(), first.get(), second.get(), nullptr))
            .get());
  };
  for (const Object& flag : items_of(dirty))
    function.dirty.push_back(checked(PyObject_IsTrue(flag.get())) != 0);
  ensure(function.dirty.size() == function.outputs.size(), "each output is marked dirty or not");
  return wrap_all(attach_function(std::move(function)));
}

Object in_backward(PyObject*, PyObject*) { return wrap_bool(is_in_backward()); }

Object queue_callback(PyObject*, PyObject* callback) {
  call_after_backward(
      [kept = Object::borrow(callback)] { Object::check(PyObject_CallObject(kept.get(), nullptr)); });
  return none();
}

Object set_refill(PyObject*, PyObject* arguments) {
  PyObject *tensor = nullptr, *refill = nullptr;
  parse(arguments, "O!O", types.tensor_base, &tensor, &refill);
  unwrap(tensor)->storage->refill =
      std::make_unique<std::function<Tensor()>>([kept = Object::borrow(refill)] {
        return optional_tensor(Object::check(PyObject_CallObject(kept.get(), nullptr)).get());
      });
  return none();
}

PyMethodDef autograd_functions[] = {
    {"is_grad_enabled", entry<is_grad_enabled>, METH_NOARGS,
     "is_grad_enabled()\n--\n\nWhether operators record gradients now."},
    {"set_grad_enabled", entry<set_grad_enabled>, METH_O},
    {"run_backward", entry<backward>, METH_VARARGS},
    {"attach_function", entry<attach>, METH_VARARGS},
    {"is_in_backward", entry<in_backward>, METH_NOARGS},
    {"queue_callback", entry<queue_callback>, METH_O},
    {"set_refill", entry<set_refill>, METH_VARARGS},
    {},
};

}  // namespace

void add_autograd(PyObject* module) {
  add_nodes(module);
  add_transforms(module);
  checked(PyModule_AddFunctions(module, autograd_functions));
}

}  // namespace rushlight::python
