// Whole storages on their way to and from files: copied piece by piece, mapped, or shared between processes.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "python/storage.h"
#include "tensor/placement.h"
#include "tensor/recorder.h"

namespace rushlight::python {
namespace {

/// The deleter of a mapping, by which a storage's owner is recognised as one.
struct Unmapper {
  size_t bytes;
  int shared_descriptor = -1;     // Kept open only to be passed to other processes.
  std::shared_ptr<void> earlier;  // The owner of memory that a NumPy array may still point to.

  void operator()(void* address) const {
    munmap(address, bytes);
    if (shared_descriptor >= 0) close(shared_descriptor);
  }
};

[[noreturn]] void fail_with_errno() {
  PyErr_SetFromErrno(PyExc_OSError);
  throw PythonError();
}

std::shared_ptr<void> map_descriptor(int descriptor, int64_t bytes, bool is_shared) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0) fail_with_errno();
  if (bytes < 0 || bytes > status.st_size)
    fail(ErrorKind::Value, "cannot map {} bytes of a file that has {}", bytes, status.st_size);
  const size_t length = std::max<int64_t>(bytes, 1);
  void* const address = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                             is_shared ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
  if (address == MAP_FAILED) fail_with_errno();
  std::shared_ptr<void> mapping(address, Unmapper{length});
  if (is_shared) {
    const int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (copy < 0) fail_with_errno();
    std::get_deleter<Unmapper>(mapping)->shared_descriptor = copy;
  }
  return mapping;
}

void check_storage_range(const Storage& storage, int64_t begin, int64_t bytes) {
  if (begin < 0 || bytes < 0 || bytes > storage.bytes - begin)
    fail(ErrorKind::Value, "a storage of {} bytes does not hold {} at offset {}", storage.bytes, bytes,
         begin);
}

Object storage_nbytes(PyObject*, PyObject* tensor) {
  return wrap_int(required_tensor(tensor)->storage->bytes);
}

Object read_storage(PyObject*, PyObject* arguments) {
  PyObject* object = nullptr;
  Py_ssize_t begin = 0, bytes = 0;
  parse(arguments, "Onn", &object, &begin, &bytes);
  const Tensor tensor = required_tensor(object);
  settled_storage(tensor, "saving a tensor");
  check_storage_range(*tensor->storage, begin, bytes);
  Object piece = Object::check(PyBytes_FromStringAndSize(nullptr, bytes));
  read_bytes(PyBytes_AsString(piece.get()), *tensor->storage, begin, bytes);
  return piece;
}

Object write_storage(PyObject*, PyObject* arguments) {
  PyObject* object = nullptr;
  Py_ssize_t begin = 0;
  Py_buffer buffer;
  parse(arguments, "Ony*", &object, &begin, &buffer);
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&buffer, PyBuffer_Release);
  const Tensor tensor = required_tensor(object);
  readable_storage(tensor, "loading a tensor");
  check_storage_range(*tensor->storage, begin, buffer.len);
  const std::span source(static_cast<const std::byte*>(buffer.buf), buffer.len);
  std::byte* const target = tensor->storage->data + begin;
  if (tensor->dtype == DType::Bool) {
    std::transform(source.begin(), source.end(), target,
                   [](std::byte byte) { return static_cast<std::byte>(byte != std::byte{0}); });
  } else {
    std::copy(source.begin(), source.end(), target);
  }
  return none();
}

Object map_file(PyObject*, PyObject* arguments) {
  int descriptor = 0, is_shared = 0;
  long long bytes = 0;
  parse(arguments, "iLp", &descriptor, &bytes, &is_shared);
  std::shared_ptr<void> mapping = map_descriptor(descriptor, bytes, is_shared != 0);
  Tensor tensor = make_unallocated(Ints{static_cast<int64_t>(bytes)}, DType::UInt8);
  tensor->storage->data = static_cast<std::byte*>(mapping.get());
  tensor->storage->owner = std::move(mapping);
  if (is_shared != 0) expose(tensor, "mapping a file");
  return wrap(std::move(tensor));
}

Object storage_part(PyObject*, PyObject* arguments) {
  PyObject *object = nullptr, *dtype = nullptr;
  Py_ssize_t begin = 0, count = 0;
  parse(arguments, "OnOn", &object, &begin, &dtype, &count);
  const Storage& whole = *required_tensor(object)->storage;
  Tensor part = make_unallocated(Ints{static_cast<int64_t>(count)}, to_dtype(dtype));
  check_storage_range(whole, begin, part->storage->bytes);
  if (!std::get_deleter<Unmapper>(whole.owner) || begin % item_size(part->dtype) != 0)
    fail(ErrorKind::Value, "expected an offset in a mapped file that is aligned for {}", part->dtype);
  part->storage->data = whole.data + begin;
  part->storage->owner = whole.owner;
  if (std::get_deleter<Unmapper>(whole.owner)->shared_descriptor >= 0) expose(part, "mapping a file");
  return wrap(std::move(part));
}

Object share_storage(PyObject*, PyObject* arguments) {
  PyObject* object = nullptr;
  int descriptor = 0;
  parse(arguments, "Oi", &object, &descriptor);
  const Tensor tensor = required_tensor(object);
  Storage& storage = *tensor->storage;
  const bool was_exposed = storage.is_exposed;
  readable_storage(tensor, "share_memory_()");
  expose(tensor, "share_memory_()");
  std::shared_ptr<void> mapping = map_descriptor(descriptor, storage.bytes, true);
  std::copy_n(storage.data, storage.bytes, static_cast<std::byte*>(mapping.get()));
  if (was_exposed) {
    std::get_deleter<Unmapper>(mapping)->earlier = std::move(storage.owner);
  } else {
    storage.memory = {};
  }
  storage.data = static_cast<std::byte*>(mapping.get());
  storage.owner = std::move(mapping);
  return none();
}

Object shared_memory_of(PyObject*, PyObject* tensor) {
  const Storage& storage = *required_tensor(tensor)->storage;
  const auto* mapping = std::get_deleter<Unmapper>(storage.owner);
  if (!mapping || mapping->shared_descriptor < 0) return none();
  const int64_t place[] = {mapping->shared_descriptor,
                           storage.data - static_cast<std::byte*>(storage.owner.get())};
  return tuple_of(place, wrap_int);
}

PyMethodDef mapping_functions[] = {
    {"storage_nbytes", entry<storage_nbytes>, METH_O},
    {"read_storage", entry<read_storage>, METH_VARARGS},
    {"write_storage", entry<write_storage>, METH_VARARGS},
    {"map_file", entry<map_file>, METH_VARARGS},
    {"storage_part", entry<storage_part>, METH_VARARGS},
    {"share_storage", entry<share_storage>, METH_VARARGS},
    {"shared_memory_of", entry<shared_memory_of>, METH_O},
    {},
};

}  // namespace

void add_mapping_functions(PyObject* module) { checked(PyModule_AddFunctions(module, mapping_functions)); }

}  // namespace rushlight::python
