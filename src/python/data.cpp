// Elements on their way between tensors and Python's lists, buffers and files.
#include <unistd.h>

#include "api/copies.h"
#include "autograd/transfer.h"
#include "python/storage.h"
#include "python/symbols.h"
#include "tensor/geometry.h"
#include "tensor/meta.h"
#include "tensor/recorder.h"

namespace rushlight::python {
namespace {

/// Flattens nested sequences of numbers, and finds their shape and dtype.
class Flattener {
 public:
  Tensor build(PyObject* data, std::optional<DType> wanted) {
    visit(data, 0);
    const DType dtype = wanted.value_or(dtype_.value_or(default_float()));
    Tensor tensor = make_empty(sizes_, dtype);
    visit_dtype(dtype, [&]<class T>(T) {
      T* next = tensor->storage->memory.data<T>();
      for (const auto& [bits, is_real] : elements_) {
        if (is_integer(dtype))
          check_number_fits(is_real ? Argument(from_bits<double>(bits)) : Argument(from_bits<int64_t>(bits)),
                            dtype);
        *next++ = is_real ? convert<T>(from_bits<double>(bits)) : convert<T>(from_bits<int64_t>(bits));
      }
    });
    for (const auto& [index, value] : traced_) {
      const Tensor flat = apply_view(tensor, {ViewStep::Kind::Reshape, {}, {tensor->numel}});
      assign(apply_view(flat, {ViewStep::Kind::Select, {0}, {index}}), value);
    }
    return tensor;
  }

 private:
  void visit(PyObject* object, size_t depth) {
    Argument number;
    const bool is_plain = PyFloat_CheckExact(object) || PyLong_Check(object);
    if (!is_plain && is_tensor(object)) return visit_tensor(unwrap(object), depth);
    if (tracer() && is_symbol(object)) return visit_symbol(object, depth);
    if (to_number(object, number)) {
      const bool is_real = number.kind == Argument::Kind::Float;
      const DType dtype = is_real                              ? default_float()
                          : number.kind == Argument::Kind::Int ? DType::Int64
                                                               : DType::Bool;
      return add(is_real ? to_bits(number.real) : to_bits(number.integer), is_real,
                 is_plain ? dtype : declared_dtype(object, dtype), depth);
    }
    if (!PySequence_Check(object) || PyUnicode_Check(object)) {
      fail(ErrorKind::Type, "tensor: the data must be numbers in nested lists, but it holds this {}",
           type_name_of(object));
    }
    if (depth == kMaxRank) fail(ErrorKind::Value, "tensor: the data is nested more than {} deep", kMaxRank);
    const std::vector<Object> items = items_of(object);
    if (depth == sizes_.size() && elements_.empty()) sizes_.push_back(std::ssize(items));
    if (depth == sizes_.size())
      fail(ErrorKind::Value, "tensor: expected a number at depth {}, but found a sequence", depth);
    if (std::ssize(items) != sizes_[depth]) {
      fail(ErrorKind::Value,
           "tensor: expected a sequence of length {} at depth {}, but found one of length {}", sizes_[depth],
           depth, items.size());
    }
    for (const Object& item : items) visit(item.get(), depth + 1);
  }

  void visit_symbol(PyObject* symbol, size_t depth) {
    Argument value;
    to_operand(symbol, value);
    const DType dtype = value.kind == Argument::Kind::Float ? default_float()
                        : value.kind == Argument::Kind::Int ? DType::Int64
                                                            : DType::Bool;
    add_traced(std::move(value), dtype, depth);
  }

  /// Under `jit` a value that varies is written in afterwards, by the plan.
  void add_traced(Argument value, DType dtype, size_t depth) {
    traced_.emplace_back(std::ssize(elements_), std::move(value));
    add(0, false, dtype, depth);
  }

  void visit_tensor(const Tensor& tensor, size_t depth) {
    fix_sizes(impl_of(tensor));
    if (tensor->numel != 1)
      fail(ErrorKind::Value, "tensor: a list holds a tensor of shape {}, not a number; use stack()",
           tensor->sizes);
    if (tracer()) return add_traced(make_twin(tensor), tensor->dtype, depth);
    const Bits bits = single_element(tensor, "tensor() of a tensor");
    const bool is_real = is_floating(tensor->dtype);
    add(is_real ? to_bits(decode<double>(bits, tensor->dtype))
                : to_bits(decode<int64_t>(bits, tensor->dtype)),
        is_real, tensor->dtype, depth);
  }

