#include "compiler/loop_ir.h"

#include <algorithm>

#include "base/error.h"

namespace rushlight {
namespace {

using Kind = LoopStep::Kind;
constexpr int32_t kNone = LoopStep::kNone;

bool has_access(const LoopStep& step) { return step.kind != Kind::Constant && step.kind != Kind::Compute; }

bool fits_rank(uint64_t axes, int rank) { return axes >> rank == 0; }

/// What is wrong with a Compute step whose operands exist, or null.
const char* compute_fault(const LoopNest& nest, const LoopStep& step) {
  const int count = arity(step.op);
  const DType operand = nest.body[step.operands[count - 1]].dtype, first = nest.body[step.operands[0]].dtype;
  if (!accepts(step.op, operand)) return "the operation does not take this dtype";
  if (count > 1 && nest.body[step.operands[count - 2]].dtype != operand) return "operand dtypes differ";
  if (step.op == ScalarOp::Select && first != DType::Bool) return "a condition must be bool";
  if (step.op == ScalarOp::Cast) return nullptr;
  if (step.op == ScalarOp::Bitcast) {
    const bool valid = item_size(step.dtype) == item_size(operand) && step.dtype != operand;
    return valid ? nullptr : "a bitcast must be between an integer and a float of one size";
  }
  return step.dtype == (is_comparison(step.op) ? DType::Bool : operand) ? nullptr : "wrong result dtype";
}

const char* reduce_fault(const LoopNest& nest, const LoopStep& step) {
  using enum ScalarOp;
  if (step.op != Add && step.op != Mul && step.op != Max && step.op != Min) return "not a reducing operation";
  if (!accepts(step.op, step.dtype) || compute_type(step.dtype) != step.dtype)
    return "cannot reduce this dtype";
  return fits_rank(step.bits, nest.rank) ? nullptr : "a reduced axis is out of range";
}

/// What is wrong with a step, or null.
const char* step_fault(const LoopNest& nest, int32_t index) {
  const LoopStep& step = nest.body[index];
  const bool indexable = step.kind == Kind::Load || step.kind == Kind::Store || step.kind == Kind::AddTo;
  const int required = step.kind == Kind::Compute ? arity(step.op) : step.writes() ? 1 : 0;
  for (int slot = 0; slot < 3; ++slot) {
    const int32_t operand = step.operands[slot];
    if (operand == kNone && slot >= required) continue;
    if (slot >= required + indexable) return "too many operands";
    if (operand < 0 || operand >= index || nest.body[operand].writes())
      return "an operand is no earlier value";
    if (slot == required && nest.body[operand].dtype != DType::Int64) return "an index must be int64";
  }
  if (has_access(step) ? step.access < 0 || step.access >= nest.access_count : step.access != kNone) {
    return "the access is out of range";
  }
  if (step.writes() && nest.body[step.operands[0]].dtype != step.dtype) return "it writes another dtype";
  if (step.kind == Kind::Position && step.dtype != DType::Int64 && step.dtype != DType::Int32) {
    return "a position must be int64 or int32";
  }
  if (step.kind == Kind::Compute) return compute_fault(nest, step);
  return step.kind == Kind::Reduce ? reduce_fault(nest, step) : nullptr;
}

/// What is wrong with a stage, or nothing.
std::string stage_fault(const Kernel& kernel, const Stage& stage) {
  const LoopNest& nest = stage.nest;
  if (nest.rank < 0 || nest.rank > kMaxLoopRank) return "the rank is out of range";
  if (nest.access_count < 0 || nest.access_count > kMaxLoopAccesses) return "too many accesses";
  if (!fits_rank(nest.serial_axes, nest.rank)) return "a serial axis is out of range";
  if (std::ssize(stage.buffers) != nest.access_count) return "each access needs a buffer";

  std::vector<int> uses(nest.access_count);
  bool written = false;
  for (int32_t index = 0; index < std::ssize(nest.body); ++index) {
    const LoopStep& step = nest.body[index];
    const auto at_step = [&](const char* fault) { return fmt::format("step {}: {}", index, fault); };
    if (const char* fault = step_fault(nest, index)) return at_step(fault);
    if (written && step.kind == Kind::Load) return at_step("a load follows a write");
    written |= step.writes();
    if (!has_access(step)) continue;
    ++uses[step.access];
    const int32_t buffer = stage.buffers[step.access], local = buffer - kernel.buffer_count;
    if (step.kind == Kind::Position ? buffer != kNone : buffer < 0 || local >= std::ssize(kernel.locals)) {
      return at_step("the buffer is out of range");
    }
    if (local >= 0 && kernel.locals[local] != step.dtype) return at_step("the local has another dtype");
  }
  if (std::ranges::count(uses, 1) != nest.access_count) return "each access must belong to one step";

  if (kernel.stages.size() == 1) return {};
  if (stage.band.empty()) return "the band is empty";
  if (stage.band.size() != kernel.stages[0].band.size()) return "the bands differ in length";
  uint32_t taken = nest.serial_axes;
  for (const int32_t axis : stage.band) {
    if (axis < 0 || axis >= nest.rank || taken >> axis & 1)
      return "a band axis is missing, repeated or serial";
    taken |= 1U << axis;
  }
  return {};
}

std::string axes_text(uint64_t axes) {
  std::string text;
  for (; axes != 0; axes &= axes - 1) text += fmt::format(" i{}", std::countr_zero(axes));
  return text.empty() ? " nothing" : text;
}

std::string constant_text(const LoopStep& step) {
  if (step.dtype == DType::Float64) return fmt::format("{}", decode<double>(step.bits, step.dtype));
  if (is_floating(step.dtype)) return fmt::format("{}", decode<float>(step.bits, step.dtype));
  return fmt::format("{}", decode<int64_t>(step.bits, step.dtype));
}

/// `place` names the memory that the step's access is into.
std::string step_text(const LoopStep& step, size_t index, const std::string& place) {
  const auto element = [&](int32_t moved) {
    return fmt::format("{}[a{}{}]", place, step.access, moved == kNone ? "" : fmt::format(" + %{}", moved));
  };
  const int32_t first = step.operands[0];
  std::string value;
  switch (step.kind) {
    case Kind::Store: return fmt::format("{} = %{}", element(step.operands[1]), first);
    case Kind::AddTo: return fmt::format("{} += %{}", element(step.operands[1]), first);
    case Kind::Reduce:
      return fmt::format("{} = {} %{} over{}", element(kNone), name_of(step.op), first, axes_text(step.bits));
    case Kind::Constant: value = constant_text(step); break;
    case Kind::Position: value = fmt::format("a{}", step.access); break;
    case Kind::Load: value = element(first); break;
    case Kind::Compute:
      value = name_of(step.op);
      for (int slot = 0; slot < arity(step.op); ++slot) value += fmt::format(" %{}", step.operands[slot]);
      break;
  }
  return fmt::format("%{}: {} = {}", index, step.dtype, value);
}

/// The printer must cope with invalid kernels too, because the verifier's message shows them.
template <class NamePlace>
std::string nest_text(const LoopNest& nest, const std::string& note, const NamePlace& name_place) {
  std::string text = fmt::format("loop of rank {}{}", nest.rank, note);
  if (nest.serial_axes != 0) text += ", serial" + axes_text(nest.serial_axes);
  text += ":\n";
  for (size_t index = 0; index < nest.body.size(); ++index) {
    text += fmt::format("  {}\n", step_text(nest.body[index], index, name_place(nest.body[index].access)));
  }
  return text;
}

}  // namespace

size_t hash_of(const LoopNest& nest) {
  uint64_t hash = nest.serial_axes;
  const auto mix = [&](uint64_t word) { hash = std::rotl((hash ^ word) * 0x9E3779B97F4A7C15, 29); };
  const auto pair = [](uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; };
  mix(pair(nest.rank, nest.access_count));
  for (const LoopStep& step : nest.body) {
    const int tag = static_cast<int>(step.kind) << 16 | static_cast<int>(step.op) << 8;
    mix(pair(tag | static_cast<int>(step.dtype), step.operands[0]));
    mix(pair(step.operands[1], step.operands[2] ^ step.access));
    mix(step.bits);
  }
  return hash;
}

void verify(const Kernel& kernel) {
  for (size_t index = 0; index < kernel.stages.size(); ++index) {
    const std::string fault = stage_fault(kernel, kernel.stages[index]);
    if (fault.empty()) continue;
    fail(ErrorKind::Internal, "invalid kernel: stage {}: {}\n{}", index, fault, to_string(kernel));
  }
}

std::string to_string(const LoopNest& nest) {
  return nest_text(nest, "", [](int32_t) { return std::string("memory"); });
}

std::string to_string(const Kernel& kernel) {
  std::string text;
  for (const Stage& stage : kernel.stages) {
    std::string band;
    for (const int32_t axis : stage.band) band += fmt::format("{} i{}", band.empty() ? ", band" : "", axis);
    text += nest_text(stage.nest, band, [&](int32_t access) {
      const int32_t buffer =
          access >= 0 && access < std::ssize(stage.buffers) ? stage.buffers[access] : kNone;
      return buffer < kernel.buffer_count ? fmt::format("buffer{}", buffer)
                                          : fmt::format("local{}", buffer - kernel.buffer_count);
    });
  }
  return text;
}

}  // namespace rushlight
