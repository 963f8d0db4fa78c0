#include "rushlight/random.h"

#include <numbers>
#include <numeric>

#include "base/element.h"
#include "tensor/tensor_impl.h"

namespace rushlight {
namespace {

/// The layout of PyTorch's saved CPU generator.
struct SavedState {
  uint64_t seed;
  int32_t left;  // One more than the words that can be drawn before the next twist.
  int32_t is_seeded;
  uint64_t position;
  uint64_t words[624];
  double unused_before, spare_normal, unused_after;
  int32_t has_spare_normal;
  uint32_t unused[3];
};
static_assert(sizeof(SavedState) == 5056);

constexpr int64_t kNormalBlock = 16;

template <class T>
using RealOf = std::conditional_t<std::is_same_v<T, double>, double, float>;

/// Makes a floating tensor and has `fill` write its elements.
template <class Fill>
Tensor draw_floating(const char* name, IntSpan sizes, DType dtype, const Fill& fill) {
  if (!is_floating(dtype))
    fail(ErrorKind::NotImplemented, "{}: expected a floating dtype, not {}", name, dtype);
  Tensor result = make_empty(sizes, dtype);
  visit_dtype(dtype, [&]<class T>(T) {
    if constexpr (!std::is_integral_v<T>) fill(std::span(result->storage->memory.data<T>(), result->numel));
  });
  return result;
}

/// The Box-Muller transform of a block of uniform numbers, each of the first half with one of the second.
template <class Real>
void to_normal(Real* block, Real mean, Real deviation) {
  for (int64_t index = 0; index < kNormalBlock / 2; ++index) {
    const Real radius = std::sqrt(-2 * std::log(1 - block[index]));
    const Real angle = 2 * std::numbers::pi_v<Real> * block[index + kNormalBlock / 2];
    block[index] = radius * std::cos(angle) * deviation + mean;
    block[index + kNormalBlock / 2] = radius * std::sin(angle) * deviation + mean;
  }
}

}  // namespace

// The 32-bit Mersenne Twister. The standard library's does not let its state be read as PyTorch saves it.
void Generator::manual_seed(uint64_t seed) {
  seed_ = seed;
  words_[0] = static_cast<uint32_t>(seed);
  for (uint32_t index = 1; index < kWords; ++index)
    words_[index] = 1812433253U * (words_[index - 1] ^ (words_[index - 1] >> 30)) + index;
  position_ = kWords;
  spare_normal_.reset();
}

void Generator::twist() {
  const auto wrapped = [](size_t index) { return index < kWords ? index : index - kWords; };
  for (size_t index = 0; index < kWords; ++index) {
    const uint32_t joined = (words_[index] & 0x80000000U) | (words_[wrapped(index + 1)] & 0x7FFFFFFFU);
    words_[index] = words_[wrapped(index + 397)] ^ (joined >> 1) ^ ((joined & 1) * 0x9908B0DFU);
  }
  position_ = 0;
}

uint32_t Generator::next() {
  if (position_ == kWords) twist();
  uint32_t word = words_[position_++];
  word ^= word >> 11;
  word ^= (word << 7) & 0x9D2C5680U;
  word ^= (word << 15) & 0xEFC60000U;
  return word ^ (word >> 18);
}

uint64_t Generator::bits() {
  const uint64_t high = next();
  return high << 32 | next();
}

std::string Generator::state() const {
  SavedState saved{.seed = seed_,
                   .left = static_cast<int32_t>(kWords + 1 - position_),
                   .is_seeded = 1,
                   .position = position_};
  std::copy(words_.begin(), words_.end(), saved.words);
  saved.spare_normal = spare_normal_.value_or(0);
  saved.has_spare_normal = spare_normal_ ? 1 : 0;
  return {reinterpret_cast<const char*>(&saved), sizeof(saved)};
}

void Generator::set_state(std::string_view state) {
  SavedState saved;
  if (state.size() != sizeof(saved))
    fail("set_state: a generator's state has {} bytes, not {}", sizeof(saved), state.size());
  std::memcpy(&saved, state.data(), sizeof(saved));
  if (saved.is_seeded == 0 || saved.left < 1 || saved.left > static_cast<int32_t>(kWords)) {
    fail("set_state: these bytes are not a generator's state; pass what get_state() gave");
  }
  seed_ = saved.seed;
  position_ = kWords + 1 - saved.left;
  std::copy(std::begin(saved.words), std::end(saved.words), words_.begin());
  spare_normal_ = saved.has_spare_normal != 0 ? std::optional(saved.spare_normal) : std::nullopt;
}

template <class Real>
Real Generator::unit() {
  if constexpr (std::is_same_v<Real, double>) {
    return static_cast<double>(bits() & ((uint64_t{1} << 53) - 1)) * 0x1p-53;
  } else {
    return static_cast<float>(next() & ((1U << 24) - 1)) * 0x1p-24F;
  }
}

double Generator::single_normal() {
  if (spare_normal_) return *std::exchange(spare_normal_, std::nullopt);
  const double angle = 2 * std::numbers::pi * unit<double>();
  const double radius = std::sqrt(-2 * std::log1p(-unit<double>()));
  spare_normal_ = radius * std::sin(angle);
  return radius * std::cos(angle);
}

Tensor Generator::uniform(const std::vector<int64_t>& sizes, double low, double high, DType dtype) {
  if (!(low <= high) || !std::isfinite(high - low))
    fail("uniform_: [{}, {}) is not a finite range", low, high);
  return draw_floating("uniform_", sizes, dtype, [&]<class T>(std::span<T> elements) {
    using Real = RealOf<T>;
    const auto from = static_cast<Real>(low), to = static_cast<Real>(high);
    for (T& element : elements) {
      element = convert<T>(std::fma(unit<Real>(), to - from, from));
      if (element == convert<T>(to)) element = convert<T>(from);  // Rounding must not reach the open end.
    }
  });
}

Tensor Generator::normal(const std::vector<int64_t>& sizes, double mean, double deviation, DType dtype,
                         bool as_contiguous) {
  if (!(deviation >= 0))
    fail("normal_: the standard deviation must not be negative, but it is {}", deviation);
  return draw_floating("normal_", sizes, dtype, [&]<class T>(std::span<T> elements) {
    using Real = RealOf<T>;
    const auto count = static_cast<int64_t>(elements.size());
    if (count < kNormalBlock || !as_contiguous) {
      for (T& element : elements) element = convert<T>(single_normal() * deviation + mean);
      return;
    }
    const auto fill_block = [&](int64_t start) {
      Real block[kNormalBlock];
      for (Real& number : block) number = unit<Real>();
      to_normal(block, static_cast<Real>(mean), static_cast<Real>(deviation));
      std::transform(std::begin(block), std::end(block), &elements[start], convert<T, Real>);
    };
    for (int64_t start = 0; start + kNormalBlock <= count; start += kNormalBlock) fill_block(start);
    if (count % kNormalBlock == 0) return;
    // A last block overlaps the one before. For the full types PyTorch has drawn for the remainder by then.
    for (int64_t skipped = 0; !kIsHalf<T> && skipped < count % kNormalBlock; ++skipped) unit<Real>();
    fill_block(count - kNormalBlock);
  });
}

Tensor Generator::integers(const std::vector<int64_t>& sizes, int64_t low, int64_t high, DType dtype) {
  if (low >= high) fail("random_: the range from {} to {} is empty", low, high);
  const auto fits = [&](int64_t value) {
    return is_floating(dtype) || decode<int64_t>(encode(value, dtype), dtype) == value;
  };
  if (!fits(low) || !fits(high - 1))
    fail("random_: the range from {} to {} does not fit {}", low, high, dtype);
  const uint64_t range = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  Tensor result = make_empty(sizes, dtype);
  visit_dtype(dtype, [&]<class T>(T) {
    for (T& element : std::span(result->storage->memory.data<T>(), result->numel)) {
      const uint64_t drawn = range < (uint64_t{1} << 28) ? next() : bits();
      element = convert<T>(static_cast<int64_t>(drawn % range + static_cast<uint64_t>(low)));
    }
  });
  return result;
}

Tensor Generator::exponential(const std::vector<int64_t>& sizes, double rate, DType dtype) {
  if (!(rate > 0)) fail("exponential_: the rate must be positive, but it is {}", rate);
  return draw_floating("exponential_", sizes, dtype, [&]<class T>(std::span<T> elements) {
    for (T& element : elements) element = convert<T>(-1 / rate * std::log1p(-unit<double>()));
  });
}

Tensor Generator::permutation(int64_t count) {
  if (count < 0) fail("randperm: n must not be negative, but it is {}", count);
  Tensor result = make_empty(Ints{count}, DType::Int64);
  auto* order = result->storage->memory.data<int64_t>();
  std::iota(order, order + count, 0);
  // For long permutations the remainder of 32 bits would be visibly uneven.
  const bool is_long = count >= UINT32_MAX / 20;
  for (int64_t index = 0; index + 1 < count; ++index) {
    std::swap(order[index],
              order[index + (is_long ? bits() : next()) % static_cast<uint64_t>(count - index)]);
  }
  return result;
}

}  // namespace rushlight
