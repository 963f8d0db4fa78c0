// Replays the traces of a jitted function.
#include "diagnostics/events.h"
#include "python/diagnostics.h"
#include "python/jit.h"
#include "python/transforms.h"
#include "tensor/recorder.h"

namespace rushlight::python {
namespace {

struct EntryObject {
  PyObject_HEAD JitEntry* entry;
};

PyTypeObject* entry_type = nullptr;

JitEntry& entry_of(PyObject* self) { return *reinterpret_cast<EntryObject*>(self)->entry; }

void destroy_entry(PyObject* self) {
  PyObject_GC_UnTrack(self);
  delete std::exchange(reinterpret_cast<EntryObject*>(self)->entry, nullptr);
  free_instance(self);
}

/// Finds the index of the first watch that has changed, or else the number of watches.
size_t match_watches(const JitEntry& known, Leaves& leaves) {
  size_t index = 0;
  for (const auto& [dict, key, pattern] : known.watches) {
    if (!pattern.match(PyDict_GetItem(dict.get(), key.get()), leaves)) break;
    ++index;
  }
  return index;
}

bool bind_entry(const JitEntry& known, PyObject* positional, PyObject* keywords, jit::Call& call) {
  Leaves leaves;
  return known.positional.match(positional, leaves) && known.keywords.match(keywords, leaves) &&
         match_watches(known, leaves) == known.watches.size() &&
         jit::bind_call(*known.script, leaves.tensors, leaves.numbers, call);
}

/// Takes the list of entries, the call's arguments, its site and the function. Gives the list itself if no
/// entry fits.
PyObject* replay_first_fit(PyObject*, PyObject* const* arguments, Py_ssize_t) {
  return guarded([&] {
    PyObject* entries = arguments[0];
    jit::Call call;
    const bool may_replay = !is_compiling() && transform_depth == 0;
    for (Py_ssize_t index = 0; may_replay && index < PyList_Size(entries); ++index) {
      const Object kept = Object::borrow(PyList_GetItem(entries, index));
      const JitEntry& known = entry_of(kept.get());
      if (!bind_entry(known, arguments[1], arguments[2], call)) continue;
      {
        const WatchedCall watched(site_of(arguments[3]));
        jit::run_steps(*known.script, known.script->steps, call.frame);
      }
      Object result = known.finish(call);
      deliver_events(arguments[4], arguments[1], arguments[2]);
      return result;
    }
    return Object::borrow(entries);
  });
}

/// None if it fits. Otherwise the index of a watch, or a reason and a place; no reason blames the arguments.
Object find_misfit(PyObject* self, PyObject* arguments) {
  PyObject *positional = nullptr, *keywords = nullptr;
  parse(arguments, "OO", &positional, &keywords);
  const JitEntry& known = entry_of(self);
  Leaves leaves;
  jit::Misfit misfit;
  if (known.positional.match(positional, leaves) && known.keywords.match(keywords, leaves)) {
    if (const size_t changed = match_watches(known, leaves); changed < known.watches.size())
      return wrap_int(static_cast<int64_t>(changed));
    jit::Call call;
    if (jit::bind_call(*known.script, leaves.tensors, leaves.numbers, call, &misfit)) return none();
  }
  return tuple_of(std::array{misfit.reason, misfit.place}, wrap_text);
}

Object rehearse_entry(PyObject* self, PyObject* arguments) {
  PyObject *positional = nullptr, *keywords = nullptr;
  parse(arguments, "OO", &positional, &keywords);
  const JitEntry& known = entry_of(self);
  jit::Call call;
  if (!bind_entry(known, positional, keywords, call)) return none();
  const jit::Rehearsal rehearsal = jit::rehearse(*known.script, call);
  const auto wrap_pair = [](const std::pair<Tensor, Tensor>& pair) {
    return wrap_all({pair.first, pair.second});
  };
  const std::array parts{known.result.build(wrap_leaves(known.sources, rehearsal.results, call.frame)),
                         tuple_of(rehearsal.values, wrap_pair), tuple_of(rehearsal.gradients, wrap_pair)};
  return tuple_of(parts, [](const Object& part) { return part; });
}

Object entry_guards(PyObject* self, PyObject*) {
  return tuple_of(entry_of(self).script->guards, [](const jit::Guard& guard) {
    return tuple_of(std::array{guard.text, guard.place}, wrap_text);
  });
}

int traverse_entry(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(reinterpret_cast<PyObject*>(Py_TYPE(self)));
  const JitEntry* known = reinterpret_cast<EntryObject*>(self)->entry;
  if (!known) return 0;
  for (const auto& [dict, key, pattern] : known->watches) {
    Py_VISIT(dict.get());
    if (const int status = pattern.traverse(visit, arg)) return status;
  }
  for (const Pattern* pattern :
       {&known->positional, &known->keywords, &known->result, known->effects ? &*known->effects : nullptr}) {
    if (const int status = pattern ? pattern->traverse(visit, arg) : 0) return status;
  }
  return 0;
}

PyMethodDef entry_methods[] = {{"misfit", entry<find_misfit>, METH_VARARGS},
                               {"rehearse", entry<rehearse_entry>, METH_VARARGS},
                               {"guards", entry<entry_guards>, METH_NOARGS},
                               {}};

PyMethodDef replay_functions[] = {
    {"replay", reinterpret_cast<PyCFunction>(slot(replay_first_fit)), METH_FASTCALL}, {}};

}  // namespace

Object JitEntry::finish(jit::Call& call) const {
  const SmallVector<Object, 4> leaves = wrap_leaves(sources, jit::finish_call(script, call), call.frame);
  if (effects) effects->build(leaves);
  return result.build(leaves);
}

Object wrap_entry(std::unique_ptr<JitEntry> made) {
  Object object = Object::check(PyType_GenericAlloc(entry_type, 0));
  reinterpret_cast<EntryObject*>(object.get())->entry = made.release();
  return object;
}

const JitEntry& unwrap_entry(PyObject* object) {
  if (Py_TYPE(object) != entry_type) fail(ErrorKind::Type, "expected a trace, not {}", type_name_of(object));
  return entry_of(object);
}

void add_jit_entries(PyObject* module) {
  entry_type = add_type(module, "rushlight._C.JitEntry", sizeof(EntryObject), Py_TPFLAGS_HAVE_GC,
                        {{Py_tp_dealloc, slot(destroy_entry)},
                         {Py_tp_traverse, slot(traverse_entry)},
                         {Py_tp_methods, entry_methods}});
  checked(PyModule_AddFunctions(module, replay_functions));
}

}  // namespace rushlight::python
