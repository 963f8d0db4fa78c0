// What the device asks of PJRT.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "rushlight/dtype.h"

namespace rushlight::xla {

/// PJRT's own objects, which may be freed only at the client's next call. Every buffer has one dimension, and
/// none holds bools, which travel as uint8.
using Buffer = std::shared_ptr<void>;
using Executable = std::shared_ptr<void>;

/// For one of its devices. Failures are thrown as Errors.
class Client {
 public:
  virtual ~Client() = default;

  virtual Executable compile(const std::string& stablehlo) = 0;
  /// Empty if the plugin cannot.
  virtual std::string serialize(const Executable& executable) = 0;
  /// Null if the plugin refuses it.
  virtual Executable deserialize(const std::string& serialized) = 0;

  virtual Buffer upload(std::span<const std::byte> elements, DType dtype) = 0;
  /// Fills `to` with the bytes from `begin` on. It also does what `wait` does.
  virtual void download(std::span<std::byte> to, const Buffer& buffer, size_t begin) = 0;
  /// Only starts it. Its last arguments are the integers and then the reals, each unless there are none.
  virtual std::vector<Buffer> execute(const Executable& executable, std::span<const Buffer> arguments,
                                      std::span<const int64_t> integers, std::span<const double> reals) = 0;
  /// For the end of all that was started.
  virtual void wait() = 0;

  std::string identity;  // All that an executable depends on but its text.
  size_t memory_bytes = 0;
};

inline DType held_as(DType dtype) { return dtype == DType::Bool ? DType::UInt8 : dtype; }

}  // namespace rushlight::xla
