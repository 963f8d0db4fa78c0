// The public API, which also takes the recorder and the tape through the sanitizers.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "rushlight/rushlight.h"

namespace rushlight {
namespace {

using Numbers = std::vector<double>;

template <class Body>
ErrorKind kind_thrown_by(const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.kind();
  }
  return ErrorKind::Internal;
}

void expect_close(const Tensor& got, const Tensor& want) {
  ASSERT_TRUE(std::ranges::equal(got.sizes(), want.sizes()));
  const Numbers ours = got.values(), theirs = want.values();
  for (size_t index = 0; index < ours.size(); ++index)
    ASSERT_NEAR(ours[index], theirs[index], 1e-4 * (1 + std::abs(theirs[index])));
}

TEST(Api, BroadcastsAndPromotes) {
  const Tensor result = tensor({1, 2, 3}, {3, 1}, DType::Int32) * tensor({10, 20}, {2}, DType::Int64) + 0.5;
  EXPECT_EQ(result.dtype(), DType::Float32);
  EXPECT_EQ(result.values(), (Numbers{10.5, 20.5, 20.5, 40.5, 30.5, 60.5}));
}

TEST(Api, ViewsShareMemory) {
  const Tensor x = zeros({2, 3});
  narrow(transpose(x, 0, 1), 0, 1, 2) += tensor({1, 2}, {2});
  EXPECT_EQ(x.values(), (Numbers{0, 1, 1, 0, 2, 2}));
  static_cast<float*>(x.data())[0] = 7;
  EXPECT_EQ(sum(x).item(), 13);
}

TEST(Api, DifferentiatesTwice) {
  const Tensor x = tensor({2, 3}, {2}, DType::Float64).set_requires_grad();
  const Tensor slope = grad(sum(x * x * x), {x}, true)[0];
  EXPECT_EQ(slope.values(), (Numbers{12, 27}));
  sum(slope).backward();
  EXPECT_EQ(x.grad().values(), (Numbers{12, 18}));
}

TEST(Api, OnePlanServesEverySizeAndNumber) {
  const auto scaled = compile([](const Tensor& x, double factor) { return sum(exp(x * 0) * factor); });
  const int64_t before = compiler_stats().compiles;
  for (const int64_t size : {5, 1, 0, 4000})
    EXPECT_EQ(scaled(ones({size, 2}), 0.5 * static_cast<double>(size)).item(), size * size);
  EXPECT_EQ(compiler_stats().compiles - before, 1);
}

TEST(Api, ASeedGivesPyTorchsNumbers) {
  EXPECT_EQ(Generator(0).uniform({2}).values(), (Numbers{0.49625658988952637, 0.7682217955589294}));
  EXPECT_EQ(Generator(0).permutation(6).values(), (Numbers{2, 5, 3, 0, 1, 4}));
}

TEST(Api, MistakesAreErrorsAndLeaveItWorking) {
  EXPECT_EQ(kind_thrown_by([] { ones({2, 3}) + ones({4, 3}); }), ErrorKind::Runtime);
  EXPECT_EQ(kind_thrown_by([] { call("sum", {ones({3}), 2}); }), ErrorKind::Index);
  EXPECT_EQ(kind_thrown_by([] {
              call("embedding", {tensor({5}, {1}, DType::Int64), ones({5, 2})});
            }),
            ErrorKind::Index);
  EXPECT_EQ(kind_thrown_by([] { call("relu", {"text"}); }), ErrorKind::Type);
  EXPECT_EQ(kind_thrown_by([] { call("no_such_operator", {}); }), ErrorKind::NotImplemented);
  EXPECT_EQ(kind_thrown_by([] { zeros({int64_t{1} << 40, int64_t{1} << 40}); }), ErrorKind::Runtime);
  EXPECT_EQ(kind_thrown_by([] { zeros({int64_t{1} << 44}); }), ErrorKind::OutOfMemory);
  EXPECT_EQ(kind_thrown_by([] { Tensor().numel(); }), ErrorKind::Value);
  EXPECT_EQ(sum(ones({3})).item(), 3);
}

TEST(Api, ALongTapeIsFreedWithoutDeepRecursion) {
  const Tensor x = ones({1}).set_requires_grad();
  Tensor y = x;
  for (int step = 0; step < 100000; ++step) y = y + 1;
  y.backward();
  EXPECT_EQ(x.grad().item(), 1);
}

TEST(Api, ACompiledTrainingStepEqualsEager) {
  Generator random(3);
  const auto leaf = [&](const Sizes& sizes) { return random.normal(sizes, 0, 0.3).set_requires_grad(); };
  const std::vector<Tensor> weights = {leaf({8, 3, 3, 3}), leaf({24, 8}), leaf({5, 8})};
  const auto gradients = [&](const Tensor& images, const Tensor& classes) {
    const Tensor maps = call("max_pool2d", {relu(call("conv2d", {images, weights[0]}, {{"padding", 1}})), 2});
    const Tensor tokens = call("layer_norm", {transpose(call("flatten", {maps, 2}), 1, 2), 8});
    const std::vector<Tensor> parts =
        call_for_all("chunk", {call("unsqueeze", {linear(tokens, weights[1]), 1}), 3, -1});
    const Tensor mixed =
        call("scaled_dot_product_attention", {parts[0], parts[1], parts[2]}, {{"is_causal", true}});
    return grad(
        cross_entropy(linear(call("mean", {call("gelu", {mixed}), Sizes{1, 2}}), weights[2]), classes),
        weights);
  };
  for (const int64_t batch : {4, 1, 7}) {
    const Tensor images = random.normal({batch, 3, 6, 10}), classes = random.integers({batch}, 0, 5);
    const std::vector<Tensor> eager = gradients(images, classes),
                              compiled = compile(gradients)(images, classes);
    for (size_t index = 0; index < weights.size(); ++index) expect_close(compiled[index], eager[index]);
  }
}

/// Random views of, and writes to, a few square matrices.
std::vector<Tensor> run_random_writes(unsigned seed, int64_t size, bool compiled) {
  std::vector<Tensor> pool = {Generator(seed).normal({size, size}), Generator(seed + 1).normal({size, size})};
  const auto program = [&] {
    std::mt19937 random(seed);
    const auto pick = [&] { return pool[random() % pool.size()]; };
    for (int step = 0; step < 12; ++step) {
      const Tensor a = pick(), b = pick();
      const auto dim = static_cast<int64_t>(random() % 2);
      switch (random() % 7) {
        case 0: pool.push_back(transpose(a, 0, 1)); break;
        case 1: pool.push_back(tanh(a) * b); break;
        case 2: pool.push_back(softmax(a, dim)); break;
        case 3: a += b * 0.5; break;
        case 4: call("copy_", {narrow(a, dim, 1, size - 1), narrow(b, dim, 0, size - 1) * 1}); break;
        case 5: narrow(reshape(a, {size * size}), 0, 1, size) *= -1; break;
        default: a -= call("mean", {b, dim, true}); break;
      }
    }
  };
  compiled ? call_compiled(program) : program();
  return pool;
}

TEST(Api, CompiledWritesEqualEager) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    for (const int64_t size : {3, 19}) {
      SCOPED_TRACE(seed);
      const std::vector<Tensor> eager = run_random_writes(seed, size, false),
                                compiled = run_random_writes(seed, size, true);
      for (size_t index = 0; index < eager.size(); ++index) expect_close(compiled[index], eager[index]);
    }
  }
}

}  // namespace
}  // namespace rushlight
