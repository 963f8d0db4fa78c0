#pragma once

#include "python/bridge.h"
#include "runtime/device.h"

namespace rushlight::python {

/// The package names a device by a *place*: 0 for the CPU, or else 256 times its kind plus its index.
int64_t place_of(const Device* device);
Device* device_at(PyObject* place);

void add_device_functions(PyObject* module);

}  // namespace rushlight::python
