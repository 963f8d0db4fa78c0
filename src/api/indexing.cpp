#include "api/indexing.h"

#include "api/copies.h"
#include "api/data_sizes.h"
#include "api/views.h"
#include "autograd/batched.h"
#include "autograd/transfer.h"
#include "autograd/write_checks.h"

namespace rushlight {
namespace {

bool is_mask(const Tensor& tensor) { return tensor->dtype == DType::Bool || tensor->dtype == DType::UInt8; }

int64_t dims_taken_by(const Index& index) {
  if (index.kind == Index::Kind::Tensor) return is_mask(index.tensor) ? index.tensor->rank() : 1;
  return index.kind == Index::Kind::Position || index.kind == Index::Kind::Slice ? 1 : 0;
}

Tensor slice_by(const Tensor& source, int64_t dim, const Index& index) {
  const int64_t step = specialize(index.position);
  if (step < 1)
    fail(ErrorKind::Value, "a slice's step must be positive, not {}; use flip() to reverse a dimension",
         step);
  if (!index.start && !index.stop && step == 1) return source;
  const Size size = size_of(impl_of(source), dim);
  const auto bound = [&](Size given) {
    constexpr int64_t kBeyondAnySize = int64_t{1} << 60;
    if (given.is_constant()) given = std::clamp(given.hint(), -kBeyondAnySize, kBeyondAnySize);
    if (is_unbacked(given)) return min(max(wrap_position(given, size), 0), size);
    return given < 0 ? max(given + size, 0) : min(given, size);
  };
  const Size start = index.start ? bound(*index.start) : 0, stop = index.stop ? bound(*index.stop) : size;
  // A step beyond any size takes one element; the cap keeps its stride from overflowing.
  const int64_t used_step = step > INT32_MAX && size < step ? 1 : step;
  const Size span = max(stop - start, 0), length = step == 1 ? span : floor_div(span - 1, step) + 1;
  return apply_view(source, {ViewStep::Kind::Slice, {dim, used_step}, {start, length}});
}

/// What is left after the basic indices: a view, and the tensors that address some of its dimensions.
struct Selection {
  Tensor view;
  std::vector<Tensor> tensors;
  std::vector<int64_t> dims;  // The first that each tensor addresses.
};

void check_index_tensor(const Tensor& index, const Tensor& view, int64_t dim) {
  if (!is_mask(index)) {
    if (index->dtype == DType::Int64 || index->dtype == DType::Int32) return;
    fail(ErrorKind::Index, "a tensor used as an index must be int64, int32, uint8 or bool, not {}",
         index->dtype);
  }
  if (!same_sizes(shape_of(impl_of(index)), ShapeSpan(shape_of(impl_of(view))).subspan(dim, index->rank()))) {
    fail(ErrorKind::Index, "a mask of shape {} does not match the indexed tensor's shape {} at dimension {}",
         index->sizes, view->sizes, dim);
  }
}

Selection select_basic(const Tensor& source, std::span<const Index> indices) {
  int64_t taken = 0;
  for (const Index& index : indices) taken += dims_taken_by(index);
  if (taken > source->rank())
    fail(ErrorKind::Index, "too many indices: {} for a tensor of shape {}", taken, source->sizes);

  Selection selection{source};
  Tensor& view = selection.view;
  int64_t dim = 0, source_dim = 0, skipped = source->rank() - taken;
  const auto address = [&](const Tensor& tensor) {
    selection.tensors.push_back(tensor);
    selection.dims.push_back(dim);
    dim += is_mask(tensor) ? tensor->rank() : 1;
  };
  for (const Index& index : indices) {
    switch (index.kind) {
      case Index::Kind::Position: view = select(view, dim, index.position, source_dim); break;
      case Index::Kind::Slice: view = slice_by(view, dim++, index); break;
      case Index::Kind::NewAxis: view = unsqueeze(view, dim++); break;
      case Index::Kind::Ellipsis:
        dim += skipped;
        source_dim += std::exchange(skipped, 0);
        break;
      case Index::Kind::Flag:
        view = unsqueeze(view, dim);
        address(make_filled({index.position}, 0, DType::Int64, device_of(view)));
        break;
      case Index::Kind::Tensor:
        if (index.tensor->rank() > 0 || (level_of(index.tensor) != 0 && !is_mask(index.tensor))) {
          check_index_tensor(index.tensor, view, dim);
          address(index.tensor);
        } else if (is_mask(index.tensor)) {
          view = unsqueeze(view, dim);
          address(unsqueeze(index.tensor, 0));
        } else {
          if (is_floating(index.tensor->dtype)) check_index_tensor(index.tensor, view, dim);
          view = select(view, dim, size_of(Argument(index.tensor)), source_dim);
        }
        break;
    }
    source_dim += dims_taken_by(index);
  }
  return selection;
}

/// Replaces each mask by the coordinates of its set elements.
Selection without_masks(const Selection& selection) {
  Selection result{selection.view};
  for (size_t which = 0; which < selection.tensors.size(); ++which) {
    const Tensor& tensor = selection.tensors[which];
    const Tensor coordinates = is_mask(tensor) ? nonzero(tensor) : Tensor();
    for (int64_t dim = 0; dim < (coordinates ? tensor->rank() : 1); ++dim) {
      result.tensors.push_back(coordinates ? select(coordinates, 1, dim, 1) : tensor);
      result.dims.push_back(selection.dims[which] + dim);
    }
  }
  return result;
}

}  // namespace

Tensor get_item(const Tensor& source, std::span<const Index> indices) {
  const Selection basic = select_basic(source, indices);
  if (basic.tensors.empty())
    return same_tensor(basic.view, source) ? apply_view(source, {ViewStep::Kind::Regroup, {0, 0}})
                                           : basic.view;
  Selection selection = without_masks(basic);
  return call("_index", {selection.view, std::move(selection.tensors), std::move(selection.dims)});
}

void set_item(const Tensor& destination, std::span<const Index> indices, const Argument& value) {
  // Unlike fill_, an assignment lets a half type overflow to infinity.
  if (compute_type(destination->dtype) == destination->dtype) check_number_fits(value, destination->dtype);
  const Selection basic = select_basic(destination, indices);
  const Tensor& view = basic.view;
  if (basic.tensors.empty()) {
    // `x[i] += y` ends by assigning the view to itself.
    const Tensor& source = value.tensor;
    const bool is_itself = source && source->storage.get() == view->storage.get() &&
                           source->dtype == view->dtype &&
                           is_identical(geometry_of(impl_of(source)), geometry_of(impl_of(view))) &&
                           !(grad_enabled && requires_grad(impl_of(view)));
    if (source && source->numel == view->numel) check_overlap("assignment", view, source);
    if (!is_itself) assign(view, value);
    return;
  }

  const Tensor values = value.tensor ? converted(value.tensor, view->dtype)
                                     : make_filled({}, value, view->dtype, device_of(view));
  if (basic.tensors.size() == 1 && is_mask(basic.tensors[0]) && values->rank() == 0) {
    // One value under one mask needs no coordinates, and so no break.
    Tensor mask = converted(basic.tensors[0], DType::Bool);
    if (!device_of(mask)) mask = transferred(mask, device_of(view));
    while (basic.dims[0] + mask->rank() < view->rank()) mask = unsqueeze(mask, mask->rank());
    call("masked_fill_", {view, mask, values});
    return;
  }
  Selection selection = without_masks(basic);
  static const Operator& index_put = all_operators().at("_index_put");
  const Argument arguments[] = {view, std::move(selection.tensors), std::move(selection.dims), values, false};
  dispatch(index_put, true, arguments, {});
}

}  // namespace rushlight
