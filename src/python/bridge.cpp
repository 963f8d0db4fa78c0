#include "python/bridge.h"

#include "python/collector.h"
#include "python/symbols.h"

namespace rushlight::python {
namespace {

auto& our_types = *new std::vector<PyTypeObject*>;

PyObject* exception_for(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::Runtime: break;
    case ErrorKind::Index: return PyExc_IndexError;
    case ErrorKind::Value: return PyExc_ValueError;
    case ErrorKind::Type: return PyExc_TypeError;
    case ErrorKind::NotImplemented: return PyExc_NotImplementedError;
    case ErrorKind::OutOfMemory: return types.out_of_memory_error;
    case ErrorKind::Internal: return types.internal_error;
    case ErrorKind::LinAlg: return types.linalg_error;
  }
  return PyExc_RuntimeError;
}

std::optional<DType> find_dtype(PyObject* object) {
  const auto* found = std::find(std::begin(types.dtypes), std::end(types.dtypes), object);
  if (found == std::end(types.dtypes)) return std::nullopt;
  return static_cast<DType>(found - types.dtypes);
}

/// A list or tuple of tensors, or of ints, among which 0-d tensors may stand.
bool to_list_argument(PyObject* sequence, bool is_tuple, Argument& argument) {
  const auto size = [&] { return is_tuple ? PyTuple_Size(sequence) : PyList_Size(sequence); };
  const Py_ssize_t count = size();
  for (Py_ssize_t index = 0; index < count; ++index) {
    const Object item = item_of(sequence, is_tuple, index);
    if (PyLong_CheckExact(item.get()) || !is_tensor(item.get())) break;
    if (index == 0) argument.tensors.reserve(count);
    argument.tensors.push_back(unwrap(item.get()));
  }
  if (count > 0 && std::ssize(argument.tensors) == count) {
    argument.kind = Argument::Kind::Tensors;
    return true;
  }
  SizeList sizes;
  // `__index__` is any code, and may shorten the list.
  for (Py_ssize_t index = 0; index < size(); ++index) {
    const Object element = item_of(sequence, is_tuple, index);
    if (!PyIndex_Check(element.get()) || (is_tensor(element.get()) && unwrap(element.get())->numel != 1))
      return false;
    sizes.push_back(to_size(element.get()));
  }
  argument = argument_of(sizes);
  return true;
}

constexpr size_t kStackRoomBytes = 32 << 10;

/// Makes a call that can fail, from deeper in the stack than ours will go.
[[gnu::noinline]] bool probe_stack() {
  char padding[2 * kStackRoomBytes];
  padding[0] = '\0';
  PyObject* const text = PyUnicode_FromString(padding);
  PyObject* const shown = text ? PyObject_Repr(text) : nullptr;
  Py_XDECREF(text);
  Py_XDECREF(shown);
  return shown != nullptr;
}

}  // namespace

bool has_stack_room() {
  thread_local uintptr_t proven_down_to = UINTPTR_MAX;
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  if (here >= proven_down_to) return true;
  if (!probe_stack()) {
    // PyPy reports its own overflow as a SystemError.
    if (PyErr_ExceptionMatches(PyExc_SystemError) != 0)
      PyErr_SetString(PyExc_RecursionError, "maximum recursion depth exceeded");
    return false;
  }
  proven_down_to = here - kStackRoomBytes;
  return true;
}

