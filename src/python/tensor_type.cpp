// TensorBase: its life cycle, its attributes, and the methods that give no tensor.
#include <deque>

#include "python/devices.h"
#include "python/overrides.h"
#include "python/symbols.h"
#include "tensor/geometry.h"
#include "tensor/meta.h"
#include "tensor/recorder.h"

namespace rushlight::python {
namespace {

TensorImpl& impl(PyObject* self) { return impl_of(unwrap(self)); }

PyObject* construct(PyTypeObject* type, PyObject* arguments, PyObject*) {
  return guarded([&] {
    PyObject* source = nullptr;
    parse(arguments, "O!:Tensor", types.tensor_base, &source);
    Tensor twin = make_twin(unwrap(source));
    Object object = Object::check(PyType_GenericAlloc(with_our_layout(type), 0));
    twin->is_data_alias = false;
    twin->wrapper = object.get();
    new (&reinterpret_cast<TensorObject*>(object.get())->tensor) Tensor(std::move(twin));
    return object;
  });
}

void destroy(PyObject* self) {
  Tensor& tensor = reinterpret_cast<TensorObject*>(self)->tensor;
  if (tensor && tensor->wrapper == self) tensor->wrapper = nullptr;
  tensor.~Tensor();
  free_instance(self);
}

Py_hash_t hash(PyObject* self) { return static_cast<Py_hash_t>(reinterpret_cast<uintptr_t>(self) >> 4); }

// Conversions to Python's numbers.

Object number_of(PyObject* self, const char* reason) {
  if (tracer() && numel_of(impl(self)) == 1) return read_symbol(unwrap(self), geometry_of(impl(self)).offset);
  return wrap_element(single_element(unwrap(self), reason), impl(self).dtype);
}

Object convertible_number(PyObject* self, const char* reason) {
  if (numel_of(impl(self)) != 1)
    fail(ErrorKind::Value, "{}: a tensor with {} elements is not a single number; index or reduce it first",
         reason, impl(self).numel);
  return number_of(self, reason);
}

int truth(PyObject* self) {
  bool result = false;
  const int status = guarded_status([&] {
    if (numel_of(impl(self)) != 1)
      fail("the truth value of a tensor with {} elements is ambiguous; use any() or all()", impl(self).numel);
    result = checked(PyObject_IsTrue(number_of(self, "bool()").get())) != 0;
  });
  return status < 0 ? status : static_cast<int>(result);
}

PyObject* as_int(PyObject* self) {
  return guarded([&] { return Object::check(PyNumber_Long(convertible_number(self, "int()").get())); });
}

PyObject* as_float(PyObject* self) {
  return guarded([&] { return Object::check(PyNumber_Float(convertible_number(self, "float()").get())); });
}

PyObject* as_index(PyObject* self) {
  return guarded([&] {
    if (numel_of(impl(self)) != 1 || is_floating(impl(self).dtype)) {
      fail(ErrorKind::Type, "only an integer tensor of one element is an index, not a {} tensor of shape {}",
           impl(self).dtype, impl(self).sizes);
    }
    return Object::check(PyNumber_Long(number_of(self, "using a tensor as an int").get()));
  });
}

// Attributes.

template <Object (*kGet)(PyObject*)>
PyObject* getter(PyObject* self, void*) {
  return guarded([&] { return kGet(self); });
}

template <void (*kSet)(PyObject*, PyObject*)>
int setter(PyObject* self, PyObject* value, void*) {
  return guarded_status([&] { kSet(self, value ? value : Py_None); });
}

Object get_shape(PyObject* self) {
  const SymbolicGeometry* formulas = shown_formulas(impl(self));
  const Object sizes = formulas ? tuple_of(formulas->sizes, wrap_size) : tuple_of(impl(self).sizes, wrap_int);
  return Object::check(PyObject_CallFunctionObjArgs(types.size, sizes.get(), nullptr));
}
Object get_ndim(PyObject* self) { return wrap_int(impl(self).rank()); }
Object get_dtype(PyObject* self) { return wrap_dtype(impl(self).dtype); }
Object get_requires_grad(PyObject* self) {
  formulas_of(impl(self));  // A trace guards what it has seen.
  return wrap_bool(requires_grad(impl(self)));
}
Object get_grad_fn(PyObject* self) { return wrap_node(history_of(impl(self)).node); }
Object get_is_leaf(PyObject* self) { return wrap_bool(!history_of(impl(self)).node); }
Object get_is_meta(PyObject* self) { return wrap_bool(is_meta(impl(self))); }
Object get_place(PyObject* self) {
  return wrap_int(is_meta(impl(self)) ? -1 : place_of(impl(self).storage->device));
}
Object get_version(PyObject* self) { return wrap_int(impl(self).storage->version); }
bool retains_grad(const TensorImpl& tensor) { return tensor.rare && tensor.rare->retainer; }
Object get_retains_grad(PyObject* self) { return wrap_bool(retains_grad(impl(self))); }

Object get_data(PyObject* self) {
  Tensor twin = make_twin(unwrap(self));
  twin->is_data_alias = true;
  return wrap(std::move(twin));
}

Object get_grad(PyObject* self) {
  TensorImpl& tensor = impl(self);
  if (!grad_of(tensor) && history_of(tensor).node && !retains_grad(tensor)) {
    checked(PyErr_WarnEx(
        PyExc_UserWarning,
        "backward() does not fill .grad of a tensor that is not a leaf; call retain_grad() on it first", 1));
  }
  return wrap(tensor.grad);
}

void put_grad(PyObject* self, PyObject* value) { set_grad(impl(self), optional_tensor(value)); }

void put_requires_grad(PyObject* self, PyObject* value) {
  if (!PyBool_Check(value)) fail("requires_grad must be a bool, not {}", type_name_of(value));
  set_requires_grad(impl(self), value == Py_True);
}

void put_data(PyObject* self, PyObject* value) {
  if (!is_tensor(value)) fail(ErrorKind::Type, "data must be a tensor, not {}", type_name_of(value));
  if (is_overridden(value) &&
      Object::check(PyObject_CallMethod(value, "is_complex", nullptr)).get() == Py_True)
    fail("the data of a real tensor cannot become complex; make a new tensor or parameter");
  set_data(impl(self), unwrap(value));
}

PyGetSetDef attributes[] = {
    {"shape", getter<get_shape>},
    {"ndim", getter<get_ndim>},
    {"dtype", getter<get_dtype>},
    {"requires_grad", getter<get_requires_grad>, setter<put_requires_grad>},
    {"grad", getter<get_grad>, setter<put_grad>},
    {"data", getter<get_data>, setter<put_data>},
    {"grad_fn", getter<get_grad_fn>},
    {"is_leaf", getter<get_is_leaf>},
    {"is_meta", getter<get_is_meta>},
    {"retains_grad", getter<get_retains_grad>},
    {"_place", getter<get_place>},
    {"_version", getter<get_version>},
    {},
};

// Methods.

template <bool kStrides>
PyObject* size_or_stride(PyObject* self, PyObject* const* arguments, Py_ssize_t count, PyObject* names) {
  return guarded([&] {
    const Py_ssize_t named = names ? PyTuple_Size(names) : 0;
    if (count + named > 1 || (named == 1 && to_text(PyTuple_GetItem(names, 0)) != "dim")) {
      fail(ErrorKind::Type, "{}: expected at most one argument, dim", kStrides ? "stride" : "size");
    }
    const TensorImpl& tensor = impl(self);
    if (count + named == 0 || arguments[0] == Py_None) {
      if (!kStrides) return get_shape(self);
      const SymbolicGeometry* formulas = shown_formulas(tensor);
      return formulas ? tuple_of(formulas->strides, wrap_size) : tuple_of(tensor.strides, wrap_int);
    }
    const int64_t given = to_int(arguments[0]);
    if (tensor.rank() == 0)
      fail(ErrorKind::Index, "size: dimension {} was given, but the tensor has no dimensions", given);
    const int64_t dim = wrap_dim(given, tensor.rank());
    if (!kStrides && size_of(tensor, dim).is_constant()) return wrap_int(tensor.sizes[dim]);
    if (const SymbolicGeometry* formulas = shown_formulas(tensor))
      return wrap_size((kStrides ? formulas->strides : formulas->sizes)[dim]);
    return wrap_int((kStrides ? tensor.strides : tensor.sizes)[dim]);
  });
}

Object dim(PyObject* self, PyObject*) { return get_ndim(self); }

Object numel(PyObject* self, PyObject*) {
  shown_formulas(impl(self));
  return wrap_size(numel_of(impl(self)));
}

Object storage_offset(PyObject* self, PyObject*) {
  const SymbolicGeometry* formulas = shown_formulas(impl(self));
  return wrap_size(formulas ? formulas->offset : impl(self).offset);
}

Object item(PyObject* self, PyObject*) { return number_of(self, "item()"); }
Object is_view(PyObject* self, PyObject*) { return wrap_bool(static_cast<bool>(impl(self).base)); }
Object storage_id(PyObject* self, PyObject*) {
  return Object::check(PyLong_FromVoidPtr(impl(self).storage.get()));
}
Object data_ptr(PyObject* self, PyObject*) {
  return Object::check(PyLong_FromVoidPtr(expose(unwrap(self), "numpy() or data_ptr()")));
}

Object is_dense(PyObject* self, PyObject* arguments) {
  PyObject* given = Py_None;
  parse(arguments, "|O", &given);
  if (given == Py_None)
    return wrap_bool(formulas_of(impl(self)) ? is_surely_dense(impl(self)) : impl(self).is_contiguous);
  const std::vector<int64_t> order = to_ints(given);
  const int64_t rank = impl(self).rank();
  const bool is_order = std::ssize(order) == rank && std::all_of(order.begin(), order.end(), [&](int64_t d) {
                          return d >= 0 && d < rank;
                        });
  return wrap_bool(is_order && is_surely_dense(impl(self), IntSpan(order)));
}

/// Takes the bits to set and those to clear; by default it sets all.
Object mark_static(PyObject* self, PyObject* arguments) {
  unsigned set = UINT32_MAX, cleared = 0;
  parse(arguments, "|II", &set, &cleared);
  impl(self).static_dims = (impl(self).static_dims | set) & ~cleared;
  return wrap_int(impl(self).static_dims);
}

Object retain(PyObject* self, PyObject*) {
  retain_grad(impl(self));
  return none();
}

Object detach_in_place(PyObject* self, PyObject*) {
  forget_history(impl(self));
  return Object::borrow(self);
}

struct PythonHook {
  Tensor operator()(const Tensor& gradient) const {
    return optional_tensor(
        Object::check(PyObject_CallFunctionObjArgs(callable.get(), wrap(gradient).get(), nullptr)).get());
  }

