// Every dtype is mapped to unsigned keys in the same order, so the sorting itself is written once.
#include <array>
#include <numeric>

#include "backends/cpu/routines/lines.h"
#include "backends/cpu/routines/resources.h"
#include "backends/cpu/routines/routines.h"
#include "base/element.h"

namespace rushlight::cpu {
namespace {

struct Entry {
  uint64_t key;
  int64_t position;

  bool operator<(const Entry& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

template <class T>
uint64_t key_of(T value) {
  if constexpr (kIsHalf<T>) {
    return key_of(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    constexpr uint64_t kSign = uint64_t{1} << (8 * sizeof(T) - 1), kAll = kSign | (kSign - 1);
    if (std::isnan(value)) return kAll;
    const uint64_t bits = to_bits(value + T{0});  // The addition turns -0 into 0.
    return bits ^ (bits & kSign ? kAll : kSign);
  } else {
    return static_cast<uint64_t>(value) - static_cast<uint64_t>(std::numeric_limits<T>::min());
  }
}

/// Sorts by one byte at a time, passing over those that all keys share. Returns whichever array holds the
/// result.
Entry* radix_sort(Entry* entries, Entry* spare, int64_t count) {
  uint64_t varying = 0;
  for (int64_t index = 0; index < count; ++index) varying |= entries[index].key ^ entries[0].key;
  for (int shift = 0; shift < 64; shift += 8) {
    const auto digit = [shift](uint64_t key) { return static_cast<uint8_t>(key >> shift); };
    if (digit(varying) == 0) continue;
    std::array<int64_t, 256> next{};
    for (int64_t index = 0; index < count; ++index) ++next[digit(entries[index].key)];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), int64_t{0});
    for (int64_t index = 0; index < count; ++index) spare[next[digit(entries[index].key)]++] = entries[index];
    std::swap(entries, spare);
  }
  return entries;
}

void write_first_positions(Entry* entries, int64_t count, int64_t wanted, int64_t* to, int64_t stride) {
  constexpr int64_t kLeastForRadix = 96, kSmallFraction = 64;
  if (wanted == 1 || wanted <= count / kSmallFraction) {
    std::partial_sort(entries, entries + wanted, entries + count);
  } else if (count < kLeastForRadix) {
    std::sort(entries, entries + count);
  } else {
    entries = radix_sort(entries, entries + count, count);
  }
  for (int64_t index = 0; index < wanted; ++index) to[index * stride] = entries[index].position;
}

}  // namespace

void argsort(Arrays inputs, Arrays outputs, IntSpan attributes) {
  const Lines from(inputs[0], attributes[0]), to(outputs[0], attributes[0]);
  const int64_t length = from.length(), stride = from.stride();
  if (to.length() == 0) return;
  const uint64_t reversal = attributes[1] != 0 ? ~uint64_t{0} : 0;
  const int64_t threads = threads_for(32 * kElementCost * static_cast<double>(from.count() * length));
  for_each_item(from.count(), threads, [&](int64_t line) {
    const Scratch<Entry> entries(2 * length);  // The second half is the radix sort's spare.
    visit_dtype(inputs[0].dtype, [&]<class T>(T /*zero*/) {
      const T* values = from.start<const T>(line);
      for (int64_t index = 0; index < length; ++index)
        entries[index] = {key_of(values[index * stride]) ^ reversal, index};
    });
    write_first_positions(entries.data(), length, to.length(), to.start<int64_t>(line), to.stride());
  });
}

}  // namespace rushlight::cpu
