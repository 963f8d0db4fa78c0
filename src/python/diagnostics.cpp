// Source lines for diagnostics, and their events and the profiler's spans for the package.
#include "python/diagnostics.h"

#include "diagnostics/profile.h"
#include "tensor/recorder.h"

namespace rushlight::python {
namespace {

constexpr const char* kSiteCapsule = "rushlight.site";
constexpr size_t kMostStackFrames = 64;

/// Lets frames be read while an exception unwinds, and keeps the collector from running finalizers meanwhile.
class QuietScope {
 public:
  QuietScope() { PyErr_Fetch(&type_, &value_, &traceback_); }
  QuietScope(const QuietScope&) = delete;
  QuietScope& operator=(const QuietScope&) = delete;
  ~QuietScope() {
    PyErr_Restore(type_, value_, traceback_);
#if PY_VERSION_HEX >= 0x030A0000 && !defined(PYPY_VERSION)
    if (was_collecting_) PyGC_Enable();
  }

 private:
  bool was_collecting_ = PyGC_Disable() != 0;
#else
  }

 private:
#endif
  PyObject *type_ = nullptr, *value_ = nullptr, *traceback_ = nullptr;
};

/// Reads the stack from the innermost frame outwards, and runs no bytecode, which could switch threads.
class Frames {
 public:
  /// `visit` takes a frame's file and a function that reads its line, and gives whether to go on.
  template <class Visit>
  void walk(const Visit& visit) const {
#ifdef PYPY_VERSION
    // A frame that reaches C keeps its callers' variables alive, and some crash PyPy 7.3.11. So built-in
    // iterators read them. They raise an error past the outermost.
    const Object files = members(members(frames(), code_), filename_), lines = members(frames(), line_);
    for (bool goes_on = true; goes_on;) {
      const Object line = Object::check(PyIter_Next(lines.get()));
      goes_on = visit(Object::check(PyIter_Next(files.get())), [&] { return line; });
    }
#else
    for (Object frame = Object::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
         frame.get() && frame.get() != Py_None; frame = member(frame, back_)) {
      if (!visit(member(member(frame, code_), filename_), [&] { return member(frame, line_); })) return;
    }
#endif
  }

 private:
  static Object interned(const char* text) { return Object::check(PyUnicode_InternFromString(text)); }
  static Object member(const Object& object, const Object& name) {
    return Object::check(PyObject_GetAttr(object.get(), name.get()));
  }

#ifdef PYPY_VERSION
  static Object imported(const char* module, const char* name) {
    return member(Object::check(PyImport_ImportModule(module)), interned(name));
  }
  static Object call(const Object& function, const auto&... arguments) {
    return Object::check(PyObject_CallFunctionObjArgs(function.get(), arguments.get()..., nullptr));
  }
  Object frames() const { return call(map_, getframe_, call(count_)); }
  Object members(const Object& objects, const Object& name) const {
    return call(map_, getattr_, objects, call(repeat_, name));
  }

  Object map_ = imported("builtins", "map"), getattr_ = imported("builtins", "getattr");
  Object count_ = imported("itertools", "count"), repeat_ = imported("itertools", "repeat");
  Object getframe_ = imported("sys", "_getframe");
#endif
  Object back_ = interned("f_back"), code_ = interned("f_code"), line_ = interned("f_lineno");
  Object filename_ = interned("co_filename");
};

class FrameLines final : public SourceLines {
 public:
  /// Files in `package` are the library's. Each other one is appended to `files` when it is first met.
  FrameLines(PyObject* package, PyObject* files)
      : package_(Object::borrow(package)), files_(Object::borrow(files)) {}

  Place current() override {
    Place found;
    walk([&](Place place) {
      found = place;
      return false;
    });
    return found;
  }

  std::vector<Place> stack() override {
    std::vector<Place> places;
    walk([&](Place place) {
      places.push_back(place);
      return places.size() < kMostStackFrames;
    });
    return places;
  }

 private:
  template <class Visit>
  void walk(const Visit& visit) {
    const QuietScope quiet;
    try {
      frames_.walk([&](const Object& filename, const auto& read_line) {
        const int32_t file = number_of(filename);
        if (file < 0) return true;
        const Object line = read_line();
        return visit(Place{file, line.get() == Py_None ? 0 : static_cast<int32_t>(to_int(line.get()))});
      });
    } catch (const PythonError&) {
      // A line that cannot be read is unknown, and is no reason to fail the user's call.
      PyErr_Clear();
    }
  }

