// Builds a kernel together with one launch of it, and runs that against the evaluator.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "backends/cpu/loops/instruction_set.h"

namespace rushlight::cpu {

using Random = std::mt19937_64;
using Kind = LoopStep::Kind;
inline constexpr int32_t kNone = LoopStep::kNone;

/// Limits, zeros, ties, subnormals and the like.
const std::vector<Bits>& edge_values(DType dtype);
Bits random_value(DType dtype, Random& random);

struct Buffer {
  DType dtype;
  std::vector<Bits> elements;
};

struct View {
  int32_t buffer = kNone;
  std::vector<int64_t> strides;
  int64_t offset = 0;
};

class LaunchCase {
 public:
  int32_t add_buffer(DType dtype, std::vector<Bits> elements);
  int32_t add_output(DType dtype, int64_t count);
  int32_t add_local(DType dtype, int64_t count);

  /// Later steps go into this stage.
  void add_stage(const std::vector<int64_t>& extents, std::vector<int32_t> band = {},
                 uint32_t serial_axes = 0);
  int32_t constant(DType dtype, Bits bits);
  int32_t position(DType dtype, const View& view);
  int32_t load(const View& view, int32_t index = kNone);
  int32_t compute(ScalarOp op, int32_t a, int32_t b = kNone, int32_t c = kNone);
  int32_t cast(int32_t value, DType dtype, ScalarOp op = ScalarOp::Cast);
  void write(Kind kind, const View& view, int32_t value, int32_t index = kNone);
  void reduce(ScalarOp op, uint32_t axes, const View& view, int32_t value);
  DType dtype_of(int32_t step) const { return stages_.back().nest.body[step].dtype; }

  Kernel kernel() const;
  std::vector<int64_t> parameters() const;

  /// The buffers after the launch. Each ends, or else begins, at a page that faults.
  std::vector<Buffer> run(Launchable& launchable, bool guard_ends = true) const;
  std::vector<Buffer> run(InstructionSet instruction_set) const;

  /// Whether each instruction set gives the evaluator's bits. Any two NaNs match, and so do zeros of either
  /// sign in the results of Max and Min reductions.
  testing::AssertionResult matches_evaluator() const;

 private:
  static constexpr int32_t kFirstLocal = 1000;

  int32_t add(LoopStep step, const View* view = nullptr);
  bool is_extreme(int32_t buffer) const;

  std::vector<Buffer> buffers_;
  std::vector<DType> locals_;
  std::vector<int64_t> local_counts_;
  std::vector<Stage> stages_;
  std::vector<int64_t> parameters_;
};

}  // namespace rushlight::cpu
