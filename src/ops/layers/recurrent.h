#pragma once

#include <string_view>

#include "graph/value.h"

namespace rushlight {

/// The definition that the outline of this name leaves out: "lstm", "gru", or either with "_backward".
Values unrolled_outline(std::string_view name, const Values& inputs);

}  // namespace rushlight
