// The closed set that operators are composed from. These builders neither broadcast nor promote (graph/math.h
// does), take dimensions in [0, rank), and trust their callers: an operator checks what users pass.
#pragma once

#include <string_view>

#include "graph/value.h"

namespace rushlight {

// Sources.

/// A 0-d tensor.
Value constant(Bits bits, DType dtype);
/// A size, as an int64 number.
Value number(Size size);
/// The int64 values 0 to count - 1.
Value iota(Size count);

// Element by element.

Value pointwise(ScalarOp op, Value a, Value b = {}, Value c = {});
/// The result is a tensor even if `x` is a number.
Value cast(Value x, DType dtype);
Value bitcast(Value x, DType dtype);
Value stop_gradient(Value x);
/// `x`, once the bool `ok` (of the same shape) is seen to hold everywhere; the check runs even if nothing
/// uses the result. `message` must be a string literal: its {0} is an offending element, and {1}... are
/// `sizes`.
Value checked(Value x, Value ok, ErrorKind kind, const char* message, const Shape& sizes = {});

// Views. They cost nothing at run time.

Value permute(Value x, const Dims& order);
/// Adds leading dimensions and stretches those of size 1. A size that does not fit is the user's error.
Value broadcast_to(Value x, const Shape& shape);
/// Elements start, start + step, ... of `dim`. The step may be negative.
Value slice(Value x, int64_t dim, Size start, Size length, Size step = 1);
/// Sliding windows: `dim` becomes the `count` windows, `step` apart, and a new last dimension holds the
/// `size` elements of each, `dilation` apart.
Value window(Value x, int64_t dim, Size count, Size size, Size step, Size dilation = 1);
/// Guards that the smallest matching groups of dimensions have equal products.
Value reshape(Value x, const Shape& shape);
/// Replaces dimensions [first, last) by `sizes`, whose product the caller knows to be the same. Unlike
/// `reshape` it guesses nothing, so prefer it.
Value regroup(Value x, int64_t first, int64_t last, const Shape& sizes);
/// Element (i, j, ...) is element offset + i * strides[0] + j * strides[1] + ... of the 1-d `x`.
Value strided(Value x, const Shape& shape, const Shape& strides, Size offset);

// Along dimensions.

/// By Add, Mul, Max or Min; the dimensions stay, with size 1. Half types accumulate in float32. Bool takes
/// only Max and Min. Over no elements it gives the identity. Ties share the gradient.
Value reduce(ScalarOp op, Value x, const Dims& dims);
/// The running Add, Mul, Max or Min. Only Add has a derivative.
Value scan(ScalarOp op, Value x, int64_t dim);
/// The int64 positions of the first `count` elements in stable sorted order. NaN is the greatest.
Value argsort(Value x, int64_t dim, bool descending, Size count);

// Moving elements.

Value concat(const Values& parts, int64_t dim);

/// Stands for `base` in the views that name a region of it, as in
/// `overwrite(x, slice(hole(x), 0, 1, 2), y)` for `x[1:3] = y`.
Value hole(Value base);
/// `base` with `value` in `region`, which must not name an element twice. If the region reshapes, `order` is
/// an order of base's dimensions in memory, outermost first, in which it needs no copy; empty is contiguous.
Value overwrite(Value base, Value region, Value value, const Dims& order = {});
/// `base` with `value` added over `region`, which may name an element many times.
Value add_into(Value base, Value region, Value value);

/// In a `map`, says that a dimension is addressed by the index tensor of this number.
constexpr int64_t by_index(int64_t which) { return -1 - which; }

/// A tensor of the int64 `indices`' common shape. `map[d]` says where the coordinate in x's dimension d comes
/// from: a dimension of the result, or `by_index(k)`. Indices must be in range already (see `checked`).
Value gather(Value x, const Values& indices, const Dims& map);
/// The reverse: `base` with `values`, of the indices' shape, stored or added where `gather` would read.
Value scatter(Value base, const Values& indices, const Dims& map, Value values, bool accumulate);

// Named calls.

/// What a derivative rule is given.
struct Backward {
  const Values& inputs;
  const Values& outputs;
  const Values& gradients;  // For each output that is not auxiliary; zeros where none arrived.
  const Ints& attributes;
  uint64_t needed;  // A bit for each input.

  bool needs(size_t input) const { return input < inputs.size() && ((needed >> input) & 1) != 0; }
};

/// A composition that keeps its name, so that a back end's routine of that name can stand in for it, and a
/// better derivative can replace the derived one. Define each as a constant with static storage.
struct Function {
  std::string_view name;
  /// The definition, and the oracle for both shortcuts. Inputs may be none.
  Values (*define)(const Values& inputs, const Ints& attributes);
  /// A gradient, or none, for each input; it is summed and cast to the input's shape and dtype. The tape
  /// saves just the inputs and outputs that these use. Null to derive it from the definition.
  Values (*derivative)(const Backward& backward) = nullptr;
  /// How many last outputs are small by-products, such as row statistics. `derivative` may use them, but
  /// gradients that reach them go through the definition.
  size_t auxiliary_outputs = 0;
};

/// A routine is passed the inputs that are not none.
Values call(const Function& function, const Values& inputs, const Ints& attributes = {});

}  // namespace rushlight
