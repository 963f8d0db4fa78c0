#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string_view>

namespace rushlight {

/// Tells the user, on standard error, of something that costs time but changes no answer.
inline void print_warning(std::string_view message) {
  std::fputs(fmt::format("rushlight: warning: {}\n", message).c_str(), stderr);
}

}  // namespace rushlight