  /// NumPy's scalar types have the names of our dtypes.
  static DType declared_dtype(PyObject* scalar, DType otherwise) {
    const std::string name = type_name_of(scalar);
    for (int code = 0; code < kDTypeCount; ++code) {
      if (name_of(static_cast<DType>(code)) == name) return static_cast<DType>(code);
    }
    return otherwise;
  }

  void add(Bits bits, bool is_real, DType dtype, size_t depth) {
    if (depth != sizes_.size())
      fail(ErrorKind::Value, "tensor: expected a sequence of length {} at depth {}, but found a number",
           sizes_[depth], depth);
    dtype_ = promote_types(dtype_.value_or(dtype), dtype);
    elements_.emplace_back(bits, is_real);
  }

  Ints sizes_;
  std::vector<std::pair<int64_t, Argument>> traced_;
  std::optional<DType> dtype_;
  std::vector<std::pair<Bits, bool>> elements_;  // A double, or else an int64.
};

Object list_of(const TensorImpl& tensor, const std::byte* memory, int64_t position, size_t dim) {
  if (dim == tensor.sizes.size()) {
    Bits bits = 0;
    std::memcpy(&bits, memory + position * item_size(tensor.dtype), item_size(tensor.dtype));
    return wrap_element(bits, tensor.dtype);
  }
  // Setting an item would make PyPy keep every number in C too, until a full collection.
  Object list = Object::check(PyList_New(kIsPyPy ? 0 : tensor.sizes[dim]));
  for (int64_t index = 0; index < tensor.sizes[dim]; ++index) {
    Object item = list_of(tensor, memory, position + index * tensor.strides[dim], dim + 1);
    checked(kIsPyPy ? PyList_Append(list.get(), item.get())
                    : PyList_SetItem(list.get(), index, item.release()));
  }
  return list;
}

Object traced_list_of(const Tensor& tensor, const SymbolicGeometry& geometry, Size position, size_t dim) {
  if (dim == geometry.sizes.size()) return read_symbol(tensor, position);
  Object list = Object::check(PyList_New(specialize(geometry.sizes[dim])));
  for (int64_t index = 0; index < tensor->sizes[dim]; ++index) {
    PyList_SetItem(
        list.get(), index,
        traced_list_of(tensor, geometry, position + geometry.strides[dim] * index, dim + 1).release());
  }
  return list;
}

/// Kernels rely on a bool being 0 or 1, which bytes from outside need not be.
Object finish_import(Tensor tensor) {
  if (tensor->dtype == DType::Bool) {
    for (uint8_t& byte : std::span(tensor->storage->memory.data<uint8_t>(), tensor->numel))
      byte = byte != 0 ? 1 : 0;
  }
  return wrap(std::move(tensor));
}

Object empty(PyObject*, PyObject* arguments) {
  PyObject *sizes = nullptr, *dtype = nullptr;
  parse(arguments, "OO", &sizes, &dtype);
  if (creates_meta) return wrap(as_meta(make_unallocated(to_ints(sizes), to_dtype(dtype))));
  // The plan drops the zeros if the call overwrites them.
  if (tracer()) return wrap(call("_full", {argument_of(to_sizes(sizes)), 0, to_dtype(dtype)}));
  if (creation_device) {
    Tensor tensor = make_unallocated(to_ints(sizes), to_dtype(dtype));
    tensor->storage->device = creation_device;
    allocate(*tensor->storage);
    return wrap(std::move(tensor));
  }
  return finish_import(make_empty(to_ints(sizes), to_dtype(dtype)));
}

Object from_data(PyObject*, PyObject* arguments) {
  PyObject *data = nullptr, *dtype = nullptr;
  parse(arguments, "OO", &data, &dtype);
  return wrap(tensor_from_data(data, dtype == Py_None ? std::nullopt : std::optional(to_dtype(dtype))));
}

Object from_buffer(PyObject*, PyObject* arguments) {
  Py_buffer buffer;
  PyObject *dtype = nullptr, *sizes = nullptr;
  Py_ssize_t offset = 0;
  parse(arguments, "y*OOn", &buffer, &dtype, &sizes, &offset);
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&buffer, PyBuffer_Release);
  Tensor tensor = make_unallocated(to_ints(sizes), to_dtype(dtype));
  const int64_t bytes = tensor->storage->bytes;
  if (offset < 0 || bytes > buffer.len - offset) {
    fail(ErrorKind::Value, "a buffer of {} bytes does not hold {} bytes at offset {}", buffer.len, bytes,
         offset);
  }
  allocate(*tensor->storage);
  std::copy_n(static_cast<const std::byte*>(buffer.buf) + offset, bytes, tensor->storage->data);
  return finish_import(std::move(tensor));
}

Object from_address(PyObject*, PyObject* arguments) {
  PyObject *address = nullptr, *dtype = nullptr, *sizes = nullptr, *strides = nullptr, *owner = nullptr;
  parse(arguments, "OOOOO", &address, &dtype, &sizes, &strides, &owner);
  void* const memory = PyLong_AsVoidPtr(address);
  if (!memory && PyErr_Occurred()) throw PythonError();
  Geometry geometry{IntSpan(to_ints(sizes)), IntSpan(to_ints(strides))};
  check_strides(geometry);
  return wrap(make_borrowed(memory, to_dtype(dtype), std::move(geometry),
                            std::make_shared<Object>(Object::borrow(owner))));
}

Object read_file(PyObject*, PyObject* arguments) {
  int descriptor = 0;
  long long offset = 0;
  PyObject *dtype = nullptr, *sizes = nullptr;
  parse(arguments, "iLOO", &descriptor, &offset, &dtype, &sizes);
  Tensor tensor = make_empty(to_ints(sizes), to_dtype(dtype));
  for (int64_t done = 0; done < tensor->storage->bytes;) {
    const ssize_t count =
        pread(descriptor, tensor->storage->data + done, tensor->storage->bytes - done, offset + done);
    if (count == 0)
      fail("the file ends {} bytes before the end of a tensor of shape {}", tensor->storage->bytes - done,
           tensor->sizes);
    if (count < 0 && errno != EINTR) return Object::check(PyErr_SetFromErrno(PyExc_OSError));
    done += std::max<ssize_t>(count, 0);
  }
  return finish_import(std::move(tensor));
}

PyMethodDef data_functions[] = {
    {"empty", entry<empty>, METH_VARARGS},
    {"from_data", entry<from_data>, METH_VARARGS},
    {"from_buffer", entry<from_buffer>, METH_VARARGS},
    {"from_address", entry<from_address>, METH_VARARGS},
    {"read_file", entry<read_file>, METH_VARARGS},
    {},
};

}  // namespace

