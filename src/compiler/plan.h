#pragma once

#include <memory>
#include <variant>

#include "base/small_vector.h"
#include "compiler/loop_ir.h"
#include "symbolic/size_program.h"

namespace rushlight {

/// A call of one of the target's routines. Its parameters are each operand's offset, sizes and strides, and
/// then the attributes.
struct RoutineCall {
  struct Operand {
    DType dtype;
    int32_t rank;
  };
  std::string name;
  std::vector<Operand> operands;  // Inputs first.
  size_t input_count = 0;
  bool goes_through_host = false;
  std::string code;  // If the target wrote the routine for this plan. It then decides the parameters too.
};

/// For people.
std::string title_of(const RoutineCall& call);

/// Raises an error if its first buffer, a bool, is set. The second holds an offending element, and the
/// parameters are the sizes that the message shows. With no format, the element is instead the next size that
/// the plan learns from its data.
struct DataCheck {
  std::string origin;
  std::string format;
  ErrorKind kind;
  DType witness_dtype;
};

struct Launch {
  std::variant<Kernel, RoutineCall, DataCheck> work;
  std::vector<int32_t> buffers;
  std::vector<SizeProgram::Slot> parameters;
  /// For the copy of a final value to an input, the launch that finished the value; else -1. Such a copy is
  /// made even if a check after that launch fails.
  int32_t commits = -1;
  std::vector<int32_t> origins;  // The program's sources whose work it does, in order.
};

struct PlanNotes;

/// All that running a program takes, as plain data.
///
/// Buffers are numbered: the inputs, then one for each of the program's outputs (unused where the output
/// replaces an input), then the slots of the arena.
struct Plan {
  SizeProgram sizes;
  size_t input_count = 0;
  std::vector<int32_t> output_launches;  // For each fresh output, the launch that finishes it.
  std::vector<SizeProgram::Slot> arena_bytes;
  std::vector<Launch> launches;
  std::shared_ptr<PlanNotes> notes;  // What diagnostics keep with it, if anything.

  size_t buffer_count() const { return input_count + output_launches.size() + arena_bytes.size(); }
};

std::string to_string(const Plan& plan);
/// Throws an Internal error unless every launch has the buffers and parameters that its work needs.
void verify(const Plan& plan);

}  // namespace rushlight
