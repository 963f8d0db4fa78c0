// Just enough to write JSON. Lists of integers are written by fmt.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>

namespace rushlight::json {

inline std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || static_cast<unsigned char>(letter) < ' ') {
      result += fmt::format("\\u{:04x}", static_cast<int>(letter));
    } else {
      result += letter;
    }
  }
  return result + '"';
}

/// A list of `write(0)` to `write(count - 1)`, each of which is JSON already.
template <class Write>
std::string list(size_t count, const Write& write) {
  std::string result = "[";
  for (size_t index = 0; index < count; ++index) {
    if (index > 0) result += ',';
    result += write(index);
  }
  return result + ']';
}

}  // namespace rushlight::json
