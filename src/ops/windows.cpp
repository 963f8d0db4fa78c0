#include "ops/windows.h"

namespace rushlight {
namespace {

/// The widths of a border around the last dimensions.
struct Border {
  Shape before, after;

  bool is_empty() const {
    const auto zero = [](Size width) { return width.is_constant(0); };
    return std::all_of(before.begin(), before.end(), zero) && std::all_of(after.begin(), after.end(), zero);
  }

  Shape around(Shape shape) const {
    const size_t first = shape.size() - before.size();
    for (size_t axis = 0; axis < before.size(); ++axis) {
      shape[first + axis] = before[axis] + shape[first + axis] + after[axis];
    }
    return shape;
  }

  /// The part of `bordered` that has the original `shape`.
  Value inside(Value bordered, const Shape& shape) const {
    const int64_t first = bordered.rank() - std::ssize(before);
    for (int64_t dim = first; dim < bordered.rank(); ++dim) {
      bordered = slice(bordered, dim, before[dim - first], shape[dim]);
    }
    return bordered;
  }
};

Border border_for(const Slides& slides) {
  Border border;
  for (const Slide& slide : slides) {
    border.before.push_back(slide.padding);
    border.after.push_back(slide.padding + (slide.ceil_mode ? slide.stride - 1 : 0));
  }
  return border;
}

Value slide_over(Value bordered, const Shape& shape, const Slides& slides) {
  int64_t dim = std::ssize(shape) - std::ssize(slides);
  for (const Slide& slide : slides) {
    bordered = window(bordered, dim, slide.count(shape[dim]), slide.size, slide.stride, slide.dilation);
    ++dim;
  }
  return bordered;
}

}  // namespace

Size Slide::count(Size length) const {
  const Size room = length + Size(padding) * 2 - span();
  if (!ceil_mode) return floor_div(room, stride) + 1;
  return min(floor_div(room + stride - 1, stride), floor_div(length + padding - 1, stride)) + 1;
}

Ints per_dimension(const Ints& values, int64_t count, const char* name, int64_t least) {
  if (values.size() != 1 && std::ssize(values) != count) {
    fail("{} must be one integer or {} of them, but is {}", name, count, values);
  }
  // The limit keeps sums and products of geometry far from overflow.
  constexpr int64_t kGreatest = std::numeric_limits<int32_t>::max();
  for (const int64_t value : values) {
    if (value < least) fail("{} must be at least {}, but is {}", name, least, values);
    if (value > kGreatest) fail("{} must be at most {}, but is {}", name, kGreatest, values);
  }
  return values.size() == 1 ? Ints(count, values[0]) : values;
}

Slides slides_of(const Shape& sizes, const Ints& stride, const Ints& padding, const Ints& dilation) {
  const int64_t count = std::ssize(sizes);
  const Ints strides = per_dimension(stride, count, "stride", 1);
  const Ints paddings = per_dimension(padding, count, "padding", 0);
  const Ints dilations = per_dimension(dilation, count, "dilation", 1);
  Slides slides;
  for (int64_t axis = 0; axis < count; ++axis) {
    slides.push_back({sizes[axis], strides[axis], paddings[axis], dilations[axis]});
  }
  return slides;
}

Value batched_like(Value input, Value result, int64_t count) {
  return cast(input.rank() == count + 1 ? squeeze(result, {0}) : result, input.dtype());
}

void require_spatial(Value input, int64_t count) {
  if (input.rank() == count + 1 || input.rank() == count + 2) return;
  fail("input must be {}-d, or {}-d without a batch dimension, but has shape {}", count + 2, count + 1,
       input.shape());
}

void require_windows_fit(Value input, const Slides& slides) {
  int64_t dim = input.rank() - std::ssize(slides);
  for (const Slide& slide : slides) {
    if (input.size(dim) < 1 || slide.count(input.size(dim)) < 1) {
      fail("dimension {} of input {}, padded by {} on each side, is too small for a kernel that spans {}",
           dim, input.shape(), slide.padding, slide.span());
    }
    ++dim;
  }
}

Value with_border(Value x, const Shape& before, const Shape& after, Value fill) {
  const Border border{before, after};
  if (border.is_empty()) return x;
  const Value base = full(border.around(x.shape()), fill, x.dtype());
  return overwrite(base, border.inside(hole(base), x.shape()), x);
}

Value windows_of(Value x, const Slides& slides, Value fill) {
  const Border border = border_for(slides);
  return slide_over(with_border(x, border.before, border.after, fill), x.shape(), slides);
}

Value fold_windows(Value windows, const Shape& shape, const Slides& slides) {
  const Border border = border_for(slides);
  const Value base = full(border.around(shape), 0, windows.dtype());
  const Value region = slide_over(hole(base), shape, slides);
  const bool disjoint = std::all_of(slides.begin(), slides.end(),
                                    [](const Slide& slide) { return proves(slide.span() <= slide.stride); });
  const Value folded = disjoint ? overwrite(base, region, windows) : add_into(base, region, windows);
  return border.is_empty() ? folded : border.inside(folded, shape);
}

}  // namespace rushlight
