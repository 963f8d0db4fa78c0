#include "python/patterns.h"

namespace rushlight::python {

Pattern::Pattern(PyObject* description) {
  int kind = 0;
  PyObject *object = nullptr, *children = nullptr, *extra = nullptr;
  parse(description, "iOO|O", &kind, &object, &children, &extra);
  kind_ = static_cast<Kind>(kind);
  object_ = Object::borrow(object);
  extra_ = Object::borrow(extra);
  if (kind_ == Kind::SameTensor || kind_ == Kind::Leaf) index_ = to_int(object);
  for (const Object& child : items_of(children)) children_.emplace_back(child.get());
}

bool Pattern::match(PyObject* value, Leaves& leaves) const {
  if (!value || kind_ == Kind::Absent) return !value && kind_ == Kind::Absent;
  const bool has_type = reinterpret_cast<PyObject*>(Py_TYPE(value)) == object_.get();
  switch (kind_) {
    case Kind::Tensor: {
      if (!has_type) return false;
      // The trace saw different tensors here, and `is` could tell.
      TensorImpl* const tensor = &impl_of(unwrap(value));
      if (std::find(leaves.tensors.begin(), leaves.tensors.end(), tensor) != leaves.tensors.end())
        return false;
      leaves.tensors.push_back(tensor);
      return true;
    }
    case Kind::SameTensor: return is_tensor(value) && &impl_of(unwrap(value)) == leaves.tensors[index_];
    case Kind::Int:
    case Kind::Float: return match_number(value, leaves);
    case Kind::Equal: return is_equal(value);
    case Kind::Identical: return value == object_.get();
    case Kind::Sequence: return has_type && match_all(value, leaves);
    case Kind::Mapping: return has_type && match_mapping(value, leaves);
    case Kind::Custom:
      if (has_type)
        leaves.kept.push_back(Object::check(PyObject_CallFunctionObjArgs(extra_.get(), value, nullptr)));
      return has_type && match_all(leaves.kept.back().get(), leaves);
    case Kind::Absent:
    case Kind::Leaf:
    case Kind::Call: break;
  }
  fail_internal("a pattern for building is not matched");
}

bool Pattern::match_all(PyObject* sequence, Leaves& leaves) const {
  const bool is_tuple = PyTuple_Check(sequence);
  for (Py_ssize_t index = 0;; ++index) {
    // Comparing is any code, and may change a list's length.
    if ((is_tuple ? PyTuple_Size(sequence) : PyList_Size(sequence)) != std::ssize(children_)) return false;
    if (index == std::ssize(children_)) return true;
    if (!children_[index].match(item_of(sequence, is_tuple, index).get(), leaves)) return false;
  }
}

/// The children are each key and then its value.
bool Pattern::match_mapping(PyObject* mapping, Leaves& leaves) const {
  if (2 * PyDict_Size(mapping) != std::ssize(children_)) return false;
  PyObject *key = nullptr, *value = nullptr;
  Py_ssize_t position = 0;
  for (size_t index = 0; index < children_.size(); index += 2) {
    if (!PyDict_Next(mapping, &position, &key, &value) || !children_[index].match(key, leaves) ||
        !children_[index + 1].match(value, leaves))
      return false;
  }
  return true;
}

bool Pattern::match_number(PyObject* value, Leaves& leaves) const {
  if (PyLong_Check(value)) {
    int overflow = 0;
    leaves.numbers.push_back(PyLong_AsLongLongAndOverflow(value, &overflow));
    return kind_ == Kind::Int && PyLong_CheckExact(value) && overflow == 0;
  }
  // NumPy's scalars match the pattern that their own type made.
  if (!PyFloat_Check(value) && reinterpret_cast<PyObject*>(Py_TYPE(value)) != object_.get()) return false;
  const auto [kind, bits] = number_in(value);
  leaves.numbers.push_back(bits.hint());
  return kind == (kind_ == Kind::Int ? NumberKind::Int : NumberKind::Float);
}

bool Pattern::is_equal(PyObject* value) const {
  if (value == object_.get()) return true;
  if (Py_TYPE(value) != Py_TYPE(object_.get())) return false;
  if (PyFloat_Check(value)) return number_in(value).formula.hint() == number_in(object_.get()).formula.hint();
  return checked(PyObject_RichCompareBool(value, object_.get(), Py_EQ)) != 0;
}

Object Pattern::build(std::span<const Object> leaves) const {
  if (kind_ == Kind::Leaf) return leaves[index_];
  if (kind_ == Kind::Identical) return object_;
  Object items = tuple_of(children_, [&](const Pattern& child) { return child.build(leaves); });
  return kind_ == Kind::Sequence
             ? items
             : Object::check(PyObject_CallFunctionObjArgs(object_.get(), items.get(), nullptr));
}

int Pattern::traverse(visitproc visit, void* arg) const {
  Py_VISIT(object_.get());
  Py_VISIT(extra_.get());
  for (const Pattern& child : children_) {
    if (const int status = child.traverse(visit, arg)) return status;
  }
  return 0;
}

std::vector<LeafSource> sort_leaves(PyObject* leaves, Tensors& tensors, Shape& numbers) {
  std::vector<LeafSource> sources;
  for (const Object& leaf : items_of(leaves)) {
    if (is_tensor(leaf.get())) {
      sources.push_back({std::nullopt, static_cast<uint32_t>(tensors.size())});
      tensors.push_back(unwrap(leaf.get()));
    } else {
      const auto [kind, formula] = number_in(leaf.get());
      sources.push_back({kind, static_cast<uint32_t>(numbers.size())});
      numbers.push_back(formula);
    }
  }
  return sources;
}

SmallVector<Object, 4> wrap_leaves(const std::vector<LeafSource>& sources, const Tensors& tensors,
                                   const jit::Frame& frame) {
  SmallVector<Object, 4> leaves;
  for (const auto& [number, index] : sources)
    leaves.push_back(number ? wrap_number({*number, frame.slots[index]}) : wrap(tensors[index]));
  return leaves;
}

}  // namespace rushlight::python
