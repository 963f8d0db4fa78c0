// The nested Python values around the tensors and numbers of a jitted call.
#pragma once

#include "jit/script.h"
#include "python/symbols.h"

namespace rushlight::python {

/// What matching collects, in order.
struct Leaves {
  SmallVector<TensorImpl*, 8> tensors;
  SmallVector<int64_t, 8> numbers;
  std::vector<Object> kept;  // What values were opened into.
};

/// Where building finds one leaf: among some tensors, or in a slot.
struct LeafSource {
  std::optional<NumberKind> number;
  uint32_t index;
};

/// Made from nested tuples `(kind, object, children)`; `_jit/patterns.py` says what each kind means.
class Pattern {
 public:
  explicit Pattern(PyObject* description);

  /// Null stands for a value that is absent.
  bool match(PyObject* value, Leaves& leaves) const;
  Object build(std::span<const Object> leaves) const;
  int traverse(visitproc visit, void* arg) const;

 private:
  enum class Kind : uint8_t {
    Tensor,
    SameTensor,
    Int,
    Float,
    Equal,
    Identical,
    Absent,
    Sequence,
    Mapping,
    Custom,
    Leaf,
    Call
  };

  bool match_all(PyObject* sequence, Leaves& leaves) const;
  bool match_mapping(PyObject* mapping, Leaves& leaves) const;
  bool match_number(PyObject* value, Leaves& leaves) const;
  bool is_equal(PyObject* value) const;

  Kind kind_;
  Object object_, extra_;
  size_t index_ = 0;
  std::vector<Pattern> children_;
};

/// Sorts leaves into tensors and the formulas of numbers.
std::vector<LeafSource> sort_leaves(PyObject* leaves, Tensors& tensors, Shape& numbers);
SmallVector<Object, 4> wrap_leaves(const std::vector<LeafSource>& sources, const Tensors& tensors,
                                   const jit::Frame& frame);

}  // namespace rushlight::python
