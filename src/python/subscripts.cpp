// `len(x)`, `x[...]` and `x[...] = value`.
#include "api/indexing.h"
#include "python/overrides.h"
#include "python/symbols.h"

namespace rushlight::python {
namespace {

using Kind = Index::Kind;
using Indices = SmallVector<Index, 6>;

Index traced_slice_index(PyObject* slice) {
  const auto part = [&](const char* name) -> std::optional<Size> {
    const Object value = Object::check(PyObject_GetAttrString(slice, name));
    if (value.get() == Py_None) return std::nullopt;
    // As in any slice, a huge int is clipped.
    return PyLong_Check(value.get()) ? checked(PyNumber_AsSsize_t(value.get(), nullptr))
                                     : to_size(value.get());
  };
  return {.kind = Kind::Slice,
          .position = part("step").value_or(1),
          .start = part("start"),
          .stop = part("stop")};
}

Index slice_index(PyObject* slice) {
  if (tracer()) return traced_slice_index(slice);
  Py_ssize_t start = 0, stop = 0, step = 0;
  checked(PySlice_Unpack(slice, &start, &stop, &step));
  Index index{.kind = Kind::Slice, .position = step, .start = start};
  if (stop != PY_SSIZE_T_MAX) index.stop = stop;
  // `x[n:]` must record alike when n is 0, so only an absent start counts as none.
  static PyObject* const kStart = PyUnicode_InternFromString("start");
  if (start == 0 && !index.stop && Object::check(PyObject_GetAttr(slice, kStart)).get() == Py_None)
    index.start.reset();
  return index;
}

Index to_index(PyObject* object) {
  if (PySlice_Check(object)) return slice_index(object);
  if (object == Py_None) return {.kind = Kind::NewAxis};
  if (object == Py_Ellipsis) return {.kind = Kind::Ellipsis};
  if (!PyLong_CheckExact(object) && is_tensor(object))
    return {.kind = Kind::Tensor, .tensor = unwrap(object)};
  if (Py_TYPE(object) == symbol_classes[static_cast<int>(NumberKind::Int)])
    return {.kind = Kind::Position, .position = to_size(object)};
  if (Argument number; to_number(object, number) && number.kind != Argument::Kind::Float) {
    return {.kind = number.kind == Argument::Kind::Bool ? Kind::Flag : Kind::Position,
            .position = number.integer};
  }
  if (!PySequence_Check(object) || PyUnicode_Check(object)) {
    fail(ErrorKind::Index,
         "only ints, slices, ..., None, and lists or tensors of ints or bools are indices, not {}",
         type_name_of(object));
  }
  const Tensor tensor = tensor_from_data(object, std::nullopt);
  const bool is_mask = tensor->dtype == DType::Bool || tensor->dtype == DType::UInt8;
  const bool converts = tensor->numel == 0 ? !is_mask : !is_mask && is_integer(tensor->dtype);
  return {.kind = Kind::Tensor, .tensor = converts ? converted(tensor, DType::Int64) : tensor};
}

/// PyTorch reads a short list that holds more than numbers as a tuple.
bool stands_for_tuple(PyObject* list) {
  constexpr Py_ssize_t kShort = 32;
  if (PyList_Size(list) >= kShort) return false;
  const std::vector<Object> items = items_of(list);
  return std::any_of(items.begin(), items.end(), [](const Object& item) {
    PyObject* object = item.get();
    return is_tensor(object) || PySequence_Check(object) || PySlice_Check(object) || object == Py_None ||
           object == Py_Ellipsis;
  });
}

Indices to_indices(PyObject* object) {
  if (PyList_Check(object) && stands_for_tuple(object))
    return to_indices(Object::check(PySequence_Tuple(object)).get());
  if (!PyTuple_Check(object)) return {to_index(object)};
  Indices indices;
  for (Py_ssize_t index = 0; index < PyTuple_Size(object); ++index)
    indices.push_back(to_index(PyTuple_GetItem(object, index)));
  return indices;
}

Py_ssize_t length(PyObject* self) {
  Py_ssize_t result = -1;
  guarded_status([&] {
    const TensorImpl& tensor = impl_of(unwrap(self));
    if (tensor.rank() == 0) fail(ErrorKind::Type, "len() of a 0-d tensor; use item() for its value");
    const SymbolicGeometry* formulas = shown_formulas(tensor);
    result = formulas ? specialize(formulas->sizes[0]) : tensor.sizes[0];
  });
  return result;
}

PyObject* subscript(PyObject* self, PyObject* index) {
  if (is_overridden(self) || is_overridden(index)) return call_special_override("__getitem__", {self, index});
  return guarded([&] { return wrap(get_item(unwrap(self), to_indices(index))); });
}

int assign_subscript(PyObject* self, PyObject* index, PyObject* object) {
  return guarded_status([&] {
    if (!object) fail(ErrorKind::Type, "a tensor's items cannot be deleted");
    if (is_overridden(self) || is_overridden(index) || is_overridden(object))
      return void(Object::check(call_special_override("__setitem__", {self, index, object})));
    Argument value;
    if (is_tensor(object)) {
      value = unwrap(object);
    } else if (!to_operand(object, value)) {
      fail(ErrorKind::Type,
           "only a tensor or a number can be assigned to a tensor's items, not {}; convert it with tensor()",
           type_name_of(object));
    }
    set_item(unwrap(self), to_indices(index), value);
  });
}

}  // namespace

std::vector<PyType_Slot> indexing_slots() {
  return {{Py_mp_length, slot(length)},
          {Py_mp_subscript, slot(subscript)},
          {Py_mp_ass_subscript, slot(assign_subscript)}};
}

}  // namespace rushlight::python
