#pragma once

#include <optional>

#include "tensor/record.h"

namespace rushlight {

/// The sizes after a Reshape or Regroup.
Ints reshaped_sizes(const Geometry& source, const ViewStep& step);

/// What a view of `source` looks like; nothing for a reshape that needs a copy. `step` is valid for it.
std::optional<Geometry> view_geometry(const Geometry& source, const ViewStep& step);

ViewStep strided_step(const Geometry& geometry);

}  // namespace rushlight
