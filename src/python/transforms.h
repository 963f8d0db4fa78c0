#pragma once

#include "python/bridge.h"

namespace rushlight::python {

void add_nodes(PyObject* module);
void add_transforms(PyObject* module);

}  // namespace rushlight::python
