// Views, and writes through them.
#include "backends/xla/lowering.h"
#include "base/permutation.h"

namespace rushlight::xla {
namespace {

// A window of more elements is gathered.
constexpr int64_t kMostTaps = 16;

/// A slice of one dimension.
struct Stretch {
  int64_t dim;
  Size start, length, step;

  static Stretch of(Value slice) {
    const int64_t dim = slice->attribute(0);
    return {dim, slice->attributes[1], slice->shape[dim], slice->attributes[2]};
  }

  bool is_regular() const { return length.is_constant(1) || (step.is_constant() && step.hint() != 0); }
  // These are for a regular one.
  bool falls() const { return !length.is_constant(1) && step.hint() < 0; }
  int64_t gap() const { return length.is_constant(1) ? 1 : std::abs(step.hint()); }
  Shape corner(int64_t rank) const {
    return replaced(Shape(rank, 0), dim, resolve(falls() ? start + (length - 1) * step : start));
  }
  Size span() const { return gap() == 1 ? length : resolve(max((length - 1) * gap() + 1, 0)); }
};

Ssa read_stretch(Writer& writer, const Ssa& x, const Stretch& stretch) {
  const auto& [dim, start, length, step] = stretch;
  if (!stretch.is_regular()) return take(writer, x, dim, positions_of(writer, {length}, Shape{step}, start));
  const Ssa whole = writer.slice(x, stretch.corner(x.rank()), replaced(x.shape, dim, stretch.span()));
  const Ssa part = writer.thin(whole, dim, length, stretch.gap());
  return stretch.falls() ? writer.reverse(part, {dim}) : part;
}

/// Here and below, an `x` that is only a type stands for zeros.
Ssa or_zeros(Writer& writer, const Ssa& x) { return x ? x : writer.full(x.shape, 0, x.dtype); }

Ssa write_stretch(Writer& writer, const Ssa& x, const Stretch& stretch, Ssa part) {
  const Shape corner = stretch.corner(x.rank());
  if (stretch.falls()) part = writer.reverse(part, {stretch.dim});
  if (stretch.gap() > 1) {
    const auto spread = [&](const Ssa& elements) {
      return writer.spread(elements, stretch.dim, stretch.gap(), writer.constant(0, elements.dtype));
    };
    const Shape shape = part.shape;
    part = spread(part);
    if (x) {
      const Ssa is_named = spread(writer.full(shape, to_bits(true), DType::Bool));
      part = writer.select(is_named, part, writer.slice(x, corner, part.shape));
    }
  }
  return writer.update(or_zeros(writer, x), part, corner);
}

struct Windows {
  explicit Windows(Value window)
      : dim(window->attribute(0)),
        rank(window.rank()),
        count(window->shape[dim]),
        size(window->shape.back()),
        step(window->attributes[1]),
        dilation(window->attributes[2]) {}

  /// Whether each starts where the last ended.
  bool tiles() const { return dilation.is_constant(1) && (identical(step, size) || count.is_constant(1)); }
  bool has_few_taps() const { return size.is_constant() && size.hint() <= kMostTaps && tap(0).is_regular(); }
  bool are_disjoint() const {
    return tiles() || (proves(dilation > 0) && proves((size - 1) * dilation < step));
  }
  Stretch tap(int64_t which) const { return {dim, dilation * which, count, step}; }
  Stretch all_tiles() const { return {dim, 0, resolve(count * size), 1}; }
  /// From a tensor in which a window's elements follow `dim`.
  Dims order() const {
    Dims dims = row_major(rank);
    std::rotate(dims.begin() + dim + 1, dims.begin() + dim + 2, dims.end());
    return dims;
  }

