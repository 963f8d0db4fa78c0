#pragma once

#include <concepts>
#include <span>

#include "base/scalar_op.h"
#include "symbolic/size.h"

namespace rushlight {

/// The most dimensions that a tensor may have. Values inside an operator may have twice as many.
inline constexpr int kMaxRank = 16;

/// Dimension numbers.
using Dims = Ints;

enum class Primitive : uint8_t {
  // Sources.
  Input,
  Constant,
  SizeValue,
  Iota,
  Hole,
  // Element by element.
  Pointwise,
  Alias,
  StopGradient,
  Check,
  // Views.
  Permute,
  Broadcast,
  Slice,
  Window,
  Reshape,
  Strided,
  // Along dimensions.
  Reduce,
  Scan,
  ArgSort,
  // Moving elements.
  Concat,
  Overwrite,
  Gather,
  Scatter,
  // Named calls.
  Call,
  Result,
};

struct Node;

/// A tensor in the graph being traced, or none. It has a dtype and a symbolic shape, and no memory.
class Value {
 public:
  Value() = default;
  explicit Value(const Node* node) : node_(node) {}
  /// Literals are numbers: as in Python, they give way to a tensor's dtype.
  Value(double number);
  Value(int64_t number);
  Value(int number) : Value(int64_t{number}) {}
  template <std::same_as<bool> Bool>
  Value(Bool) = delete;

  explicit operator bool() const { return node_ != nullptr; }
  const Node* node() const { return node_; }
  const Node* operator->() const { return node_; }

  DType dtype() const;
  int64_t rank() const;
  Shape shape() const;
  /// A negative `dim` counts from the end; one out of range is an IndexError.
  Size size(int64_t dim) const;
  Size numel() const;
  /// Whether it is a Python number, not a tensor: a 0-d bool, int64 or float64.
  bool is_number() const;

 private:
  const Node* node_ = nullptr;
};

using Values = SmallVector<Value, 4>;

/// Immutable and interned. Inputs always have lower ids than their users.
struct Node {
  Primitive primitive = Primitive::Constant;
  ScalarOp op = ScalarOp::Cast;  // Of a Pointwise, Reduce or Scan.
  DType dtype = DType::Float32;
  bool is_number = false;
  uint32_t id = 0;
  ShapeSpan shape;
  std::span<const Value> inputs;
  ShapeSpan attributes;          // Each primitive's builder says what they are.
  const void* detail = nullptr;  // A Call's Function, or a Check's message.

  int64_t attribute(size_t index) const { return attributes[index].hint(); }
};
static_assert(sizeof(Node) <= 64);  // Tracing makes thousands; keep each to a cache line.

inline DType Value::dtype() const { return node_->dtype; }
inline int64_t Value::rank() const { return static_cast<int64_t>(node_->shape.size()); }
inline Shape Value::shape() const { return node_->shape; }
inline Size Value::numel() const { return product(node_->shape); }
inline bool Value::is_number() const { return node_->is_number; }

/// `dim` in [0, rank), counting from the end if negative. A 0-d tensor accepts 0 and -1, as in PyTorch.
int64_t wrap_dim(int64_t dim, int64_t rank);

}  // namespace rushlight
