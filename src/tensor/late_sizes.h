// The sizes of a compiled call that depend on data. Each is a symbol until its plan reads it.
#pragma once

#include "runtime/executor.h"
#include "tensor/record_formulas.h"

namespace rushlight {

class LateSizes : public SymbolScope {
 public:
  /// Bounds the work of a plan, which evaluates its formulas again after each.
  static constexpr size_t kMost = 24;
  /// Thrown, while `is_probing`, by a question that only the data can answer.
  struct Unknown {};

  size_t count() const { return symbols_.size(); }
  /// The size that the record reads next.
  Size add();

  /// Runs the closed record, allocating each output once its size is known. `started` is the plan that ran.
  void run(Record& record, const RecordFormulas& formulas, const Executor*& started);
  /// Gives each tensor its real sizes. One that was never read is 0.
  void close();

  void settle() override;
  bool confirm_unbacked(const Condition& fact) override;
  int64_t value_now(Size size) override;

  bool is_probing = false;

 private:
  class Reader;

  std::vector<Size> symbols_;
  size_t known_count_ = 0;
};

/// The shapes of a call's results; none if they are plain numbers. This may wait for sizes, and so brings
/// the operands up to date.
std::vector<Shape> symbolic_shapes(const Signature& signature, Operands& operands);

}  // namespace rushlight
