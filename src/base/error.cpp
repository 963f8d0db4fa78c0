#include "base/error.h"

namespace rushlight {

void throw_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

void fail_internal(const char* broken_invariant) {
  fail(ErrorKind::Internal, "Rushlight has a bug, please report it: expected that {}", broken_invariant);
}

}  // namespace rushlight
