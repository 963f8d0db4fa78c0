// The meta device. Its storages never get memory, and its tensors never enter a record.
#pragma once

#include "tensor/signature.h"

namespace rushlight {

/// While it is set, what this thread makes from no tensor is on the meta device.
inline thread_local bool creates_meta = false;

/// A meta storage is one whose failure is this, so whatever needs its elements says why there are none.
inline const auto& meta_failure = *new std::shared_ptr<const Error>(std::make_shared<const Error>(
    ErrorKind::NotImplemented,
    "a tensor on the meta device has no data to read or copy; load real values with "
    "load_state_dict(..., assign=True), or give the module memory with to_empty(device='cpu')"));

inline bool is_meta(const TensorImpl& tensor) { return tensor.storage->failure == meta_failure; }

/// Puts a tensor from `make_unallocated` on the meta device.
Tensor as_meta(Tensor tensor);

/// If a call belongs on the meta device, puts its unallocated results there and gives true.
bool finish_on_meta(const Signature& signature, const Operands& operands, const Tensors& results);

}  // namespace rushlight
