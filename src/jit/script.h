// What one trace of a function comes to: guards, formulas, and the records that it ran. Replaying it needs
// no Python, and the plans for its records are the ones that `compile` would use.
#pragma once

#include <variant>

#include "autograd/autocast.h"
#include "tensor/record.h"

namespace rushlight::jit {

using Slot = SizeProgram::Slot;
using SlotList = SmallVector<Slot, 6>;

/// Names a storage of the call.
using Cell = int32_t;
inline constexpr Cell kNoCell = -1;

/// A tensor of the call, or none.
struct TensorForm {
  Cell cell = kNoCell;
  DType dtype = DType::Float32;
  SlotList sizes, strides;
  Slot offset = 0;
};

/// The numbers and storages of one call.
struct Frame {
  Ints values_of(const SlotList& list) const;
  Tensor tensor(const TensorForm& form) const;

  SmallVector<int64_t, 64> slots;
  SmallVector<Ref<Storage>, 8> cells;
};

struct Step;
using Block = std::vector<Step>;

/// Runs a closed record, with these of its integers and numbers taken from slots.
struct RunStep {
  struct Place {
    uint32_t index;
    Slot slot;
  };
  struct Memory {
    Cell cell;
    Slot bytes;  // An external's offset, or a fresh output's size.
    bool is_fresh = false;
  };

  Record record;
  std::vector<Place> integers, numbers;
  std::vector<Memory> externals, outputs;
};

/// Reads an element into a slot.
struct ReadStep {
  Cell cell;
  DType dtype;
  Slot position, result;
};

/// Raises this error if the step's formulas fail.
struct AssertStep {
  Error error;
};

/// What the host put in a tensor while it was traced.
struct Constant {
  Ref<Storage> contents;
  bool is_copied = false;  // It is written to, or outlives the call.
};

struct ConstantStep {
  Cell cell;
  std::shared_ptr<Constant> constant;
};

/// Work outside any plan, such as drawing random numbers.
struct HostStep {
  std::function<void(Frame&)> run;
  // If all it does is copy a dense tensor to another device:
  TensorForm source;
  Cell copy = kNoCell;
  std::optional<Slot> key;  // If all it does is put 64 random bits here.
};

/// Hands the results of a block to what follows it.
struct MoveStep {
  struct Move {
    Cell from, to;
    Slot zero_bytes = 0;       // If it comes from no cell,
    Device* device = nullptr;  // and where those are.
  };
  std::vector<Move> cells;
  std::vector<std::pair<Slot, Slot>> slots;  // From, to.
};

struct BranchStep {
  Slot predicate;
  Block when_true, when_false;
};

struct WhileStep {
  Block test;
  Slot predicate;
  Block body;
};

struct Step {
  Slot first_formula, last_formula;  // These slots are computed before the work.
  std::variant<std::monostate, RunStep, ReadStep, AssertStep, ConstantStep, HostStep, MoveStep, BranchStep,
               WhileStep>
      work;
  std::vector<Cell> released;  // Nothing uses them afterwards.
};

/// A tensor from before the call, and what the trace assumed of it.
struct Input {
  enum class Source : uint8_t { Argument, Captured, Gradient };
  enum class Grad : uint8_t { Unread, Absent, Present };
  static constexpr int64_t kAnySize = -1;

  Source source = Source::Argument;
  size_t index = 0;  // Among the tensor arguments; for a Gradient, its owner among the inputs.
  Tensor captured;
  std::string name;

  DType dtype = DType::Float32;
  Device* device = nullptr;
  Ints sizes;
  Ints order;  // Of its dimensions in memory; empty is row-major.
  bool is_dense = true, may_overlap = false, is_stretched = false;
  bool requires_grad = false, is_leaf = true;
  Grad grad = Grad::Unread;

  /// From here lie the sizes that may be any, the offset, the storage's bytes and, unless dense, the strides.
  Slot first_slot = 0;
  Cell cell = kNoCell;
  bool shares_cell = false;  // With an earlier input.
  bool is_changed = false;   // So it must share memory with no other input than it did.
};

/// What the call leaves in an attribute of an input.
struct Assignment {
  enum class Target : uint8_t { Grad, Data, RequiresGrad };
  Target target;
  size_t input;
  TensorForm value;
  bool flag = false;
};

struct Result {
  TensorForm form;
  std::optional<size_t> input;  // If it is that very tensor.
  bool is_differentiable = false;
};

/// The backward passes from the results to the inputs, for a caller who asks for one.
struct Derivative {
  struct Pass {
    Block steps;
    std::vector<TensorForm> gradients;  // For each of the inputs.
    std::vector<Cell> saved;
    std::optional<Error> failure;  // Why there is none.
  };
  /// Results beyond this many have no passes of their own, whose tracing would take quadratic time.
  static constexpr size_t kMostApart = 32;

  std::vector<TensorForm> seeds;  // For each differentiable result.
  std::vector<size_t> inputs;
  Pass together;
  /// From each result alone. Zeros in place of a missing gradient would turn an infinity into NaN.
  std::vector<Pass> apart;
};

struct Guard {
  Slot slot;
  std::string text, place;
};

struct Script {
  bool grad_enabled = true;
  DType default_float = DType::Float32;
  AutocastState autocast;
  std::vector<Input> inputs;
  SlotList numbers;  // Where the number arguments go.
  SizeProgram formulas;
  std::vector<std::pair<Slot, int64_t>> given_values;  // What the slots with no formula held when traced.
  Slot first_guard = 0;  // The slots from here on are computed first, and decide whether the script fits.
  std::vector<Guard> guards;
  size_t cell_count = 0;
  bool changes_inputs = false;

  Block steps;
  std::vector<Assignment> assignments;
  std::vector<Result> results;
  std::optional<Derivative> derivative;
};

}  // namespace rushlight::jit
