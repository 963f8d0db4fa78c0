#pragma once

#include <memory>

#include "backends/cpu/loops/instruction_set.h"
#include "backends/cpu/loops/variant.h"

namespace rushlight::cpu {

/// What scheduling needs to know of an access's step.
struct AccessInfo {
  LoopStep::Kind kind = LoopStep::Kind::Load;
  ScalarOp op = ScalarOp::Add;
  DType dtype = DType::Float32;
  bool indexed = false;
  uint64_t index_sources = 0;  // One bit for each access that its index depends on.

  bool writes() const { return kind >= LoopStep::Kind::Store; }
};

/// A nest and the variants generated for it so far. Equal nests share one, and its code is freed with it.
class NestCode {
 public:
  static std::shared_ptr<const NestCode> of(const LoopNest& nest, InstructionSet instruction_set);

  /// Generates the variant at first need. Safe on any thread and after fork.
  LoopFunction function(const Variant& variant) const;

  const LoopNest nest;
  const VectorTarget& target;
  std::vector<AccessInfo> accesses;
  int cost = 0;  // Roughly, the cycles that one vector's arithmetic takes.
  /// The order of the serial axes decides which Store comes last.
  bool keeps_serial_order = false;

 private:
  NestCode(const LoopNest& nest, const VectorTarget& target);

  struct Generated {
    Variant variant;
    LoopFunction function;
    std::shared_ptr<const uint8_t> code;
  };
  mutable std::vector<Generated> variants_;
};

}  // namespace rushlight::cpu
