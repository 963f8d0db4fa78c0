// The loop IR's meaning, written as plainly as possible.

#include <vector>

#include "backends/cpu/loops/loops.h"
#include "runtime/allocator.h"

namespace rushlight::cpu {
namespace {

using Kind = LoopStep::Kind;

Bits read(const void* buffer, int64_t index, DType dtype) {
  Bits bits = 0;
  std::memcpy(&bits, static_cast<const std::byte*>(buffer) + index * item_size(dtype), item_size(dtype));
  return dtype == DType::Bool ? bits != 0 : bits;
}

void write(void* buffer, int64_t index, DType dtype, Bits bits) {
  std::memcpy(static_cast<std::byte*>(buffer) + index * item_size(dtype), &bits, item_size(dtype));
}

/// Float32 sums are carried in float64, so that long ones stay accurate.
DType total_type(const LoopStep& reduce) {
  return reduce.op == ScalarOp::Add && reduce.dtype == DType::Float32 ? DType::Float64 : reduce.dtype;
}

class StageEvaluator {
 public:
  StageEvaluator(const Stage& stage, std::span<void* const> buffers, const int64_t* parameters)
      : stage_(stage),
        nest_(stage.nest),
        buffers_(buffers),
        extents_(parameters, nest_.rank),
        accesses_(parameters + nest_.rank),
        point_(nest_.rank, 0),
        values_(nest_.body.size()),
        totals_(nest_.access_count) {}

  void run() {
    for (const LoopStep& step : nest_.body) {
      if (step.kind == Kind::Reduce) start_reduce(step);
    }
    if (std::ranges::find(extents_, 0) == extents_.end()) {
      do {
        for (size_t index = 0; index < values_.size(); ++index) values_[index] = run_step(nest_.body[index]);
      } while (advance());
    }
    for (const LoopStep& step : nest_.body) {
      if (step.kind == Kind::Reduce) finish_reduce(step);
    }
  }

 private:
  bool advance() {
    for (int axis = nest_.rank - 1; axis >= 0; --axis) {
      if (std::cmp_less(++point_[axis], extents_[axis])) return true;
      point_[axis] = 0;
    }
    return false;
  }

  void* buffer(const LoopStep& step) const { return buffers_[stage_.buffers[step.access]]; }

  int64_t element(const LoopStep& step, int32_t moved_by = LoopStep::kNone) const {
    const int64_t* access = accesses_ + step.access * (nest_.rank + 1);
    uint64_t number = access[0] + (moved_by == LoopStep::kNone ? 0 : values_[moved_by]);
    for (int axis = 0; axis < nest_.rank; ++axis) number += point_[axis] * access[axis + 1];
    return static_cast<int64_t>(number);
  }

  void start_reduce(const LoopStep& step) {
    size_t count = 1;
    for (int axis = 0; axis < nest_.rank; ++axis) count *= step.bits >> axis & 1 ? 1 : extents_[axis];
    totals_[step.access].assign(count, identity_of(step.op, total_type(step)));
  }

  void finish_reduce(const LoopStep& step) {
    int64_t index = 0;
    for (const Bits total : totals_[step.access]) {
      write(buffer(step), index++, step.dtype, evaluate(ScalarOp::Cast, step.dtype, total_type(step), total));
    }
  }

  Bits run_step(const LoopStep& step) {
    const auto operand = [&](int slot) { return step.operands[slot] < 0 ? 0 : values_[step.operands[slot]]; };
    const DType dtype = step.dtype;
    switch (step.kind) {
      case Kind::Constant: return step.bits;
      case Kind::Position: return encode(element(step), dtype);
      case Kind::Load: return read(buffer(step), element(step, step.operands[0]), dtype);
      case Kind::Compute: {
        const DType last = nest_.body[step.operands[arity(step.op) - 1]].dtype;
        return evaluate(step.op, dtype, last, operand(0), operand(1), operand(2));
      }
      case Kind::Store: write(buffer(step), element(step, step.operands[1]), dtype, operand(0)); break;
      case Kind::AddTo: {
        const int64_t index = element(step, step.operands[1]);
        const ScalarOp add = dtype == DType::Bool ? ScalarOp::Or : ScalarOp::Add;
        const Bits sum = evaluate(add, dtype, dtype, read(buffer(step), index, dtype), operand(0));
        write(buffer(step), index, dtype, sum);
        break;
      }
      case Kind::Reduce: {
        const DType carried = total_type(step);
        Bits& total = totals_[step.access][element(step)];
        total =
            evaluate(step.op, carried, carried, total, evaluate(ScalarOp::Cast, carried, dtype, operand(0)));
        break;
      }
    }
    return 0;
  }

  const Stage& stage_;
  const LoopNest& nest_;
  std::span<void* const> buffers_;
  IntSpan extents_;
  const int64_t* accesses_;
  std::vector<uint64_t> point_;
  std::vector<Bits> values_;
  std::vector<std::vector<Bits>> totals_;  // By access.
};

}  // namespace

void evaluate_kernel(const Kernel& kernel, std::span<void* const> buffers, IntSpan parameters) {
  std::vector<void*> all_buffers(buffers.begin(), buffers.begin() + kernel.buffer_count);
  std::vector<Allocation> locals;
  const IntSpan local_counts = parameters.last(kernel.locals.size());
  for (size_t local = 0; local < kernel.locals.size(); ++local) {
    locals.emplace_back(local_counts[local] * item_size(kernel.locals[local]));
    all_buffers.push_back(locals.back().data());
  }
  const int64_t* next = parameters.data();
  for (const Stage& stage : kernel.stages) {
    StageEvaluator(stage, all_buffers, next).run();
    next += stage.nest.rank + stage.nest.access_count * (stage.nest.rank + 1);
  }
}

}  // namespace rushlight::cpu
