// Lets the package run the collector of an interpreter without reference counts, which cannot see tensors.
#pragma once

#include "python/bridge.h"

namespace rushlight::python {

/// Call before a tensor goes to Python. It may run any code.
void prepare_to_wrap(const Tensor& tensor);

void add_collector(PyObject* module);

}  // namespace rushlight::python
