// Calls that run on real PyTorch's memory and threads. It is reached through C interfaces alone, so building
// needs none of its headers.
#include "base/thread_loan.h"
#include "python/dlpack.h"
#include "tensor/geometry.h"

namespace rushlight::python {
namespace {

struct PyTorch {
  PyTypeObject* tensor_type = nullptr;
  const ExchangeTable* exchange = nullptr;
  ThreadLoan::ParallelFor parallel_for = nullptr;
  int32_t (*count_threads)(uint32_t*) = nullptr;
  DLDataType dtypes[kDTypeCount] = {};
};
PyTorch pytorch;

/// Takes its tensor type and that type's exchange capsule, the addresses of two of its functions, and
/// DLPack's code for each of our dtypes.
Object join_pytorch(PyObject*, PyObject* arguments) {
  PyObject *tensor_type = nullptr, *capsule = nullptr, *codes = nullptr;
  unsigned long long parallel_for = 0, count_threads = 0;
  parse(arguments, "O!OKKO", &PyType_Type, &tensor_type, &capsule, &parallel_for, &count_threads, &codes);
  const auto* table = static_cast<const ExchangeTable*>(PyCapsule_GetPointer(capsule, "dlpack_exchange_api"));
  if (!table) throw PythonError();
  while (table && table->major != 1) table = table->older;
  if (!table || !table->describe || !table->import_owning)
    fail("this PyTorch does not exchange tensors through DLPack 1; use PyTorch 2.14");
  pytorch = {reinterpret_cast<PyTypeObject*>(Object::borrow(tensor_type).release()), table,
             std::bit_cast<ThreadLoan::ParallelFor>(parallel_for),
             std::bit_cast<decltype(PyTorch::count_threads)>(count_threads)};
  const std::vector<int64_t> listed = to_ints(codes);
  for (int code = 0; code < kDTypeCount; ++code) {
    pytorch.dtypes[code] = {static_cast<uint8_t>(listed.at(code)),
                            static_cast<uint8_t>(8 * item_size(static_cast<DType>(code))), 1};
  }
  return none();
}

/// No tensor if the memory is absent or not aligned. Its storage is not exposed, because nothing else runs
/// until the call ends.
Tensor borrowed_for_call(PyObject* object, const std::shared_ptr<void>& owner) {
  DLTensor given{};
  if (pytorch.exchange->describe(object, &given) != 0) throw PythonError();
  const DLDataType* const kind = std::ranges::find_if(pytorch.dtypes, [&](DLDataType known) {
    return known.code == given.dtype.code && known.bits == given.dtype.bits && given.dtype.lanes == 1;
  });
  ensure(given.device.device_type == kDLCPU && kind != std::end(pytorch.dtypes),
         "PyTorch guards each tensor's device and dtype");
  const auto dtype = static_cast<DType>(kind - pytorch.dtypes);
  Geometry geometry{IntSpan(given.shape, given.ndim)};
  if (checked_numel(geometry.sizes) == 0) return make_empty(geometry.sizes, dtype);
  geometry.strides =
      given.strides ? Ints(IntSpan(given.strides, given.ndim)) : dense_strides_of(geometry.sizes);
  if (!given.data) return {};
  Ref<Storage> storage(new Storage);
  storage->data = static_cast<std::byte*>(given.data) + given.byte_offset;
  if (reinterpret_cast<uintptr_t>(storage->data) % item_size(dtype) != 0) return {};
  storage->bytes = span_of(geometry) * item_size(dtype);
  storage->owner = owner;
  return make_on_storage(std::move(storage), dtype, std::move(geometry));
}

struct AddressRange {
  uintptr_t begin, end;
  bool is_written;
};

bool writes_overlap(std::vector<AddressRange>& ranges) {
  std::ranges::sort(ranges, {}, &AddressRange::begin);
  uintptr_t any_end = 0, written_end = 0;
  for (const AddressRange& range : ranges) {
    if (range.begin < (range.is_written ? any_end : written_end)) return true;
    any_end = std::max(any_end, range.end);
    if (range.is_written) written_end = range.end;
  }
  return false;
}

/// Takes a new tensor's memory from it, so that PyTorch can free that on any thread without Python's lock.
Object given_to_pytorch(const Tensor& tensor) {
  struct Gift {
    VersionedTensor managed;
    Geometry geometry;
    Allocation memory;
  };
  Storage& storage = *tensor->storage;
  ensure(storage.data && storage.data == storage.memory.data() && tensor->offset == 0,
         "what PyTorch is given has memory of its own");
  auto gift = std::make_unique<Gift>(Gift{{}, impl_of(tensor), std::move(storage.memory)});
  gift->managed.dl_tensor = {.data = std::exchange(storage.data, nullptr),
                             .device = {kDLCPU, 0},
                             .ndim = static_cast<int>(tensor->rank()),
                             .dtype = pytorch.dtypes[static_cast<int>(tensor->dtype)],
                             .shape = gift->geometry.sizes.data(),
                             .strides = gift->geometry.strides.data()};
  gift->managed.manager_ctx = gift.get();
  gift->managed.deleter = [](VersionedTensor* self) { delete static_cast<Gift*>(self->manager_ctx); };
  void* object = nullptr;
  if (pytorch.exchange->import_owning(&gift.release()->managed, &object) != 0) throw PythonError();
  return Object::check(static_cast<PyObject*>(object));
}

/// Takes a function, its arguments, the bits of each one's constant sizes, and how many of the first it
/// writes to. The function gets our tensors in place of PyTorch's, and gives new ones and numbers. Gives
/// None, with no call, if the arguments' memory cannot be used as it lies.
Object call_for_pytorch(PyObject*, PyObject* arguments) {
  PyObject *function = nullptr, *given = nullptr, *static_dims = nullptr;
  Py_ssize_t written = 0;
  parse(arguments, "OO!O!n", &function, &PyTuple_Type, &given, &PyTuple_Type, &static_dims, &written);
  const Py_ssize_t count = PyTuple_Size(given);
  ensure(pytorch.exchange != nullptr, "PyTorch has been joined");
  ensure(PyTuple_Size(static_dims) == count, "each argument has its constant sizes");
  const std::shared_ptr<void> owner = std::make_shared<Object>(Object::borrow(given));
  const Object borrowed = Object::check(PyTuple_New(count));
  std::vector<AddressRange> ranges;
  for (Py_ssize_t index = 0; index < count; ++index) {
    Object item = Object::borrow(PyTuple_GetItem(given, index));
    if (PyObject_TypeCheck(item.get(), pytorch.tensor_type) != 0) {
      Tensor tensor = borrowed_for_call(item.get(), owner);
      if (!tensor) return none();
      tensor->static_dims = static_cast<uint32_t>(to_int(PyTuple_GetItem(static_dims, index)));
      const auto begin = reinterpret_cast<uintptr_t>(tensor->storage->data);
      if (written > 0) ranges.push_back({begin, begin + tensor->storage->bytes, index < written});
      item = wrap(std::move(tensor));
    }
    PyTuple_SetItem(borrowed.get(), index, item.release());
  }
  if (writes_overlap(ranges)) return none();

  uint32_t threads = 1;
  pytorch.count_threads(&threads);
  const ThreadLoan loan(pytorch.parallel_for, static_cast<int>(threads));
  const Object results = Object::check(PyObject_Call(function, borrowed.get(), nullptr));
  return tuple_of(items_of(results.get()), [](const Object& result) {
    return is_tensor(result.get()) ? given_to_pytorch(unwrap(result.get())) : result;
  });
}

PyMethodDef pytorch_functions[] = {{"join_pytorch", entry<join_pytorch>, METH_VARARGS},
                                   {"call_for_pytorch", entry<call_for_pytorch>, METH_VARARGS},
                                   {}};

}  // namespace

void add_pytorch_functions(PyObject* module) { checked(PyModule_AddFunctions(module, pytorch_functions)); }

}  // namespace rushlight::python