void raise_current_exception() {
  try {
    throw;
  } catch (const PythonError&) {
    return;
  } catch (const Error& error) {
    // Ctrl-C may be what ended the call.
    if (PyErr_CheckSignals() == 0) PyErr_SetString(exception_for(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    PyErr_SetString(types.out_of_memory_error, "out of memory");
  } catch (const std::length_error&) {
    PyErr_SetString(types.out_of_memory_error, "out of memory: a list would be too long");
  } catch (const std::exception& error) {
    PyErr_SetString(types.internal_error, error.what());
  }
}

PyTypeObject* add_type(PyObject* module, const char* qualified_name, size_t size, unsigned flags,
                       std::vector<PyType_Slot> slots) {
  slots.push_back({0, nullptr});
  PyType_Spec spec{qualified_name, static_cast<int>(size), 0,
                   static_cast<unsigned>(Py_TPFLAGS_DEFAULT) | flags, slots.data()};
  Object type = Object::check(PyType_FromSpec(&spec));
  add_object(module, std::strrchr(qualified_name, '.') + 1, type);
  return our_types.emplace_back(reinterpret_cast<PyTypeObject*>(type.release()));
}

PyTypeObject* with_our_layout(PyTypeObject* type) {
#ifdef PYPY_VERSION
  // PyPy takes a class's size and destructor from its first base, even if that is a plain mixin.
  for (PyTypeObject* ours : our_types) {
    if (type->tp_basicsize >= ours->tp_basicsize || PyType_IsSubtype(type, ours) == 0) continue;
    type->tp_basicsize = ours->tp_basicsize;
    type->tp_dealloc = ours->tp_dealloc;
  }
#endif
  return type;
}

void add_object(PyObject* module, const char* name, const Object& value) {
  checked(PyObject_SetAttrString(module, name, value.get()));
}

void free_instance(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  reinterpret_cast<freefunc>(PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF(reinterpret_cast<PyObject*>(type));
}

std::string type_name_of(PyObject* object) {
  return std::string(to_text(
      Object::check(PyObject_GetAttrString(reinterpret_cast<PyObject*>(Py_TYPE(object)), "__name__")).get()));
}

Tensor optional_tensor(PyObject* object) {
  if (object == Py_None) return {};
  if (!is_tensor(object)) fail(ErrorKind::Type, "expected a tensor or None, not {}", type_name_of(object));
  return unwrap(object);
}

Tensors optional_tensors(PyObject* sequence) {
  Tensors tensors;
  for (const Object& item : items_of(sequence)) tensors.push_back(optional_tensor(item.get()));
  return tensors;
}

Object wrap(Tensor tensor) {
  if (!tensor) return none();
  if constexpr (kIsPyPy) prepare_to_wrap(tensor);
  if (auto* known = static_cast<PyObject*>(tensor->wrapper); known && is_alive(known))
    return Object::borrow(known);
  ensure(types.tensor != nullptr, "register_types is called first");
  Object object = Object::check(PyType_GenericAlloc(types.tensor, 0));
  tensor->wrapper = object.get();
  new (&reinterpret_cast<TensorObject*>(object.get())->tensor) Tensor(std::move(tensor));
  // Until PyPy has looked at it, it seems dead, and the same tensor would get a second one.
  if constexpr (kIsPyPy) PyCallable_Check(object.get());
  return object;
}

Object wrap_all(const Tensors& tensors) { return tuple_of(tensors, wrap); }

Object wrap_text(std::string_view text) {
  return Object::check(PyUnicode_FromStringAndSize(text.data(), static_cast<Py_ssize_t>(text.size())));
}

Object wrap_dtype(DType dtype) { return Object::borrow(types.dtypes[static_cast<int>(dtype)]); }

Object wrap_element(Bits bits, DType dtype) {
  if (is_floating(dtype)) return Object::check(PyFloat_FromDouble(decode<double>(bits, dtype)));
  return dtype == DType::Bool ? wrap_bool(from_bits<bool>(bits)) : wrap_int(decode<int64_t>(bits, dtype));
}

Object list_item(PyObject* list, Py_ssize_t index) {
  // To lend an item, PyPy moves the whole list into C, where it is slow and keeps dead items for longer.
  if constexpr (kIsPyPy) return Object::check(PyObject_GetItem(list, wrap_int(index).get()));
  return Object::borrow(PyList_GetItem(list, index));
}

std::vector<Object> items_of(PyObject* iterable) {
  const Object tuple = Object::check(PySequence_Tuple(iterable));
  std::vector<Object> items(PyTuple_Size(tuple.get()));
  for (size_t index = 0; index < items.size(); ++index)
    items[index] = Object::borrow(PyTuple_GetItem(tuple.get(), static_cast<Py_ssize_t>(index)));
  return items;
}

int64_t to_int(PyObject* object) {
  if (!PyLong_Check(object)) return to_int(Object::check(PyNumber_Index(object)).get());
  int overflow = 0;
  const int64_t value = checked(PyLong_AsLongLongAndOverflow(object, &overflow));
  if (overflow != 0)
    fail(ErrorKind::Type,
         "an int overflows int64, whose range is -2**63 to 2**63 - 1; use a smaller one, or a float");
  return value;
}

std::vector<int64_t> to_ints(PyObject* sequence) {
  std::vector<int64_t> ints;
  for (const Object& item : items_of(sequence)) ints.push_back(to_int(item.get()));
  return ints;
}

DType to_dtype(PyObject* object) {
  const std::optional<DType> dtype = find_dtype(object);
  if (!dtype) fail(ErrorKind::Type, "expected a dtype such as float32, not {}", type_name_of(object));
  return *dtype;
}

std::string_view to_text(PyObject* object) {
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(object, &size);
  if (!text) throw PythonError();
  return {text, static_cast<size_t>(size)};
}

bool is_complex_number(PyObject* object) {
  return PyComplex_Check(object) || type_name_of(object) == "complex64";
}

bool to_number(PyObject* object, Argument& argument) {
  if (is_symbol(object)) [[unlikely]]
    return to_number(Object::check(PyObject_CallMethod(object, "_fix", nullptr)).get(), argument);
  const bool is_builtin = PyLong_Check(object) || PyFloat_Check(object);
  // NumPy's arrays convert to numbers too, but unlike its scalars they have a length.
  if (!is_builtin &&
      (!PyNumber_Check(object) || PyObject_HasAttrString(object, "__len__") || is_complex_number(object)))
    return false;
  if (PyBool_Check(object) || (!is_builtin && type_name_of(object).starts_with("bool"))) {
    argument.kind = Argument::Kind::Bool;
    argument.integer = checked(PyObject_IsTrue(object));
  } else if (PyLong_Check(object) || (!is_builtin && PyIndex_Check(object))) {
    argument.kind = Argument::Kind::Int;
    argument.integer = to_int(object);
  } else {
    argument.kind = Argument::Kind::Float;
    argument.real = checked(PyFloat_AsDouble(object));
  }
  return true;
}

bool to_argument(PyObject* object, Argument& argument) {
  if (PyLong_CheckExact(object) || PyFloat_CheckExact(object) || PyBool_Check(object))
    return to_number(object, argument);
  if (object == Py_None) return true;
  if (is_tensor(object)) {
    argument.kind = Argument::Kind::Tensor;
    argument.tensor = unwrap(object);
  } else if (const bool is_tuple = PyTuple_Check(object); is_tuple || PyList_Check(object)) {
    return to_list_argument(object, is_tuple, argument);
  } else if (PyUnicode_Check(object)) {
    argument.kind = Argument::Kind::Text;
    argument.text = to_text(object);
  } else if (const std::optional<DType> dtype = find_dtype(object)) {
    argument = *dtype;
  } else {
    return to_operand(object, argument);
  }
  return true;
}

}  // namespace rushlight::python