  Object callable;
};

Object add_python_hook(PyObject* self, PyObject* function) {
  return wrap_int(static_cast<int64_t>(add_hook(impl(self), PythonHook{Object::borrow(function)})));
}

/// Shows the collector the hooks that only this object keeps, since a hook often refers to its tensor.
int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(reinterpret_cast<PyObject*>(Py_TYPE(self)));
  const Tensor& tensor = unwrap(self);
  if (!tensor || tensor->references > 1) return 0;
  const Ref<GradNode>& node = tensor->history.node;
  for (const auto* hooks : {tensor->rare ? &tensor->rare->leaf_hooks : nullptr,
                            node && node->references == 1 ? &node->hooks : nullptr}) {
    if (!hooks) continue;
    for (const GradHook& hook : *hooks) {
      if (const auto* ours = hook.function.target<PythonHook>()) Py_VISIT(ours->callable.get());
    }
  }
  return 0;
}

Object remove_python_hook(PyObject* self, PyObject* key) {
  remove_hook(impl(self), to_int(key));
  return none();
}

}  // namespace

void add_tensor_type(PyObject* module) {
  constexpr int kFast = METH_FASTCALL | METH_KEYWORDS;
  static auto& methods =
      *new std::vector<PyMethodDef>(operator_methods());  // Never destroyed: the type points into it.
  methods.insert(methods.end(),
                 {
                     {"size", reinterpret_cast<PyCFunction>(slot(size_or_stride<false>)), kFast,
                      "The shape, or one dimension's size."},
                     {"stride", reinterpret_cast<PyCFunction>(slot(size_or_stride<true>)), kFast,
                      "All strides, or one, in elements."},
                     {"dim", entry<dim>, METH_NOARGS, "The number of dimensions."},
                     {"numel", entry<numel>, METH_NOARGS, "The number of elements."},
                     {"storage_offset", entry<storage_offset>, METH_NOARGS,
                      "Where the first element lies in the storage."},
                     {"item", entry<item>, METH_NOARGS, "The only element, as a Python number."},
                     {"tolist", entry<tensor_to_list>, METH_NOARGS, "The elements, as nested lists."},
                     {"data_ptr", entry<data_ptr>, METH_NOARGS, "The address of the first element."},
                     {"retain_grad", entry<retain>, METH_NOARGS,
                      "Has backward() fill `grad` although this is not a leaf."},
                     {"detach_", entry<detach_in_place>, METH_NOARGS, "Forgets the history."},
                     {"_is_dense", entry<is_dense>, METH_VARARGS},
                     {"_is_view", entry<is_view>, METH_NOARGS},
                     {"_storage_id", entry<storage_id>, METH_NOARGS},
                     {"_tobytes", entry<tensor_to_bytes>, METH_NOARGS},
                     {"_mark_static", entry<mark_static>, METH_VARARGS},
                     {"_add_hook", entry<add_python_hook>, METH_O},
                     {"_remove_hook", entry<remove_python_hook>, METH_O},
                     {},
                 });
  // `inspect` reads a method's signature from the start of its docstring.
  static auto& docs = *new std::deque<std::string>;
  for (PyMethodDef& method : methods) {
    if (!method.ml_doc || std::string_view(method.ml_doc).starts_with(method.ml_name)) continue;
    const char* parameters = method.ml_flags == METH_NOARGS ? "" : ", dim=None";
    method.ml_doc =
        docs.emplace_back(fmt::format("{}($self{})\n--\n\n{}", method.ml_name, parameters, method.ml_doc))
            .c_str();
  }
  std::vector<PyType_Slot> slots = {{Py_tp_new, slot(construct)},    {Py_tp_dealloc, slot(destroy)},
                                    {Py_tp_hash, slot(hash)},        {Py_tp_traverse, slot(traverse)},
                                    {Py_tp_methods, methods.data()}, {Py_tp_getset, attributes},
                                    {Py_nb_bool, slot(truth)},       {Py_nb_int, slot(as_int)},
                                    {Py_nb_float, slot(as_float)},   {Py_nb_index, slot(as_index)}};
  for (const std::vector<PyType_Slot>& more : {arithmetic_slots(), indexing_slots()})
    slots.insert(slots.end(), more.begin(), more.end());
  types.tensor_base = add_type(module, "rushlight._C.TensorBase", sizeof(TensorObject), Py_TPFLAGS_BASETYPE,
                               std::move(slots));
}

}  // namespace rushlight::python
