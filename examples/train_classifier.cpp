// Trains a small network, through the C++ API, to tell three spiral arms apart.
#include <rushlight/rushlight.h>

#include <cmath>
#include <cstdio>
#include <numbers>

using namespace rushlight;

namespace {

constexpr int64_t kArms = 3, kPointsPerArm = 200, kWidth = 64;

struct Dataset {
  Tensor points, arms;
};

Dataset spirals(Generator& random) {
  std::vector<double> points, arms;
  for (int64_t arm = 0; arm < kArms; ++arm) {
    for (int64_t index = 0; index < kPointsPerArm; ++index) {
      const double radius = 0.1 + static_cast<double>(index) / kPointsPerArm;
      const double angle = 4 * radius + 2 * std::numbers::pi * static_cast<double>(arm) / kArms;
      points.insert(points.end(), {radius * std::cos(angle), radius * std::sin(angle)});
      arms.push_back(static_cast<double>(arm));
    }
  }
  const Sizes shape = {kArms * kPointsPerArm, 2};
  return {tensor(points, shape) + random.normal(shape, 0, 0.03), tensor(arms, {shape[0]}, DType::Int64)};
}

struct Layer {
  Layer(int64_t inputs, int64_t outputs, Generator& random)
      : weight(random.normal({outputs, inputs}, 0, 1 / std::sqrt(inputs)).set_requires_grad()),
        bias(zeros({outputs}).set_requires_grad()) {}

  Tensor operator()(const Tensor& x) const { return linear(x, weight, bias); }

  Tensor weight, bias;
};

}  // namespace

int main() {
  Generator random(0);
  const Dataset data = spirals(random);
  const Layer first(2, kWidth, random), second(kWidth, kWidth, random), last(kWidth, kArms, random);
  const std::vector<Tensor> parameters = {first.weight, first.bias,  second.weight,
                                          second.bias,  last.weight, last.bias};
  const auto network = [&](const Tensor& x) { return last(relu(second(relu(first(x))))); };

  // The forward pass, the backward pass and the update are one plan, whatever the rate.
  const auto step = compile([&](double rate) {
    const Tensor loss = cross_entropy(network(data.points), data.arms);
    const std::vector<Tensor> gradients = grad(loss, parameters);
    const NoGrad no_grad;
    for (size_t index = 0; index < parameters.size(); ++index) parameters[index] -= rate * gradients[index];
    return detach(loss);
  });

  constexpr int kSteps = 600;
  for (int index = 0; index < kSteps; ++index) {
    const Tensor loss = step(0.5 * (1 - static_cast<double>(index) / kSteps));
    if (index % 100 == 0) std::printf("step %3d: loss %.4f\n", index, loss.item());
  }

  const double accuracy =
      mean(to(call("eq", {argmax(network(data.points), 1), data.arms}), DType::Float32)).item();
  const CompilerStats stats = compiler_stats();
  std::printf("accuracy %.1f%%; plans: %lld, compiled in %.1f ms\n", 100 * accuracy,
              static_cast<long long>(stats.compiles), 1000 * stats.compile_seconds);
  return accuracy > 0.95 ? 0 : 1;
}
