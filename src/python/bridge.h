// What every part of the extension shares: references, errors, and conversions. Only the limited API is used.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <vector>

#include "autograd/dispatch.h"

namespace rushlight::python {

#ifdef PYPY_VERSION
constexpr bool kIsPyPy = true;
#else
constexpr bool kIsPyPy = false;
#endif

/// Says that Python's error indicator is set.
struct PythonError {};

/// An owned reference.
class Object {
 public:
  Object() = default;
  /// Takes a new reference from a call that gives null on failure.
  static Object check(PyObject* result) {
    if (!result) throw PythonError();
    return Object(result);
  }
  static Object borrow(PyObject* object) {
    Py_XINCREF(object);
    return Object(object);
  }
  Object(const Object& other) : object_(other.object_) { Py_XINCREF(object_); }
  Object(Object&& other) noexcept : object_(other.release()) {}
  Object& operator=(Object other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Object() { Py_XDECREF(object_); }

  PyObject* get() const { return object_; }
  PyObject* release() { return std::exchange(object_, nullptr); }

 private:
  explicit Object(PyObject* object) : object_(object) {}

  PyObject* object_ = nullptr;
};

/// The types that the package and the extension tell each other of. They live as long as the process.
struct Types {
  PyTypeObject* tensor_base = nullptr;
  PyTypeObject* tensor = nullptr;
  PyTypeObject* node = nullptr;
  PyObject* size = nullptr;
  PyObject* dtypes[kDTypeCount] = {};
  PyObject* named_results = nullptr;
  PyObject* out_of_memory_error = nullptr;
  PyObject* internal_error = nullptr;
  PyObject* linalg_error = nullptr;
};
inline Types types;

/// Sets Python's error from the exception being handled.
void raise_current_exception();

/// False, with Python's error set, near the recursion limit, where PyPy would abort in any function that
/// has no way to report an error.
bool has_stack_room();

/// Runs `body`, which gives an Object, at the border with Python.
template <class Body>
PyObject* guarded(const Body& body) noexcept {
  if (kIsPyPy && !has_stack_room()) return nullptr;
  try {
    return body().release();
  } catch (...) {
    raise_current_exception();
    return nullptr;
  }
}

/// The same for a slot that gives 0 or -1.
template <class Body>
int guarded_status(const Body& body) noexcept {
  if (kIsPyPy && !has_stack_room()) return -1;
  try {
    body();
    return 0;
  } catch (...) {
    raise_current_exception();
    return -1;
  }
}

/// Throws if a call that gives a status or a number has failed.
template <class Number>
Number checked(Number result) {
  if (result == static_cast<Number>(-1) && PyErr_Occurred()) throw PythonError();
  return result;
}

template <class... Outputs>
void parse(PyObject* arguments, const char* format, Outputs*... outputs) {
  if (!PyArg_ParseTuple(arguments, format, outputs...)) throw PythonError();
}

/// A function that takes `self` and its argument, or tuple of arguments, as a PyCFunction.
template <Object (*kFunction)(PyObject*, PyObject*)>
PyObject* entry(PyObject* self, PyObject* arguments) {
  return guarded([&] { return kFunction(self, arguments); });
}

template <class Function>
void* slot(Function* function) {
  return reinterpret_cast<void*>(function);
}

PyTypeObject* add_type(PyObject* module, const char* qualified_name, size_t size, unsigned flags,
                       std::vector<PyType_Slot> slots);
/// Call before any class derived from one of ours gets an instance. Gives `type`.
PyTypeObject* with_our_layout(PyTypeObject* type);
void add_object(PyObject* module, const char* name, const Object& value);

/// False for an object whose destruction has begun.
inline bool is_alive(PyObject* object) {
#ifdef PYPY_VERSION
  return object->ob_pypy_link != 0;
#else
  return Py_REFCNT(object) > 0;
#endif
}
/// Frees an instance of one of our types, whose members have been destroyed.
void free_instance(PyObject* self);
std::string type_name_of(PyObject* object);

// Tensors.

struct TensorObject {
  PyObject_HEAD Tensor tensor;
};

inline bool is_tensor(PyObject* object) {
  return Py_TYPE(object) == types.tensor || PyType_IsSubtype(Py_TYPE(object), types.tensor_base) != 0;
}
/// For what is known to be a tensor.
inline const Tensor& unwrap(PyObject* object) { return reinterpret_cast<TensorObject*>(object)->tensor; }
/// None is no tensor; anything else but a tensor is a TypeError.
Tensor optional_tensor(PyObject* object);
Tensors optional_tensors(PyObject* sequence);
/// A tensor keeps its Python object while that lives. No tensor becomes None.
Object wrap(Tensor tensor);
Object wrap_all(const Tensors& tensors);

// Other values.

inline Object none() { return Object::borrow(Py_None); }
inline Object wrap_bool(bool value) { return Object::borrow(value ? Py_True : Py_False); }
inline Object wrap_int(int64_t value) { return Object::check(PyLong_FromLongLong(value)); }
Object wrap_text(std::string_view text);
Object wrap_dtype(DType dtype);
Object wrap_element(Bits bits, DType dtype);

template <class Range, class Wrap>
Object tuple_of(const Range& items, const Wrap& wrap_item) {
  Object tuple = Object::check(PyTuple_New(static_cast<Py_ssize_t>(std::size(items))));
  Py_ssize_t index = 0;
  for (const auto& item : items) PyTuple_SetItem(tuple.get(), index++, wrap_item(item).release());
  return tuple;
}

/// An item of a list, which must have it.
Object list_item(PyObject* list, Py_ssize_t index);
/// The same for a tuple or a list.
inline Object item_of(PyObject* sequence, bool is_tuple, Py_ssize_t index) {
  return is_tuple ? Object::borrow(PyTuple_GetItem(sequence, index)) : list_item(sequence, index);
}
/// The items of any iterable.
std::vector<Object> items_of(PyObject* iterable);
int64_t to_int(PyObject* object);
std::vector<int64_t> to_ints(PyObject* sequence);
DType to_dtype(PyObject* object);
std::string_view to_text(PyObject* object);
/// False if no operator takes such an object. Text stays valid while `object` does.
bool to_argument(PyObject* object, Argument& argument);
/// The same for bools, ints, floats and NumPy's scalars.
bool to_number(PyObject* object, Argument& argument);
/// Python's or NumPy's. The package, not the extension, does complex arithmetic.
bool is_complex_number(PyObject* object);

// The parts of the module.

/// The methods that come from operators, without the closing entry.
std::vector<PyMethodDef> operator_methods();
/// The arithmetic and comparison slots of the tensor type.
std::vector<PyType_Slot> arithmetic_slots();
std::vector<PyType_Slot> indexing_slots();
void add_tensor_type(PyObject* module);
void add_operators(PyObject* module);
void add_data_functions(PyObject* module);
void add_mapping_functions(PyObject* module);
void add_autograd(PyObject* module);
void add_generator_type(PyObject* module);

Tensor tensor_from_data(PyObject* data, std::optional<DType> dtype);
Object tensor_to_list(PyObject* self, PyObject*);
Object tensor_to_bytes(PyObject* self, PyObject*);
Object wrap_node(const Ref<GradNode>& node);

}  // namespace rushlight::python
