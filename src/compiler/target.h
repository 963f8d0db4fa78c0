// What the compiler and the executor ask of a back end.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "base/small_vector.h"
#include "compiler/loop_ir.h"

namespace rushlight {

class SizeEnv;
struct Plan;
struct Program;
struct RoutineCall;

/// A kernel made ready for one place in one plan. It may remember what it worked out for the last
/// parameters, so only one thread runs it at a time.
class Launchable {
 public:
  virtual ~Launchable() = default;
  virtual void run(std::span<void* const> buffers, IntSpan parameters) = 0;
};

/// An operand of a routine. Strides count elements, and may be zero or negative in an input.
struct Array {
  void* data = nullptr;
  DType dtype = DType::Float32;
  IntSpan sizes;
  IntSpan strides;
};

/// A tuned kernel for a named call, or for a primitive that no loop nest expresses. Outputs never overlap
/// inputs, and any size may be zero.
struct Routine {
  void (*run)(std::span<const Array> inputs, std::span<const Array> outputs, IntSpan attributes) = nullptr;
  /// Whether an output's dimensions, but for the last, may lie in any order. Otherwise it is contiguous.
  bool permutes_outputs = false;
  /// Whether an output of four dimensions may have the second innermost.
  bool writes_channels_last = false;
  /// Whether a second input of float32 may be given as the half type that it would be cast from.
  bool widens_second_input = false;
  bool widens_first_input = false;  // As well.
  bool reads_dense = false;         // Whether each input must be contiguous.
  bool goes_through_host = false;
};

class Target {
 public:
  virtual ~Target() = default;
  /// A back end that compiles whole graphs fills in the plan, in place of the passes, and gives true.
  virtual bool plan_whole(const Program& /*program*/, const SizeEnv& /*sizes*/, Plan& /*plan*/) const {
    return false;
  }
  virtual std::unique_ptr<Launchable> prepare(const Kernel& kernel) const = 0;
  /// Null if the Routine's own `run` serves.
  virtual std::unique_ptr<Launchable> prepare_routine(const RoutineCall& /*call*/) const { return nullptr; }
  /// Null if there is none for this dtype of the first input.
  virtual const Routine* find_routine(std::string_view name, DType dtype) const = 0;
};

}  // namespace rushlight
