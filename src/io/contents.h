// What an exported file says, as plain data. Nothing here can be trusted until `verify` has passed it.
//
// A file names operators and their parameters, not primitives, loops or plans. So each release runs it with
// its own definitions, kernels and passes, and each operator checks its arguments as it does in eager mode.
#pragma once

#include <variant>

#include "tensor/encoding.h"
#include "tensor/record.h"

namespace rushlight::io {

// Each of these is a place in some list.
using SlotId = int64_t;    // Among a trace's formulas.
using BufferId = int64_t;  // Among a trace's blocks of memory, of which the first are the inputs.
using TensorId = int64_t;  // Among the tensors of a segment, numbered as its nodes make them.
using Numbers = std::vector<int64_t>;
inline constexpr int64_t kNothing = -1;

inline constexpr int64_t kWeightAlignment = 64;

/// A size that may differ from call to call.
struct NamedSize {
  std::string name;
  int64_t low = 0, high = 0;
};

/// `scale` times a named size, plus `offset`; or just `offset`.
struct Extent {
  int64_t size = kNothing;
  int64_t scale = 0, offset = 0;
};

/// Inputs and outputs are dense and row-major.
struct Input {
  std::string name;
  DType dtype = DType::Float32;
  std::vector<Extent> shape;
  bool is_written = false;
};

struct Output {
  std::string name;
  TensorType type{};
};

/// Some of the bytes that follow the graph.
struct Weight {
  int64_t offset = 0, bytes = 0;
  bool is_state = false;  // Calls write to it.
};

/// A tensor of the module. Each weight has at least one.
struct NamedTensor {
  enum class Role : uint8_t { Parameter, FrozenParameter, Buffer, Constant };

  std::string name;
  Role role = Role::Constant;
  int64_t weight = 0;
  DType dtype = DType::Float32;
  Numbers sizes, strides;
  int64_t offset = 0;  // In elements.
};

struct Formula {
  SizeProgram::Op op = SizeProgram::Op::Constant;
  RealOp real = RealOp::Add;
  SlotId a = 0, b = 0;
  int64_t value = 0;  // Of a Constant; of a Given, what it was when traced.
};

/// A tensor in a buffer.
struct Load {
  BufferId buffer = 0;
  DType dtype = DType::Float32;
  SlotId offset = 0;       // In bytes.
  Numbers sizes, strides;  // Slots. It has no strides if it is dense and row-major.
};

struct NamedArgument {
  enum class Kind : uint8_t { None, Tensors, Number, Literal, Sizes, Ints, Real, Text, DType };

