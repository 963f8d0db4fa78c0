#pragma once

#include "python/bridge.h"

namespace rushlight::python {

void add_nodes(PyObject* module);
/// How many transforms and saved-tensor hooks this thread is inside. A jitted function then runs its Python.
inline thread_local int transform_depth = 0;

void add_transforms(PyObject* module);

}  // namespace rushlight::python