  int64_t dim, rank;
  Size count, size, step, dilation;
};

Ssa read_windows(Writer& writer, Value node, const Ssa& x) {
  const Windows windows(node);
  if (windows.tiles()) {
    const Ssa tiles = read_stretch(writer, x, windows.all_tiles());
    return writer.transpose(writer.reshape(tiles, permuted(node->shape, inverse_of(windows.order()))),
                            windows.order());
  }
  if (!windows.has_few_taps()) {
    const Ssa positions =
        positions_of(writer, {windows.count, windows.size}, Shape{windows.step, windows.dilation});
    return writer.transpose(take(writer, x, windows.dim, positions), windows.order());
  }
  Ssas taps;
  for (int64_t which = 0; which < windows.size.hint(); ++which) {
    taps.push_back(
        writer.reshape(read_stretch(writer, x, windows.tap(which)), replaced(node.shape(), x.rank(), 1)));
  }
  return writer.concatenate(taps, x.rank(), node.shape());
}

Ssa write_windows(Writer& writer, Value node, const Ssa& x, const Ssa& part) {
  const Windows windows(node);
  if (windows.tiles()) {
    const Stretch tiles = windows.all_tiles();
    const Ssa ordered = writer.transpose(part, inverse_of(windows.order()));
    return write_stretch(writer, x, tiles,
                         writer.reshape(ordered, replaced(x.shape, tiles.dim, tiles.length)));
  }
  Ssa result = x;
  for (int64_t which = 0; which < windows.size.hint(); ++which) {
    const Ssa tap = writer.reshape(read_stretch(writer, part, {x.rank(), which, 1, 1}),
                                   replaced(x.shape, windows.dim, windows.count));
    const Ssa placed = write_stretch(writer, x ? result : x, windows.tap(which), tap);
    result = x || !result ? placed : compute(writer, ScalarOp::Add, result, placed);
  }
  return result;
}

bool can_write_through(Value view, bool adds) {
  if (view->primitive == Primitive::Slice) return Stretch::of(view).is_regular();
  if (view->primitive != Primitive::Window)
    return view->primitive == Primitive::Permute || view->primitive == Primitive::Reshape;
  const Windows windows(view);
  return windows.tiles() || (windows.has_few_taps() && (adds || windows.are_disjoint()));
}

/// `x` with `part` where the view looks. Onto zeros, parts that meet are added.
Ssa write_through(Writer& writer, Value view, const Ssa& x, const Ssa& part) {
  switch (view->primitive) {
    case Primitive::Permute: return writer.transpose(part, inverse_of(hints_of(view->attributes)));
    case Primitive::Slice: return write_stretch(writer, x, Stretch::of(view), part);
    case Primitive::Window: return write_windows(writer, view, x, part);
    default: return writer.reshape(part, x.shape);
  }
}

Ssa write_through_all(Writer& writer, std::span<const Value> views, const Ssa& x, Ssa part, bool adds) {
  if (!std::ranges::all_of(views, [&](Value view) { return can_write_through(view, adds); })) {
    Ssa positions = writer.reshape(writer.iota({resolve(product(x.shape))}, 0), x.shape);
    for (const Value view : views) positions = view_of(writer, view, positions);
    return writer.reshape(scattered(writer, writer.flatten(x), {{positions}, {by_index(0)}}, part, adds),
                          x.shape);
  }
  Ssas sources;
  for (size_t index = 0; index < views.size(); ++index) {
    sources.push_back(adds         ? Ssa{.dtype = x.dtype, .shape = views[index]->inputs[0].shape()}
                      : index == 0 ? x
                                   : view_of(writer, views[index - 1], sources.back()));
  }
  for (size_t index = views.size(); index-- > 0;)
    part = write_through(writer, views[index], sources[index], part);
  return adds ? compute(writer, ScalarOp::Add, x, part) : part;
}

/// The block of a tensor that some views name. XLA replaces one block in place, but not a block of a block.
class Block {
 public:
  explicit Block(const Shape& base) : corner(base.size(), 0), shape(base), dims_(row_major(base.size())) {}

