// Turns the nodes of a graph into StableHLO.
#pragma once

#include "backends/xla/writer.h"
#include "compiler/program.h"

namespace rushlight::xla {

enum class Sizes : uint8_t {
  /// Shapes and steps are guarded to their hints. Starts, and sizes that serve as numbers, are not.
  Fixed,
  /// Only what StableHLO needs as an attribute is guarded.
  Symbolic,
};

/// `program` with those guards made and only what is used. Each named call is replaced by its definition,
/// unless StableHLO has an operation for it, or it has none.
Program prepared(const Program& program, Sizes sizes);
/// Whether a node of a prepared program is a call that StableHLO cannot express.
bool is_foreign_call(Value node);
inline std::string_view function_name(Value call) { return static_cast<const Function*>(call->detail)->name; }
/// Whether a node only names a place to write to.
bool is_region(Value node);

inline DType witness_dtype_of(Value check) {
  return is_floating(check.dtype()) ? DType::Float64 : DType::Int64;
}

/// Lowers the nodes of a prepared program from `first` up to `end`, none of which is a foreign call.
class Lowering {
 public:
  struct Check {
    Value node;
    Ssa has_failed, witness;
  };

  /// `fetch` is asked for each input, and each node before `first`, that is used.
  Lowering(const Program& program, Writer& writer, std::function<Ssa(Value)> fetch, size_t first, size_t end);

  Ssa value_of(Value node);
  /// What replaces an input: its `old` value, if a check before the write has failed.
  Ssa replacement(Value written, const std::function<Ssa()>& old);

  std::vector<Check> checks;
  Ssa is_sound;  // Whether no check has failed; none if there is no check.

 private:
  void find_skippable_steps(size_t end);
  Ssa lower(Value node);
  uint64_t find_uniform_dims(Value node) const;
  Ssa lower_pointwise(Value node);
  Ssa lower_check(Value node);
  Ssa lower_indexing(Value node);
  /// None unless `node` is a step of a write that a failed check must prevent.
  Ssa permission_for(Value node) const { return is_skippable_[node->id - first_] ? is_sound : Ssa(); }

  const Program& program_;
  Writer& writer_;
  const std::function<Ssa(Value)> fetch_;
  const size_t first_;
  std::unordered_map<uint32_t, Ssa> values_;
  std::vector<uint64_t> uniform_dims_;  // For each node, a bit for each dimension along which it is the same.
  std::vector<bool> is_skippable_;
  std::unordered_map<uint32_t, Ssa> permissions_;  // For the writes that have no skippable steps.
};

// views.cpp

Ssa view_of(Writer& writer, Value view, const Ssa& x);
/// An Overwrite node's result. If there is a `permission`, and it is false, that is `base`.
Ssa overwritten(Writer& writer, Value node, const Ssa& base, const Ssa& value, const Ssa& permission);

// layouts.cpp

/// How many elements lie from the first of a tensor, which is not empty, to its last.
Size span_in(ShapeSpan shape, ShapeSpan strides);
/// The tensor whose element (i, j, ...) is element offset + i * strides[0] + ... of the 1-d `memory`.
Ssa read_strided(Writer& writer, const Ssa& memory, const Shape& shape, ShapeSpan strides, Size offset = 0);
/// The reverse, for constant strides that name no element twice, and a `memory` that ends with the last.
Ssa write_strided(Writer& writer, const Ssa& memory, const Ssa& value, ShapeSpan strides);

// indexing.cpp

/// The operands of a gather or scatter, as in graph/primitives.h.
struct Indexing {
  Ssas indices;
  Dims map;
  uint64_t uniform_dims = 0;  // Along these, all the indices stay the same.
};

Ssa gathered(Writer& writer, const Ssa& x, const Indexing& indexing);
Ssa scattered(Writer& writer, const Ssa& base, const Indexing& indexing, const Ssa& values, bool adds,
              const Ssa& permission = {});
/// The elements of `x` at the `positions` along `dim`, whose dimensions take its place.
Ssa take(Writer& writer, const Ssa& x, int64_t dim, const Ssa& positions);
/// For each element of `shape`, `offset` plus its coordinates times `strides`.
Ssa positions_of(Writer& writer, const Shape& shape, ShapeSpan strides, Size offset = 0);

// lines.cpp

Ssa scanned(Writer& writer, ScalarOp op, const Ssa& x, int64_t dim);
Ssa sorted_positions(Writer& writer, const Ssa& x, int64_t dim, bool descends);

// calls.cpp

/// Whether a call of this name, whose first input has this dtype, is lowered without its definition.
bool has_lowering(std::string_view name, DType dtype);
/// Guards the sizes of such a call that must be constants.
void fix_call_sizes(Value call);
/// `results` give the types.
Ssas lower_call(Writer& writer, Value call, const Ssas& inputs, const Values& results);

}  // namespace rushlight::xla
