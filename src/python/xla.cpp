// Gives the XLA back end its client, which is `rushlight._xla.client` over jaxlib.
//
// That is Python, and is called in the middle of running a record, when nothing else may enter the library.
// So it runs on a thread of its own, where no signal handler does; the collector is off, so that no finalizer
// does; and other threads wait at the recorder.
#include "python/xla.h"

#include <condition_variable>
#include <map>
#include <thread>

#include "backends/xla/device.h"
#include "backends/xla/executables.h"

namespace rushlight::python {
namespace {

/// Lets this thread call Python, even while a record runs because an exception is leaving its function.
class HeldLock {
 public:
  HeldLock() { PyErr_Fetch(&type_, &value_, &traceback_); }
  HeldLock(const HeldLock&) = delete;
  HeldLock& operator=(const HeldLock&) = delete;
  ~HeldLock() {
    if (type_) PyErr_Restore(type_, value_, traceback_);
    PyGILState_Release(state_);
  }

 private:
  PyGILState_STATE state_ = PyGILState_Ensure();
  PyObject *type_ = nullptr, *value_ = nullptr, *traceback_ = nullptr;
};

template <class Body>
void without_lock(const Body& body) {
  PyThreadState* const state = PyEval_SaveThread();
  body();
  PyEval_RestoreThread(state);
}

template <class... Objects>
Object call_method(PyObject* object, const char* name, const Objects&... arguments) {
  const Object method = Object::check(PyObject_GetAttrString(object, name));
  return Object::check(PyObject_CallFunctionObjArgs(method.get(), arguments.get()..., nullptr));
}

/// Takes Python's error.
Error client_error() {
  const bool lacks_memory = PyErr_ExceptionMatches(PyExc_MemoryError) != 0;
  PyObject *type = nullptr, *value = nullptr, *traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  const Object error = Object::borrow(value);
  for (PyObject* part : {type, value, traceback}) Py_XDECREF(part);
  const std::string text(to_text(Object::check(PyObject_Str(error.get())).get()));
  return {
      lacks_memory || text.starts_with("RESOURCE_EXHAUSTED") ? ErrorKind::OutOfMemory : ErrorKind::Runtime,
      fmt::format("XLA failed with {}: {}", type_name_of(error.get()), text)};
}

class ClientThread {
 public:
  ClientThread() : thread_([this] { serve(); }) {}

