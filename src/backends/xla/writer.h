// Writes one StableHLO function as text. Each method takes the static operation if its sizes are constants,
// and the dynamic one if not.
#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/value.h"

namespace rushlight::xla {

/// A value in the text, or none.
struct Ssa {
  explicit operator bool() const { return id >= 0; }
  int64_t rank() const { return std::ssize(shape); }

  int32_t id = -1;
  DType dtype = DType::Float32;
  Shape shape;
};
using Ssas = std::vector<Ssa>;

bool is_static(ShapeSpan shape);
/// Whether it has no elements in any call.
bool is_empty(ShapeSpan shape);
/// Guards each to its hint.
void fix_all(ShapeSpan sizes);
Shape replaced(Shape shape, int64_t dim, Size size);
/// The sizes of these dimensions.
Shape permuted(ShapeSpan shape, const Dims& dims);
/// The attribute of a parameter whose buffer is given up, to hold the result of this number.
std::string reuse_for(size_t result);
/// As in `tensor<?x4xf32>`.
std::string type_text(DType dtype, ShapeSpan shape);
/// As in `array<i64: 0, 2>`.
std::string array_text(IntSpan values);
/// As in `[0, 2]`.
std::string list_text(IntSpan values);

class Writer {
 public:
  using Body = std::function<Ssas(const Ssas&)>;
  struct Region {
    Ssas arguments;  // Only their types count.
    Body body;
    bool sees_outside = false;
  };

  /// Gives the int64 scalar for a size that is no constant. It may be called again for the same size.
  std::function<Ssa(Size)> size_value;

  /// Gives a float32 -0 that XLA cannot see. Adding it changes no number, and keeps XLA from merging the
  /// operations on either side. It may be empty.
  std::function<Ssa()> hidden_zero;

  /// A name for a parameter, which `add_parameter` must be given before the end.
  Ssa new_value(DType dtype, const Shape& shape) { return {next_id_++, dtype, shape}; }
  void add_parameter(const Ssa& parameter, std::string_view attributes = {});
  Ssa parameter(DType dtype, const Shape& shape, std::string_view attributes = {});
  /// Whether what is written now can be used by all that follows.
  bool is_outermost() const { return scopes_.size() == 1; }
  /// The module whose `main` is this function.
  std::string finish(const Ssas& results) const;

  /// `name` is in the StableHLO dialect unless it has a dot.
  Ssa op(std::string_view name, const Ssas& operands, DType dtype, const Shape& shape,
         const std::string& attributes = {});
  Ssas op_with_regions(std::string_view name, const Ssas& operands, Ssas results,
                       const std::string& attributes, const std::vector<Region>& regions);

  Ssa constant(Bits bits, DType dtype);
  Ssa integer(Size size);
  /// A vector of int64.
  Ssa integers(ShapeSpan sizes);
  Ssa full(const Shape& shape, Bits bits, DType dtype) { return broadcast(constant(bits, dtype), shape, {}); }
  /// `value` in the type of `x`.
  Ssa like(const Ssa& x, double value) { return full(x.shape, encode(value, x.dtype), x.dtype); }
  /// The int64 coordinates along `dim`.
  Ssa iota(const Shape& shape, int64_t dim);

  Ssa apply(std::string_view name, const Ssas& operands) {
    return op(name, operands, operands.back().dtype, operands.back().shape);
  }
  /// `direction` is as in EQ, NE, LT or LE.
  Ssa compare(std::string_view direction, const Ssa& a, const Ssa& b);
  /// The flag may be 0-d.
  Ssa select(const Ssa& flag, const Ssa& a, const Ssa& b) { return apply("select", {flag, a, b}); }
  Ssa convert(const Ssa& x, DType dtype);
  /// `x`, with a type that says more or less about its sizes.
  Ssa retyped(const Ssa& x, const Shape& shape);

  /// Dimension d of `x` becomes dimension `dims[d]`.
  Ssa broadcast(const Ssa& x, const Shape& shape, const Dims& dims);
  Ssa reshape(const Ssa& x, const Shape& shape);
  Ssa flatten(const Ssa& x) { return reshape(x, {resolve(product(x.shape))}); }
  Ssa transpose(const Ssa& x, const Dims& order);
  Ssa reverse(const Ssa& x, const Dims& dims);
  Ssa concatenate(const Ssas& parts, int64_t dim, const Shape& shape);
  /// The starts may be known only at run time.
  Ssa slice(const Ssa& x, const Shape& starts, const Shape& shape);
  Ssa slice_from(const Ssa& x, const Ssas& starts, const Shape& shape);
  /// The first `count` of every `step`th element of `dim`.
  Ssa thin(const Ssa& x, int64_t dim, Size count, int64_t step);
  /// Puts `step` - 1 times `fill` between the elements of `dim`.
  Ssa spread(const Ssa& x, int64_t dim, int64_t step, const Ssa& fill);
  Ssa update(const Ssa& x, const Ssa& part, const Shape& starts);
  Ssa update_from(const Ssa& x, const Ssa& part, const Ssas& starts);

  /// Applies `body` to `state` for as long as `test`, which gives one flag, holds.
  Ssas loop(const Ssas& state, const Body& test, const Body& body);

 private:
  struct Scope {
    std::unordered_map<std::string, int32_t> known;  // Each operation that has been written.
    bool sees_outside = false;
  };

  void write_region(const Region& region);

  std::string parameters_, text_;
  std::vector<Scope> scopes_{1};
  int32_t next_id_ = 0;
};

/// Our scalar operation, with our meaning where StableHLO's differs. `dtype` is the result's.
Ssa compute(Writer& writer, ScalarOp op, DType dtype, const Ssas& operands);
inline Ssa compute(Writer& writer, ScalarOp op, const Ssa& a, const Ssa& b) {
  return compute(writer, op, is_comparison(op) ? DType::Bool : a.dtype, {a, b});
}
/// The region of a reduction or scatter by `op`.
Writer::Region combiner(Writer& writer, ScalarOp op, DType dtype);
/// The dimensions are dropped.
Ssa reduced(Writer& writer, ScalarOp op, const Ssa& x, const Dims& dims);

}  // namespace rushlight::xla
