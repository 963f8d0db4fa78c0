// What `rushlight.cuda`, `rushlight.opencl`, `rushlight.xla` and the caches' commands are built on.
#include "python/devices.h"

#include "autograd/transfer.h"
#include "backends/gpu/devices.h"
#include "python/storage.h"
#include "python/xla.h"
#include "runtime/cache/cache.h"
#include "tensor/recorder.h"

namespace rushlight::python {
namespace {

constexpr int64_t kPlacesOfKind = 256;

DeviceKind kind_at(int64_t place) {
  if (place < 0 || place / kPlacesOfKind >= std::ssize(kDeviceKindNames))
    fail(ErrorKind::Value, "no device has the place {}", place);
  return static_cast<DeviceKind>(place / kPlacesOfKind);
}

gpu::Gpu& gpu_at(PyObject* place) {
  return gpu::open_gpu(kind_at(to_int(place)), static_cast<int>(to_int(place) % kPlacesOfKind));
}

Device& opened_at(PyObject* place) {
  return kind_at(to_int(place)) == DeviceKind::Xla ? xla_device(to_int(place) % kPlacesOfKind)
                                                   : gpu_at(place);
}

Stream& stream_in(PyObject* arguments) {
  PyObject* place = nullptr;
  int id = 0;
  parse(arguments, "Oi", &place, &id);
  return opened_at(place).stream(id);
}

Object joined(std::initializer_list<Object> items) {
  return tuple_of(items, [](const Object& item) { return item; });
}

Object call_on_device(PyObject*, PyObject* arguments) {
  PyObject *place = nullptr, *function = nullptr, *positional = nullptr, *keywords = nullptr;
  parse(arguments, "OOO!O!", &place, &function, &PyTuple_Type, &positional, &PyDict_Type, &keywords);
  const CreationScope scope(device_at(place));
  return Object::check(PyObject_Call(function, positional, keywords));
}

Object creation_place(PyObject*, PyObject*) { return wrap_int(place_of(creation_device)); }

Object transfer_tensor(PyObject*, PyObject* arguments) {
  PyObject *tensor = nullptr, *place = nullptr;
  int waits = 1;
  parse(arguments, "OOp", &tensor, &place, &waits);
  return wrap(transferred(required_tensor(tensor), device_at(place), waits != 0));
}

Object pinned_empty(PyObject*, PyObject* arguments) {
  PyObject *place = nullptr, *sizes = nullptr, *dtype = nullptr;
  parse(arguments, "OOO", &place, &sizes, &dtype);
  const Tensor tensor = make_pinned(to_ints(sizes), to_dtype(dtype), opened_at(place));
  if (tensor->dtype == DType::Bool) fill_with_zeros(*tensor->storage);
  return wrap(tensor);
}

Object is_pinned_tensor(PyObject*, PyObject* tensor) {
  return wrap_bool(Device::is_pinned(required_tensor(tensor)->storage->owner));
}

Object set_library_folders(PyObject*, PyObject* folders) {
  gpu::extra_library_folders().clear();
  for (const Object& folder : items_of(folders))
    gpu::extra_library_folders().emplace_back(to_text(folder.get()));
  return none();
}

Object describe_platform(PyObject*, PyObject* place) {
  const gpu::Platform& platform = gpu::platform_of(kind_at(to_int(place)));
  const auto describe = [](const gpu::Gpu* device) {
    const gpu::Properties& facts = device->properties;
    return joined({wrap_text(facts.name), wrap_text(facts.architecture), wrap_int(facts.total_bytes),
                   wrap_int(facts.compute_units), wrap_int(facts.warp_size), wrap_int(facts.major),
                   wrap_int(facts.minor), wrap_bool(facts.is_gpu)});
  };
  return joined({wrap_text(platform.vendor), wrap_text(platform.version),
                 tuple_of(platform.devices, describe), tuple_of(platform.problems, wrap_text),
                 tuple_of(platform.libraries, [](const auto& library) {
                   return joined({wrap_text(library.first), wrap_text(library.second)});
                 })});
}

Object open_device(PyObject*, PyObject* place) {
  opened_at(place);
  return none();
}

Object has_gemm(PyObject*, PyObject* place) { return wrap_bool(gpu_at(place).has_gemm(DType::Float32)); }
Object graph_replays(PyObject*, PyObject* place) {
  return wrap_int(kind_at(to_int(place)) == DeviceKind::Xla ? 0 : gpu_at(place).graph_replays);
}

Object set_deterministic(PyObject*, PyObject* is_on) {
  run_record();
  gpu::is_deterministic = checked(PyObject_IsTrue(is_on)) != 0;
  return none();
}

Object compile_source(PyObject*, PyObject* arguments) {
  const char *source = nullptr, *architecture = nullptr;
  parse(arguments, "ss", &source, &architecture);
  const gpu::Dialect dialect =
      std::string_view(architecture).starts_with("gfx") ? gpu::Dialect::Hip : gpu::Dialect::Cuda;
  const std::string binary = gpu::compile_for(dialect, source, architecture);
  return Object::check(PyBytes_FromStringAndSize(binary.data(), std::ssize(binary)));
}

// Streams and events. Recorded work joins its stream only when the record runs, so these run it first.

Object synchronize(PyObject*, PyObject* place) {
  run_record();
  opened_at(place).wait_for_all();
  return none();
}

Object new_stream(PyObject*, PyObject* arguments) {
  PyObject* place = nullptr;
  int priority = 0;
  parse(arguments, "Oi", &place, &priority);
  // A copy that did not wait, because there was only one stream, must be done before there are two.
  if (!opened_at(place).has_several_streams()) synchronize(nullptr, place);
  return wrap_int(opened_at(place).another_stream(priority).id);
}

Object current_stream(PyObject*, PyObject* place) { return wrap_int(opened_at(place).current_stream().id); }
Object stream_priority(PyObject*, PyObject* arguments) { return wrap_int(stream_in(arguments).priority); }

Object set_stream(PyObject*, PyObject* arguments) {
  Stream& stream = stream_in(arguments);
  if (&stream != &stream.device.current_stream()) run_record();
  stream.device.set_current_stream(stream);
  return none();
}

Object wait_for_stream(PyObject*, PyObject* arguments) {
  run_record();
  stream_in(arguments).wait();
  return none();
}

Object is_stream_idle(PyObject*, PyObject* arguments) {
  run_record();
  return wrap_bool(stream_in(arguments).is_idle());
}

Object note_stream_use(PyObject*, PyObject* arguments) {
  PyObject *tensor = nullptr, *stream = nullptr;
  parse(arguments, "OO", &tensor, &stream);
  run_record();
  required_tensor(tensor)->storage->device_memory.note_use(stream_in(stream));
  return none();
}

constexpr const char* kEventCapsule = "rushlight.Event";

const Event& event_in(PyObject* capsule) {
  const auto* event = static_cast<Event*>(PyCapsule_GetPointer(capsule, kEventCapsule));
  if (!event) throw PythonError();
  return *event;
}

Object record_event(PyObject*, PyObject* arguments) {
  PyObject* stream = nullptr;
  int is_timed = 0;
  parse(arguments, "Op", &stream, &is_timed);
  run_record();
  auto event = std::make_unique<Event>(stream_in(stream), is_timed != 0);
  Object capsule = Object::check(PyCapsule_New(event.get(), kEventCapsule, [](PyObject* self) {
    delete static_cast<Event*>(PyCapsule_GetPointer(self, kEventCapsule));
  }));
  static_cast<void>(event.release());
  return capsule;
}

Object is_event_done(PyObject*, PyObject* event) { return wrap_bool(event_in(event).is_done()); }

Object wait_for_event(PyObject*, PyObject* event) {
  event_in(event).wait();
  return none();
}

Object follow_event(PyObject*, PyObject* arguments) {
  PyObject *stream = nullptr, *event = nullptr;
  parse(arguments, "OO", &stream, &event);
  run_record();
  stream_in(stream).follow(event_in(event));
  return none();
}

Object milliseconds_between(PyObject*, PyObject* arguments) {
  PyObject *first = nullptr, *second = nullptr;
  parse(arguments, "OO", &first, &second);
  return Object::check(PyFloat_FromDouble(event_in(first).milliseconds_until(event_in(second))));
}

// Memory.

Object device_memory_stats(PyObject*, PyObject* place) {
  const DeviceMemoryStats& stats = opened_at(place).allocator.stats;
  const auto history = [](const Gauge& gauge) {
    return tuple_of(std::array{gauge.current, gauge.peak, gauge.allocated, gauge.freed}, wrap_int);
  };
  return joined({history(stats.allocated_bytes), history(stats.reserved_bytes), history(stats.blocks),
                 history(stats.segments), wrap_int(stats.retries), wrap_int(stats.failures)});
}

Object reset_device_stats(PyObject*, PyObject* arguments) {
  PyObject* place = nullptr;
  int resets_peaks = 0;
  parse(arguments, "Op", &place, &resets_peaks);
  DeviceMemoryStats& stats = opened_at(place).allocator.stats;
  for (Gauge* gauge : {&stats.allocated_bytes, &stats.reserved_bytes, &stats.blocks, &stats.segments})
    *gauge = resets_peaks != 0 ? Gauge{gauge->current, gauge->current, gauge->allocated, gauge->freed}
                               : Gauge{gauge->current, gauge->peak};
  if (resets_peaks == 0) stats.retries = stats.failures = 0;
  return none();
}

Object device_memory_left(PyObject*, PyObject* place) {
  Device::require_own_process();
  const auto [left, total] = opened_at(place).memory_left();
  return tuple_of(std::array{static_cast<int64_t>(left), static_cast<int64_t>(total)}, wrap_int);
}

Object limit_device_memory(PyObject*, PyObject* arguments) {
  PyObject* place = nullptr;
  long long bytes = 0;
  parse(arguments, "OL", &place, &bytes);
  opened_at(place).allocator.most_reserved = bytes;
  return none();
}

Object empty_device_cache(PyObject*, PyObject* place) {
  opened_at(place).empty_cache();
  return none();
}

// The kernel caches.

Object describe_disk_cache(PyObject*, PyObject*) {
  const cache::DiskCache& disk = cache::caches().disk;
  return joined({Object::check(PyUnicode_DecodeFSDefault(disk.folder.c_str())), wrap_int(disk.most_bytes),
                 Object::check(PyUnicode_DecodeFSDefault(disk.obstacle().c_str()))});
}

Object describe_remote_cache(PyObject*, PyObject*) {
  cache::RemoteCache& remote = cache::caches().remote;
  if (!remote.is_configured()) return none();
  return joined({wrap_text(remote.shown_address()), wrap_bool(remote.is_authenticated()),
                 wrap_text(remote.obstacle())});
}

/// Gives whether the entry is whole and, if it is to be kept, whether it was.
Object check_cache_entry(PyObject*, PyObject* arguments) {
  const char *key = nullptr, *entry = nullptr;
  Py_ssize_t size = 0;
  int keeps = 0;
  parse(arguments, "sy#p", &key, &entry, &size, &keeps);
  const auto contents =
      cache::is_key(key) ? cache::unseal(key, {entry, static_cast<size_t>(size)}) : std::nullopt;
  return wrap_bool(contents && (keeps == 0 || cache::caches().disk.put(key, *contents)));
}

PyMethodDef device_functions[] = {
    {"call_on_device", entry<call_on_device>, METH_VARARGS},
    {"creation_place", entry<creation_place>, METH_NOARGS},
    {"transfer", entry<transfer_tensor>, METH_VARARGS},
    {"pinned_empty", entry<pinned_empty>, METH_VARARGS},
    {"is_pinned", entry<is_pinned_tensor>, METH_O},
    {"set_library_folders", entry<set_library_folders>, METH_O},
    {"describe_platform", entry<describe_platform>, METH_O},
    {"open_device", entry<open_device>, METH_O},
    {"has_gemm", entry<has_gemm>, METH_O},
    {"graph_replays", entry<graph_replays>, METH_O},
    {"set_deterministic", entry<set_deterministic>, METH_O},
    {"compile_source", entry<compile_source>, METH_VARARGS},
    {"synchronize", entry<synchronize>, METH_O},
    {"new_stream", entry<new_stream>, METH_VARARGS},
    {"current_stream", entry<current_stream>, METH_O},
    {"stream_priority", entry<stream_priority>, METH_VARARGS},
    {"set_stream", entry<set_stream>, METH_VARARGS},
    {"wait_for_stream", entry<wait_for_stream>, METH_VARARGS},
    {"is_stream_idle", entry<is_stream_idle>, METH_VARARGS},
    {"note_stream_use", entry<note_stream_use>, METH_VARARGS},
    {"record_event", entry<record_event>, METH_VARARGS},
    {"is_event_done", entry<is_event_done>, METH_O},
    {"wait_for_event", entry<wait_for_event>, METH_O},
    {"follow_event", entry<follow_event>, METH_VARARGS},
    {"milliseconds_between", entry<milliseconds_between>, METH_VARARGS},
    {"device_memory_stats", entry<device_memory_stats>, METH_O},
    {"reset_device_stats", entry<reset_device_stats>, METH_VARARGS},
    {"device_memory_left", entry<device_memory_left>, METH_O},
    {"limit_device_memory", entry<limit_device_memory>, METH_VARARGS},
    {"empty_device_cache", entry<empty_device_cache>, METH_O},
    {"describe_disk_cache", entry<describe_disk_cache>, METH_NOARGS},
    {"describe_remote_cache", entry<describe_remote_cache>, METH_NOARGS},
    {"check_cache_entry", entry<check_cache_entry>, METH_VARARGS},
    {},
};

}  // namespace

int64_t place_of(const Device* device) {
  return device ? static_cast<int>(device->kind) * kPlacesOfKind + device->index : 0;
}

Device* device_at(PyObject* place) { return to_int(place) == 0 ? nullptr : &opened_at(place); }

void add_device_functions(PyObject* module) {
  checked(PyModule_AddFunctions(module, device_functions));
  add_xla_functions(module);
}

}  // namespace rushlight::python
