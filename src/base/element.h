// Single elements: their C++ types, and conversions between them.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "rushlight/dtype.h"

namespace rushlight {

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    bits = std::isnan(value) ? 0x7FC0 : static_cast<uint16_t>((wide + 0x7FFF + ((wide >> 16) & 1)) >> 16);
  }
  operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

struct Float16 {
  uint16_t bits;

  Float16() = default;
  explicit Float16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const float size = std::fabs(value);
    uint32_t magnitude = 0;
    if (std::isnan(value)) {
      magnitude = 0x7E00;
    } else if (size >= 65520.0F) {
      magnitude = 0x7C00;
    } else if (size < 0x1p-14F) {
      // Floats from 0.5 up are 2^-24 apart, as subnormal halves are, so the addition rounds for us.
      magnitude = std::bit_cast<uint32_t>(size + 0.5F) - std::bit_cast<uint32_t>(0.5F);
    } else {
      const uint32_t rebased = (wide & 0x7FFFFFFF) - (112U << 23);
      magnitude = (rebased + 0xFFF + ((rebased >> 13) & 1)) >> 13;
    }
    bits = static_cast<uint16_t>(((wide >> 16) & 0x8000) | magnitude);
  }
  operator float() const {
    const uint32_t shifted = uint32_t{bits & 0x7FFFU} << 13;
    const float size = (bits & 0x7C00) == 0x7C00 ? std::bit_cast<float>(shifted | 0x7F800000)
                                                 : std::bit_cast<float>(shifted) * 0x1p112F;
    return bits & 0x8000 ? -size : size;
  }
};

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// The type that arithmetic on `dtype` is done in.
constexpr DType compute_type(DType dtype) {
  return dtype == DType::Float16 || dtype == DType::BFloat16 ? DType::Float32 : dtype;
}

/// Calls `visit` with a zero of the C++ type that stores `dtype`.
template <class Visit>
decltype(auto) visit_dtype(DType dtype, Visit&& visit) {
  switch (dtype) {
    case DType::Bool: return visit(bool{});
    case DType::UInt8: return visit(uint8_t{});
    case DType::Int8: return visit(int8_t{});
    case DType::Int16: return visit(int16_t{});
    case DType::Int32: return visit(int32_t{});
    case DType::Int64: return visit(int64_t{});
    case DType::Float16: return visit(Float16{});
    case DType::BFloat16: return visit(BFloat16{});
    case DType::Float32: return visit(float{});
    case DType::Float64: break;
  }
  return visit(double{});
}

/// What a cast does. A float that no integer can hold gives what x86-64 gives: the lowest int64 for int64,
/// and the lowest int32, wrapped, for the narrower types.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kIsHalf<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (kIsHalf<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Wide = std::conditional_t<sizeof(To) == 8, int64_t, int32_t>;
    constexpr Wide kLowest = std::numeric_limits<Wide>::min();
    const bool fits = value >= static_cast<From>(kLowest) && value < -static_cast<From>(kLowest);
    return static_cast<To>(fits ? static_cast<Wide>(value) : kLowest);
  } else {
    return static_cast<To>(value);
  }
}

/// One element of any dtype: its bytes as they lie in memory, padded with zeros.
using Bits = uint64_t;

template <class T>
Bits to_bits(T value) {
  Bits bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  return bits;
}

template <class T>
T from_bits(Bits bits) {
  if constexpr (std::is_same_v<T, bool>) {
    return (bits & 0xFF) != 0;
  } else {
    T value;
    std::memcpy(static_cast<void*>(&value), &bits, sizeof(T));
    return value;
  }
}

/// `value` cast to `dtype`.
template <class T>
Bits encode(T value, DType dtype) {
  return visit_dtype(dtype, [&](auto zero) { return to_bits(convert<decltype(zero)>(value)); });
}

/// An element of `dtype` cast to T.
template <class T>
T decode(Bits bits, DType dtype) {
  return visit_dtype(dtype, [&](auto zero) { return convert<T>(from_bits<decltype(zero)>(bits)); });
}

}  // namespace rushlight
