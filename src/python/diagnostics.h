#pragma once

#include "diagnostics/events.h"
#include "python/bridge.h"

namespace rushlight::python {

void add_diagnostics(PyObject* module);

/// What `new_site` made, or null for None.
Site* site_of(PyObject* object);

/// Hands queued events to the package, unless a compiled call is still open. The arguments are those of the
/// call that has just ended, and give its tensors their names.
void deliver_events(PyObject* function, PyObject* positional, PyObject* keywords);

}  // namespace rushlight::python
