#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "rushlight/export.h"

namespace rushlight {

/// Which Python exception an error becomes. `Internal` is a bug in Rushlight, never the caller's mistake.
enum class ErrorKind : uint8_t { Runtime, Index, Value, Type, NotImplemented, OutOfMemory, Internal, LinAlg };

class RUSHLIGHT_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace rushlight
