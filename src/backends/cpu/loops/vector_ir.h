// What a loop nest becomes before it is encoded: typed instructions on whole registers, for any instruction
// set with fixed-width vectors.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/scalar_op.h"

namespace rushlight::cpu {

inline constexpr int kMaxVectorBytes = 64;
inline constexpr int kMaxStreams = 160;

/// A generated function runs a body over `rows` x `columns` points, both positive, with vectors along rows.
///
/// Each access is a *stream*. `starts` holds each stream's first address (for a Position, its first number).
/// `strides` holds each one's distance between rows, and then each one's distance between columns, in bytes.
using LoopFunction = void (*)(const uint64_t* starts, const uint64_t* strides, int64_t rows, int64_t columns);

/// What the neutral code must know about an instruction set.
struct VectorTarget {
  int lanes = 0;                   // Of 32 bits.
  int vector_registers = 0;        // Without those that the encoder keeps for itself.
  int mask_registers = 0;          // If there are none, a mask is a vector whose lanes are all ones or zeros.
  bool scales = false;             // Has `Scale`.
  bool masks_wide_access = false;  // Load and Store take a mask, for elements of 32 and 64 bits.
  bool masks_every_access = false;  // Masked access is as fast as plain access, and takes 8 and 16 bits too.
};

/// A register has half as many lanes of the 64-bit types.
enum class VectorType : uint8_t { Int32, Float32, Mask32, Int64, Float64, Mask64 };

constexpr bool is_wide(VectorType type) { return type >= VectorType::Int64; }
constexpr bool is_mask(VectorType type) { return type == VectorType::Mask32 || type == VectorType::Mask64; }
constexpr bool is_float(VectorType type) {
  return type == VectorType::Float32 || type == VectorType::Float64;
}
constexpr int lane_bytes(VectorType type) { return is_wide(type) ? 8 : 4; }

/// Operands are a, b, c.
enum class VectorOp : uint8_t {
  // Arithmetic on each lane.
  Add,
  Sub,
  Mul,          // Not Int64.
  MulLow,       // Int64: the product of the unsigned lower halves.
  Div,          // Floats.
  MulAdd,       // Floats: a * b + c, rounded once.
  MulSubtract,  // Floats: c - a * b, rounded once.
  Larger,       // b > a ? b : a. Not Int64.
  Smaller,      // b < a ? b : a. Not Int64.
  Sqrt,
  Round,  // As `scalar_op` does: Floor, Ceil, Trunc or Round.
  Scale,  // Floats: a * 2^b for a whole number b, rounded once.
  // Bits, and masks.
  And,
  Or,
  Xor,
  AndNot,  // ~a & b.
  Not,     // Masks.
  // Integers. The count is unsigned, and a large one shifts everything out.
  ShiftLeft,
  ShiftRight,
  ShiftRightSigned,  // Not Int64.
  Compare,           // As `scalar_op` does.
  Select,            // a ? b : c.
  // From `source` to `type`. Floats truncate to integers, or give the lowest int32.
  Convert,      // Between Int32 and Float32.
  Widen,        // The half of a that `immediate` numbers. Also Int32 to Float64.
  Narrow,       // The lanes of a and then of b. Also Float64 to Int32.
  RoundToHalf,  // The nearest float16, as Float32.
  // Across lanes.
  Lookup,     // With eight lanes or more: lane b % 8 of a, which repeats every eight lanes.
  PickBytes,  // With four lanes: for each byte of b, that byte of a, or zero if there is none.
  Swap,       // Exchanges neighbouring groups of `immediate` bytes.
  // `evaluate` of `scalar_op` to `dtype` on the first `immediate` lanes; one lane fills the register. If
  // there is a mask c, only the lanes that it marks are defined, so usually no call is made.
  Evaluate,
  // What the loop knows. Here and below, lane 0 lies `immediate` elements after the current column's.
  Remaining,     // Int32: the columns from the current one on.
  Address,       // The stream's number, in every lane.
  ColumnStride,  // The stream's, in every lane.
  // Reads of `dtype`. Narrow integers are extended, float16 becomes Float32, and bfloat16 is read as bits.
  LoadOne,    // One element, into every lane.
  Load,       // Adjacent elements, under the mask a if there is one.
  LoadLanes,  // The active lanes one by one, moved on by the Int64 lanes of b and then c if present.
  // Effects.
  StoreOne,    // Lane 0 of a.
  Store,       // a, under the mask b if there is one.
  StoreLanes,  // The active lanes of a in order, moved on as for LoadLanes.
  AddLanes,    // As StoreLanes, but adds. Half types come as Float32.
  Move,        // Moves the stream on by lane 0 of the Int64 a, until the row ends.
  Assign,      // Overwrites the variable `result` with a.
};

constexpr bool has_effect(VectorOp op) { return op >= VectorOp::StoreOne; }

/// Whether the instruction calls C++, which may overwrite any register.
constexpr bool calls_out(VectorOp op) { return op == VectorOp::Evaluate || op == VectorOp::AddLanes; }

/// Names a value. Each is set by one instruction, unless it is a constant or a variable.
using ValueId = int32_t;
inline constexpr ValueId kNoValue = -1;

struct VectorInstruction {
  VectorOp op = VectorOp::Add;
  VectorType type = VectorType::Int32;    // Of the result, or of what is stored.
  VectorType source = VectorType::Int32;  // Of the first operand.
  ScalarOp scalar_op = ScalarOp::Cast;
  DType dtype = DType::Float32;
  int16_t stream = 0;
  int32_t immediate = 0;
  std::array<ValueId, 3> operands = {kNoValue, kNoValue, kNoValue};
  ValueId result = kNoValue;

  bool operator==(const VectorInstruction&) const = default;
};

/// The parts of a function, in order. An empty loop is left out.
enum class Block : uint8_t {
  Entry,        // Once.
  RowStart,     // Once a row.
  Interleaved,  // While `interleave` whole vectors remain.
  Whole,        // While a whole vector remains.
  Partial,      // While any column remains; lanes past the row's end are inactive.
  RowEnd,       // Once a row.
};
inline constexpr int kBlockCount = 6;

constexpr bool is_loop(Block block) { return block >= Block::Interleaved && block <= Block::Partial; }

struct VectorValue {
  Block block = Block::Entry;  // Where it is set. A variable is set in several, and names the last.
  bool is_mask = false;
  bool is_variable = false;
  int32_t constant = -1;  // Its place among the constants, if it is one.
};

struct VectorStream {
  int32_t column_bytes = 0;  // The distance between columns, if Load or Store relies on it.
  bool changes_by_row = false;
  bool is_moved = false;
};

using VectorConstant = std::array<uint32_t, kMaxVectorBytes / 4>;

struct VectorProgram {
  VectorTarget target;
  int interleave = 1;
  std::vector<VectorValue> values;
  std::vector<VectorConstant> constants;
  std::vector<VectorStream> streams;
  std::array<std::vector<VectorInstruction>, kBlockCount> blocks;

  std::vector<VectorInstruction>& operator[](Block block) { return blocks[static_cast<int>(block)]; }
  const std::vector<VectorInstruction>& operator[](Block block) const {
    return blocks[static_cast<int>(block)];
  }
};

}  // namespace rushlight::cpu