  std::string name;
  Kind kind = Kind::None;
  DType dtype = DType::Float32;  // Of a Number, a Literal or a DType.
  Numbers values;                // Tensors, the slots of a Number or of Sizes, or else integers and bits.
  std::string text;
};

struct Call {
  std::string name;
  DType default_float = DType::Float32;
  std::vector<NamedArgument> arguments;
  std::vector<TensorType> results;  // The visible ones. One that is none has the rank kNothing.
};

struct View {
  ViewStep::Kind kind = ViewStep::Kind::Permute;
  TensorId source = 0;
  Numbers structure, sizes;  // As in a ViewStep; the sizes are slots.
  bool aliases = false;      // Whether writes show through a reshape. They show through any other view.
};

struct Write {
  TensorId destination = 0, value = 0;
};

using Node = std::variant<Load, Call, View, Write>;

/// The layout of a tensor that is no view, and the new buffer that keeps it, if one does.
struct Placement {
  TensorId tensor = 0;
  Numbers order;  // Of its dimensions in memory; empty is row-major.
  BufferId buffer = kNothing;
};

struct Step;
using Steps = std::vector<Step>;

/// What is compiled together.
struct Segment {
  std::vector<Node> nodes;
  std::vector<Placement> placements;
};

/// Evaluates these formulas, and raises the error if one fails.
struct Compute {
  SlotId first = 0, end = 0;
  ErrorKind error = ErrorKind::Runtime;
  std::string message;
};

/// Makes a buffer of a weight, or of a copy of it.
struct Fetch {
  BufferId buffer = 0;
  int64_t weight = 0;
  bool copies = false;
};

/// Puts an element in a slot.
struct Read {
  BufferId buffer = 0;
  DType dtype = DType::Float32;
  SlotId position = 0, result = 0;
};

/// Puts 64 random bits in a slot.
struct Draw {
  SlotId result = 0;
};

struct Move {
  BufferId from = 0, to = 0;
};

struct Assign {
  SlotId from = 0, to = 0;
};

struct Release {
  BufferId buffer = 0;
};

struct Branch {
  SlotId predicate = 0;
  Steps when_true, when_false;
};

struct Loop {
  Steps test;
  SlotId predicate = 0;
  Steps body;
};

struct Step {
  std::variant<Segment, Compute, Fetch, Read, Draw, Move, Assign, Release, Branch, Loop> work;
};

struct Guard {
  SlotId slot = 0;
  std::string text;
};

struct Result {
  BufferId buffer = 0;
  Numbers sizes;  // Slots.
};

/// One path through the module's Python. Its first formulas are the named sizes.
struct Trace {
  std::vector<Formula> formulas;
  SlotId guard_end = 0;  // The formulas before this decide whether it fits a call.
  std::vector<Guard> guards;
  int64_t buffer_count = 0;
  Steps steps;
  std::vector<Result> results;
};

/// Bytes that the loader only keeps.
struct Attachment {
  std::string name;
  std::vector<char> bytes;
};

struct Contents {
  std::vector<NamedSize> sizes;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<Weight> weights;
  std::vector<NamedTensor> tensors;
  std::vector<Trace> traces;  // The first that fits a call serves it.
  std::vector<Attachment> attachments;
};

/// The file is not one that this release can run.
struct BadFile : Error {
  using Error::Error;
};

/// The inputs are not ones that the program accepts.
struct BadInput : Error {
  using Error::Error;
};

template <class... Args>
[[noreturn]] void fail_damaged(fmt::format_string<const Args&...> format, const Args&... args) {
  throw BadFile(ErrorKind::Runtime,
                "the exported program is damaged: " + fmt::vformat(format, fmt::make_format_args(args...)));
}

template <class... Args>
[[noreturn]] void fail_input(fmt::format_string<const Args&...> format, const Args&... args) {
  throw BadInput(ErrorKind::Value,
                 "exported program: " + fmt::vformat(format, fmt::make_format_args(args...)));
}

/// For a name that this release does not know.
[[noreturn]] inline void fail_unknown(std::string_view what, std::string_view name) {
  throw BadFile(ErrorKind::NotImplemented,
                fmt::format("the exported program uses the {} '{}', which this release of Rushlight lacks; "
                            "if a newer one wrote it, upgrade",
                            what, name));
}

/// Calls `visit` with each step, those of inner blocks too.
template <class AnySteps, class Visit>
void for_each_step(AnySteps& steps, const Visit& visit) {
  for (auto& step : steps) {
    visit(step);
    if (auto* branch = std::get_if<Branch>(&step.work)) {
      for_each_step(branch->when_true, visit);
      for_each_step(branch->when_false, visit);
    } else if (auto* loop = std::get_if<Loop>(&step.work)) {
      for_each_step(loop->test, visit);
      for_each_step(loop->body, visit);
    }
  }
}

inline Ints values_at(const Numbers& places, IntSpan slots) {
  Ints values;
  for (const SlotId slot : places) values.push_back(slots[slot]);
  return values;
}

/// From the first element to the end of the last; nothing if a number is negative or that overflows.
/// No strides means dense.
std::optional<int64_t> bytes_spanned(IntSpan sizes, IntSpan strides, DType dtype);

/// As in "2*length + 1".
std::string text_of(const Extent& extent, const Contents& contents);
/// As in "from 1 to 512".
std::string range_of(const NamedSize& size);
/// A listing, for people.
std::string listing_of(const Contents& contents);

}  // namespace rushlight::io
