#pragma once

#include "python/bridge.h"

namespace rushlight::python {

void add_distributed(PyObject* module);

}  // namespace rushlight::python
