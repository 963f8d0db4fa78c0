// Convolution and its gradients as products, one for each group, whose patches are never stored.
#include "backends/gpu/product.h"
#include "backends/gpu/routines.h"

namespace rushlight::gpu {
namespace {

/// Splits $TAP into a channel and a place in the kernel.
constexpr std::string_view kTap =
    "const idx upper = DIVIDE($TAP, taps_across), s = $TAP - upper * taps_across;"
    " const idx channel = DIVIDE(upper, taps_down), r = upper - channel * taps_down; ";
/// Splits $PIXEL into an image and a place in it.
constexpr std::string_view kPixel =
    "const idx above = DIVIDE($PIXEL, pixels_across), q = $PIXEL - above * pixels_across;"
    " const idx image = DIVIDE(above, pixels_down), p = above - image * pixels_down; ";
constexpr std::string_view kInputUnderTap =
    "const idx h = p * stride_down + r * dilation_down - padding_down;"
    " const idx w = q * stride_across + s * dilation_across - padding_across;"
    " if (h >= 0 && h < height && w >= 0 && w < width)"
    " value = x[image * x_0 + (item * group_inputs + channel) * x_1 + h * x_2 + w * x_3];";
constexpr std::string_view kOutputOverTap =
    "const idx high = p + padding_down - r * dilation_down, wide = q + padding_across - s * dilation_across;"
    " if (high >= 0 && wide >= 0) {"
    " const idx h = DIVIDE(high, stride_down), w = DIVIDE(wide, stride_across);"
    " if (h * stride_down == high && w * stride_across == wide && h < height && w < width)"
    " value = y[image * y_0 + (item * group_outputs + channel) * y_1 + h * y_2 + w * y_3]; }";
/// Where (item, row, column) lies in contiguous images.
constexpr std::string_view kImagePlace =
    "(DIVIDE(column, pixels) * (groups * rows - 1) + item * rows + row) * pixels + column";

std::string with_tap(const char* tap, std::string_view rest) {
  return filled(kTap, {{"TAP", tap}}).append(rest);
}
std::string with_pixel(const char* pixel, std::string_view rest) {
  return filled(kPixel, {{"PIXEL", pixel}}).append(rest);
}

/// `walked` are the images whose pixels the product runs over, and `read` those that taps reach from there.
Arguments geometry(const Operand& walked, const Operand& read, const Operand& weight, IntSpan attributes) {
  Arguments arguments;
  arguments.divisor("stride_down", attributes[0]);
  arguments.divisor("stride_across", attributes[1]);
  arguments.integer("padding_down", attributes[2]);
  arguments.integer("padding_across", attributes[3]);
  arguments.integer("dilation_down", attributes[4]);
  arguments.integer("dilation_across", attributes[5]);
  arguments.integer("groups", attributes[6]);
  arguments.integer("group_outputs", weight.sizes[0] / attributes[6]);
  arguments.integer("group_inputs", weight.sizes[1]);
  arguments.divisor("taps_down", weight.sizes[2]);
  arguments.divisor("taps_across", weight.sizes[3]);
  arguments.divisor("pixels_down", walked.sizes[2]);
  arguments.divisor("pixels_across", walked.sizes[3]);
  arguments.divisor("pixels", walked.sizes[2] * walked.sizes[3]);
  arguments.integer("height", read.sizes[2]);
  arguments.integer("width", read.sizes[3]);
  for (const int axis : {0, 1})
    arguments.reach(std::max(walked.sizes[2 + axis], read.sizes[2 + axis]) + 2 * attributes[2 + axis]);
  return arguments;
}

int64_t pixel_count(const Operand& images) { return images.sizes[0] * images.sizes[2] * images.sizes[3]; }
int64_t tap_count(const Operand& weight) { return weight.sizes[2] * weight.sizes[3]; }

}  // namespace

void conv2d(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes) {
  const Operand &x = inputs[0], &weight = inputs[1], &y = outputs[0];
  const bool has_bias = inputs.size() > 2;
  Product product{.title = "conv2d",
                  .items = attributes[6],
                  .rows = weight.sizes[0] / attributes[6],
                  .columns = pixel_count(y),
                  .depth = weight.sizes[1] * tap_count(weight),
                  .arguments = geometry(y, x, weight, attributes),
                  .left = with_tap("k",
                                   "value = weight[(item * rows + row) * weight_0 + channel * weight_1 + r * "
                                   "weight_2 + s * weight_3];"),
                  .right = with_tap("k", with_pixel("column", kInputUnderTap)),
                  .place = std::string(kImagePlace),
                  .addend = "(has_bias ? bias[(item * rows + row) * bias_0] : 0)",
                  .left_is_deep = "1",
                  .right_is_deep = "0"};
  product.arguments.strided("x", x);
  product.arguments.strided("weight", weight);
  product.arguments.strided("bias", has_bias ? inputs[2] : Operand{x.at, x.dtype, {1}, {0}});
  product.arguments.integer("has_bias", has_bias ? 1 : 0);
  add_product(recipe, std::move(product), y);
}

void conv2d_input_gradient(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes) {
  const Operand &y = inputs[0], &weight = inputs[1], &x = outputs[0];
  Product product{.title = "conv2d_input_gradient",
                  .items = attributes[6],
                  .rows = weight.sizes[1],
                  .columns = pixel_count(x),
                  .depth = weight.sizes[0] / attributes[6] * tap_count(weight),
                  .arguments = geometry(x, y, weight, attributes),
                  .left = with_tap("k",
                                   "value = weight[(item * group_outputs + channel) * weight_0 + row * "
                                   "weight_1 + r * weight_2 + s * weight_3];"),
                  .right = with_tap("k", with_pixel("column", kOutputOverTap)),
                  .place = std::string(kImagePlace),
                  .addend = "0",
                  .left_is_deep = "1",
                  .right_is_deep = "0"};
  product.arguments.strided("y", y);
  product.arguments.strided("weight", weight);
  add_product(recipe, std::move(product), x);
}

void conv2d_weight_gradient(Recipe& recipe, Operands inputs, Operands outputs, IntSpan attributes) {
  const Operand &y = inputs[0], &x = inputs[1], &weight = outputs[0];
  Product product{
      .title = "conv2d_weight_gradient",
      .items = attributes[6],
      .rows = weight.sizes[0] / attributes[6],
      .columns = weight.sizes[1] * tap_count(weight),
      .depth = pixel_count(y),
      .arguments = geometry(y, x, weight, attributes),
      .left = with_pixel("k", "value = y[image * y_0 + (item * rows + row) * y_1 + p * y_2 + q * y_3];"),
      .right = with_tap("column", with_pixel("k", kInputUnderTap)),
      .place = "(item * rows + row) * columns + column",
      .addend = "0",
      .left_is_deep = "1",
      .right_is_deep = "1",
      .runs_deep = true};
  product.arguments.strided("x", x);
  product.arguments.strided("y", y);
  add_product(recipe, std::move(product), weight);
}

}  // namespace rushlight::gpu