  int32_t number_of(const Object& file) {
    if (PyObject* known = PyDict_GetItem(numbers_.get(), file.get()))
      return static_cast<int32_t>(to_int(known));
    const bool is_ours = checked(PyUnicode_Tailmatch(file.get(), package_.get(), 0, PY_SSIZE_T_MAX, -1)) != 0;
    const int32_t number = is_ours ? -1 : static_cast<int32_t>(PyList_Size(files_.get()));
    if (!is_ours) checked(PyList_Append(files_.get(), file.get()));
    checked(PyDict_SetItem(numbers_.get(), file.get(), wrap_int(number).get()));
    return number;
  }

  Object package_, files_;
  Object numbers_ = Object::check(PyDict_New());
  Frames frames_;
};

PyObject* event_receiver = nullptr;

Object json_bytes(const std::string& text) {
  return Object::check(PyBytes_FromStringAndSize(text.data(), std::ssize(text)));
}

bool is_true(PyObject* object) { return checked(PyObject_IsTrue(object)) != 0; }

Object watch(PyObject*, PyObject* arguments) {
  PyObject *package = nullptr, *files = nullptr, *receiver = nullptr;
  parse(arguments, "UO!O", &package, &PyList_Type, &files, &receiver);
  event_receiver = Object::borrow(receiver).release();
  start_watching(*new FrameLines(package, files));  // Never destroyed: it may outlive the interpreter.
  return none();
}

Object new_site(PyObject*, PyObject* arguments) {
  const char* name = nullptr;
  int traces = 0;
  parse(arguments, "sp", &name, &traces);
  auto site = std::make_unique<Site>(name, traces != 0);
  Object capsule = Object::check(PyCapsule_New(site.get(), kSiteCapsule, [](PyObject* self) {
    delete static_cast<Site*>(PyCapsule_GetPointer(self, kSiteCapsule));
  }));
  std::ignore = site.release();
  return capsule;
}

Object queued_events(PyObject*, PyObject* is_complete) {
  return json_bytes(take_events(is_true(is_complete)));
}

Object switch_logging(PyObject*, PyObject* is_on) {
  set_logging(is_true(is_on));
  return none();
}

Object switch_explaining(PyObject*, PyObject* is_on) { return wrap_bool(set_explaining(is_true(is_on))); }

Object tensor_identity(PyObject*, PyObject* object) {
  if (!is_tensor(object)) fail(ErrorKind::Type, "expected a tensor, not {}", type_name_of(object));
  const Tensor& tensor = unwrap(object);
  const std::byte* const memory = tensor->storage->data;
  Ints identity{reinterpret_cast<intptr_t>(memory)};
  if (memory && tensor->numel > 0)
    identity[0] += tensor->offset * static_cast<int64_t>(item_size(tensor->dtype));
  identity.append(tensor->sizes);
  return tuple_of(identity, wrap_int);
}

Object begin_profile(PyObject*, PyObject* arguments) {
  int records_arguments = 0, records_memory = 0, records_stack = 0;
  parse(arguments, "ppp", &records_arguments, &records_memory, &records_stack);
  start_profiling({records_arguments != 0, records_memory != 0, records_stack != 0});
  return none();
}

Object end_profile(PyObject*, PyObject*) { return json_bytes(stop_profiling()); }

PyMethodDef diagnostic_functions[] = {
    {"watch", entry<watch>, METH_VARARGS},
    {"new_site", entry<new_site>, METH_VARARGS},
    {"take_events", entry<queued_events>, METH_O},
    {"set_logging", entry<switch_logging>, METH_O},
    {"set_explaining", entry<switch_explaining>, METH_O},
    {"tensor_identity", entry<tensor_identity>, METH_O},
    {"start_profiling", entry<begin_profile>, METH_VARARGS},
    {"stop_profiling", entry<end_profile>, METH_NOARGS},
    {},
};

}  // namespace

void add_diagnostics(PyObject* module) { checked(PyModule_AddFunctions(module, diagnostic_functions)); }

Site* site_of(PyObject* object) {
  if (object == Py_None) return nullptr;
  auto* const site = static_cast<Site*>(PyCapsule_GetPointer(object, kSiteCapsule));
  if (!site) throw PythonError();
  return site;
}

void deliver_events(PyObject* function, PyObject* positional, PyObject* keywords) {
  if (has_events() && !is_compiling())
    Object::check(PyObject_CallFunctionObjArgs(event_receiver, function, positional, keywords, nullptr));
}

}  // namespace rushlight::python
