#pragma once

#include "compiler/program.h"

namespace rushlight {

/// How a value is used, looking through views.
struct Demand {
  uint32_t uses = 0;
  bool is_repeated = false;   // Some user reads each element many times.
  bool needs_memory = false;  // Some user cannot take an expression.
  bool is_region = false;
  SmallVector<int32_t, 1> outputs;
};

/// For each node of a simplified program.
std::vector<Demand> find_demands(const Program& program);

}  // namespace rushlight
