// What the passes make of small programs.
#include <gtest/gtest.h>

#include "backends/cpu/cpu_target.h"
#include "compiler/pipeline.h"
#include "graph/math.h"

namespace rushlight {
namespace {

class Compiler : public testing::Test {
 protected:
  Value add_input(const Shape& shape) {
    program.inputs.push_back({DType::Float32, shape, dense_strides(shape)});
    return input(std::ssize(program.inputs) - 1, DType::Float32, shape);
  }
  void keep(Value value) { program.outputs.push_back({value}); }
  void write_to(int32_t destination, Value value) { program.outputs.push_back({alias(value), destination}); }
  Plan compile() { return compile_program(program, sizes, cpu_target()); }

  SizeEnv sizes;
  Program program;
  Graph::Scope scope{*program.graph};
  Size rows = sizes.size_symbol(6), columns = sizes.size_symbol(10);
};

const Kernel& kernel_at(const Plan& plan, size_t index) {
  return std::get<Kernel>(plan.launches.at(index).work);
}

TEST_F(Compiler, PointwiseWorkAndViewsAreOneLoop) {
  const Value x = add_input({rows, columns}), y = add_input({columns, rows}), bias = add_input({columns});
  const Value hidden = tanh(x * transpose(y, 0, 1) + bias);
  keep(hidden);
  keep(exp(hidden) * 2);
  const Plan plan = compile();
  ASSERT_EQ(plan.launches.size(), 1U);
  EXPECT_EQ(kernel_at(plan, 0).stages.size(), 1U);
  EXPECT_TRUE(plan.arena_bytes.empty());
  EXPECT_TRUE(plan.sizes.describe_guards().empty());
}

TEST_F(Compiler, SoftmaxIsOneKernelThatWorksRowByRow) {
  const Value x = add_input({rows, columns});
  const Value weights = exp(x - reduce(ScalarOp::Max, x, {1}));
  keep(weights / sum(weights, {1}));
  const Plan plan = compile();
  ASSERT_EQ(plan.launches.size(), 1U);
  EXPECT_EQ(kernel_at(plan, 0).stages.size(), 3U);
  EXPECT_EQ(kernel_at(plan, 0).stages[0].band, std::vector<int32_t>{0});
  EXPECT_TRUE(plan.arena_bytes.empty());
}

TEST_F(Compiler, AnUpdateOfSeveralInputsIsOneLoopInPlace) {
  const Value weight = add_input({rows}), velocity = add_input({rows}), gradient = add_input({rows});
  const Value faster = velocity * 0.9 + gradient;
  write_to(1, faster);
  write_to(0, weight - faster * 0.1);
  const Plan plan = compile();
  ASSERT_EQ(plan.launches.size(), 1U);
  EXPECT_EQ(kernel_at(plan, 0).stages.size(), 1U);
  EXPECT_TRUE(plan.arena_bytes.empty());
}

TEST_F(Compiler, AWriteToARegionTouchesNothingElse) {
  const Value cache = add_input({rows, columns}), row = add_input({1, columns});
  write_to(0, overwrite(cache, slice(hole(cache), 0, sizes.size_symbol(2), 1), row));
  const Plan plan = compile();
  EXPECT_EQ(plan.launches.size(), 1U);
  EXPECT_TRUE(plan.arena_bytes.empty());
}

TEST_F(Compiler, AWriteThatReadsItsNeighboursGoesThroughATemporary) {
  const Value x = add_input({rows});
  write_to(0, overwrite(x, slice(hole(x), 0, 1, rows - 1), slice(x, 0, 0, rows - 1)));
  const Plan plan = compile();
  EXPECT_EQ(plan.launches.size(), 2U);
  EXPECT_EQ(plan.arena_bytes.size(), 1U);
}

TEST_F(Compiler, TemporariesShareMemory) {
  Value x = add_input({rows, columns});
  for (int layer = 0; layer < 20; ++layer) x = scan(ScalarOp::Add, x, 1);
  keep(x);
  EXPECT_EQ(compile().arena_bytes.size(), 2U);
}

TEST_F(Compiler, ACheckOutlivesItsUnusedResult) {
  const Value x = add_input({rows});
  checked(x, x > 0, ErrorKind::Value, "{0} is not positive");
  keep(x + 1);
  const Plan plan = compile();
  EXPECT_NE(to_string(plan).find("launch check"), std::string::npos);
}

TEST_F(Compiler, ADeepGraphNeedsNoDeepStack) {
  Value x = add_input({rows});
  for (int step = 0; step < 20000; ++step) x = x * x + 1;
  keep(x);
  EXPECT_LT(compile().launches.size(), 200U);
}

TEST_F(Compiler, TheVerifierRefusesAnIllTypedNode) {
  pointwise(ScalarOp::Add, add_input({rows}), add_input({columns}));
  EXPECT_THROW(verify(*program.graph), Error);
}

}  // namespace
}  // namespace rushlight
