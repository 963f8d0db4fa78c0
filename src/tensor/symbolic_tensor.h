// A tensor's geometry as formulas. For an ordinary tensor they are constants, so code that asks its questions
// of these is right in every mode: each answer that it relies on is proved, guarded or waited for.
#pragma once

#include <optional>

#include "tensor/tracer.h"

namespace rushlight {

const SymbolicGeometry* find_formulas(const TensorImpl& tensor);

/// Null for an ordinary tensor.
inline const SymbolicGeometry* formulas_of(const TensorImpl& tensor) {
  if (!tensor.formulas && !any_tracer) [[likely]]
    return nullptr;
  return find_formulas(tensor);
}

/// The tensor's own sizes and strides, whatever formulas it has.
SymbolicGeometry constant_geometry_of(const TensorImpl& tensor);
SymbolicGeometry geometry_of(const TensorImpl& tensor);
Shape shape_of(const TensorImpl& tensor);

inline SizeList sizes_of(const TensorImpl& tensor) {
  const SymbolicGeometry* formulas = formulas_of(tensor);
  return formulas ? SizeList(formulas->sizes) : SizeList(tensor.sizes);
}

inline Size size_of(const TensorImpl& tensor, int64_t dim) {
  const SymbolicGeometry* formulas = formulas_of(tensor);
  return formulas ? formulas->sizes[dim] : tensor.sizes[dim];
}

inline Size numel_of(const TensorImpl& tensor) {
  const SymbolicGeometry* formulas = formulas_of(tensor);
  return formulas ? product(formulas->sizes) : tensor.numel;
}

/// Gives a tensor these formulas, or their values if they are all known by now.
void set_formulas(TensorImpl& tensor, SymbolicGeometry geometry);
/// For a new dense tensor, which keeps its order of dimensions.
void set_shape(TensorImpl& tensor, ShapeSpan shape);
/// Sets the concrete geometry from formulas whose values are known.
void take_values(TensorImpl& tensor, const SymbolicGeometry& geometry);

/// Makes a tensor's own sizes true in every call that gets this far, for code that reads them.
void fix_sizes(const TensorImpl& tensor);
/// The same for its strides, its offset and its storage's size too.
void fix_geometry(const TensorImpl& tensor);

/// Guards each size, so use it only to raise an error.
bool same_sizes(ShapeSpan a, ShapeSpan b);
inline bool same_sizes(const TensorImpl& a, const TensorImpl& b) {
  return formulas_of(a) || formulas_of(b) ? same_sizes(shape_of(a), shape_of(b)) : a.sizes == b.sizes;
}

/// How many elements lie from the first that it names to the last.
Size span_of(const SymbolicGeometry& geometry);

/// Whether two tensors on one storage name the same elements in every call.
bool is_identical(const SymbolicGeometry& a, const SymbolicGeometry& b);

/// Whether it is dense in `order`, which is row-major if empty. A yes is proved or guarded; where that would
/// depend on data the answer is no.
bool is_surely_dense(const TensorImpl& tensor, const Ints& order = {});
/// A size of 0 or 1 can hide the order of the dimensions, which a result inherits. Such sizes are guarded.
void guard_hidden_order(const TensorImpl& tensor);

/// The strides that show the same elements in the shape `sizes`, on the same terms.
std::optional<Shape> reshaped_strides(const SymbolicGeometry& geometry, ShapeSpan sizes);

}  // namespace rushlight
