#pragma once

#include <fmt/core.h>

#include "rushlight/dtype.h"
#include "rushlight/error.h"

namespace rushlight {

[[noreturn]] void throw_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<const Args&...> format, const Args&... args) {
  throw_formatted(kind, format, fmt::make_format_args(args...));
}

/// Throws what Python sees as a RuntimeError.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  throw_formatted(ErrorKind::Runtime, format, fmt::make_format_args(args...));
}

[[noreturn]] void fail_internal(const char* broken_invariant);

/// Checks an invariant of our own, in every build.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) [[unlikely]]
    fail_internal(invariant);
}

/// Lets fmt print any type that has a `to_string` overload.
struct ToStringFormatter {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", to_string(value));
  }
};

inline std::string_view to_string(DType dtype) { return name_of(dtype); }

}  // namespace rushlight

template <>
struct fmt::formatter<rushlight::DType> : rushlight::ToStringFormatter {};
