#include "tensor/view_geometry.h"

#include "tensor/geometry.h"

namespace rushlight {
namespace {

// What differs between sizes that are numbers and sizes that are formulas.

int64_t times(int64_t a, int64_t b) { return checked_multiply(a, b); }
Size times(Size a, Size b) { return a * b; }

bool keeps_stride(int64_t from, int64_t to) { return from == to; }
bool keeps_stride(Size from, Size to) { return identical(from, to) || !proves(from == 1); }

std::optional<Ints> strides_for(const Geometry& source, const Ints& sizes) {
  checked_numel(sizes);
  return reshaped_strides(source, sizes);
}
std::optional<Shape> strides_for(const SymbolicGeometry& source, const Shape& sizes) {
  return reshaped_strides(source, sizes);
}

template <class List>
List regrouped(const List& source, const ViewStep& step, const List& given) {
  if (step.kind == ViewStep::Kind::Reshape) return given;
  const std::span<const typename List::value_type> old = source;
  List sizes = old.first(step.structure[0]);
  sizes.append(given);
  sizes.append(old.subspan(step.structure[1]));
  return sizes;
}

template <class AnyGeometry, class List>
std::optional<AnyGeometry> viewed(const AnyGeometry& source, const ViewStep& step, const List& given) {
  AnyGeometry view = source;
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
      view.offset = view.offset + given[0] * source.strides[dim];
      view.sizes[dim] = given[1];
      view.strides[dim] = times(source.strides[dim], step.structure[1]);
      break;
    case ViewStep::Kind::Select: view.offset = view.offset + given[0] * source.strides[dim]; [[fallthrough]];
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
      view.sizes = given;
      view.strides = List(given.size(), 0);
      for (size_t index = 0, added = given.size() - rank; index < rank; ++index) {
        if (keeps_stride(source.sizes[index], given[added + index]))
          view.strides[added + index] = source.strides[index];
      }
      break;
    case ViewStep::Kind::Reshape:
    case ViewStep::Kind::Regroup: {
      view.sizes = regrouped(source.sizes, step, given);
      std::optional<List> strides = strides_for(source, view.sizes);
      if (!strides) return std::nullopt;
      view.strides = std::move(*strides);
      break;
    }
    case ViewStep::Kind::Strided: {
      const std::span<const typename List::value_type> all = given;
      view.sizes = all.first(all.size() / 2);
      view.strides = all.subspan(all.size() / 2, all.size() / 2);
      view.offset = all.back();
    }
  }
  return view;
}

template <class AnyGeometry>
ViewStep step_to(const AnyGeometry& geometry) {
  ViewStep step{ViewStep::Kind::Strided, {}, geometry.sizes};
  step.sizes.append(geometry.strides);
  step.sizes.push_back(geometry.offset);
  return step;
}

}  // namespace

SizeList reshaped_sizes(const TensorImpl& source, const ViewStep& step) {
  return regrouped(shape_of(source), step, step.sizes.formulas());
}

std::optional<Geometry> view_geometry(const Geometry& source, const ViewStep& step) {
  return viewed<Geometry, Ints>(source, step, step.sizes);
}

std::optional<SymbolicGeometry> view_geometry(const SymbolicGeometry& source, const ViewStep& step) {
  return viewed(source, step, step.sizes.formulas());
}

Tensor make_view(const Tensor& source, const ViewStep& step) {
  if (!formulas_of(impl_of(source)) && !step.sizes.is_symbolic()) {
    std::optional<Geometry> geometry = view_geometry(impl_of(source), step);
    return geometry ? make_alias(source, std::move(*geometry)) : Tensor();
  }
  ViewStep now = step;
  now.sizes.refresh();
  std::optional<Geometry> geometry = view_geometry(impl_of(source), now);
  const std::optional<SymbolicGeometry> formulas =
      geometry ? view_geometry(geometry_of(impl_of(source)), now) : std::nullopt;
  return geometry && formulas ? make_alias(source, std::move(*geometry), &*formulas) : Tensor();
}

ViewStep strided_step(const Geometry& geometry) { return step_to(geometry); }
ViewStep strided_step(const SymbolicGeometry& geometry) { return step_to(geometry); }

SymbolicGeometry strided_geometry(const ViewStep& step) {
  return view_geometry(SymbolicGeometry(), step).value_or(SymbolicGeometry());
}

}  // namespace rushlight
