#include "python/overrides.h"

#include <unordered_map>

namespace rushlight::python {
namespace {

/// For each class that has asked, whether `DisableTorchFunctionSubclass` silences it.
auto& overriding_classes = *new std::unordered_map<PyTypeObject*, bool>;
thread_local bool subclasses_enabled = true;
/// Takes the function's name, whether it is a method, its arguments and its keywords.
PyObject* override_handler = nullptr;

template <class Test>
bool any_within(PyObject* object, const Test& test, int depth = 2) {
  const bool is_tuple = PyTuple_Check(object);
  if (!is_tuple && !PyList_Check(object)) return test(object);
  for (Py_ssize_t index = 0; depth > 0 && index < (is_tuple ? PyTuple_Size(object) : PyList_Size(object));
       ++index) {
    if (any_within(item_of(object, is_tuple, index).get(), test, depth - 1)) return true;
  }
  return false;
}

Object ask_handler(std::string_view name, bool is_method, std::span<PyObject* const> arguments,
                   const Object& keywords) {
  const Object text = wrap_text(name), positional = tuple_of(arguments, Object::borrow);
  return Object::check(PyObject_CallFunctionObjArgs(override_handler, text.get(), wrap_bool(is_method).get(),
                                                    positional.get(), keywords.get(), nullptr));
}

Object set_override_handler(PyObject*, PyObject* handler) {
  override_handler = Object::borrow(handler).release();
  return none();
}

Object add_overriding_class(PyObject*, PyObject* arguments) {
  PyObject* type = nullptr;
  int can_be_silenced = 0;
  parse(arguments, "O!p", &PyType_Type, &type, &can_be_silenced);
  overriding_classes[reinterpret_cast<PyTypeObject*>(Object::borrow(type).release())] = can_be_silenced != 0;
  overrides_exist = true;
  return none();
}

Object are_subclasses_enabled(PyObject*, PyObject*) { return wrap_bool(subclasses_enabled); }

Object enable_subclasses(PyObject*, PyObject* enabled) {
  return wrap_bool(std::exchange(subclasses_enabled, checked(PyObject_IsTrue(enabled)) != 0));
}

Object view_as_class(PyObject*, PyObject* arguments) {
  PyObject *source = nullptr, *given = nullptr;
  parse(arguments, "O!O!:as_subclass", types.tensor_base, &source, &PyType_Type, &given);
  auto* type = reinterpret_cast<PyTypeObject*>(given);
  if (PyType_IsSubtype(type, types.tensor) == 0)
    fail(ErrorKind::Type, "as_subclass: the class must derive from Tensor");
  Tensor view = apply_view(unwrap(source), {ViewStep::Kind::Regroup, {0, 0}});
  Object object = Object::check(PyType_GenericAlloc(with_our_layout(type), 0));
  view->wrapper = object.get();
  new (&reinterpret_cast<TensorObject*>(object.get())->tensor) Tensor(std::move(view));
  return object;
}

Object set_tensor_class(PyObject*, PyObject* arguments) {
  PyObject *tensor = nullptr, *type = nullptr;
  parse(arguments, "O!O", types.tensor_base, &tensor, &type);
  checked(PyObject_SetAttrString(tensor, "__class__", type));
  // PyPy changes only its own side of the object.
  if (auto* const old = reinterpret_cast<PyObject*>(Py_TYPE(tensor)); kIsPyPy && old != type) {
    tensor->ob_type = with_our_layout(reinterpret_cast<PyTypeObject*>(Object::borrow(type).release()));
    Py_DECREF(old);
  }
  return none();
}

PyMethodDef override_functions[] = {
    {"set_tensor_class", entry<set_tensor_class>, METH_VARARGS},
    {"set_override_handler", entry<set_override_handler>, METH_O},
    {"add_overriding_class", entry<add_overriding_class>, METH_VARARGS},
    {"_is_torch_function_enabled", entry<are_subclasses_enabled>, METH_NOARGS},
    {"enable_subclasses", entry<enable_subclasses>, METH_O},
    {"view_as_class", entry<view_as_class>, METH_VARARGS},
    {},
};

}  // namespace

bool holds_override(PyObject* object) {
  return any_within(object, [](PyObject* item) {
    if (Py_TYPE(item) == types.tensor || PyLong_CheckExact(item) || PyFloat_CheckExact(item)) return false;
    const auto found = overriding_classes.find(Py_TYPE(item));
    return found != overriding_classes.end() && (!found->second || subclasses_enabled);
  });
}

PyObject* call_override(const PythonCall& call) noexcept {
  return guarded([&] {
    std::vector<PyObject*> arguments(call.objects, call.objects + call.count);
    if (call.self) arguments.insert(arguments.begin(), call.self);
    const Object keywords = Object::check(PyDict_New());
    Py_ssize_t index = 0;
    for (PyObject* value : call.all().subspan(call.count))
      checked(PyDict_SetItem(keywords.get(), PyTuple_GetItem(call.names, index++), value));
    return ask_handler(call.name, call.self != nullptr, arguments, keywords);
  });
}

PyObject* call_foreign_override(const PythonCall& call) noexcept {
  if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) return nullptr;
  PyObject *type = nullptr, *value = nullptr, *traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  const bool is_foreign = std::ranges::any_of(call.all(), [](PyObject* object) {
    return any_within(object, [](PyObject* item) {
      const bool is_other_dtype = Py_TYPE(item) == Py_TYPE(types.dtypes[0]) &&
                                  std::ranges::find(types.dtypes, item) == std::end(types.dtypes);
      if (is_other_dtype || is_complex_number(item)) return true;
      return !is_tensor(item) &&
             PyObject_HasAttrString(reinterpret_cast<PyObject*>(Py_TYPE(item)), "__torch_function__") != 0;
    });
  });
  PyErr_Restore(type, value, traceback);
  if (!is_foreign) return nullptr;
  PyErr_Clear();
  return call_override(call);
}

PyObject* call_special_override(std::string_view method,
                                std::initializer_list<PyObject*> arguments) noexcept {
  return guarded([&] { return ask_handler(method, true, arguments, Object::check(PyDict_New())); });
}

PyObject* call_slot_override(std::string_view op, bool in_place, PyObject* left, PyObject* right) noexcept {
  constexpr std::pair<std::string_view, std::string_view> kSpellings[] = {{"div", "truediv"},
                                                                          {"floor_divide", "floordiv"},
                                                                          {"remainder", "mod"},
                                                                          {"bitwise_and", "and"},
                                                                          {"bitwise_or", "or"},
                                                                          {"bitwise_xor", "xor"},
                                                                          {"bitwise_not", "invert"},
                                                                          {"bitwise_left_shift", "lshift"},
                                                                          {"bitwise_right_shift", "rshift"}};
  for (const auto& [name, spelling] : kSpellings) op = op == name ? spelling : op;
  if (!right) return call_special_override(fmt::format("__{}__", op), {left});
  if (!is_tensor(left)) return call_special_override(fmt::format("__r{}__", op), {right, left});
  return call_special_override(fmt::format("__{}{}__", in_place ? "i" : "", op), {left, right});
}

void add_overrides(PyObject* module) { checked(PyModule_AddFunctions(module, override_functions)); }

}  // namespace rushlight::python
