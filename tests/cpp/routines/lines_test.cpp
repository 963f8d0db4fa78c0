// The routines that work along one dimension: scan and argsort.
#include <cmath>
#include <numeric>

#include "base/scalar_op.h"
#include "operand.h"

namespace rushlight::cpu {
namespace {

Operand line_of(const std::vector<double>& values, DType dtype) {
  std::mt19937 random;
  Operand line({std::ssize(values)}, random, Layout::Contiguous, dtype);
  for (int64_t index = 0; index < std::ssize(values); ++index) line.set(Ints{index}, values[index]);
  return line;
}

Operand scanned(const Operand& x, int64_t dim, ScalarOp op) {
  std::mt19937 random;
  const Operand result(x.sizes, random, Layout::Contiguous, Array(x).dtype);
  run(scan, {x}, {result}, {dim, static_cast<int64_t>(op)});
  return result;
}

Operand sorted(const Operand& x, int64_t dim, bool descending, int64_t wanted) {
  std::mt19937 random;
  Ints sizes = x.sizes;
  sizes[dim] = wanted;
  const Operand result(sizes, random, Layout::Contiguous, DType::Int64);
  run(argsort, {x}, {result}, {dim, descending});
  return result;
}

double combine(ScalarOp op, double a, double b) {
  if (op == ScalarOp::Add) return a + b;
  if (op == ScalarOp::Mul) return a * b;
  return op == ScalarOp::Max ? std::max(a, b) : std::min(a, b);
}

TEST(Scan, MatchesTheDefinitionAlongEachDimension) {
  std::mt19937 random(1);
  for (const DType dtype : {DType::Int64, DType::Float32, DType::Float64}) {
    for (const ScalarOp op : {ScalarOp::Add, ScalarOp::Mul, ScalarOp::Max, ScalarOp::Min}) {
      for (const Ints& sizes : {Ints{3, 5, 70}, Ints{4, 2, 1}, Ints{2, 0, 3}}) {
        for (int64_t dim = 0; dim < 3; ++dim) {
          if (dtype == DType::Int64 && op == ScalarOp::Mul && sizes[dim] > 20) continue;  // It would wrap.
          const Operand x(sizes, random, Layout::Scrambled, dtype);
          std::vector<double> expected;
          for_each_index(sizes, [&](Ints index) {
            double running = x.get(index);
            while (index[dim]-- > 0) running = combine(op, running, x.get(index));
            expected.push_back(running);
          });
          EXPECT_TRUE(is_close(scanned(x, dim, op), expected, 4e-6));
        }
      }
    }
  }
}

TEST(Scan, WrapsIntegersAndKeepsNanAndPrecision) {
  EXPECT_TRUE(is_close(scanned(line_of({100, 100}, DType::Int8), 0, ScalarOp::Add), {100, -56}, 0));
  EXPECT_TRUE(is_close(scanned(line_of({0x1p62, 4}, DType::Int64), 0, ScalarOp::Mul), {0x1p62, 0}, 0));
  EXPECT_TRUE(is_close(scanned(line_of({0, 1, 0}, DType::Bool), 0, ScalarOp::Max), {0, 1, 1}, 0));
  for (const ScalarOp op : {ScalarOp::Max, ScalarOp::Min})
    EXPECT_TRUE(is_close(scanned(line_of({1, NAN, 2}, DType::Float32), 0, op), {1, NAN, NAN}, 0));
  const Operand cancelling = line_of({0x1p30, 1, -0x1p30}, DType::Float32);
  EXPECT_TRUE(is_close(scanned(cancelling, 0, ScalarOp::Add), {0x1p30, 0x1p30, 1}, 0));
}

TEST(Argsort, MatchesAStableSortInEveryDtype) {
  std::mt19937 random(1);
  for (int dtype = 0; dtype < kDTypeCount; ++dtype) {
    for (const auto& [length, wanted] :
         {std::pair{0, 0}, {20, 20}, {20, 1}, {300, 300}, {300, 40}, {300, 3}}) {
      for (const bool descending : {false, true}) {
        const Operand x({2, length, 3}, random, Layout::Scrambled, static_cast<DType>(dtype));
        const Operand positions = sorted(x, 1, descending, wanted);
        for_each_index({2, 3}, [&, length = length, wanted = wanted](const Ints& line) {
          std::vector<int64_t> order(length);
          std::iota(order.begin(), order.end(), 0);
          std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
            return x(line[0], descending ? b : a, line[1]) < x(line[0], descending ? a : b, line[1]);
          });
          for (int64_t rank = 0; rank < wanted; ++rank)
            ASSERT_EQ(positions(line[0], rank, line[1]), order[rank]);
        });
      }
    }
  }
}

TEST(Argsort, PutsNanLastAndTreatsBothZerosAlike) {
  for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float32, DType::Float64}) {
    const Operand x = line_of({-NAN, 0.0, INFINITY, -0.0, NAN, -INFINITY}, dtype);
    EXPECT_TRUE(is_close(sorted(x, 0, false, 6), {5, 1, 3, 2, 0, 4}, 0));
    EXPECT_TRUE(is_close(sorted(x, 0, true, 6), {0, 4, 2, 1, 3, 5}, 0));
  }
}

}  // namespace
}  // namespace rushlight::cpu
