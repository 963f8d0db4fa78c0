#include <cmath>

#include "operand.h"

namespace rushlight::cpu {
namespace {

class Matmul : public OnEachTarget {
 protected:
  void check(const Operand& a, const Operand& b, const Operand* addend = nullptr) {
    SCOPED_TRACE(fmt::format("{} by {} @ {} by {}", a.sizes, a.strides, b.sizes, b.strides));
    const DType dtype = Array(a).dtype;
    const int64_t rows = a.sizes[a.sizes.size() - 2], depth = a.sizes.back(), columns = b.sizes.back();
    Ints sizes = a.sizes;
    sizes.back() = columns;
    const Operand result(sizes, random, Layout::Contiguous, dtype);
    addend ? run(matmul, {a, b, *addend}, {result}) : run(matmul, {a, b}, {result});

    const std::vector<double> left = a.values(), right = b.values();
    std::vector<double> expected = addend ? addend->values() : std::vector<double>(result.values().size());
    for (int64_t row = 0; row * columns < std::ssize(expected); ++row) {
      double* sums = expected.data() + row * columns;
      for (int64_t term = 0; term < depth; ++term) {
        const double factor = left[row * depth + term],
                     *others = &right[(row / rows * depth + term) * columns];
        for (int64_t column = 0; column < columns; ++column) sums[column] += factor * others[column];
      }
    }
    EXPECT_TRUE(is_close(result, expected,
                         static_cast<double>(depth + 1) * (dtype == DType::Float32 ? 2e-6 : 4e-15)));
  }

  void check_random(const Ints& batch, int64_t rows, int64_t depth, int64_t columns, Layout a, Layout b,
                    DType dtype) {
    const auto operand = [&](int64_t first, int64_t second, Layout layout) {
      Ints sizes = batch;
      sizes.append(Ints{first, second});
      return Operand(sizes, random, layout, dtype);
    };
    const Operand addend = operand(rows, columns, any_layout());
    check(operand(rows, depth, a), operand(depth, columns, b), between(0, 1) ? &addend : nullptr);
  }

  DType any_dtype() { return between(0, 2) ? DType::Float32 : DType::Float64; }
};

TEST_P(Matmul, CoversEveryTileShape) {
  for (int64_t rows = 1; rows <= 9; ++rows)
    for (const int64_t columns : {3, 8, 13, 24, 32, 45, 64})
      for (const DType dtype : {DType::Float32, DType::Float64})
        check_random({}, rows, between(36, 70), columns, Layout::Contiguous, any_layout(), dtype);
}

TEST_P(Matmul, TakesAnyStridesAndSizes) {
  for (int round = 0; round < 300; ++round) {
    const auto size = [&] { return between(0, 2) ? between(1, 40) : between(0, 2); };
    check_random(Ints(between(0, 2), between(1, 3)), size(), size(), size(), any_layout(), any_layout(),
                 any_dtype());
  }
  check_random({2, 0}, 3, 4, 5, Layout::Contiguous, Layout::Contiguous, DType::Float32);
}

TEST_P(Matmul, BlocksAndSharesLargeProducts) {
  const int64_t cases[][3] = {{301, 390, 9}, {29, 400, 135}, {150, 33, 140}, {1, 130, 530}, {7, 150, 700},
                              {530, 130, 1}, {3, 4500, 11},  {1, 10, 9000},  {1, 40000, 1}};
  for (const auto& [rows, depth, columns] : cases)
    for (const Layout a : {Layout::Contiguous, Layout::Transposed})
      for (const Layout b : {Layout::Contiguous, Layout::Transposed})
        check_random({}, rows, depth, columns, a, b, any_dtype());
  check_random({2}, 100, 64, 100, Layout::Contiguous, Layout::Transposed, DType::Float32);
  check_random({13}, 30, 30, 50, Layout::Permuted, Layout::Transposed, DType::Float32);
}

TEST_P(Matmul, WidensAHalfOperand) {
  const int64_t cases[][3] = {{1, 300, 70}, {2, 37, 130}, {5, 900, 600}, {30, 50, 140},
                              {40, 33, 1},  {3, 3, 3},    {9, 9, 9}};
  for (const auto& [rows, depth, columns] : cases) {
    for (const DType dtype : {DType::BFloat16, DType::Float16}) {
      for (const Layout layout : {Layout::Contiguous, Layout::Transposed, Layout::Scrambled}) {
        Operand b({depth, columns}, random, layout, dtype);
        b.set(Ints{1, 0}, 1e-6);
        b.set(Ints{2, columns / 2}, -INFINITY);
        if (columns > 2) b.set(Ints{0, columns - 1}, NAN);
        const Operand bias({rows, columns}, random, any_layout());
        check(Operand({rows, depth}, random, any_layout()), b, &bias);
      }
    }
  }
}

TEST_P(Matmul, SharesOneMatrixAcrossABatch) {
  for (const int64_t rows : {1, 5}) {
    for (const Layout layout : {Layout::Contiguous, Layout::Permuted, Layout::Scrambled}) {
      Operand weights({2, 3, 20, 17}, random, Layout::Transposed), bias({2, 3, rows, 17}, random);
      weights.strides[0] = weights.strides[1] = 0;
      bias.strides = {0, 0, 0, 1};
      check(Operand({2, 3, rows, 20}, random, layout), weights, &bias);
    }
  }
}

TEST_P(Matmul, KeepsNonFiniteValuesToTheirRowsAndColumns) {
  for (const int64_t rows : {3, 30}) {
    for (const Layout layout : {Layout::Contiguous, Layout::Transposed}) {
      Operand a({rows, 37}, random), b({37, 21}, random, layout);
      a.set(Ints{1, 36}, INFINITY);
      b.set(Ints{36, 4}, 0);
      b.set(Ints{0, 20}, NAN);
      check(a, b);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, Matmul, testing::ValuesIn(OnEachTarget::targets()), OnEachTarget::name);

}  // namespace
}  // namespace rushlight::cpu
