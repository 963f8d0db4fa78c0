#pragma once

#include <cstdint>

namespace rushlight {

/// How many threads share parallel work, the caller included. It starts from `OMP_NUM_THREADS`, or else
/// from the CPU affinity mask and the container's quota.
int thread_count();
void set_thread_count(int count);

void run_tasks(int64_t count, void (*run)(const void* context, int64_t task), const void* context);

/// Calls `body(task)` for each task in [0, count), on the pool, and returns when all are done. An exception
/// from a task is thrown again here. A nested call, or one made while the pool is busy, runs on its caller.
template <class Body>
void parallel_for(int64_t count, const Body& body) {
  if (count == 1) return body(int64_t{0});
  run_tasks(
      count, [](const void* context, int64_t task) { (*static_cast<const Body*>(context))(task); }, &body);
}

}  // namespace rushlight
