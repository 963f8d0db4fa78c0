// What random kernels seldom reach: special layouts, accuracy, and the life of generated code.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "backends/cpu/loops/schedule.h"
#include "base/stats.h"
#include "base/thread_pool.h"
#include "launch_case.h"
#include "runtime/allocator.h"

namespace rushlight::cpu {
namespace {

using enum ScalarOp;
constexpr DType kFloat = DType::Float32;

class Launch : public testing::Test {
 protected:
  void SetUp() override {
    if (generated_instruction_sets().empty()) GTEST_SKIP() << "this processor has no code generator";
    set_thread_count(3);
  }
  void TearDown() override { set_thread_count(threads_); }

 private:
  int threads_ = thread_count();
};

/// Small whole numbers, whose sums are exact in any order.
int32_t add_input(LaunchCase& launch, int64_t count, DType dtype = kFloat) {
  Random random(count);
  std::vector<Bits> elements(count);
  for (Bits& element : elements) element = encode(random() % 8, dtype);
  return launch.add_buffer(dtype, std::move(elements));
}

LaunchCase add_constant(int64_t count, int addend) {
  LaunchCase launch;
  const int32_t output = launch.add_output(kFloat, count);
  launch.add_stage({count});
  const int32_t x = launch.load({output, {1}});
  launch.write(Kind::Store, {output, {1}},
               launch.compute(Add, x, launch.constant(kFloat, encode(addend, kFloat))));
  return launch;
}

bool adds(int addend) {
  return add_constant(5, addend).run(choose_instruction_set(""))[0].elements[4] ==
         encode(77 + addend, kFloat);
}

TEST_F(Launch, PoolingWindows) {
  for (const int64_t window : {2, 3}) {
    for (const int64_t side : {3, 7, 16, 37, 70}) {
      const int64_t width = 2 * side + window - 2, planes = 3, inputs = planes * width * width;
      const std::vector<int64_t> windows = {width * width, 2 * width, 2, width, 1},
                                 pooled = {side * side, side, 1, 0, 0};
      LaunchCase launch;
      launch.add_stage({planes, side, side, window, window}, {}, window == 2 ? 0 : 0b11110);
      const int32_t x = launch.load({add_input(launch, inputs), windows});
      const int32_t gradient = launch.load({add_input(launch, planes * side * side), pooled});
      launch.reduce(Max, 0b11000, {launch.add_output(kFloat, planes * side * side), pooled}, x);
      launch.write(window == 2 ? Kind::Store : Kind::AddTo, {add_input(launch, inputs), windows},
                   launch.compute(Sub, gradient, x));
      EXPECT_TRUE(launch.matches_evaluator());
    }
  }
}

TEST_F(Launch, ColumnSums) {
  for (const auto& [rows, columns] : {std::pair(12, 5000), {400, 130}, {401, 130}, {4000, 9}}) {
    LaunchCase launch;
    launch.add_stage({rows, columns});
    const int32_t x = launch.load({add_input(launch, int64_t{rows} * columns), {columns, 1}});
    const int32_t weight = launch.load({add_input(launch, rows), {1, 0}});
    launch.reduce(Add, 0b01, {launch.add_output(kFloat, columns), {0, 1}}, launch.compute(Mul, x, weight));
    EXPECT_TRUE(launch.matches_evaluator());
  }
}

TEST_F(Launch, ScattersKeepTheirOrder) {
  for (const DType dtype :
       {DType::Bool, DType::Int8, DType::Float16, DType::BFloat16, kFloat, DType::Float64}) {
    Random random(5);
    std::vector<Bits> values(45);
    for (Bits& value : values) value = random_value(dtype, random);
    LaunchCase launch;
    launch.add_stage({45}, {}, 1);
    const int32_t index = launch.load({add_input(launch, 45, DType::Int64), {1}});
    const int32_t x = launch.load({launch.add_buffer(dtype, values), {1}});
    for (const Kind kind : {Kind::Store, Kind::AddTo})
      launch.write(kind, {add_input(launch, 8, dtype), {0}}, x, index);
    EXPECT_TRUE(launch.matches_evaluator());
  }
}

/// For each point, its offsets to all others weighted by their squared lengths.
LaunchCase all_pairs(int64_t count) {
  LaunchCase launch;
  const int32_t points = add_input(launch, 3 * count), weights = launch.add_local(kFloat, count * count);
  const auto offset = [&] {
    launch.add_stage({count, count, 3}, {0});
    const int32_t other = launch.load({points, {0, 3, 1}});
    return launch.compute(Sub, other, launch.load({points, {3, 0, 1}}));
  };
  const int32_t first = offset();
  launch.reduce(Add, 0b100, {weights, {count, 1, 0}}, launch.compute(Mul, first, first));
  const int32_t second = offset();
  const int32_t weighted = launch.compute(Mul, second, launch.load({weights, {count, 1, 0}}));
  launch.reduce(Add, 0b010, {launch.add_output(kFloat, 3 * count), {3, 0, 1}}, weighted);
  return launch;
}

TEST_F(Launch, LocalsShrinkToAPiece) {
  EXPECT_TRUE(all_pairs(101).matches_evaluator());
  const size_t before = memory_stats().total_allocated;
  all_pairs(2000).run(choose_instruction_set(""));
  EXPECT_LT(memory_stats().total_allocated - before, 1U << 20);
}

TEST_F(Launch, OnlyLargeWorkSpreadsOverThreads) {
  const auto tasks_for = [](const LaunchCase& launch, int threads) {
    const Kernel kernel = launch.kernel();
    std::vector<std::shared_ptr<const NestCode>> shared_codes;
    std::vector<const NestCode*> codes;
    for (const Stage& stage : kernel.stages)
      codes.push_back(shared_codes.emplace_back(NestCode::of(stage.nest, choose_instruction_set(""))).get());
    Schedule schedule;
    make_schedule(kernel, codes, launch.parameters(), threads, schedule);
    return schedule.phases[0].cut.tasks;
  };
  EXPECT_EQ(tasks_for(add_constant(4096, 1), 64), 1);
  EXPECT_EQ(tasks_for(add_constant(100'000, 1), 2), 2);
  EXPECT_GE(tasks_for(add_constant(2'000'000, 1), 64), 64);
  EXPECT_EQ(tasks_for(all_pairs(20), 64), 1);
  EXPECT_EQ(tasks_for(all_pairs(200), 2), 2);
  EXPECT_GE(tasks_for(all_pairs(2000), 64), 64);
}

TEST_F(Launch, LongSumsAreAccurate) {
  constexpr int64_t kTerms = 1 << 22;
  for (const InstructionSet set : generated_instruction_sets()) {
    for (const DType dtype : {kFloat, DType::Float64}) {
      for (const int64_t columns : {1, 32}) {
        const int64_t rows = columns == 1 ? kTerms : dtype == kFloat ? kTerms / columns : 4096;
        LaunchCase launch;
        const int32_t sums = launch.add_output(dtype, columns);
        const Bits tenth = encode(0.1, dtype);
        launch.add_stage({rows, columns});
        launch.reduce(Add, 0b01, {sums, {0, 1}},
                      launch.load({launch.add_buffer(dtype, std::vector(columns, tenth)), {0, 1}}));
        const double mean =
            decode<double>(launch.run(set)[sums].elements[0], dtype) / static_cast<double>(rows);
        EXPECT_NEAR(mean / decode<double>(tenth, dtype), 1, dtype == kFloat ? 1.2e-7 : 5e-14);
      }
    }
  }
}

TEST_F(Launch, SumsRepeatExactly) {
  Random random(6);
  std::vector<Bits> terms(200'000);
  for (Bits& term : terms) term = to_bits(std::normal_distribution()(random));
  LaunchCase launch;
  const int32_t sum = launch.add_output(DType::Float64, 1);
  launch.add_stage({std::ssize(terms)});
  launch.reduce(Add, 1, {sum, {0}}, launch.load({launch.add_buffer(DType::Float64, terms), {1}}));
  const auto launchable = prepare_kernel(launch.kernel());
  const Bits first = launch.run(*launchable)[sum].elements[0];
  for (int repeat = 0; repeat < 5; ++repeat) EXPECT_EQ(launch.run(*launchable)[sum].elements[0], first);
}

TEST_F(Launch, OneKernelServesChangingSizesWithFewVariants) {
  const auto launchable = prepare_kernel(all_pairs(1).kernel());
  const int64_t before = counters.kernels;
  Random random(7);
  for (int call = 0; call < 150; ++call) {
    const LaunchCase launch = all_pairs(static_cast<int64_t>(random() % (call % 2 == 0 ? 12 : 70)));
    ASSERT_EQ(launch.run(*launchable)[1].elements, launch.run(InstructionSet::Evaluator)[1].elements);
  }
  EXPECT_LE(counters.kernels - before, 24);
}

TEST_F(Launch, ReachesPastFourGigabytes) {
  constexpr int64_t kStride = (int64_t{1} << 28) + 1, kCount = 20;
  constexpr size_t kBytes = kStride * kCount * sizeof(float);
  void* sparse =
      mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (sparse == MAP_FAILED) GTEST_SKIP() << "the system will not reserve the addresses";
  LaunchCase launch;
  const View view{launch.add_output(kFloat, 0), {kStride}};
  launch.add_stage({kCount});
  const int32_t before = launch.load(view);
  const int32_t position = launch.cast(launch.position(DType::Int64, {kNone, {kStride}}), kFloat);
  launch.write(Kind::Store, view, launch.compute(Add, before, position));
  float times = 0;
  for (const InstructionSet set : generated_instruction_sets()) {
    prepare_kernel(launch.kernel(), set)->run({&sparse, 1}, launch.parameters());
    ++times;
    for (int64_t element = 0; element < kCount * kStride; element += kStride) {
      ASSERT_EQ(static_cast<float*>(sparse)[element], times * static_cast<float>(element));
    }
  }
  munmap(sparse, kBytes);
}

TEST_F(Launch, ThreadsGenerateAndRunAtOnce) {
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([thread] {
      for (int addend = 0; addend < 60; ++addend) EXPECT_TRUE(adds(1000 + addend * (1 + thread % 2)));
    });
  }
}

TEST_F(Launch, ParentAndChildBothGoOnGenerating) {
  set_thread_count(1);
  ASSERT_TRUE(adds(2000));
  int gate[2];
  ASSERT_EQ(pipe(gate), 0);
  const pid_t child = fork();
  char token = 0;
  if (child == 0) _exit(read(gate[0], &token, 1) == 1 && adds(2002) && adds(2000) ? 0 : 1);
  EXPECT_TRUE(adds(2001));
  EXPECT_EQ(write(gate[1], &token, 1), 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(adds(2001) && adds(2003));
  for (const int end : gate) close(end);
}

TEST_F(Launch, CodeSharesMappingsThatAreNotWritable) {
  const auto code_mappings = [] {
    int count = 0;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      if (line.find("rushlight-code") == std::string::npos) continue;
      EXPECT_EQ(line[line.find(' ') + 2], '-') << line;
      ++count;
    }
    return count;
  };
  ASSERT_TRUE(adds(3000));
  const int before = code_mappings();
  for (int addend = 3001; addend < 3100; ++addend) ASSERT_TRUE(adds(addend));
  EXPECT_GT(before, 0);
  EXPECT_LE(code_mappings(), before + 1);
}

TEST(InstructionSets, CanBeLimitedByName) {
  EXPECT_EQ(choose_instruction_set("evaluator"), InstructionSet::Evaluator);
  EXPECT_LE(choose_instruction_set("avx2"), InstructionSet::Avx2);
  EXPECT_THROW(choose_instruction_set("sse"), Error);
}

#ifdef __aarch64__
// Otherwise every comparison with the evaluator would pass for want of anything to compare.
TEST(InstructionSets, ArmHasNeon) { EXPECT_EQ(choose_instruction_set(""), InstructionSet::Neon); }
#endif

}  // namespace
}  // namespace rushlight::cpu
