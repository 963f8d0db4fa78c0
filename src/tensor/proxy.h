#pragma once

#include "tensor/record.h"

namespace rushlight {

/// A tensor with no elements of its own, such as one sample under `vmap`. The recorder hands it whatever is
/// done to it. Its storage holds only a count of writes, and the error that reading it raises.
struct Proxy : TensorImpl {
  /// Gives all of the results, the hidden ones too.
  virtual Tensors apply(const Signature& signature, const Operands& operands) const = 0;
  /// It is one of the two.
  virtual void write(const Tensor& destination, const Tensor& value) const = 0;
  virtual Tensor view(const ViewStep& step) const = 0;
  virtual Tensor moved(Device* device, bool waits) const = 0;
  /// The tensor that it stands for has a history of its own, which the twin may keep.
  virtual Tensor twin(bool keeps_inner_history) const = 0;
  /// Stands for the same as `source` from now on.
  virtual void follow(const Proxy& source) = 0;

  uint64_t level = 0;  // Of several proxies in one call, the highest handles it.
};

inline Proxy* as_proxy(TensorImpl& tensor) {
  return tensor.storage->failure ? dynamic_cast<Proxy*>(&tensor) : nullptr;
}

inline Proxy* highest_proxy(std::span<TensorImpl* const> tensors) {
  Proxy* highest = nullptr;
  for (TensorImpl* tensor : tensors) {
    Proxy* proxy = as_proxy(*tensor);
    if (proxy && (!highest || proxy->level > highest->level)) highest = proxy;
  }
  return highest;
}

}  // namespace rushlight
