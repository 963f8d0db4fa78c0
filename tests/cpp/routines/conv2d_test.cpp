#include <cmath>
#include <cstdlib>

#include "backends/cpu/routines/winograd.h"
#include "operand.h"

namespace rushlight::cpu {
namespace {

struct Direction {
  int64_t size, taps = 3, stride = 1, padding = 1, dilation = 1;

  int64_t room() const { return size + 2 * padding - dilation * (taps - 1); }
  int64_t outputs() const { return (room() - 1) / stride + 1; }
  int64_t position(int64_t output, int64_t tap) const { return output * stride - padding + tap * dilation; }
};

struct Layer {
  int64_t images, inputs, outputs;  // Channels in each group.
  Direction down, across = down;
  int64_t groups = 1;

  Ints x_sizes() const { return {images, groups * inputs, down.size, across.size}; }
  Ints weight_sizes() const { return {groups * outputs, inputs, down.taps, across.taps}; }
  Ints y_sizes() const { return {images, groups * outputs, down.outputs(), across.outputs()}; }
  Ints attributes() const {
    return {down.stride, across.stride, down.padding, across.padding, down.dilation, across.dilation, groups};
  }
};

struct Convolved {
  std::vector<double> y, x_gradient, weight_gradient;
};

/// Each term of the definition adds to one element of all three results.
Convolved reference(const Layer& layer, const Operand& x_operand, const Operand& weight,
                    const Operand& gradient) {
  const std::vector<double> x = x_operand.values(), w = weight.values(), g = gradient.values();
  Convolved results{std::vector<double>(g.size()), std::vector<double>(x.size()),
                    std::vector<double>(w.size())};
  const Direction &down = layer.down, &across = layer.across;
  const int64_t taps = down.taps * across.taps, plane = down.size * across.size;
  int64_t y_at = 0;
  for_each_index(layer.y_sizes(), [&](const Ints& y) {
    const int64_t first_plane = (y[0] * layer.groups + y[1] / layer.outputs) * layer.inputs;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t row = down.position(y[2], tap / across.taps),
                    column = across.position(y[3], tap % across.taps);
      if (row < 0 || row >= down.size || column < 0 || column >= across.size) continue;
      int64_t x_at = first_plane * plane + row * across.size + column,
              w_at = y[1] * layer.inputs * taps + tap;
      for (int64_t channel = 0; channel < layer.inputs; ++channel, x_at += plane, w_at += taps) {
        results.y[y_at] += x[x_at] * w[w_at];
        results.x_gradient[x_at] += g[y_at] * w[w_at];
        results.weight_gradient[w_at] += g[y_at] * x[x_at];
      }
    }
    ++y_at;
  });
  return results;
}

/// The bound that docs/cpu-routines.md states.
double tolerance_for(const std::vector<double>& expected, double least) {
  double largest = least;
  for (const double value : expected)
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  return 1e-5 * largest;
}

class Conv2d : public OnEachTarget {
 protected:
  Operand result(const Ints& sizes) {
    Operand images(sizes, random);
    if (between(0, 1)) images.strides = {images.strides[0], 1, sizes[3] * sizes[1], sizes[1]};
    return images;
  }

  void check(const Layer& layer, const Operand& x, const Operand& weight, const Operand& gradient) {
    const Ints attributes = layer.attributes();
    SCOPED_TRACE(fmt::format("x {} by {}, weight {} by {}, attributes {}", x.sizes, x.strides, weight.sizes,
                             weight.strides, attributes));
    const Operand bias({weight.sizes[0]}, random, any_layout());
    const Operand y = result(layer.y_sizes()), x_gradient = result(x.sizes),
                  weight_gradient(weight.sizes, random);
    Convolved expected = reference(layer, x, weight, gradient);
    if (between(0, 1)) {
      run(conv2d, {x, weight}, {y}, attributes);
    } else {
      run(conv2d, {x, weight, bias}, {y}, attributes);
      int64_t at = 0;
      for_each_index(y.sizes, [&](const Ints& index) { expected.y[at++] += bias(index[1]); });
    }
    run(conv2d_input_gradient, {gradient, weight}, {x_gradient}, attributes);
    run(conv2d_weight_gradient, {gradient, x}, {weight_gradient}, attributes);
    EXPECT_TRUE(is_close(y, expected.y, tolerance_for(expected.y, 1)));
    EXPECT_TRUE(is_close(x_gradient, expected.x_gradient, tolerance_for(expected.x_gradient, 1)));
    EXPECT_TRUE(
        is_close(weight_gradient, expected.weight_gradient, tolerance_for(expected.weight_gradient, 1)));
  }

  void check(const Layer& layer, Layout layout = Layout::Contiguous) {
    check(layer, Operand(layer.x_sizes(), random, layout), Operand(layer.weight_sizes(), random, layout),
          Operand(layer.y_sizes(), random, layout));
  }

