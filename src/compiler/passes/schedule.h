// The form between a graph and a plan: a list of tasks that read and write buffers. Views are gone, folded
// into the affine accesses at the leaves of expressions.
#pragma once

#include <array>
#include <optional>

#include "compiler/loop_ir.h"
#include "compiler/program.h"

namespace rushlight {

inline constexpr int32_t kNoBuffer = -1;

/// Element offset + i0 * strides[0] + ... of a buffer. The stride of a dimension of constant size 1 is 0.
struct Access {
  int32_t buffer = kNoBuffer;
  Size offset;
  Shape strides;
};

/// An interned expression for one element of a value, in terms of that element's coordinates.
struct Term {
  LoopStep::Kind kind = LoopStep::Kind::Constant;
  ScalarOp op = ScalarOp::Cast;
  DType dtype = DType::Float32;
  Bits bits = 0;
  std::array<const Term*, 3> operands = {};
  int32_t buffer = kNoBuffer;
  Size offset;
  ShapeSpan strides;

  // Totals over the expression, counted as a tree.
  int32_t steps = 0;
  int32_t accesses = 0;
  int32_t cost = 0;  // Of the arithmetic that differs from element to element.
  bool varies = false;

  bool has_access() const { return kind == LoopStep::Kind::Load || kind == LoopStep::Kind::Position; }
  /// Whether it only names memory.
  bool is_plain_load() const { return kind == LoopStep::Kind::Load && !operands[0]; }
  bool is_at(const Access& place) const {
    return buffer == place.buffer && identical(offset, place.offset) && identical(strides, place.strides);
  }
  Access access() const { return {buffer, offset, strides}; }
};

using Terms = SmallVector<const Term*, 8>;

class TermPool {
 public:
  const Term* constant(Bits bits, DType dtype);
  const Term* position(const Access& access, DType dtype = DType::Int64);
  const Term* load(const Access& access, DType dtype, const Term* displacement = nullptr);
  const Term* compute(ScalarOp op, DType dtype, const Term* a, const Term* b = nullptr,
                      const Term* c = nullptr);

 private:
  const Term* intern(Term term);

  Arena arena_;
  InternTable<const Term> table_;
};

/// Adds the distinct terms of an expression to `terms`, operands first.
void collect_terms(const Term* term, Terms& terms);

/// One version of one array. It is written by one task, or in disjoint parts by several, and then only read.
struct Buffer {
  DType dtype = DType::Float32;
  Shape shape;
  Shape strides;
  Dims order;                       // Outermost first, if it is dense; else empty.
  Size element_count;               // What its layout spans.
  int32_t input = kNoBuffer;        // The program's input that it is.
  int32_t output = kNoBuffer;       // The program's fresh output that it is.
  int32_t destination = kNoBuffer;  // The input whose final value it is.
  int32_t inherits = kNoBuffer;     // The buffer, of the same layout, whose contents it starts with.
  int32_t memory = kNoBuffer;       // The first buffer to use the same memory; see place_writes.
  int32_t node = -1;                // The id of the value that it holds, for diagnostics.
};

struct Write {
  LoopStep::Kind kind = LoopStep::Kind::Store;
  Access access;
  const Term* value = nullptr;
  const Term* displacement = nullptr;
  ScalarOp op = ScalarOp::Add;  // Of a Reduce,
  uint32_t axes = 0;            // over these axes.
  bool is_whole = false;        // A Store of every element of its buffer, each at its own point.
  bool is_dropped = false;      // Only its own nest reads it, so it stays in a register.
};

struct Operand {
  Access access;
  Shape shape;
};

struct Task {
  enum class Kind : uint8_t { Nest, Routine, Check };
  Kind kind = Kind::Nest;

  // A nest. Its terms may load what an earlier one of its whole writes stores; `loads` leaves those out.
  Shape domain;
  std::vector<Write> writes;
  Terms loads;
  uint32_t serial_axes = 0;
  bool is_commit = false;  // It copies a final value to the input that it replaces.

  // A routine, or a check, whose inputs say whether it failed and on what.
  std::string_view routine;
  bool goes_through_host = false;
  std::vector<Operand> inputs, outputs;
  Shape attributes;
  const CheckMessage* message = nullptr;

  template <class Visit>
  void for_each_read(const Visit& visit) const {
    for (const Term* load : loads) visit(load->buffer);
    for (const Operand& input : inputs) visit(input.access.buffer);
  }
  template <class Visit>
  void for_each_written(const Visit& visit) const {
    for (const Write& write : writes) {
      if (!write.is_dropped) visit(write.access.buffer);
    }
    for (const Operand& output : outputs) visit(output.access.buffer);
  }
};

struct Schedule {
  std::unique_ptr<TermPool> terms = std::make_unique<TermPool>();
  std::vector<Buffer> buffers;  // The program's inputs come first.
  std::vector<Task> tasks;

  /// Each element of a buffer at its own coordinates.
  Access whole(int32_t buffer) const;
};

/// Sets the strides of dimensions of constant size 1 to 0, so that equal accesses are identical.
Access normalized(Access access, ShapeSpan shape);
Task make_nest(const Shape& domain, std::vector<Write> writes, uint32_t serial_axes = 0);
/// A nest that copies one buffer to another of the same shape.
Task make_copy(Schedule& schedule, int32_t from, int32_t to);

std::string to_string(const Schedule& schedule);
/// Throws an Internal error unless every read follows the writes that it needs.
void verify(const Schedule& schedule);

}  // namespace rushlight
