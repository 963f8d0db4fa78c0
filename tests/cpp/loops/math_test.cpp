// The error bounds that docs/cpu-loops.md states.
#include <numbers>

#include "launch_case.h"

namespace rushlight::cpu {
namespace {

using enum ScalarOp;

struct Bound {
  ScalarOp op;
  double ulps;
  long double (*exact)(long double);
};

constexpr Bound kBounds[] = {{Exp, 1.5, expl},     {Expm1, 2, expm1l}, {Log, 1.5, logl},
                             {Log1p, 1.5, log1pl}, {Sin, 2, sinl},     {Cos, 2, cosl},
                             {Tan, 4, tanl},       {Tanh, 3, tanhl},   {Erf, 2.5, erfl}};

/// In units of the last place. NaN, infinity and the sign must be exact.
template <class T>
double error_of(T result, long double exact) {
  const T rounded = static_cast<T>(exact);
  if (std::isnan(rounded) || std::isnan(result))
    return std::isnan(rounded) && std::isnan(result) ? 0 : INFINITY;
  if (std::signbit(result) != std::signbit(rounded)) return INFINITY;
  if (std::isinf(rounded) || std::isinf(result) || exact == 0) return result == rounded ? 0 : INFINITY;
  const int exponent = std::max(std::ilogb(exact), std::numeric_limits<T>::min_exponent - 1);
  return static_cast<double>(
      std::ldexp(std::abs(result - exact), std::numeric_limits<T>::digits - 1 - exponent));
}

std::vector<Bits> arguments(DType dtype) {
  std::vector<Bits> values = edge_values(dtype);
  Random random(3);
  std::uniform_real_distribution<double> unit(-1, 1);
  for (int index = 0; index < 4000; ++index) {
    values.push_back(random() >> (64 - 8 * item_size(dtype)));
    for (const double range : {1.0, 5.0, 110.0, 750.0, 2e5})
      values.push_back(encode(range * unit(random), dtype));
    values.push_back(encode(static_cast<double>(random() % 90000) * std::numbers::pi / 2, dtype));
    values.push_back(encode(1 + std::ldexp(unit(random), -index % 30), dtype));
  }
  return values;
}

/// Also checks that all instruction sets agree, and that a value's place in a row does not matter.
std::vector<Bits> apply(ScalarOp op, DType dtype, const std::vector<Bits>& a,
                        const std::vector<Bits>& b = {}) {
  const auto launch_with = [&](int64_t stride) {
    LaunchCase launch;
    const int64_t count = std::ssize(a), offset = stride < 0 ? count - 1 : 0;
    const int32_t output = launch.add_output(dtype, count);
    launch.add_stage({count});
    const int32_t x = launch.load({launch.add_buffer(dtype, a), {stride}, offset});
    const int32_t y = b.empty() ? kNone : launch.load({launch.add_buffer(dtype, b), {stride}, offset});
    launch.write(Kind::Store, {output, {stride}, offset}, launch.compute(op, x, y));
    return launch;
  };
  const std::vector<Bits> results = launch_with(1).run(choose_instruction_set(""))[0].elements;
  const auto same = [&](Bits x, Bits y) {
    return x == y || (std::isnan(decode<double>(x, dtype)) && std::isnan(decode<double>(y, dtype)));
  };
  for (const InstructionSet set : generated_instruction_sets()) {
    EXPECT_TRUE(std::ranges::equal(launch_with(-1).run(set)[0].elements, results, same)) << name_of(op);
  }
  return results;
}

template <class T>
void check_bounds(DType dtype) {
  const std::vector<Bits> inputs = arguments(dtype);
  for (const auto& [op, ulps, exact] : kBounds) {
    const std::vector<Bits> results = apply(op, dtype, inputs);
    for (size_t index = 0; index < inputs.size(); ++index) {
      const T x = from_bits<T>(inputs[index]), result = from_bits<T>(results[index]);
      ASSERT_LE(error_of(result, exact(x)), ulps) << fmt::format("{}({}) gives {}", name_of(op), x, result);
    }
  }
}

TEST(Math, Float32IsWithinItsBounds) { check_bounds<float>(DType::Float32); }
TEST(Math, Float64IsWithinItsBounds) { check_bounds<double>(DType::Float64); }

TEST(Math, PowIsWithinItsBound) {
  std::vector<Bits> bases, exponents;
  for (const Bits base : edge_values(DType::Float32)) {
    for (const Bits exponent : edge_values(DType::Float32)) {
      bases.push_back(base);
      exponents.push_back(exponent);
    }
  }
  Random random(4);
  std::uniform_real_distribution<float> scale(-150, 130);
  for (int index = 0; index < 20000; ++index) {
    const float base = std::exp2(scale(random) / static_cast<float>(1 + index % 200));
    const float exponent = scale(random) / std::log2(base);
    bases.push_back(to_bits(index % 3 == 0 ? -base : base));
    exponents.push_back(to_bits(index % 2 == 0 ? std::round(exponent) : exponent));
  }
  const std::vector<Bits> results = apply(Pow, DType::Float32, bases, exponents);
  for (size_t index = 0; index < results.size(); ++index) {
    const auto x = from_bits<float>(bases[index]), y = from_bits<float>(exponents[index]);
    ASSERT_LE(error_of(from_bits<float>(results[index]), std::pow(double{x}, double{y})), 0.51)
        << x << " ^ " << y;
  }
}

TEST(Math, LimitsAreExact) {
  const auto at = [](ScalarOp op, float x) {
    return from_bits<float>(apply(op, DType::Float32, {to_bits(x)})[0]);
  };
  EXPECT_EQ(at(Exp, 0), 1);
  EXPECT_EQ(at(Exp, -INFINITY), 0);
  EXPECT_EQ(at(Expm1, -50), -1);
  EXPECT_EQ(at(Cos, 0), 1);
  EXPECT_EQ(at(Tanh, -10), -1);
  EXPECT_EQ(at(Erf, 4), 1);
  EXPECT_EQ(at(Erf, -INFINITY), -1);
}

TEST(Math, HalfTypesRoundTheFloat32Result) {
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    std::vector<Bits> halves, floats;
    for (Bits bits = 0; bits < 0x10000; bits += 37) {
      halves.push_back(bits);
      floats.push_back(to_bits(decode<float>(bits, dtype)));
    }
    for (const Bound& bound : kBounds) {
      const std::vector<Bits> narrow = apply(bound.op, dtype, halves),
                              wide = apply(bound.op, DType::Float32, floats);
      for (size_t index = 0; index < halves.size(); ++index) {
        const float result = from_bits<float>(wide[index]);
        ASSERT_TRUE(std::isnan(result) ? std::isnan(decode<float>(narrow[index], dtype))
                                       : narrow[index] == encode(result, dtype));
      }
    }
  }
}

}  // namespace
}  // namespace rushlight::cpu
