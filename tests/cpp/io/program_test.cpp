#include <gtest/gtest.h>

#include <atomic>
#include <iterator>
#include <sstream>
#include <thread>

#include "rushlight/c_api.h"
#include "rushlight/rushlight.h"
#include "samples.h"

namespace rushlight {
namespace {

/// Each output's elements.
std::vector<std::vector<double>> encoded(const ExportedProgram& program, int64_t batch, int64_t length) {
  const std::vector<int64_t> ids = token_ids(batch * length);
  const std::vector<HostTensor> outputs = program.run({HostTensor::of(ids, {batch, length})});
  const auto widened = [](auto elements) { return std::vector<double>(elements.begin(), elements.end()); };
  return {widened(outputs.at(0).elements<float>()), widened(outputs.at(1).elements<double>()),
          widened(outputs.at(2).elements<int32_t>())};
}

std::string refusal_of(const ExportedProgram& program, const std::vector<HostTensor>& inputs) {
  try {
    program.run(inputs);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

#define EXPECT_SAYS(text, words) EXPECT_PRED_FORMAT2(testing::IsSubstring, words, text)

TEST(ExportedProgram, Version1GivesPyTorchsAnswers) {
  const auto program = ExportedProgram::load(sample_path("encoder-1.rush"));
  std::ifstream answers(sample_path("encoder-1.txt"));
  for (const auto& [batch, length] : {std::pair(1, 2), {3, 6}, {2, 12}}) {
    for (const std::vector<double>& output : encoded(program, batch, length)) {
      std::string line;
      std::getline(answers, line);
      std::istringstream numbers(line);
      const std::vector<double> expected(std::istream_iterator<double>{numbers}, {});
      ASSERT_EQ(output.size(), expected.size());
      for (size_t index = 0; index < output.size(); ++index)
        EXPECT_NEAR(output[index], expected[index], 1e-5);
    }
  }
  const DimensionInfo& length = program.inputs().at(0).shape.at(1);
  EXPECT_EQ(std::tie(length.formula, length.low, length.high), std::tuple("2*pairs", 2, 64));
  EXPECT_EQ(program.outputs().at(2).name, "chosen");
}

TEST(ExportedProgram, RefusesBadInputsAndGoesOn) {
  const auto program = ExportedProgram::load(sample_path("encoder-1.rush"));
  std::vector<int64_t> ids = token_ids(34);
  EXPECT_SAYS(refusal_of(program, {HostTensor::of(ids, {17, 2})}),
              "is 17, but must be batch, which is from 1 to 16");
  EXPECT_SAYS(refusal_of(program, {HostTensor::of(ids, {2, 17})}), "2*pairs, where pairs is from 1 to 32");
  EXPECT_SAYS(refusal_of(program, {HostTensor::of(ids, {2, 18})}), "has 272 bytes, which does not suit");
  EXPECT_SAYS(refusal_of(program, {}), "takes 1 inputs (ids), not 0");
  ids[3] = 11;
  EXPECT_SAYS(refusal_of(program, {HostTensor::of(ids, {1, 34})}), "embedding");
  EXPECT_EQ(encoded(program, 1, 2)[2], std::vector<double>{7});
}

TEST(ExportedProgram, KeepsToItsLimits) {
  const std::vector<int64_t> ids = token_ids(64);
  const auto refusal_under = [&](RunLimits limits) {
    return refusal_of(ExportedProgram::load(sample_path("encoder-1.rush"), {"cpu", limits}),
                      {HostTensor::of(ids, {1, 64})});
  };
  EXPECT_SAYS(refusal_under({.tensor_bytes = 1000}), "the limit is 1000");
  EXPECT_SAYS(refusal_under({.loop_turns = 2}), "more than 2 turns");
  EXPECT_EQ(refusal_under({.loop_turns = 3}), "accepted");
}

TEST(ExportedProgram, ThreadsLoadAndRunBesideOneThatUsesTensors) {
  constexpr int kThreads = 4, kSizes = 6;
  const auto shared = ExportedProgram::load(sample_path("encoder-1.rush"));
  std::vector<std::vector<std::vector<double>>> expected;
  for (int size = 1; size <= kSizes; ++size) expected.push_back(encoded(shared, size, 10 * size));
  std::atomic<int> matches = 0;
  {
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&, thread] {
        const auto program = thread == 0 ? ExportedProgram::load(sample_path("encoder-1.rush")) : shared;
        for (int call = thread; call < thread + 3 * kSizes; ++call) {
          const int size = call % kSizes + 1;
          matches += encoded(program, size, 10 * size) == expected[size - 1] ? 1 : 0;
        }
      });
    }
    for (int64_t size = 1; size < 30; ++size) EXPECT_EQ(sum(relu(ones({size, 3}) * 2)).item(), 6 * size);
  }
  EXPECT_EQ(matches, kThreads * 3 * kSizes);
}

TEST(ExportedProgram, StateWritesAndRandomNumbers) {
  const auto program = ExportedProgram::load_bytes(bytes_of_file(sample_path("counter-1.rush")));
  std::vector<int64_t> amounts{1, 2};
  const auto step = [&] { return program.run({HostTensor::of(amounts, {2})}); };
  program.manual_seed(5);
  const std::vector<HostTensor> first = step(), second = step();
  program.manual_seed(5);
  const std::vector<HostTensor> third = step();
  EXPECT_EQ(first[0].elements<int64_t>()[0], 103);
  EXPECT_EQ(third[0].elements<int64_t>()[0], 115);
  EXPECT_EQ(amounts, (std::vector<int64_t>{4, 5}));
  EXPECT_TRUE(std::ranges::equal(first[1].elements<float>(), third[1].elements<float>()));
  EXPECT_FALSE(std::ranges::equal(first[1].elements<float>(), second[1].elements<float>()));
  EXPECT_SAYS(refusal_of(program, {HostTensor::of(std::as_const(amounts), {2})}), "must not be const");
  EXPECT_THROW(first[0].elements<float>(), Error);
}

TEST(OnDevice, ThreadsGetTheCpusResults) {
  const char* device = std::getenv("RUSHLIGHT_TEST_DEVICE");
  if (!device) GTEST_SKIP() << "it needs a device; make gpu-test names one";
  const auto program = ExportedProgram::load(sample_path("counter-1.rush"), {device});
  std::vector<std::vector<int64_t>> amounts(4, {1, 2});
  {
    std::vector<std::jthread> threads;
    for (std::vector<int64_t>& each : amounts)
      threads.emplace_back([&] { program.run({HostTensor::of(each, {2})}); });
  }
  EXPECT_EQ(amounts[3], (std::vector<int64_t>{2, 3}));
  EXPECT_EQ(program.run({HostTensor::of(amounts[0], {2})})[0].elements<int64_t>()[0], 117);
}

TEST(CApi, LoadsDescribesAndRuns) {
  rushlight_program* program = nullptr;
  ASSERT_EQ(rushlight_load(sample_path("encoder-1.rush").c_str(), nullptr, &program), RUSHLIGHT_OK);
  const rushlight_info* input = rushlight_input_info(program, 0);
  EXPECT_STREQ(input->name, "ids");
  EXPECT_EQ(std::tuple(input->dtype, input->rank, input->lowest_sizes[1], input->highest_sizes[0]),
            std::tuple(RUSHLIGHT_INT64, 2, 2, 16));
  EXPECT_EQ(rushlight_input_info(program, 1), nullptr);
  EXPECT_EQ(rushlight_output_info(program, 1)->dtype, RUSHLIGHT_FLOAT64);

  int64_t ids[] = {0, 7}, sizes[] = {1, 2};
  const rushlight_tensor tensor{RUSHLIGHT_INT64, 2, sizes, ids, sizeof(ids)};
  rushlight_outputs* outputs = nullptr;
  ASSERT_EQ(rushlight_run(program, &tensor, 1, &outputs), RUSHLIGHT_OK);
  rushlight_free_program(program);
  const rushlight_tensor* chosen = rushlight_output(outputs, 2);
  EXPECT_EQ(std::tuple(chosen->rank, chosen->sizes[0], chosen->bytes), std::tuple(1, 1, sizeof(int32_t)));
  EXPECT_EQ(*static_cast<const int32_t*>(chosen->data), 7);
  EXPECT_EQ(rushlight_output(outputs, 3), nullptr);
  rushlight_free_outputs(outputs);
}

TEST(CApi, GivesAStatusAndAMessageForEachMistake) {
  rushlight_program* program = nullptr;
  EXPECT_EQ(rushlight_load(sample_path("none").c_str(), "cpu", &program), RUSHLIGHT_BAD_FILE);
  EXPECT_SAYS(rushlight_last_error(), "No such file");
  EXPECT_EQ(rushlight_load(SAMPLES, "cpu", &program), RUSHLIGHT_BAD_FILE);
  EXPECT_EQ(rushlight_load_bytes(nullptr, 0, nullptr, &program), RUSHLIGHT_BAD_FILE);
  EXPECT_EQ(rushlight_load(nullptr, nullptr, &program), RUSHLIGHT_BAD_INPUT);
  EXPECT_EQ(rushlight_set_num_threads(0), RUSHLIGHT_BAD_INPUT);
  const std::vector<std::byte> bytes = bytes_of_file(sample_path("encoder-1.rush"));
  EXPECT_EQ(rushlight_load_bytes(bytes.data(), bytes.size(), "gpu", &program), RUSHLIGHT_FAILED);
  EXPECT_SAYS(rushlight_last_error(), "'gpu' is not a device");
  ASSERT_EQ(rushlight_load_bytes(bytes.data(), bytes.size(), "cpu", &program), RUSHLIGHT_OK);

  int64_t ids[] = {0, 7, 99}, sizes[] = {1, 2};
  rushlight_outputs* outputs = nullptr;
  for (const rushlight_tensor tensor : {rushlight_tensor{77, 2, sizes, ids, 16},
                                        {RUSHLIGHT_INT64, -1, sizes, ids, 16},
                                        {RUSHLIGHT_INT64, 2, nullptr, ids, 16},
                                        {RUSHLIGHT_INT64, 2, sizes, nullptr, 16},
                                        {RUSHLIGHT_INT64, 2, sizes, reinterpret_cast<char*>(ids) + 1, 16},
                                        {RUSHLIGHT_INT64, 2, sizes, ids, SIZE_MAX}})
    EXPECT_EQ(rushlight_run(program, &tensor, 1, &outputs), RUSHLIGHT_BAD_INPUT);
  const rushlight_tensor unknown_token{RUSHLIGHT_INT64, 2, sizes, ids + 1, 16};
  EXPECT_EQ(rushlight_run(program, &unknown_token, 1, &outputs), RUSHLIGHT_FAILED);
  EXPECT_EQ(outputs, nullptr);
  std::jthread([] { EXPECT_STREQ(rushlight_last_error(), ""); }).join();
  rushlight_free_program(program);
}

}  // namespace
}  // namespace rushlight
