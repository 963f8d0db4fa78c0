// Copies between devices, with their place on the tape.
#pragma once

#include "tensor/placement.h"
#include "tensor/signature.h"

namespace rushlight {

/// `source` itself if it is there, or else a copy in its layout. Unless it `waits`, the copy may be only
/// started; whatever we then do with it on the host waits for it.
Tensor transferred(const Tensor& source, Device* device, bool waits = true);

/// Its elements where the host can read them, with no history.
Tensor on_host(const Tensor& source, const char* reason);

/// Whether the tensors are on several devices.
bool is_scattered(const Operands& operands);
/// Brings single numbers and indices from the CPU to the others' device, and keeps them in `copies`. Any
/// other mixture is an error. A tensor that is written never moves.
Operands gathered(const Signature& signature, Operands operands, Tensors& copies, bool writes_first = false);

/// Copies straight between two devices' memories if nothing else needs doing, and says whether it did.
bool copy_directly(const Tensor& destination, const Tensor& source, bool waits);

}  // namespace rushlight
