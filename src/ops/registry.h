#pragma once

#include <deque>

#include "ops/operator.h"

namespace rushlight {

struct OperatorDefinition {
  std::string_view name;
  Schema schema;
  unsigned traits;
  std::string_view doc;
  Definition define;
};

/// Every overload, in the order of registration.
const std::deque<OperatorDefinition>& operator_definitions();

}  // namespace rushlight
