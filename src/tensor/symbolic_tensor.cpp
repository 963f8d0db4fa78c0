#include "tensor/symbolic_tensor.h"

#include "compiler/program.h"
#include "tensor/geometry.h"

namespace rushlight {
namespace {

template <class Geometry, class Visit>
void for_each_size(Geometry& geometry, const Visit& visit) {
  for (auto& size : geometry.sizes) visit(size);
  for (auto& stride : geometry.strides) visit(stride);
  visit(geometry.offset);
  visit(geometry.storage_bytes);
}

/// Settles questions about layout. The first try uses only proofs; the second also guards what holds now.
struct LayoutJudge {
  bool may_guard;

  bool operator()(const Condition& condition) const {
    if (proves(condition)) return true;
    return may_guard && holds(condition.difference.hint(), condition.relation) &&
           !is_unbacked(condition.difference) && condition;
  }
};

bool is_dense_by(const SymbolicGeometry& geometry, const Ints& order, LayoutJudge judge) {
  Size step = 1;
  for (size_t index = geometry.sizes.size(); index-- > 0;) {
    const size_t dim = order.empty() ? index : order[index];
    const Size size = geometry.sizes[dim], stride = geometry.strides[dim];
    if (!proves(stride == step) && !judge(size == 1) && !judge(stride == step)) return false;
    step = step * size;
  }
  return true;
}

std::optional<Shape> reshaped_by(const SymbolicGeometry& geometry, ShapeSpan sizes, LayoutJudge judge) {
  Shape strides(sizes.size());
  size_t dim = sizes.size();
  Size step = 1;
  // From the innermost out, each run of old dimensions that lie together is cut into new ones.
  for (size_t old_dim = geometry.sizes.size(); old_dim > 0;) {
    if (judge(geometry.sizes[--old_dim] == 1)) continue;
    step = geometry.strides[old_dim];
    Size run = geometry.sizes[old_dim], taken = 1;
    while (old_dim > 0 &&
           (judge(geometry.sizes[old_dim - 1] == 1) || judge(geometry.strides[old_dim - 1] == step * run))) {
      run = run * geometry.sizes[--old_dim];
    }
    while (!judge(taken == run)) {
      if (dim == 0) return std::nullopt;
      strides[--dim] = step * taken;
      taken = taken * sizes[dim];
    }
    step = step * run;
  }
  while (dim > 0) strides[--dim] = step;
  return strides;
}

}  // namespace

const SymbolicGeometry* find_formulas(const TensorImpl& tensor) {
  if (tensor.formulas && !tensor.formulas->scope->is_open()) {
    // Settling drops the formulas, and with them perhaps the scope.
    const std::shared_ptr<SymbolScope> scope = tensor.formulas->scope;
    scope->settle();
  }
  if (tensor.formulas && tensor.formulas->scope->is_open()) return &tensor.formulas->geometry;
  if (!tracer()) return nullptr;
  tracer()->note_input(const_cast<TensorImpl&>(tensor));
  return &tensor.formulas->geometry;
}

SymbolicGeometry constant_geometry_of(const TensorImpl& tensor) {
  return {{tensor.sizes.begin(), tensor.sizes.end()},
          {tensor.strides.begin(), tensor.strides.end()},
          tensor.offset,
          tensor.storage->bytes};
}

SymbolicGeometry geometry_of(const TensorImpl& tensor) {
  const SymbolicGeometry* formulas = formulas_of(tensor);
  return formulas ? *formulas : constant_geometry_of(tensor);
}

Shape shape_of(const TensorImpl& tensor) {
  const SymbolicGeometry* formulas = formulas_of(tensor);
  return formulas ? formulas->sizes : Shape(tensor.sizes.begin(), tensor.sizes.end());
}

void take_values(TensorImpl& tensor, const SymbolicGeometry& geometry) {
  for (size_t dim = 0; dim < tensor.sizes.size(); ++dim) {
    tensor.sizes[dim] = current(geometry.sizes[dim]).hint();
    tensor.strides[dim] = current(geometry.strides[dim]).hint();
  }
  tensor.offset = current(geometry.offset).hint();
  tensor.storage->bytes = current(geometry.storage_bytes).hint();
  tensor.refresh_layout();
  // As a formula, the stride outside a size of 0 is 0 too, which would look like a broadcast.
  if (tensor.numel == 0) tensor.strides = dense_strides_of(tensor.sizes);
}

void set_formulas(TensorImpl& tensor, SymbolicGeometry geometry) {
  SymbolScope* scope = tracer();
  for_each_size(geometry, [&](Size& size) {
    size = current(size);
    if (!size.is_constant()) scope = &scope_of(size);
  });
  if (!scope) {
    tensor.formulas.reset();
    return take_values(tensor, geometry);
  }
  if (!tensor.formulas || tensor.formulas->scope.get() != scope)
    tensor.formulas = std::make_unique<TensorFormulas>(*scope, tensor);
  tensor.formulas->geometry = std::move(geometry);
}

void set_shape(TensorImpl& tensor, ShapeSpan shape) {
  set_formulas(tensor, {shape, dense_strides(shape, tensor.is_contiguous ? Ints() : order_of(tensor)), 0,
                        product(shape) * item_size(tensor.dtype)});
}

void fix_sizes(const TensorImpl& tensor) {
  if (!formulas_of(tensor)) return;
  for (const Size size : shape_of(tensor)) specialize(size);
}

void fix_geometry(const TensorImpl& tensor) {
  if (!formulas_of(tensor)) return;
  const SymbolicGeometry geometry = geometry_of(tensor);
  for_each_size(geometry, specialize);
}

bool same_sizes(ShapeSpan a, ShapeSpan b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](Size x, Size y) { return static_cast<bool>(current(x) == current(y)); });
}

