#include "tensor/view_geometry.h"

#include "tensor/geometry.h"

namespace rushlight {

Ints reshaped_sizes(const Geometry& source, const ViewStep& step) {
  if (step.kind == ViewStep::Kind::Reshape) return step.sizes;
  Ints sizes = IntSpan(source.sizes).first(step.structure[0]);
  sizes.append(step.sizes);
  sizes.append(IntSpan(source.sizes).subspan(step.structure[1]));
  return sizes;
}

std::optional<Geometry> view_geometry(const Geometry& source, const ViewStep& step) {
  Geometry view = source;
  const int64_t dim = step.structure.empty() ? 0 : step.structure[0];
  const size_t rank = source.sizes.size();
  switch (step.kind) {
    case ViewStep::Kind::Permute:
      for (size_t index = 0; index < rank; ++index) {
        view.sizes[index] = source.sizes[step.structure[index]];
        view.strides[index] = source.strides[step.structure[index]];
      }
      break;
    case ViewStep::Kind::Slice:
      view.offset += step.sizes[0] * source.strides[dim];
      view.sizes[dim] = step.sizes[1];
      view.strides[dim] = checked_multiply(source.strides[dim], step.structure[1]);
      break;
    case ViewStep::Kind::Select: view.offset += step.sizes[0] * source.strides[dim]; [[fallthrough]];
    case ViewStep::Kind::Squeeze:
      view.sizes.erase(&view.sizes[dim]);
      view.strides.erase(&view.strides[dim]);
      break;
    case ViewStep::Kind::Unsqueeze:
      view.sizes.insert(view.sizes.begin() + dim, 1);
      view.strides.insert(view.strides.begin() + dim,
                          static_cast<size_t>(dim) == rank ? 1 : source.sizes[dim] * source.strides[dim]);
      break;
    case ViewStep::Kind::Expand:
      view.sizes = step.sizes;
      view.strides = Ints(step.sizes.size(), 0);
      for (size_t index = 0, added = step.sizes.size() - rank; index < rank; ++index) {
        if (source.sizes[index] == step.sizes[added + index])
          view.strides[added + index] = source.strides[index];
      }
      break;
    case ViewStep::Kind::Reshape:
    case ViewStep::Kind::Regroup: {
      view.sizes = reshaped_sizes(source, step);
      checked_numel(view.sizes);
      std::optional<Ints> strides = reshaped_strides(source, view.sizes);
      if (!strides) return std::nullopt;
      view.strides = std::move(*strides);
      break;
    }
    case ViewStep::Kind::Strided: {
      const IntSpan sizes = step.sizes;
      return Geometry{sizes.first(sizes.size() / 2), sizes.subspan(sizes.size() / 2, sizes.size() / 2),
                      sizes.back()};
    }
  }
  return view;
}

ViewStep strided_step(const Geometry& geometry) {
  ViewStep step{ViewStep::Kind::Strided, {}, geometry.sizes};
  step.sizes.append(geometry.strides);
  step.sizes.push_back(geometry.offset);
  return step;
}

}  // namespace rushlight
