// Every operation on every dtype: the reference meaning, and generated code against it.
#include "launch_case.h"

namespace rushlight::cpu {
namespace {

using enum ScalarOp;

constexpr DType kDTypes[] = {DType::Bool,  DType::UInt8,   DType::Int8,     DType::Int16,   DType::Int32,
                             DType::Int64, DType::Float16, DType::BFloat16, DType::Float32, DType::Float64};

template <class T>
T reference(ScalarOp op, DType dtype, T a, T b = 0) {
  return decode<T>(evaluate(op, dtype, dtype, encode(a, dtype), encode(b, dtype)), dtype);
}

TEST(ScalarOps, IntegersWrapAndNeverTrap) {
  EXPECT_EQ(reference<int64_t>(Div, DType::Int64, INT64_MIN, -1), INT64_MIN);
  EXPECT_EQ(reference<int64_t>(Rem, DType::Int64, INT64_MIN, -1), 0);
  EXPECT_EQ(reference(Div, DType::Int32, 5, 0), 0);
  EXPECT_EQ(reference(Div, DType::Int32, -7, 2), -3);
  EXPECT_EQ(reference(Rem, DType::Int32, -7, 2), -1);
  EXPECT_EQ(reference(Abs, DType::Int8, -128), -128);
  EXPECT_EQ(reference(Add, DType::UInt8, 200, 100), 44);
  EXPECT_EQ(reference(Pow, DType::Int32, 3, 5), 243);
  EXPECT_EQ(reference(Pow, DType::Int32, -1, -3), -1);
  EXPECT_EQ(reference(Pow, DType::Int32, 2, -1), 0);
  EXPECT_EQ(reference(ShiftLeft, DType::Int16, 1, 16), 0);
  EXPECT_EQ(reference(ShiftRight, DType::Int16, -5, -1), -1);
  EXPECT_EQ(reference(MulHigh, DType::Int32, -1, -1), -2);
}

TEST(ScalarOps, FloatsRoundAndKeepNan) {
  EXPECT_EQ(reference(Round, DType::Float32, 2.5), 2);
  EXPECT_EQ(reference(Add, DType::BFloat16, 256.0, 1.0), 256);
  EXPECT_TRUE(std::isnan(reference<double>(Max, DType::Float32, NAN, 1)));
  EXPECT_TRUE(std::isnan(reference<double>(Min, DType::Float64, 1, NAN)));
  EXPECT_EQ(decode<double>(identity_of(Max, DType::Float32), DType::Float32), -INFINITY);
  EXPECT_EQ(identity_of(Min, DType::Bool), 1U);
}

/// The maths functions are only close to the reference, and have their own tests.
bool is_exact(ScalarOp op, DType dtype) {
  return !is_floating(dtype) || !((op >= Exp && op <= Erf) || op == Pow);
}

std::vector<Bits> sample_values(DType dtype, int random_count) {
  std::vector<Bits> values = edge_values(dtype);
  Random random(1);
  for (int index = 0; index < random_count; ++index) values.push_back(random_value(dtype, random));
  return values;
}

/// Applies `op` to all pairs of values, with the given operand the same along the rows.
LaunchCase all_pairs(ScalarOp op, DType dtype, bool first_is_uniform) {
  LaunchCase launch;
  const std::vector<Bits> values = sample_values(dtype, arity(op) == 1 ? 300 : 21);
  const int64_t columns = std::ssize(values), rows = arity(op) == 1 ? 1 : columns;
  const int32_t input = launch.add_buffer(dtype, values);
  launch.add_stage({rows, columns});
  int32_t a = launch.load({input, {0, 1}}), b = arity(op) == 1 ? kNone : launch.load({input, {1, 0}});
  if (first_is_uniform) std::swap(a, b);
  const int32_t result =
      op == Select ? launch.compute(op, launch.compute(Less, a, b), a, b) : launch.compute(op, a, b);
  launch.write(Kind::Store, {launch.add_output(launch.dtype_of(result), rows * columns), {columns, 1}},
               result);
  return launch;
}

TEST(GeneratedOps, EqualTheReference) {
  for (int number = static_cast<int>(Neg); number < kScalarOpCount; ++number) {
    const auto op = static_cast<ScalarOp>(number);
    for (const DType dtype : kDTypes) {
      if (!accepts(op, dtype) || !is_exact(op, dtype)) continue;
      EXPECT_TRUE(all_pairs(op, dtype, false).matches_evaluator());
      if (arity(op) == 1) continue;
      EXPECT_TRUE(all_pairs(op, dtype, true).matches_evaluator());
    }
  }
}

TEST(GeneratedOps, ExtremesWithConstantsEqualTheReference) {
  for (const double limit : {0.0, -0.0, 6.0, double{NAN}}) {
    for (const DType dtype : {DType::BFloat16, DType::Float32, DType::Float64}) {
      LaunchCase launch;
      const int64_t count = std::ssize(edge_values(dtype));
      launch.add_stage({count});
      const int32_t x = launch.load({launch.add_buffer(dtype, edge_values(dtype)), {1}});
      const int32_t known = launch.constant(dtype, encode(limit, dtype));
      for (const ScalarOp op : {Max, Min}) {
        launch.write(Kind::Store, {launch.add_output(dtype, count), {1}}, launch.compute(op, x, known));
        launch.write(Kind::Store, {launch.add_output(dtype, count), {1}}, launch.compute(op, known, x));
      }
      EXPECT_TRUE(launch.matches_evaluator());
    }
  }
}

TEST(GeneratedOps, CastsEqualTheReference) {
  for (const DType from : kDTypes) {
    for (const bool uniform : {false, true}) {
      LaunchCase launch;
      const std::vector<Bits> values = sample_values(from, 200);
      const int64_t count = std::ssize(values), columns = uniform ? 19 : 1;
      launch.add_stage({count, columns});
      const int32_t x = launch.load({launch.add_buffer(from, values), {1, 0}});
      for (const DType to : kDTypes) {
        const View output{launch.add_output(to, count * columns), {columns, 1}};
        launch.write(Kind::Store, output, launch.cast(x, to));
        if (from == to || item_size(from) != item_size(to) || !accepts(Bitcast, from)) continue;
        launch.write(Kind::Store, {launch.add_output(to, count * columns), {columns, 1}},
                     launch.cast(x, to, Bitcast));
      }
      EXPECT_TRUE(launch.matches_evaluator());
    }
  }
}

TEST(GeneratedOps, EveryWalkHandlesEveryLength) {
  Random random(2);
  for (const DType dtype : kDTypes) {
    for (const int64_t stride : {1, 2, 3, -1}) {
      for (const int64_t length : {2, 7, 8, 9, 16, 17, 31, 32, 64, 65, 95}) {
        LaunchCase launch;
        std::vector<Bits> values((length - 1) * std::abs(stride) + 1);
        for (Bits& value : values) value = random_value(dtype, random);
        const int64_t offset = stride < 0 ? length - 1 : 0;
        launch.add_stage({length});
        const int32_t x = launch.load({launch.add_buffer(dtype, values), {stride}, offset});
        launch.write(Kind::Store, {launch.add_output(dtype, std::ssize(values)), {stride}, offset}, x);
        launch.write(Kind::AddTo, {launch.add_buffer(dtype, values), {stride}, offset}, x);
        ASSERT_TRUE(launch.matches_evaluator());
      }
    }
  }
}

}  // namespace
}  // namespace rushlight::cpu
