#pragma once

#include <cstdint>
#include <string_view>

namespace rushlight {

/// The type of a tensor's elements.
enum class DType : uint8_t { Bool, UInt8, Int8, Int16, Int32, Int64, Float16, BFloat16, Float32, Float64 };

inline constexpr int kDTypeCount = 10;

constexpr bool is_floating(DType dtype) { return dtype >= DType::Float16; }

/// True for the integer types, but not for bool.
constexpr bool is_integer(DType dtype) { return dtype != DType::Bool && !is_floating(dtype); }

constexpr int64_t item_size(DType dtype) {
  constexpr int64_t kSizes[kDTypeCount] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
  return kSizes[static_cast<int>(dtype)];
}

constexpr std::string_view name_of(DType dtype) {
  constexpr std::string_view kNames[kDTypeCount] = {"bool",  "uint8",   "int8",     "int16",   "int32",
                                                    "int64", "float16", "bfloat16", "float32", "float64"};
  return kNames[static_cast<int>(dtype)];
}

/// The smallest type that both convert to, by PyTorch's rules.
constexpr DType promote_types(DType a, DType b) {
  const DType low = a < b ? a : b, high = a < b ? b : a;
  if (low == DType::UInt8 && high == DType::Int8) return DType::Int16;
  if (low == DType::Float16 && high == DType::BFloat16) return DType::Float32;
  return high;
}

}  // namespace rushlight
