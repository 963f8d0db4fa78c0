#include "python/collector.h"

#include <set>

#include "runtime/device.h"
#include "tensor/liveness.h"
#include "tensor/recorder.h"

namespace rushlight::python {
namespace {

// A collection within a compiled call makes its variables look alive, so it waits for so many more bytes.
constexpr size_t kMostDeferredBytes = size_t{128} << 20;

PyObject* package_collector = nullptr;
size_t next_pace = 0;  // On the clock of bytes allocated.
auto& devices_seen = *new std::set<const Device*>;

/// A record also runs while an exception unwinds its call.
Object ask_collector(const char* method) {
  PyObject *type = nullptr, *value = nullptr, *traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyObject* const result = PyObject_CallMethod(package_collector, method, nullptr);
  if (result) {
    PyErr_Restore(type, value, traceback);
  } else {
    for (PyObject* part : {type, value, traceback}) Py_XDECREF(part);
  }
  return Object::check(result);
}

void pace(size_t deferred_bytes) {
  const size_t now = memory_stats().total_allocated + total_allocated_on_devices;
  if (now < next_pace + deferred_bytes) return;
  next_pace = now + 1;  // Finalizers may use tensors.
  next_pace = now + to_int(ask_collector("pace").get());
}

Object set_collector(PyObject*, PyObject* collector) {
  package_collector = Object::borrow(collector).release();
  collect_garbage = [](Collection collection) {
    ask_collector(collection == Collection::Young ? "collect_young" : "collect_all");
  };
  return none();
}

Object bytes_held(PyObject*, PyObject*) {
  auto bytes = static_cast<int64_t>(memory_stats().in_use);
  for (const Device* device : devices_seen) bytes += device->allocator.stats.allocated_bytes.current;
  return wrap_int(bytes);
}

PyMethodDef collector_functions[] = {
    {"set_collector", entry<set_collector>, METH_O}, {"bytes_held", entry<bytes_held>, METH_NOARGS}, {}};

}  // namespace

void prepare_to_compile(PyObject* site) {
  if (!package_collector || is_compiling()) return;
  pace(0);
  announce_compiled_call(site);
}

void prepare_to_wrap(const Tensor& tensor) {
  if (!package_collector) return;
  if (tensor->storage->device) devices_seen.insert(tensor->storage->device);
  pace(is_compiling() ? kMostDeferredBytes : 0);
  hold_for_record(tensor);
}

void add_collector(PyObject* module) { checked(PyModule_AddFunctions(module, collector_functions)); }

}  // namespace rushlight::python
