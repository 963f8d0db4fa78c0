// Random operands in awkward layouts, and a fixture that runs a test on each instruction set.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <random>
#include <vector>

#include "backends/cpu/routines/routines.h"

namespace rushlight::cpu {

enum class Layout : uint8_t {
  Contiguous,
  Transposed,  // The last two dimensions are swapped in memory.
  Permuted,    // The dimensions but the last lie in any order, as in a routine's permuted output.
  Scrambled,   // Any order, with gaps, and strides that may be negative or zero.
};

/// An array whose memory ends at an unreadable page, so that masked vector accesses are checked too.
class Operand {
 public:
  /// Filled with values in [-1, 1], or with integers from a small range.
  Operand(Ints sizes, std::mt19937& random, Layout layout = Layout::Contiguous, DType dtype = DType::Float32);

  operator Array() const { return {data_, dtype_, sizes, strides}; }

  double get(IntSpan index) const;
  void set(IntSpan index, double value);
  template <class... Index>
  double operator()(Index... index) const {
    return get(std::array<int64_t, sizeof...(Index)>{index...});
  }
  void fill(double value);
  /// In row-major order.
  std::vector<double> values() const;

  Ints sizes, strides;

 private:
  std::byte* address_of(IntSpan index) const;

  std::shared_ptr<std::byte> mapping_;
  std::byte* data_;
  DType dtype_;
};

void for_each_index(const Ints& sizes, const std::function<void(const Ints&)>& visit);

/// Runs a routine on outputs filled with a marker, and checks that a second run repeats it exactly.
void run(decltype(Routine::run) routine, const std::vector<Array>& inputs, std::vector<Operand> outputs,
         const Ints& attributes = {});

/// Infinities and NaNs must match exactly.
testing::AssertionResult is_close(const Operand& actual, const std::vector<double>& expected,
                                  double tolerance);

class OnEachTarget : public testing::TestWithParam<int64_t> {
 public:
  static std::vector<int64_t> targets();
  static std::string name(const testing::TestParamInfo<int64_t>& target);

 protected:
  void SetUp() override;
  void TearDown() override;

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  }
  Layout any_layout() { return static_cast<Layout>(between(0, 3)); }

  std::mt19937 random{1};

 private:
  int original_threads_ = 0;
};

}  // namespace rushlight::cpu
