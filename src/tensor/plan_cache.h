#pragma once

#include "runtime/executor.h"
#include "tensor/record.h"

namespace rushlight {

/// The plan for a closed record, bound to its sizes; it is compiled if none matches. Plans are shared by the
/// whole process. The reference lasts until the next call.
Executor& executor_for(const Record& record, bool is_compiled);

/// The plan that compiled code ran last, printed.
std::string describe_last_plan();

}  // namespace rushlight
