// Lets the package run the collector of an interpreter without reference counts, which cannot see tensors.
#pragma once

#include "python/bridge.h"

namespace rushlight::python {

// These may run any code.

/// Call before a compiled call starts.
void prepare_to_compile(PyObject* site);
/// Call before a tensor goes to Python.
void prepare_to_wrap(const Tensor& tensor);

void add_collector(PyObject* module);

}  // namespace rushlight::python
