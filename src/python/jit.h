// `jit`: tracing.cpp makes an entry from one call, and entries.cpp replays it.
#pragma once

#include "jit/replay.h"
#include "python/patterns.h"

namespace rushlight::python {

/// One trace of a function, with the Python values around its script.
struct JitEntry {
  /// A value in a dict, which is read again for each call.
  struct Watch {
    Object dict, key;
    Pattern pattern;
  };

  /// Gives the result of a call whose steps have run, and does what the function left for afterwards.
  Object finish(jit::Call& call) const;

  Pattern positional, keywords;
  std::vector<Watch> watches;
  Pattern result;
  std::optional<Pattern> effects;
  std::vector<LeafSource> sources;
  std::shared_ptr<jit::Script> script;
};

Object wrap_entry(std::unique_ptr<JitEntry> made);
/// Anything but an entry is a TypeError.
const JitEntry& unwrap_entry(PyObject* object);

void add_jit_entries(PyObject* module);
void add_tracing(PyObject* module);
void add_exporting(PyObject* module);

}  // namespace rushlight::python
