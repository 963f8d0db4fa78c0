#include "backends/gpu/nest.h"

namespace rushlight::gpu {

void add_kernel(Recipe& recipe, const Kernel& kernel, IntSpan parameters) {
  const ScratchScope scope(recipe);
  const int64_t scattered_count = kernel.counts_scattered ? parameters.back() : -1;
  std::vector<Address> locals;
  for (size_t local = 0; local < kernel.locals.size(); ++local)
    locals.push_back(
        recipe.scratch(kernel.locals[local], parameters.last(kernel.locals.size()).subspan(local, 1)).at);
  const auto take = [&](size_t count) {
    return std::exchange(parameters, parameters.subspan(count)).first(count);
  };

  std::vector<Nest> stages;
  for (const Stage& stage : kernel.stages) {
    Nest nest{take(stage.nest.rank),  stage.nest.body, {},
              stage.nest.serial_axes, stage.band,      scattered_count};
    for (const int32_t buffer : stage.buffers) {
      const Address memory = buffer == LoopStep::kNone      ? Address()
                             : buffer < kernel.buffer_count ? Address{buffer}
                                                            : locals[buffer - kernel.buffer_count];
      nest.accesses.push_back({memory, take(1)[0], take(stage.nest.rank)});
    }
    for (LoopStep& step : nest.body) {
      if (step.kind == LoopStep::Kind::AddTo)
        step.op = step.dtype == DType::Bool ? ScalarOp::Or : ScalarOp::Add;
    }
    stages.push_back(std::move(nest));
  }
  add_nests(recipe, std::move(stages));
}

NestBuilder::Term NestBuilder::add(LoopStep step, const Operand* operand) {
  if (operand) {
    ensure(operand->sizes.size() == nest.extents.size(), "an operand has its nest's rank");
    step.access = static_cast<int32_t>(nest.accesses.size());
    Ints& strides = nest.accesses.emplace_back(Access{operand->at, 0, operand->strides}).strides;
    for (size_t axis = 0; axis < strides.size(); ++axis) strides[axis] *= operand->sizes[axis] == 1 ? 0 : 1;
  }
  nest.body.push_back(step);
  return {this, static_cast<int32_t>(nest.body.size() - 1)};
}

NestBuilder::Term NestBuilder::load(const Operand& operand) {
  return add({.kind = LoopStep::Kind::Load, .dtype = operand.dtype}, &operand);
}

NestBuilder::Term NestBuilder::constant(DType dtype, Bits bits) {
  return add({.dtype = dtype, .bits = bits});
}

NestBuilder::Term NestBuilder::coordinate(int64_t axis) {
  Operand along{.sizes = nest.extents, .strides = Ints(nest.extents.size(), 0)};
  along.strides[axis] = 1;
  return add({.kind = LoopStep::Kind::Position, .dtype = DType::Int64}, &along);
}

NestBuilder::Term NestBuilder::compute(ScalarOp op, DType dtype, std::initializer_list<Term> operands) {
  LoopStep step{.kind = LoopStep::Kind::Compute, .op = op, .dtype = dtype};
  std::ranges::transform(operands, step.operands.begin(), &Term::step);
  return add(step);
}

void NestBuilder::store(const Operand& operand, Term value) {
  LoopStep step{.kind = LoopStep::Kind::Store, .dtype = operand.dtype};
  step.operands[0] = value.step;
  add(step, &operand);
}

void NestBuilder::reduce(ScalarOp op, int64_t axis, const Operand& operand, Term value) {
  LoopStep step{.kind = LoopStep::Kind::Reduce, .op = op, .dtype = operand.dtype, .bits = Bits{1} << axis};
  step.operands[0] = value.step;
  add(step, &operand);
}

void add_copy(Recipe& recipe, const Operand& to, const Operand& from) {
  NestBuilder copy(to.sizes);
  copy.store(to, copy.load(from));
  copy.add_to(recipe);
}

void add_fold(Recipe& recipe, ScalarOp op, DType dtype, Address to, Address from, int64_t parts,
              int64_t count) {
  const Operand all = contiguous_at(from, dtype, Ints{parts, count});
  NestBuilder fold(all.sizes);
  fold.reduce(op, 0, contiguous_at(to, dtype, Ints{1, count}), fold.load(all));
  fold.add_to(recipe);
}

}  // namespace rushlight::gpu
