// What the package `distributed` needs of the core: a store's server, this rank's board, and groups.
#include "python/distributed.h"

#include <pthread.h>

#include <csignal>

#include "distributed/engines.h"
#include "distributed/group.h"
#include "distributed/kernel_exchange.h"
#include "distributed/store.h"
#include "python/devices.h"
#include "runtime/cache/cache.h"
#include "tensor/recorder.h"

namespace rushlight::python {
namespace {

using distributed::Board;
using distributed::Group;
using distributed::Seconds;

auto& own_board = *new std::shared_ptr<Board>;  // Never destroyed: its thread may outlive statics.

/// Lets other threads and signal handlers run.
void pause_freely(const std::function<void()>& body) {
  {
    const std::unique_ptr<PyThreadState, void (*)(PyThreadState*)> resume(PyEval_SaveThread(),
                                                                          PyEval_RestoreThread);
    body();
  }
  checked(PyErr_CheckSignals());
}

/// Listens for SIGINT ahead of Python's own handler, since PyPy's PyOS_InterruptOccurred never says yes.
bool is_interrupted_during(const std::function<void()>& body) {
  static volatile std::sig_atomic_t has_heard = 0;
  static struct sigaction pythons;
  sigaction(SIGINT, nullptr, &pythons);
  const bool can_listen =
      (pythons.sa_flags & SA_SIGINFO) == 0 && pythons.sa_handler != SIG_DFL && pythons.sa_handler != SIG_IGN;
  struct sigaction own = pythons;
  own.sa_handler = [](int number) {
    has_heard = 1;
    pythons.sa_handler(number);
  };
  has_heard = 0;
  if (can_listen) sigaction(SIGINT, &own, nullptr);
  const std::unique_ptr<struct sigaction, void (*)(struct sigaction*)> restore(
      can_listen ? &pythons : nullptr, [](struct sigaction* outer) { sigaction(SIGINT, outer, nullptr); });
  body();
  return has_heard != 0;
}

/// No Python may run in the middle of a plan, so Ctrl-C ends the plan first and is raised after it.
/// A handler of the program's own runs when the plan has ended by itself.
void pause_in_plan(const std::function<void()>& body) {
  if (!is_interrupted_during(body)) return;
  const Object signals = Object::check(PyImport_ImportModule("_signal"));
  const bool raises = Object::check(PyObject_CallMethod(signals.get(), "getsignal", "i", SIGINT)).get() ==
                      Object::check(PyObject_GetAttrString(signals.get(), "default_int_handler")).get();
  if (raises) fail("interrupted while waiting for other ranks");
}

std::shared_ptr<Group> group_of(int64_t number) {
  return std::static_pointer_cast<Group>(communicator_of(number));
}

/// Whatever waits for other ranks must first start the collectives that they may be waiting for.
void start_recorded(const char* reason) { is_compiling() ? run_for_library(reason) : run_record(); }

Object wrap_seconds(double seconds) { return Object::check(PyFloat_FromDouble(seconds)); }

/// Gives what keeps it alive, and its port.
Object serve_store(PyObject*, PyObject* arguments) {
  const char* host = nullptr;
  int port = 0;
  parse(arguments, "si", &host, &port);
  std::unique_ptr<distributed::Server> server = distributed::serve_store(host, port);
  const Object bound = wrap_int(server->port());
  const Object capsule = Object::check(PyCapsule_New(server.get(), nullptr, [](PyObject* self) {
    delete static_cast<distributed::Server*>(PyCapsule_GetPointer(self, nullptr));
  }));
  static_cast<void>(server.release());
  return Object::check(PyTuple_Pack(2, capsule.get(), bound.get()));
}

Object open_board(PyObject*, PyObject* arguments) {
  const char *address = nullptr, *token = nullptr;
  int rank = 0;
  parse(arguments, "iss", &rank, &address, &token);
  [[maybe_unused]] static const int kHandler = pthread_atfork(nullptr, nullptr, [] {
    if (own_board) std::ignore = new auto(std::exchange(cache::caches().peers, nullptr));
  });
  own_board = std::make_shared<Board>(rank, address, token);
  return wrap_int(own_board->port());
}

Object meet_boards(PyObject*, PyObject* arguments) {
  PyObject* addresses = nullptr;
  int shares = 0;
  double grace = 0;
  parse(arguments, "Opd", &addresses, &shares, &grace);
  std::vector<distributed::Endpoint> endpoints;
  for (const Object& address : items_of(addresses)) {
    const char* host = nullptr;
    int port = 0;
    parse(address.get(), "si", &host, &port);
    endpoints.push_back(distributed::Endpoint::resolve(host, port).front());
  }
  own_board->meet(std::move(endpoints));
  cache::caches().peers =
      distributed::make_kernel_exchange(own_board, shares != 0, Seconds(grace), pause_in_plan);
  return none();
}

Object close_board(PyObject*, PyObject* says_goodbye) {
  if (own_board && own_board->is_own_process() && says_goodbye == Py_True) own_board->announce_leaving();
  cache::caches().peers = nullptr;
  own_board = nullptr;
  return none();
}

/// `engine` is the path of Gloo's library, or the place of a GPU for NCCL.
Object open_group(PyObject*, PyObject* arguments) {
  const char *name = nullptr, *title = nullptr, *address = nullptr;
  PyObject *ranks = nullptr, *engine = nullptr, *publish = nullptr, *fetch = nullptr;
  double timeout = 0, grace = 0, first_look = 0;
  parse(arguments, "ssO(ddd)OsOO", &name, &title, &ranks, &timeout, &grace, &first_look, &engine, &address,
        &publish, &fetch);
  start_recorded("a new process group");
  const std::vector<int64_t> listed = to_ints(ranks);
  const std::vector<int> members(listed.begin(), listed.end());
  const distributed::EngineSetup setup{
      static_cast<int>(std::ranges::find(members, own_board->rank()) - members.begin()),
      members,
      address,
      std::max(Seconds(timeout), Seconds(5)),
      [&](const std::string& key, const std::string& value) {
        Object::check(PyObject_CallFunction(publish, "sy#", key.c_str(), value.data(), std::ssize(value)));
      },
      [&](const std::string& key) {
        const Object value = Object::check(PyObject_CallFunction(fetch, "s", key.c_str()));
        const Py_ssize_t size = checked(PyBytes_Size(value.get()));
        return std::string(PyBytes_AsString(value.get()), size);
      }};
  const auto group = std::make_shared<Group>(
      own_board, distributed::GroupSettings{name, title, members, Seconds(timeout), Seconds(grace),
                                            Seconds(first_look), pause_in_plan});
  group->connect(
      [&] {
        return PyUnicode_Check(engine) ? distributed::open_gloo(std::string(to_text(engine)), setup)
                                       : distributed::open_nccl(*device_at(engine), setup);
      },
      pause_freely);
  return wrap_int(add_communicator(group));
}

Object drain_group(PyObject*, PyObject* number) {
  start_recorded("the end of a process group");
  group_of(to_int(number))->drain(pause_freely);
  return none();
}

Object close_group(PyObject*, PyObject* number) {
  remove_communicator(to_int(number));
  return none();
}

Object await_collective(PyObject*, PyObject* arguments) {
  long long number = 0, slot = 0;
  double timeout = 0;
  parse(arguments, "LLd", &number, &slot, &timeout);
  start_recorded("waiting for other ranks");
  return wrap_int(group_of(number)->wait(slot, timeout > 0 ? std::optional(Seconds(timeout)) : std::nullopt,
                                         pause_freely));
}

Object is_collective_done(PyObject*, PyObject* arguments) {
  long long number = 0, slot = 0;
  parse(arguments, "LL", &number, &slot);
  start_recorded("is_completed()");
  return wrap_bool(group_of(number)->is_done(slot));
}

/// Since the last time: calls, seconds blocked, (rank, seconds, compiling) for each delay; and any failure.
Object take_group_report(PyObject*, PyObject* number) {
  const std::shared_ptr<Group> group = group_of(to_int(number));
  const distributed::WaitReport report = std::exchange(group->report, {});
  const Object delays = tuple_of(report.delays, [](const auto& entry) {
    return Object::check(Py_BuildValue("(idd)", entry.first, entry.second.seconds, entry.second.compiling));
  });
  return tuple_of(std::array{wrap_int(report.calls), wrap_seconds(report.blocked_seconds), delays,
                             wrap_text(group->failure)},
                  [](const Object& part) { return part; });
}

Object nccl_release(PyObject*, PyObject* is_cuda) {
  return wrap_int(distributed::nccl_version(is_cuda == Py_True));
}

PyMethodDef distributed_functions[] = {
    {"serve_store", entry<serve_store>, METH_VARARGS},
    {"open_board", entry<open_board>, METH_VARARGS},
    {"meet_boards", entry<meet_boards>, METH_VARARGS},
    {"close_board", entry<close_board>, METH_O},
    {"open_group", entry<open_group>, METH_VARARGS},
    {"drain_group", entry<drain_group>, METH_O},
    {"close_group", entry<close_group>, METH_O},
    {"await_collective", entry<await_collective>, METH_VARARGS},
    {"is_collective_done", entry<is_collective_done>, METH_VARARGS},
    {"take_group_report", entry<take_group_report>, METH_O},
    {"nccl_version", entry<nccl_release>, METH_O},
    {},
};

}  // namespace

void add_distributed(PyObject* module) { checked(PyModule_AddFunctions(module, distributed_functions)); }

}  // namespace rushlight::python
