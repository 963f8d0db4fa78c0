// Loop nests with their sizes known, and their way onto the device.
#pragma once

#include "backends/gpu/recipe.h"
#include "compiler/loop_ir.h"

namespace rushlight::gpu {

struct Access {
  Address memory;  // Nowhere for a Position.
  int64_t offset = 0;
  Ints strides;
};

/// A LoopNest, with two additions: an AddTo combines by its `op`, and a Store with a third operand, a bool,
/// happens only where that is set.
struct Nest {
  Ints extents;
  std::vector<LoopStep> body;
  std::vector<Access> accesses;
  uint32_t serial_axes = 0;
  std::vector<int32_t> band;
  int64_t scattered_count = -1;  // See Kernel.
};

/// Nests that mean the same as running one after another, and share a band as a Kernel's stages do.
void add_nests(Recipe& recipe, std::vector<Nest> stages);
void add_kernel(Recipe& recipe, const Kernel& kernel, IntSpan parameters);

/// One launch. The first axes of each stage are the outer ones, and a team of threads takes each outer point.
/// Its members take turns along the other axes, and every Reduce is over exactly those.
struct Pass {
  /// A team's totals are combined in this many groups, which fixes the order of every sum.
  static constexpr int64_t kGroups = 16;

  IntSpan outer() const { return IntSpan(stages[0].extents).first(outer_rank); }
  IntSpan inner(const Nest& stage) const { return IntSpan(stage.extents).subspan(outer_rank); }

  std::vector<Nest> stages;
  size_t outer_rank = 0;
  int64_t team = 1;
  bool is_columnwise =
      false;  // Neighbouring threads take neighbouring outer points, and not one team's work.
  /// The inner points are cut into this many runs. Each run's totals follow those of the one before in
  /// memory.
  int64_t parts = 1;
  bool is_atomic = false;   // Several threads may add to one element.
  bool is_ordered = false;  // The inner points must be taken in order.
};

void generate(Recipe& recipe, const Pass& pass);
/// Gives the same bits with one kernel for all passes, more slowly. False if the pass is beyond its limits.
bool interpret(Recipe& recipe, const Pass& pass);

/// Writes a nest as arithmetic. Operands have its rank, and their dimensions of size 1 broadcast.
class NestBuilder {
 public:
  struct Term {
    NestBuilder* builder;
    int32_t step;

    DType dtype() const { return builder->nest.body[step].dtype; }
    Term like(double value) const { return builder->constant(dtype(), encode(value, dtype())); }
    Term apply(ScalarOp op) const { return builder->compute(op, dtype(), {*this}); }
    Term apply(ScalarOp op, Term b) const {
      return builder->compute(op, is_comparison(op) ? DType::Bool : dtype(), {*this, b});
    }
    Term as(DType to, ScalarOp op = ScalarOp::Cast) const { return builder->compute(op, to, {*this}); }
    Term choose(Term a, Term b) const { return builder->compute(ScalarOp::Select, a.dtype(), {*this, a, b}); }
    Term operator+(Term b) const { return apply(ScalarOp::Add, b); }
    Term operator-(Term b) const { return apply(ScalarOp::Sub, b); }
    Term operator*(Term b) const { return apply(ScalarOp::Mul, b); }
    Term operator/(Term b) const { return apply(ScalarOp::Div, b); }
  };

  explicit NestBuilder(IntSpan extents) : nest{.extents = extents} {}

  Term load(const Operand& operand);
  Term constant(DType dtype, Bits bits);
  Term coordinate(int64_t axis);
  Term compute(ScalarOp op, DType dtype, std::initializer_list<Term> operands);
  void store(const Operand& operand, Term value);
  /// `operand` is dense, with size 1 along `axis`.
  void reduce(ScalarOp op, int64_t axis, const Operand& operand, Term value);
  void add_to(Recipe& recipe) { add_nests(recipe, {std::move(nest)}); }

  Nest nest;

 private:
  Term add(LoopStep step, const Operand* operand = nullptr);
};

void add_copy(Recipe& recipe, const Operand& to, const Operand& from);
/// Combines `parts` dense arrays of `count` elements that follow one another.
void add_fold(Recipe& recipe, ScalarOp op, DType dtype, Address to, Address from, int64_t parts,
              int64_t count);

}  // namespace rushlight::gpu
