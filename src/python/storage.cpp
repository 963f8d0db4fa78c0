// What Python's storages, the meta device and shared memory need of the core.
#include "python/storage.h"

#include "api/reinterpret.h"
#include "tensor/geometry.h"
#include "tensor/meta.h"
#include "tensor/recorder.h"

namespace rushlight::python {
namespace {

Object call_on_meta(PyObject*, PyObject* arguments) {
  PyObject *function = nullptr, *positional = nullptr, *keywords = nullptr;
  parse(arguments, "OO!O!", &function, &PyTuple_Type, &positional, &PyDict_Type, &keywords);
  const bool outer = std::exchange(creates_meta, true);
  PyObject* result = PyObject_Call(function, positional, keywords);
  creates_meta = outer;
  return Object::check(result);
}

Object is_creating_meta(PyObject*, PyObject*) { return wrap_bool(creates_meta); }

Object reinterpret_storage(PyObject*, PyObject* arguments) {
  PyObject *object = nullptr, *type = nullptr, *sizes = nullptr, *strides = nullptr;
  long long offset = 0;
  parse(arguments, "OOOOL", &object, &type, &sizes, &strides, &offset);
  const DType dtype = to_dtype(type);
  Geometry view{IntSpan(to_ints(sizes)), IntSpan(to_ints(strides)), offset};
  check_strides(view);
  return wrap(reinterpreted(required_tensor(object), dtype, std::move(view)));
}

Object borrow_bytes(PyObject*, PyObject* arguments) {
  PyObject* exporter = nullptr;
  Py_ssize_t offset = 0, count = 0;
  parse(arguments, "Onn", &exporter, &offset, &count);
  const std::shared_ptr<Py_buffer> buffer(new Py_buffer{}, [](Py_buffer* held) {
    if (held->obj) PyBuffer_Release(held);
    delete held;
  });
  checked(PyObject_GetBuffer(exporter, buffer.get(), PyBUF_WRITABLE));
  if (offset < 0 || count < 0 || count > buffer->len - offset)
    fail(ErrorKind::Value, "a buffer of {} bytes does not hold {} at offset {}", buffer->len, count, offset);
  return wrap(
      make_borrowed(static_cast<std::byte*>(buffer->buf) + offset, DType::UInt8, {{count}, {1}}, buffer));
}

Object lend_memory(PyObject*, PyObject* tensor) {
  readable_storage(required_tensor(tensor), "numpy() or data_ptr()");
  auto loan = std::make_unique<Loan>(required_tensor(tensor), "numpy() or data_ptr()");
  const Object address = Object::check(PyLong_FromVoidPtr(loan->address()));
  const Object capsule = Object::check(PyCapsule_New(loan.get(), nullptr, [](PyObject* self) {
    delete static_cast<Loan*>(PyCapsule_GetPointer(self, nullptr));
  }));
  static_cast<void>(loan.release());
  return Object::check(PyTuple_Pack(2, address.get(), capsule.get()));
}

Object peek_address(PyObject*, PyObject* tensor) {
  return Object::check(PyLong_FromVoidPtr(Loan(required_tensor(tensor), "data_ptr()").address()));
}

PyMethodDef storage_functions[] = {
    {"call_on_meta", entry<call_on_meta>, METH_VARARGS},
    {"is_creating_meta", entry<is_creating_meta>, METH_NOARGS},
    {"reinterpret", entry<reinterpret_storage>, METH_VARARGS},
    {"borrow_bytes", entry<borrow_bytes>, METH_VARARGS},
    {"lend", entry<lend_memory>, METH_O},
    {"peek_address", entry<peek_address>, METH_O},
    {"to_dlpack", entry<export_dlpack>, METH_VARARGS},
    {"from_dlpack", entry<import_dlpack>, METH_VARARGS},
    {},
};

}  // namespace

Loan::Loan(const Tensor& tensor, const char* reason) : storage_(tensor->storage) {
  if (storage_->is_exposed && storage_->loans == 0) ++storage_->loans;  // It was exposed from birth.
  address_ = expose(tensor, reason);
}

Loan::~Loan() { storage_->is_exposed = --storage_->loans > 0; }

Tensor required_tensor(PyObject* object) {
  if (!is_tensor(object)) fail(ErrorKind::Type, "expected a tensor, not {}", type_name_of(object));
  return unwrap(object);
}

void check_strides(const Geometry& geometry) {
  checked_numel(geometry.sizes);
  if (geometry.sizes.size() != geometry.strides.size() ||
      std::any_of(geometry.strides.begin(), geometry.strides.end(), [](int64_t s) { return s < 0; })) {
    fail(ErrorKind::Value, "shape {} needs as many strides, none negative, but they are {}", geometry.sizes,
         geometry.strides);
  }
}

void add_storage_functions(PyObject* module) { checked(PyModule_AddFunctions(module, storage_functions)); }

}  // namespace rushlight::python
