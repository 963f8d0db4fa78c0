#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "symbolic/size_program.h"

namespace rushlight {
namespace {

TEST(Size, EqualPolynomialsAreIdentical) {
  SizeEnv env;
  const Size a = env.size_symbol(3), b = env.size_symbol(5);
  EXPECT_TRUE(identical((a + b) * (a - b), a * a - b * b));
  EXPECT_TRUE((a + 2 - a).is_constant(2));
  EXPECT_TRUE(identical(floor_div(6 * a * b + 3, 3), 2 * a * b + 1));
  EXPECT_EQ(formula_of(2 * a * b - b + 1), "2*s0*s1 - s1 + 1");
  EXPECT_TRUE(env.guards().empty());
}

TEST(Size, OnlyUnprovedQuestionsAreGuarded) {
  SizeEnv env;
  const Size a = env.size_symbol(4), b = env.size_symbol(4);
  EXPECT_TRUE(a * b + 1 > 0);
  EXPECT_FALSE(proves(a == b));
  EXPECT_TRUE(env.guards().empty());
  EXPECT_TRUE(a == b);
  EXPECT_TRUE(b * b == a * b);
  EXPECT_EQ(env.guards().size(), 1U);
  EXPECT_TRUE(identical(resolve(b), a));
}

TEST(Size, AGuardedProductRewritesItsMultiples) {
  SizeEnv env;
  const Size heads = env.size_symbol(4), width = env.size_symbol(32), length = env.size_symbol(7);
  EXPECT_TRUE(heads * width == 128);
  EXPECT_TRUE(identical(resolve(length * heads * width), 128 * length));
}

TEST(Size, OverflowIsAnErrorOrAFailedGuard) {
  SizeEnv env;
  const Size a = env.size_symbol(int64_t{1} << 31);
  EXPECT_THROW(a * a * a, Error);
  SizeProgramBuilder builder(env);
  builder.slot_of(a * a);
  const SizeProgram program = std::move(builder).finish();
  std::vector<int64_t> slots(program.slot_count());
  slots[0] = int64_t{1} << 40;
  EXPECT_FALSE(program.run(slots.data()));
}

TEST(Size, ALongSumStaysShortAndExact) {
  SizeEnv env;
  Size sum = 0;
  for (int index = 0; index < 5000; ++index) sum = sum + env.size_symbol(1);
  EXPECT_LE(sum.expr()->terms.size(), 20U);
  EXPECT_TRUE(proves(sum >= 0));
  SizeProgramBuilder builder(env);
  const SizeProgram::Slot slot = builder.slot_of(sum);
  const SizeProgram program = std::move(builder).finish();
  std::vector<int64_t> slots(program.slot_count(), 3);
  ASSERT_TRUE(program.run(slots.data()));
  EXPECT_EQ(slots[slot], 15000);
}

using Point = std::array<int64_t, 3>;

/// An expression built twice: as a Size, and as plain arithmetic.
struct Twin {
  Size size;
  std::function<int64_t(const Point&)> at;
};

Twin random_twin(std::mt19937& random, const std::array<Size, 3>& symbols, int depth) {
  if (depth == 0 || random() % 5 == 0) {
    const size_t which = random() % 5;
    const int64_t constant = static_cast<int64_t>(random() % 9) - 3;
    if (which < 3) return {symbols[which], [which](const Point& point) { return point[which]; }};
    return {constant, [constant](const Point&) { return constant; }};
  }
  const Twin a = random_twin(random, symbols, depth - 1), b = random_twin(random, symbols, depth - 1);
  const auto combine = [&](Size size, auto op) {
    return Twin{size, [a, b, op](const Point& p) { return op(a.at(p), b.at(p)); }};
  };
  const auto quotient = [](int64_t x, int64_t y) {
    return static_cast<int64_t>(std::floor(static_cast<double>(x) / static_cast<double>(y)));
  };
  switch (random() % (b.size.hint() == 0 ? 5 : 7)) {
    case 0: return combine(a.size + b.size, std::plus());
    case 1: return combine(a.size - b.size, std::minus());
    case 2: return combine(a.size * b.size, std::multiplies());
    case 3: return combine(min(a.size, b.size), [](int64_t x, int64_t y) { return std::min(x, y); });
    case 4: return combine(max(a.size, b.size), [](int64_t x, int64_t y) { return std::max(x, y); });
    case 5: return combine(floor_div(a.size, b.size), quotient);
    default:
      return combine(floor_mod(a.size, b.size),
                     [quotient](int64_t x, int64_t y) { return x - quotient(x, y) * y; });
  }
}

template <class Number>
auto related(size_t relation, Number a, Number b) {
  switch (relation) {
    case 0: return a == b;
    case 1: return a != b;
    case 2: return a < b;
    case 3: return a <= b;
    case 4: return a > b;
    default: return a >= b;
  }
}

// Wherever the guards pass, every answer given while tracing and every formula must be right.
TEST(Size, AnswersAndFormulasAgreeWithBruteForce) {
  std::mt19937 random(1);
  int points_accepted = 0, proofs = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    SizeEnv env;
    const auto hint = [&] { return static_cast<int64_t>(random() % 4); };
    const std::array<Size, 3> symbols = {env.size_symbol(hint()), env.size_symbol(hint()),
                                         env.symbol(hint() - 2)};
    std::vector<std::function<bool(const Point&)>> answers;
    for (int question = 0; question < 4; ++question) {
      const Twin a = random_twin(random, symbols, 2), b = random_twin(random, symbols, 1);
      const size_t relation = random() % 6;
      const bool answer = static_cast<bool>(related(relation, a.size, b.size));
      answers.emplace_back([=](const Point& p) { return related(relation, a.at(p), b.at(p)) == answer; });
      // What is then provable, most often of the same sizes a little apart, must hold too.
      const Twin other = random() % 2 == 0 ? b : random_twin(random, symbols, 1);
      const size_t claim = random() % 6;
      const int64_t shift = static_cast<int64_t>(random() % 5) - 2;
      if (!proves(related(claim, a.size + shift, other.size))) continue;
      ++proofs;
      answers.emplace_back([=](const Point& p) { return related(claim, a.at(p) + shift, other.at(p)); });
    }
    const Twin formula = random_twin(random, symbols, 3);
    const Size resolved = resolve(formula.size);
    SizeProgramBuilder builder(env);
    const SizeProgram::Slot slot = builder.slot_of(resolved);
    const SizeProgram program = std::move(builder).finish();

    std::vector<int64_t> slots(program.slot_count());
    for (int64_t code = 0; code < 5 * 5 * 7; ++code) {
      const Point point = {code % 5, code / 5 % 5, code / 25 - 3};
      std::copy(point.begin(), point.end(), slots.begin());
      const bool is_traced = point == Point{symbols[0].hint(), symbols[1].hint(), symbols[2].hint()};
      if (!program.run(slots.data())) {
        ASSERT_FALSE(is_traced) << "trial " << trial;
        continue;
      }
      ++points_accepted;
      for (const auto& is_right : answers) ASSERT_TRUE(is_right(point)) << "trial " << trial;
      ASSERT_EQ(slots[slot], formula.at(point)) << "trial " << trial << ": " << formula_of(resolved);
    }
  }
  EXPECT_GT(points_accepted, 30000);
  EXPECT_GT(proofs, 2000);
}

TEST(Size, FormulasFollowTheValuesThatSymbolsAreGiven) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 1000; ++trial) {
    SizeEnv env;
    const std::array<Size, 3> symbols = {env.size_symbol(3), env.size_symbol(5), env.symbol(-2)};
    const Twin formula = random_twin(random, symbols, 3);
    const Point point = {static_cast<int64_t>(random() % 7), static_cast<int64_t>(random() % 7), -1};
    SizeProgramBuilder builder(env);
    builder.slot_of(formula.size);
    const SizeProgram program = std::move(builder).finish();
    std::vector<int64_t> slots(point.begin(), point.end());
    slots.resize(program.slot_count());
    if (!program.run(slots.data())) continue;
    for (size_t index = 0; index < point.size(); ++index) env.set_value(symbols[index], point[index]);
    ASSERT_EQ(env.value_of(formula.size), formula.at(point)) << "trial " << trial;
  }
}

TEST(Size, ADeepFormulaNeedsNoDeepRecursion) {
  SizeEnv env;
  const Size first = env.size_symbol(1);
  Size longest = first;
  for (int index = 0; index < 50000; ++index) longest = max(longest, env.size_symbol(index % 7));
  EXPECT_TRUE(first == 1);
  EXPECT_EQ(resolve(longest).hint(), 6);
  EXPECT_LT(formula_of(longest).size(), 100U);
  SizeProgramBuilder builder(env);
  const SizeProgram::Slot slot = builder.slot_of(longest);
  const SizeProgram program = std::move(builder).finish();
  std::vector<int64_t> slots(program.slot_count(), 1);
  slots[777] = 9;
  ASSERT_TRUE(program.run(slots.data()));
  EXPECT_EQ(slots[slot], 9);
}

}  // namespace
}  // namespace rushlight
