// Sends a call to Python instead, when an argument is of a Tensor subclass that asks for that.
#pragma once

#include "python/bridge.h"

namespace rushlight::python {

/// Whether any class has asked. Until one does, each test below is one load.
inline bool overrides_exist = false;

/// Whether `object`, or an item of it if it is a list or tuple, overrides calls now.
bool holds_override(PyObject* object);

inline bool is_overridden(PyObject* object) {
  return overrides_exist && object && Py_TYPE(object) != types.tensor && holds_override(object);
}

/// A call of an operator, as Python makes it. `self` is null for a function.
struct PythonCall {
  const std::string& name;
  PyObject* self;
  PyObject* const* objects;
  Py_ssize_t count;
  PyObject* names;

  std::span<PyObject* const> all() const {
    return {objects, static_cast<size_t>(count + (names ? PyTuple_Size(names) : 0))};
  }
  bool is_overridden() const {
    return overrides_exist &&
           (python::is_overridden(self) || std::ranges::any_of(all(), python::is_overridden));
  }
};

PyObject* call_override(const PythonCall& call) noexcept;
/// For a call that has just failed: an argument that is no tensor may have `__torch_function__` too.
PyObject* call_foreign_override(const PythonCall& call) noexcept;
/// For a special method, such as "__getitem__".
PyObject* call_special_override(std::string_view method, std::initializer_list<PyObject*> arguments) noexcept;
/// For the arithmetic slot of an operator. `right` is null if it is unary.
PyObject* call_slot_override(std::string_view op, bool in_place, PyObject* left, PyObject* right) noexcept;

void add_overrides(PyObject* module);

}  // namespace rushlight::python
