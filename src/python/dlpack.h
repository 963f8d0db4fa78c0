// The parts of DLPack 1 that distributions' headers may predate.
#pragma once

#include <dlpack/dlpack.h>

#include "python/bridge.h"

namespace rushlight::python {

/// NumPy writes only through this layout.
struct VersionedTensor {
  uint32_t major = 1, minor = 0;
  void* manager_ctx = nullptr;
  void (*deleter)(VersionedTensor*) = nullptr;
  uint64_t flags = 0;
  DLTensor dl_tensor{};
};

/// The functions that a tensor type offers as `__dlpack_c_exchange_api__`. Each gives 0, or sets Python's
/// error.
struct ExchangeTable {
  uint32_t major, minor;
  const ExchangeTable* older;
  void *allocate, *export_owning;
  int (*import_owning)(VersionedTensor* tensor, void** object);
  int (*describe)(void* object, DLTensor* description);
  void* current_stream;
};

void add_pytorch_functions(PyObject* module);

}  // namespace rushlight::python
