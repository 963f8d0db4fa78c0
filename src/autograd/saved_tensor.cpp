#include "autograd/saved_tensor.h"

#include "autograd/batched.h"
#include "autograd/dispatch.h"
#include "tensor/recorder.h"
#include "tensor/view_geometry.h"

namespace rushlight {
namespace {

bool can_be_refilled(const Tensor& tensor) {
  return tensor->storage->refill && tensor->storage->version == 0;
}

std::function<Tensor()> pack_refill(const Tensor& tensor) {
  return [refill = *tensor->storage->refill, place = Geometry(impl_of(tensor)),
          step = strided_step(geometry_of(impl_of(tensor)))] {
    const Tensor whole = refill();
    const bool is_whole = whole->sizes == place.sizes && whole->strides == place.strides;
    return is_whole ? whole : record_view(whole, step);
  };
}

}  // namespace

struct SavedTensor::Packed {
  Packed(const Tensor& tensor, const Packer& pack)
      : edge(edge_of(impl_of(tensor))), sizes(sizes_of(impl_of(tensor))), dtype(tensor->dtype) {
    const GradModeScope mode(false);
    unpack = pack(tensor);
  }

  Tensor restore(GradNode& owner, int32_t output) const {
    Tensor restored = twin_for_tape(unpack());
    if (!same_sizes(shape_of(impl_of(restored)), sizes.formulas()) || restored->dtype != dtype) {
      fail("{} saved a {} tensor of shape {}, but an unpack hook gave back a {} one of shape {}",
           owner.name(), dtype, sizes.formulas(), restored->dtype, restored->sizes);
    }
    if (grad_enabled)
      set_history(impl_of(restored),
                  output < 0 ? edge : Edge{Ref<GradNode>(&owner), static_cast<uint32_t>(output)});
    return restored;
  }

  Edge edge;
  SizeList sizes;
  DType dtype;
  std::function<Tensor()> unpack;
};

std::vector<Packer>& packers() {
  thread_local std::vector<Packer> stack;
  return stack;
}

SavedTensor SavedTensor::input(const Tensor& tensor) {
  SavedTensor saved;
  if (!tensor) return saved;
  if (!packers().empty() || can_be_refilled(tensor)) {
    saved.packed_ =
        std::make_shared<Packed>(tensor, packers().empty() ? Packer(pack_refill) : Packer(packers().back()));
    return saved;
  }
  SavedVersion*& current = tensor->storage->saved_version;
  if (!current || current->version != tensor->storage->version) current = new SavedVersion(tensor->storage);
  saved.tensor_ = tensor;
  saved.contents_ = Ref<SavedVersion>(current);
  return saved;
}

SavedTensor SavedTensor::output(const Tensor& tensor, uint32_t index, bool is_differentiable) {
  SavedTensor saved = input(twin_for_tape(tensor));
  if (is_differentiable) saved.output_ = static_cast<int32_t>(index);
  return saved;
}

Tensor SavedTensor::unpack(GradNode& owner) const {
  if (packed_) return packed_->restore(owner, output_);
  // As in PyTorch, data that was assigned to the tensor is used unchecked.
  const bool was_written = tensor_ && tensor_->storage.get() == contents_->storage.get() &&
                           tensor_->storage->version != contents_->version;
  if (was_written && (!contents_->copy || contents_->copy->dtype != tensor_->dtype)) {
    fail(
        "a {} tensor of shape {} that {} needs for its gradient has been modified by an inplace operation: "
        "it is at "
        "version {}, not {}; use the out-of-place operator, or clone the tensor before writing to it",
        tensor_->dtype, tensor_->sizes, owner.name(), tensor_->storage->version, contents_->version);
  }
  if (!was_written && (output_ < 0 || !grad_enabled)) return tensor_;
  Tensor restored =
      was_written ? record_view(contents_->copy, strided_step(impl_of(tensor_))) : twin_for_tape(tensor_);
  if (grad_enabled) {
    set_history(impl_of(restored), output_ < 0 ? edge_of(impl_of(tensor_))
                                               : Edge{Ref<GradNode>(&owner), static_cast<uint32_t>(output_)});
  }
  return restored;
}

void preserve_saved_contents(const Tensor& destination) {
  const Storage& storage = *destination->storage;
  if (!destination->is_data_alias || !storage.saved_version ||
      storage.saved_version->version != storage.version)
    return;
  const Ref<SavedVersion> saved(storage.saved_version);
  const Size count =
      floor_div(geometry_of(impl_of(destination)).storage_bytes, item_size(destination->dtype));
  saved->copy = copy_in_order(record_view(destination, {ViewStep::Kind::Strided, {}, {count, 1, 0}}));
}

void fail_released(const GradNode& node) {
  fail(
      "trying to backward through the graph a second time, but {} has freed the tensors that it saved; "
      "pass retain_graph=True to the first backward() or grad()",
      node.name());
}

}  // namespace rushlight
