#pragma once

#include "python/bridge.h"
#include "runtime/device.h"

namespace rushlight::python {

/// One that the package has opened.
Device& xla_device(int64_t index);

void add_xla_functions(PyObject* module);
void add_stablehlo_functions(PyObject* module);

}  // namespace rushlight::python
