#include "launch_case.h"

namespace rushlight::cpu {
namespace {

/// Divides each row by its sum.
Kernel normalise_rows() {
  LaunchCase launch;
  const int32_t input = launch.add_output(DType::Float32, 6), sums = launch.add_local(DType::Float32, 2);
  launch.add_stage({2, 3}, {0});
  launch.reduce(ScalarOp::Add, 0b10, {sums, {1, 0}}, launch.load({input, {3, 1}}));
  launch.add_stage({2, 3}, {0});
  const int32_t x = launch.load({input, {3, 1}}), sum = launch.load({sums, {1, 0}});
  launch.write(Kind::Store, {launch.add_output(DType::Float32, 6), {3, 1}},
               launch.compute(ScalarOp::Div, x, sum));
  return launch.kernel();
}

TEST(LoopIr, Prints) {
  EXPECT_EQ(to_string(normalise_rows()), R"(loop of rank 2, band i0:
  %0: float32 = buffer0[a0]
  local0[a1] = add %0 over i1
loop of rank 2, band i0:
  %0: float32 = buffer0[a0]
  %1: float32 = local0[a1]
  %2: float32 = div %0 %1
  buffer1[a2] = %2
)");
}

TEST(LoopIr, HashesFollowStructure) {
  LoopNest nest = normalise_rows().stages[1].nest;
  const size_t hash = hash_of(nest);
  EXPECT_EQ(hash_of(normalise_rows().stages[1].nest), hash);
  std::swap(nest.body[2].operands[0], nest.body[2].operands[1]);
  EXPECT_NE(hash_of(nest), hash);
}

TEST(LoopIr, VerifierNamesEachFault) {
  using Damage = void (*)(Stage&, Stage&);
  const std::pair<Damage, const char*> faults[] = {
      {[](Stage&, Stage& b) { b.nest.body[2].operands[1] = 2; }, "no earlier value"},
      {[](Stage&, Stage& b) { b.nest.body[2].op = ScalarOp::Xor; }, "does not take this dtype"},
      {[](Stage&, Stage& b) { b.nest.body[0].dtype = DType::Float64; }, "dtypes differ"},
      {[](Stage&, Stage& b) { b.nest.body[2].op = ScalarOp::Less; }, "wrong result dtype"},
      {[](Stage&, Stage& b) { b.nest.body[1].operands[0] = 0; }, "index must be int64"},
      {[](Stage&, Stage& b) { b.nest.body[1].access = 0; }, "belong to one step"},
      {[](Stage&, Stage& b) { b.nest.body.push_back(b.nest.body[0]); }, "load follows a write"},
      {[](Stage&, Stage& b) { b.buffers[0] = 3; }, "buffer is out of range"},
      {[](Stage& a, Stage&) { a.nest.body[1].bits = 4; }, "reduced axis is out of range"},
      {[](Stage& a, Stage&) { a.nest.serial_axes = 1; }, "band axis"}};
  verify(normalise_rows());
  for (const auto& [damage, message] : faults) {
    Kernel kernel = normalise_rows();
    damage(kernel.stages[0], kernel.stages[1]);
    try {
      verify(kernel);
      ADD_FAILURE() << "missed: " << message;
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::Internal);
      EXPECT_NE(std::string_view(error.what()).find(message), std::string_view::npos) << error.what();
    }
  }
}

}  // namespace
}  // namespace rushlight::cpu