  /// False, and no change, if what the next view names is no block.
  bool narrow(Value view) {
    Dims dims;
    if (view->primitive == Primitive::Permute) {
      for (const Size dim : view->attributes) dims.push_back(dims_[dim.hint()]);
    } else if (view->primitive == Primitive::Slice) {
      const Stretch stretch = Stretch::of(view);
      const int64_t dim = dims_[stretch.dim];
      if (dim == kUnit) return stretch.length.is_constant(1);
      if (!stretch.is_regular() || stretch.gap() != 1 || stretch.falls()) return false;
      corner[dim] = resolve(corner[dim] + stretch.start);
      shape[dim] = stretch.length;
      return true;
    } else if (view->primitive == Primitive::Reshape) {
      const Dims kept = long_dims();
      size_t next = 0;
      for (const Size size : view->shape) {
        if (!size.is_constant(1) && (next == kept.size() || !identical(size, shape[kept[next]])))
          return false;
        dims.push_back(size.is_constant(1) ? kUnit : kept[next++]);
      }
      if (next != kept.size()) return false;
    } else {
      return false;
    }
    dims_ = dims;
    return true;
  }

  /// Between the block, and the last view, whose shape is given.
  Ssa as_view(Writer& writer, const Ssa& block, const Shape& viewed) const {
    Dims rising = long_dims();
    std::ranges::sort(rising);
    return writer.reshape(writer.transpose(writer.reshape(block, permuted(shape, rising)), order()), viewed);
  }
  Ssa from_view(Writer& writer, const Ssa& view) const {
    const Ssa squeezed = writer.reshape(view, permuted(shape, long_dims()));
    return writer.reshape(writer.transpose(squeezed, inverse_of(order())), shape);
  }

  Shape corner, shape;

 private:
  static constexpr int64_t kUnit = -1;

  /// Those that are not of size 1, in the view's order.
  Dims long_dims() const {
    Dims dims;
    for (const int64_t dim : dims_) {
      if (dim != kUnit && !shape[dim].is_constant(1)) dims.push_back(dim);
    }
    return dims;
  }
  Dims order() const {
    const Dims dims = long_dims();
    Dims places;
    for (const int64_t dim : dims)
      places.push_back(std::ranges::count_if(dims, [&](int64_t other) { return other < dim; }));
    return places;
  }

  Dims dims_;  // For each dimension of the last view, the tensor's.
};

}  // namespace

Ssa view_of(Writer& writer, Value view, const Ssa& x) {
  switch (view->primitive) {
    case Primitive::Permute: return writer.transpose(x, hints_of(view->attributes));
    case Primitive::Broadcast:
      return writer.broadcast(x, view.shape(), IntSpan(row_major(view.rank())).last(x.rank()));
    case Primitive::Slice: return read_stretch(writer, x, Stretch::of(view));
    case Primitive::Window: return read_windows(writer, view, x);
    case Primitive::Strided:
      return read_strided(writer, x, view.shape(), view->attributes.first(view.rank()),
                          view->attributes.back());
    default: return writer.reshape(x, view.shape());
  }
}

Ssa overwritten(Writer& writer, Value node, const Ssa& base, const Ssa& value, const Ssa& permission) {
  if (is_empty(value.shape)) return base;
  const Values views = views_of(node->inputs[1]);
  Block block(base.shape);
  size_t count = 0;
  while (count < views.size() && block.narrow(views[count])) ++count;
  const bool adds = node->attribute(0) != 0;
  if (count == views.size() && !adds && !permission)
    return writer.update(base, block.from_view(writer, value), block.corner);

  const Ssa old = writer.slice(base, block.corner, block.shape);
  const Ssa viewed = block.as_view(writer, old, count == 0 ? base.shape : views[count - 1].shape());
  const Ssa part = block.from_view(
      writer, write_through_all(writer, std::span<const Value>(views).subspan(count), viewed, value, adds));
  return writer.update(base, permission ? writer.select(permission, part, old) : part, block.corner);
}

}  // namespace rushlight::xla
