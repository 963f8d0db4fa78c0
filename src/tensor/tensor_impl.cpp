#include "tensor/tensor_impl.h"

#include "tensor/geometry.h"
#include "tensor/node_observer.h"
#include "tensor/recorder.h"
#include "tensor/symbolic_tensor.h"

namespace rushlight {

void detail::destroy(Counted* object) noexcept {
  constexpr int kMostNested = 48;
  static int depth = 0;
  static auto& postponed = *new std::vector<Counted*>;  // Never destroyed: tensors may outlive statics.
  if (depth >= kMostNested) return postponed.push_back(object);
  ++depth;
  delete object;
  while (depth == 1 && !postponed.empty()) {
    object = postponed.back();
    postponed.pop_back();
    delete object;
  }
  --depth;
}

GradNode::GradNode() : is_compiled(is_compiling()), sequence(next_sequence++) {
  if (on_new_node) on_new_node(*this);
}

TensorImpl::~TensorImpl() {
  if (rare && rare->retainer) *rare->retainer = nullptr;
}

void TensorImpl::refresh_layout() {
  numel = checked_numel(sizes);
  is_contiguous = is_dense_in(*this);
}

TensorExtras& TensorImpl::extras() {
  if (!rare) rare = std::make_unique<TensorExtras>();
  return *rare;
}

Tensor make_unallocated(IntSpan sizes, DType dtype, const Ints& order) {
  Tensor tensor{Ref<TensorImpl>(new TensorImpl)};
  tensor->numel = checked_numel(sizes);
  tensor->sizes.append(sizes);
  tensor->strides = dense_strides_of(sizes, order);
  tensor->dtype = dtype;
  tensor->is_contiguous = order.empty() || is_dense_in(impl_of(tensor));
  tensor->storage = Ref<Storage>(new Storage);
  tensor->storage->bytes = tensor->numel * item_size(dtype);
  if (Tracer* trace = tracer()) trace->note_new(impl_of(tensor));
  return tensor;
}

void give_memory(Storage& storage) {
  if (storage.device) {
    storage.device_memory = DeviceMemory(*storage.device, storage.bytes);
    storage.data = storage.device_memory.data();
  } else {
    storage.memory = Allocation(storage.bytes);
    storage.data = storage.memory.data();
  }
}

void allocate(Storage& storage) {
  give_memory(storage);
  if (Tracer* trace = tracer()) trace->note_allocated(storage);
}

Tensor make_empty(IntSpan sizes, DType dtype, const Ints& order) {
  Tensor tensor = make_unallocated(sizes, dtype, order);
  allocate(*tensor->storage);
  return tensor;
}

Tensor make_on_storage(Ref<Storage> storage, DType dtype, Geometry geometry) {
  Tensor tensor{Ref<TensorImpl>(new TensorImpl)};
  static_cast<Geometry&>(impl_of(tensor)) = std::move(geometry);
  tensor->refresh_layout();
  tensor->dtype = dtype;
  tensor->storage = std::move(storage);
  return tensor;
}

Tensor make_alias(const Tensor& source, Geometry geometry, const SymbolicGeometry* formulas) {
  Tensor tensor = make_on_storage(source->storage, source->dtype, std::move(geometry));
  tensor->is_data_alias = source->is_data_alias;
  if (formulas) {
    set_formulas(impl_of(tensor), *formulas);
  } else if (formulas_of(impl_of(source))) [[unlikely]] {
    fix_geometry(impl_of(source));
    set_formulas(impl_of(tensor), constant_geometry_of(impl_of(tensor)));
  }
  return tensor;
}

Tensor make_borrowed(void* address, DType dtype, Geometry geometry, std::shared_ptr<void> owner) {
  if (checked_numel(geometry.sizes) == 0) return make_empty(geometry.sizes, dtype);
  if (reinterpret_cast<uintptr_t>(address) % item_size(dtype) != 0) {
    fail(ErrorKind::Value, "the memory is not aligned for {}; pass a copy of it", dtype);
  }
  const Tensor whole = make_unallocated(Ints{span_of(geometry)}, dtype);
  whole->storage->data = static_cast<std::byte*>(address);
  whole->storage->owner = std::move(owner);
  whole->storage->is_exposed = true;
  return make_alias(whole, std::move(geometry));
}

}  // namespace rushlight