  Direction any_direction() {
    for (;;) {
      const Direction direction{between(1, 12), between(1, 4), between(1, 3), between(0, 3), between(1, 3)};
      if (direction.room() > 0) return direction;
    }
  }
};

TEST_P(Conv2d, TakesAnyGeometryAndStrides) {
  for (int round = 0; round < 200; ++round)
    check({between(1, 3), between(1, 5), between(1, 9), any_direction(), any_direction(), between(1, 3)},
          any_layout());
}

TEST_P(Conv2d, TakesEmptyOperands) {
  check({0, 2, 3, {5}});
  check({2, 0, 3, {5}});
  check({2, 2, 0, {5}});
  check({1, 2, 3, {0, 1}, {4}});
}

TEST_P(Conv2d, BlocksAndSharesCommonLayers) {
  check({1, 3, 26, {70, 7, 2, 3}});
  check({5, 1, 18, {28}});
  check({1, 100, 135, {3}});
  check({3, 20, 24, {15, 3, 2}});
  check({2, 1, 1, {37}, {41}, 7});
  check({2, 1, 2, {23, 5, 2, 2}, {40, 5, 2, 2}, 5});
  check({2, 5, 7, {1, 1, 1, 0}, {1100, 3}});
  for (const Layout layout : {Layout::Contiguous, Layout::Scrambled}) {
    check({2, 20, 17, {9, 1, 1, 0}, {7, 1, 1, 0}, 2}, layout);
    check({2, 20, 17, {9, 1, 2, 0}}, layout);
    for (int64_t images = 1; images < 5; ++images) check({images, 5, 19, {6, 1, 1, 0}}, layout);
  }
}

TEST_P(Conv2d, TakesDepthwiseLayersOfAnyGeometry) {
  for (int round = 0; round < 60; ++round)
    check({between(1, 2), 1, 1, any_direction(), any_direction(), between(9, 35)}, any_layout());
  check({2, 1, 1, {47}, {31}, 17});
  check({1, 1, 1, {45, 5, 2, 2}, {44, 5, 2, 2}, 16});
  check({1, 1, 1, {1, 1, 1, 0}, {1300, 11, 1, 5, 2}, 10});
  check({1, 1, 1, {2, 1, 9, 3}, {5}, 10});
}

TEST_P(Conv2d, TakesLongSteps) {
  for (int round = 0; round < 30; ++round) {
    const auto direction = [&] {
      return Direction{between(20, 60), between(3, 6), between(3, 5), between(0, 4), between(1, 2)};
    };
    check({between(1, 3), between(1, 3), between(1, 20), direction(), direction(), between(1, 2)});
  }
  check({1, 1, 40, {1, 1, 1, 0}, {2500, 64, 16, 5}});
}

TEST_P(Conv2d, FoldsLongSignals) {
  for (int round = 0; round < 20; ++round) {
    Direction along = any_direction();
    along.size = along.stride * between(1020, 1030) + between(0, 1) * 1700;
    check({between(1, 2), between(1, 2), between(1, 3), {1, 1, 1, 0}, along}, any_layout());
  }
  check({1, 2, 13, {3}, {800}});
}

TEST_P(Conv2d, TakesSmallImagesWithManyChannels) {
  for (int round = 0; round < 20; ++round)
    check({between(2, 4), between(0, 1) ? 3 : 33, between(0, 1) ? 2 : 37, any_direction(), any_direction(),
           between(1, 2)},
          any_layout());
  check({5, 50, 140, {2}});
  check({29, 32, 32, {8, 4, 2}});
  check({3, 35, 400, {3, 1, 1, 0}});
}

TEST_P(Conv2d, KeepsWinogradWithinItsBound) {
  check({5, 17, 19, {7}, {9, 3, 1, 0}}, Layout::Scrambled);
  check({1, 16, 33, {22, 3, 1, 2}, {13}}, Layout::Transposed);
  check({1, 16, 16, {3}, {270}});
  check({1, 67, 70, {10}, {13}});
}

TEST_P(Conv2d, KeepsNonFiniteInputsToTheOutputsThatMeetThem) {
  for (const Layer& layer :
       {Layer{1, 16, 16, {16}}, Layer{1, 1, 1, {16}, {16}, 2}, Layer{1, 1, 1, {16}, {16}, 12}}) {
    Operand x(layer.x_sizes(), random);
    x.set(Ints{0, 0, 5, 15}, INFINITY);
    x.set(Ints{0, 1, 15, 0}, NAN);
    check(layer, x, Operand(layer.weight_sizes(), random), Operand(layer.y_sizes(), random));
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, Conv2d, testing::ValuesIn(OnEachTarget::targets()), OnEachTarget::name);

TEST(Winograd, HasASwitch) {
  const Axis axis{16, 16, 3, 1, -1, 1};
  const CorrelationShape shape{1, 1, 16, 16, axis, axis};
  setenv("RUSHLIGHT_WINOGRAD", "0", 1);
  EXPECT_FALSE(suits_winograd(shape));
  unsetenv("RUSHLIGHT_WINOGRAD");
  EXPECT_TRUE(suits_winograd(shape));
}

}  // namespace
}  // namespace rushlight::cpu
