#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "rushlight/tensor.h"

namespace rushlight {

/// PyTorch's CPU random stream: the same seed gives the same tensors. Each draw makes a contiguous tensor.
class RUSHLIGHT_API Generator {
 public:
  static constexpr uint64_t kDefaultSeed = 67280421310721;

  explicit Generator(uint64_t seed = kDefaultSeed) { manual_seed(seed); }

  void manual_seed(uint64_t seed);
  uint64_t initial_seed() const { return seed_; }
  /// The bytes of PyTorch's `get_rng_state()`.
  std::string state() const;
  void set_state(std::string_view state);

  uint64_t bits();
  /// From [low, high).
  Tensor uniform(const std::vector<int64_t>& sizes, double low = 0, double high = 1,
                 DType dtype = DType::Float32);
  /// PyTorch draws differently for a tensor that is not contiguous; `as_contiguous` chooses.
  Tensor normal(const std::vector<int64_t>& sizes, double mean = 0, double deviation = 1,
                DType dtype = DType::Float32, bool as_contiguous = true);
  /// From [low, high).
  Tensor integers(const std::vector<int64_t>& sizes, int64_t low, int64_t high, DType dtype = DType::Int64);
  Tensor exponential(const std::vector<int64_t>& sizes, double rate = 1, DType dtype = DType::Float32);
  Tensor permutation(int64_t count);

 private:
  static constexpr size_t kWords = 624;

  uint32_t next();
  void twist();
  template <class Real>
  Real unit();
  double single_normal();

  uint64_t seed_ = 0;
  std::array<uint32_t, kWords> words_{};
  size_t position_ = kWords;
  std::optional<double> spare_normal_;
};

}  // namespace rushlight
