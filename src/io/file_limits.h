// What a loader accepts. A later release may raise these, but never lower them.
#pragma once

#include <cstdint>

namespace rushlight::io {

inline constexpr int64_t kMostGraphBytes = int64_t{64} << 20;  // Attachments included.
inline constexpr int64_t kMostListItems = int64_t{1} << 22;    // In all lists together.
inline constexpr int kMostNestedBlocks = 32;
inline constexpr int64_t kMostSegmentNodes = int64_t{1} << 15;
inline constexpr int64_t kMostSegmentPrimitives = int64_t{1} << 22;
inline constexpr int64_t kMostTraces = 16;
inline constexpr int64_t kMostBuffers = int64_t{1} << 20;

}  // namespace rushlight::io
