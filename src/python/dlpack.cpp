// DLPack capsules, in the layouts from before and after its version 1.0.
#include "python/dlpack.h"

#include "python/storage.h"
#include "tensor/geometry.h"
#include "tensor/recorder.h"

namespace rushlight::python {
namespace {

constexpr uint64_t kReadOnlyFlag = 1;

template <class Managed>
constexpr const char* kFreshName =
    std::is_same_v<Managed, VersionedTensor> ? "dltensor_versioned" : "dltensor";
template <class Managed>
constexpr const char* kUsedName =
    std::is_same_v<Managed, VersionedTensor> ? "used_dltensor_versioned" : "used_dltensor";

template <class Managed>
struct Export {
  explicit Export(const Tensor& tensor) : loan(tensor, "DLPack"), geometry(impl_of(tensor)) {}

  Loan loan;
  Geometry geometry;
  Managed managed{};
};

template <class Managed>
Object make_capsule(const Tensor& tensor, uint8_t code) {
  readable_storage(tensor, "DLPack");
  auto held = std::make_unique<Export<Managed>>(tensor);
  Managed& managed = held->managed;
  managed.dl_tensor = {.data = held->loan.address(),
                       .device = {kDLCPU, 0},
                       .ndim = static_cast<int>(tensor->rank()),
                       .dtype = {code, static_cast<uint8_t>(8 * item_size(tensor->dtype)), 1},
                       .shape = held->geometry.sizes.data(),
                       .strides = held->geometry.strides.data()};
  managed.manager_ctx = held.get();
  managed.deleter = [](Managed* self) {
    // Any thread may call this, even after Python has ended.
    if (Py_IsInitialized() == 0) return;
    const PyGILState_STATE state = PyGILState_Ensure();
    delete static_cast<Export<Managed>*>(self->manager_ctx);
    PyGILState_Release(state);
  };
  Object capsule = Object::check(PyCapsule_New(&managed, kFreshName<Managed>, [](PyObject* self) {
    if (PyCapsule_IsValid(self, kFreshName<Managed>) == 0) return;  // Its consumer calls the deleter.
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(self, kFreshName<Managed>));
    unused->deleter(unused);
  }));
  static_cast<void>(held.release());
  return capsule;
}

template <class Managed>
Object consume_capsule(PyObject* capsule, PyObject* dtype_of) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kFreshName<Managed>));
  bool is_read_only = false;
  if constexpr (std::is_same_v<Managed, VersionedTensor>) {
    if (managed->major != 1) fail("from_dlpack: Rushlight reads DLPack 1, not DLPack {}", managed->major);
    is_read_only = (managed->flags & kReadOnlyFlag) != 0;
  }
  const DLTensor& given = managed->dl_tensor;
  if (given.device.device_type != kDLCPU)
    fail("from_dlpack: the memory is on DLPack's device type {}; move it to the CPU first",
         static_cast<int>(given.device.device_type));
  if (given.ndim < 0 || given.ndim > static_cast<int>(kMaxRank))
    fail("from_dlpack: a tensor may have up to {} dimensions, not {}", kMaxRank, given.ndim);
  const DType dtype = to_dtype(Object::check(PyObject_CallFunction(dtype_of, "iii", given.dtype.code,
                                                                   given.dtype.bits, given.dtype.lanes))
                                   .get());
  Geometry geometry{IntSpan(given.shape, given.ndim)};
  checked_numel(geometry.sizes);
  geometry.strides = dense_strides_of(geometry.sizes);
  for (int dim = 0; given.strides && dim < given.ndim; ++dim) {
    if (given.shape[dim] > 1) geometry.strides[dim] = given.strides[dim];
  }
  check_strides(geometry);
  void* const address = static_cast<std::byte*>(given.data) + given.byte_offset;
  checked(PyCapsule_SetName(capsule, kUsedName<Managed>));
  const std::shared_ptr<Managed> owner(managed, [](Managed* self) {
    if (self->deleter) self->deleter(self);
  });
  const Object tensor = wrap(make_borrowed(address, dtype, std::move(geometry), owner));
  return Object::check(PyTuple_Pack(2, tensor.get(), wrap_bool(is_read_only).get()));
}

}  // namespace

Object export_dlpack(PyObject*, PyObject* arguments) {
  PyObject* tensor = nullptr;
  unsigned char code = 0;
  int is_versioned = 0;
  parse(arguments, "O!bp", types.tensor_base, &tensor, &code, &is_versioned);
  return is_versioned != 0 ? make_capsule<VersionedTensor>(unwrap(tensor), code)
                           : make_capsule<DLManagedTensor>(unwrap(tensor), code);
}

Object import_dlpack(PyObject*, PyObject* arguments) {
  PyObject *capsule = nullptr, *dtype_of = nullptr;
  parse(arguments, "OO", &capsule, &dtype_of);
  if (PyCapsule_IsValid(capsule, kFreshName<VersionedTensor>) != 0)
    return consume_capsule<VersionedTensor>(capsule, dtype_of);
  if (PyCapsule_IsValid(capsule, kFreshName<DLManagedTensor>) != 0)
    return consume_capsule<DLManagedTensor>(capsule, dtype_of);
  fail(
      "from_dlpack: expected an object with __dlpack__ or an unused DLPack capsule, but this {} is neither; "
      "a capsule can be used only once",
      type_name_of(capsule));
}

}  // namespace rushlight::python
