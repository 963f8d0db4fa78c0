// Automatic mixed precision: some operators convert their floating-point arguments first.
#pragma once

#include <array>
#include <optional>

#include "runtime/device.h"
#include "tensor/binding.h"

namespace rushlight {

struct AutocastState {
  struct Setting {
    bool is_enabled = false;
    DType dtype = DType::Float16;

    bool operator==(const Setting&) const = default;
  };

  std::array<Setting, std::size(kDeviceKindNames)> settings{
      {{false, DType::BFloat16}}};  // By kind of device.
  bool is_any_enabled = false;

  bool operator==(const AutocastState&) const = default;
};
inline thread_local AutocastState autocast;

/// Runs an operator on converted arguments. Gives nothing if it is one that autocast leaves alone.
std::optional<Tensors> dispatch_with_autocast(const Operator& op, std::span<const Argument> positional,
                                              std::span<const Keyword> keywords, const Overload** chosen);

}  // namespace rushlight