Size span_of(const SymbolicGeometry& geometry) {
  Size span = 1, is_filled = 1;
  for (size_t dim = 0; dim < geometry.sizes.size(); ++dim) {
    span = span + (geometry.sizes[dim] - 1) * geometry.strides[dim];
    is_filled = min(is_filled, geometry.sizes[dim]);
  }
  return span * is_filled;
}

bool is_identical(const SymbolicGeometry& a, const SymbolicGeometry& b) {
  const auto is_equal = [](Size x, Size y) { return proves(x == y); };
  return is_equal(a.offset, b.offset) && std::ranges::equal(a.sizes, b.sizes, is_equal) &&
         std::ranges::equal(a.strides, b.strides, is_equal);
}

bool is_surely_dense(const TensorImpl& tensor, const Ints& order) {
  const SymbolicGeometry* formulas = formulas_of(tensor);
  if (!is_dense_in(tensor, order)) return false;
  if (!formulas || is_dense_by(*formulas, order, {false})) return true;
  const LayoutJudge judge{true};
  return tensor.numel == 0 ? judge(product(formulas->sizes) == 0) : is_dense_by(*formulas, order, judge);
}

void guard_hidden_order(const TensorImpl& tensor) {
  const SymbolicGeometry* formulas = formulas_of(tensor);
  if (!formulas || std::ranges::all_of(tensor.sizes, [](int64_t size) { return size > 1; })) return;
  const Ints order = tensor.is_contiguous ? Ints() : order_of(tensor);
  if (is_stretched(tensor) || is_dense_by(*formulas, order, {false})) return;
  bool is_plain = tensor.numel > 0;
  int64_t outer = INT64_MAX;
  for (size_t index = 0; index < tensor.sizes.size(); ++index) {
    const size_t dim = order.empty() ? index : order[index];
    if (proves(formulas->sizes[dim] == 1)) continue;
    is_plain &= tensor.strides[dim] < outer;
    outer = tensor.strides[dim];
  }
  for (const Size size : is_plain ? Shape() : formulas->sizes) {
    if (size.hint() <= 1) LayoutJudge{true}(size == size.hint());
  }
}

std::optional<Shape> reshaped_strides(const SymbolicGeometry& geometry, ShapeSpan sizes) {
  if (is_dense_by(geometry, {}, {false})) return dense_strides(sizes);
  if (std::optional<Shape> strides = reshaped_by(geometry, sizes, {false})) return strides;
  const LayoutJudge judge{true};
  const Size count = product(sizes);
  if (count.hint() != 0) return reshaped_by(geometry, sizes, judge);
  return judge(count == 0) ? std::optional(dense_strides(sizes)) : std::nullopt;
}

}  // namespace rushlight
