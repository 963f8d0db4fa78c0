#pragma once

#include <optional>

#include "tensor/record.h"

namespace rushlight {

/// The sizes after a Reshape or Regroup.
SizeList reshaped_sizes(const TensorImpl& source, const ViewStep& step);

/// What a view of `source` looks like; nothing for a reshape that needs a copy. `step` is valid for it.
std::optional<Geometry> view_geometry(const Geometry& source, const ViewStep& step);
std::optional<SymbolicGeometry> view_geometry(const SymbolicGeometry& source, const ViewStep& step);

/// That view, with no history and no place in the record; no tensor if it needs a copy.
Tensor make_view(const Tensor& source, const ViewStep& step);

ViewStep strided_step(const Geometry& geometry);
ViewStep strided_step(const SymbolicGeometry& geometry);
/// Keeps the tensor's formulas.
inline ViewStep strided_step(const TensorImpl& tensor) { return strided_step(geometry_of(tensor)); }
/// The geometry that a Strided step names, but for the storage's size.
SymbolicGeometry strided_geometry(const ViewStep& step);

}  // namespace rushlight