  void run(const std::function<void()>& job) {
    Device::require_own_process();
    const HeldLock lock;
    // Once Python is shutting down, no other thread gets its lock.
    if (Py_IsInitialized() == 0) return attempt(job);
    wait_while_busy();
    const bool collects = call_method(collector_.get(), "isenabled").get() == Py_True;
    call_method(collector_.get(), "disable");
    is_busy_ = true;
    without_lock([&] {
      set_job(&job);
      wait_for_job(false);
    });
    is_busy_ = false;
    owes_turn_ = waiting_ > 0;
    if (collects) call_method(collector_.get(), "enable");
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  void take_turn() {
    if ((!is_busy_ && !owes_turn_) || !Device::is_own_process() || Py_IsInitialized() == 0) return;
    // A thread that lets go of Python's lock only inside the client would keep the others out for ever.
    if (std::exchange(owes_turn_, false)) {
      while (waiting_ > 0 && !is_busy_) pause();
    }
    wait_while_busy();
  }

  /// jaxlib lets go of Python's lock to free a buffer, so that too must wait for a job.
  void free_later(PyObject* object) { released_.push_back(object); }

 private:
  void attempt(const std::function<void()>& job) {
    for (PyObject* object : std::exchange(released_, {})) Py_DECREF(object);
    try {
      job();
    } catch (const PythonError&) {
      throw client_error();
    }
  }

  static void pause() {
    without_lock([] { std::this_thread::sleep_for(std::chrono::microseconds(200)); });
  }

  void wait_while_busy() {
    if (!is_busy_) return;
    if (std::this_thread::get_id() == thread_.get_id()) fail("tensors cannot be used from inside jaxlib");
    ++waiting_;
    while (is_busy_) pause();
    --waiting_;
    owes_turn_ = false;
  }

  void set_job(const std::function<void()>* job) {
    {
      const std::lock_guard guard(mutex_);
      job_ = job;
    }
    changed_.notify_one();
  }

  void wait_for_job(bool is_there) {
    std::unique_lock guard(mutex_);
    changed_.wait(guard, [&] { return (job_ != nullptr) == is_there; });
  }

  [[noreturn]] void serve() {
    wait_for_job(true);
    PyGILState_Ensure();
    for (;;) {
      try {
        attempt(*job_);
      } catch (...) {
        failure_ = std::current_exception();
      }
      without_lock([&] {
        set_job(nullptr);
        wait_for_job(true);
      });
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void()>* job_ = nullptr;
  std::exception_ptr failure_;
  // Python's lock protects these.
  const Object collector_ = Object::check(PyImport_ImportModule("gc"));
  bool is_busy_ = false, owes_turn_ = false;
  int waiting_ = 0;
  std::vector<PyObject*> released_;
  std::thread thread_;
};

ClientThread* client_thread = nullptr;  // Never destroyed: tensors may outlive statics.

class PythonClient final : public xla::Client {
 public:
  explicit PythonClient(PyObject* client) : client_(Object::borrow(client)) {
    identity = to_text(Object::check(PyObject_GetAttrString(client, "identity")).get());
    memory_bytes = to_int(Object::check(PyObject_GetAttrString(client, "memory_bytes")).get());
  }

  xla::Executable compile(const std::string& stablehlo) override {
    return ask<xla::Executable>([&] { return share(call("compile", wrap_text(stablehlo))); });
  }

  std::string serialize(const xla::Executable& executable) override {
    return ask<std::string>([&] {
      const Object bytes = call("serialize", object_of(executable));
      char* data = nullptr;
      Py_ssize_t size = 0;
      checked(PyBytes_AsStringAndSize(bytes.get(), &data, &size));
      return std::string(data, size);
    });
  }

  xla::Executable deserialize(const std::string& serialized) override {
    return ask<xla::Executable>([&] {
      Object executable = call("deserialize", bytes_of(std::span(serialized)));
      return executable.get() == Py_None ? nullptr : share(std::move(executable));
    });
  }

  xla::Buffer upload(std::span<const std::byte> elements, DType dtype) override {
    return ask<xla::Buffer>(
        [&] { return share(call("upload", memory_view(elements, PyBUF_READ), wrap_text(name_of(dtype)))); });
  }

  void download(std::span<std::byte> to, const xla::Buffer& buffer, size_t begin) override {
    client_thread->run([&] {
      call("download", memory_view(to, PyBUF_WRITE), object_of(buffer),
           wrap_int(static_cast<int64_t>(begin)));
    });
  }

  std::vector<xla::Buffer> execute(const xla::Executable& executable, std::span<const xla::Buffer> arguments,
                                   std::span<const int64_t> integers,
                                   std::span<const double> reals) override {
    std::vector<xla::Buffer> buffers;
    client_thread->run([&] {
      const Object results = call("execute", object_of(executable), tuple_of(arguments, object_of),
                                  bytes_of(integers), bytes_of(reals));
      for (Object& result : items_of(results.get())) buffers.push_back(share(std::move(result)));
    });
    return buffers;
  }

  void wait() override {
    client_thread->run([&] { call("wait"); });
  }

 private:
  template <class Result, class Question>
  static Result ask(const Question& question) {
    Result result;
    client_thread->run([&] { result = question(); });
    return result;
  }

  template <class... Objects>
  Object call(const char* name, const Objects&... arguments) {
    return call_method(client_.get(), name, arguments...);
  }

  static std::shared_ptr<void> share(Object object) {
    return {object.release(), [](PyObject* released) { client_thread->free_later(released); }};
  }
  static Object object_of(const std::shared_ptr<void>& shared) {
    return Object::borrow(static_cast<PyObject*>(shared.get()));
  }

  template <class Item>
  static Object bytes_of(std::span<Item> items) {
    return Object::check(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(items.data()),
                                                   static_cast<Py_ssize_t>(items.size_bytes())));
  }
  static Object memory_view(std::span<const std::byte> bytes, int access) {
    return Object::check(PyMemoryView_FromMemory(
        const_cast<char*>(reinterpret_cast<const char*>(bytes.data())), std::ssize(bytes), access));
  }

  Object client_;
};

std::map<int64_t, Device*>& xla_devices() {
  static auto& devices = *new std::map<int64_t, Device*>;
  return devices;
}

Object open_xla_device(PyObject*, PyObject* arguments) {
  int index = 0;
  PyObject* client = nullptr;
  parse(arguments, "iO", &index, &client);
  Device::require_own_process();
  if (!client_thread) {
    client_thread = new ClientThread;
    wait_for_turn = [] { client_thread->take_turn(); };
  }
  if (!xla_devices().contains(index))
    xla_devices().emplace(index, &xla::open_device(std::make_unique<PythonClient>(client), index));
  return none();
}

Object require_own_process(PyObject*, PyObject*) {
  Device::require_own_process();
  return none();
}

Object count_executables(PyObject*, PyObject*) {
  return tuple_of(std::array{xla::executables_compiled, xla::executables_loaded}, wrap_int);
}

PyMethodDef xla_functions[] = {{"count_executables", entry<count_executables>, METH_NOARGS},
                               {"open_xla_device", entry<open_xla_device>, METH_VARARGS},
                               {"require_own_process", entry<require_own_process>, METH_NOARGS},
                               {}};

}  // namespace

Device& xla_device(int64_t index) {
  const auto found = xla_devices().find(index);
  if (found == xla_devices().end()) fail("the device 'xla:{}' has not been opened", index);
  return *found->second;
}

void add_xla_functions(PyObject* module) {
  checked(PyModule_AddFunctions(module, xla_functions));
  add_stablehlo_functions(module);
}

}  // namespace rushlight::python
