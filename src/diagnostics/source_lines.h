#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

namespace rushlight {

/// A line of the user's program. The front end numbers the files.
struct Place {
  int32_t file = -1;
  int32_t line = 0;
};

/// What only the front end knows. It is asked in the middle of recording, so it must run no user code.
class SourceLines {
 public:
  virtual ~SourceLines() = default;
  /// The line being run in the innermost frame outside the library.
  virtual Place current() = 0;
  /// The same for each such frame, innermost first.
  virtual std::vector<Place> stack() = 0;
};

inline SourceLines* source_lines = nullptr;

/// Nanoseconds on the monotonic clock, which Python's `time.monotonic_ns` reads too.
inline int64_t clock_now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace rushlight
