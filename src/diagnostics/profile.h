// The profiler's spans: operators, steps of the backward pass, compiled calls, compiling and launches.
#pragma once

#include "compiler/plan.h"

namespace rushlight {

struct ProfileOptions {
  bool records_arguments = false;
  bool records_memory = false;
  bool records_stack = false;
};

bool is_profiling();
void start_profiling(const ProfileOptions& options);
/// Gives a JSON object: the `spans`, and how many were `dropped` because there were too many.
std::string stop_profiling();

// Each does nothing unless the profiler is on.
void profile_compile(int64_t nanoseconds);
void profile_launch(const Plan& plan, size_t index, int64_t start, int64_t compiling, int64_t end);
void profile_call(std::string_view function, int64_t start);

}  // namespace rushlight