Tensor tensor_from_data(PyObject* data, std::optional<DType> dtype) { return Flattener().build(data, dtype); }

Object tensor_to_list(PyObject* self, PyObject*) {
  // Making a list can run finalizers, which could replace the tensor's data.
  const Tensor tensor = make_twin(unwrap(self));
  if (tracer()) {
    const SymbolicGeometry geometry = geometry_of(impl_of(tensor));
    return traced_list_of(tensor, geometry, geometry.offset, 0);
  }
  const Tensor host = on_host(tensor, "tolist() or printing");
  const std::byte* memory = readable_storage(host, "tolist() or printing");
  return list_of(impl_of(host), memory, host->offset, 0);
}

Object tensor_to_bytes(PyObject* self, PyObject*) {
  const GradModeScope no_grad(false);
  const Tensor tensor =
      on_host(unwrap(self)->is_contiguous ? unwrap(self) : copy_in_order(unwrap(self)), "saving a tensor");
  const int64_t size = item_size(tensor->dtype);
  const std::byte* memory = readable_storage(tensor, "saving a tensor");
  memory += tensor->numel == 0 ? 0 : tensor->offset * size;
  return Object::check(
      PyBytes_FromStringAndSize(reinterpret_cast<const char*>(memory), tensor->numel * size));
}

void add_data_functions(PyObject* module) { checked(PyModule_AddFunctions(module, data_functions)); }

}  // namespace rushlight::python
