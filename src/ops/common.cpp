#include "ops/common.h"

namespace rushlight {

void require_floating(Value x, const char* name, ErrorKind kind) {
  if (is_floating(x.dtype())) return;
  fail(kind, "{} is {}, but must have a floating dtype; convert it with .float()", name, x.dtype());
}

void require_not_bool(Value x, ErrorKind kind) {
  if (x.dtype() == DType::Bool)
    fail(kind, "bool tensors are not supported; convert with .long() or .float()");
}

void require_same_dtype(Value a, const char* a_name, Value b, const char* b_name) {
  if (!b || a.dtype() == b.dtype()) return;
  fail("{} is {} but {} is {}; convert one of them with .to()", a_name, a.dtype(), b_name, b.dtype());
}

void require_rank(Value x, const char* name, int64_t rank, ErrorKind kind) {
  if (x.rank() != rank) fail(kind, "{} must be {}-d, but has shape {}", name, rank, x.shape());
}

bool same_shape(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](Size x, Size y) { return bool(x == y); });
}

Value operand(Value x, DType dtype) {
  return x.is_number() ? cast(x, compute_type(dtype)) : widen(cast(x, dtype));
}

Value element(Value value, DType dtype) {
  const Value converted = cast(value, dtype);
  if (!value.is_number() || value.dtype() == DType::Bool || literal_of(value) == 0.0) return converted;
  Value fits;
  if (dtype == DType::Float16) {
    const Value size = abs(cast(value, DType::Float64));
    fits = ~(size > 65504.0) | equal(size, kInfinity);
  } else if (is_integer(dtype) && dtype != value.dtype()) {
    // PyTorch lets a uint8 wrap from below.
    const double limit =
        dtype == DType::UInt8 ? 256 : std::ldexp(1, static_cast<int>(8 * item_size(dtype) - 1));
    const Value real = cast(value, DType::Float64);
    fits = (real >= (dtype == DType::UInt8 ? 1 - limit : -limit)) & (real < limit);
  } else {
    return converted;
  }
  return cast(checked(value, fits, ErrorKind::Runtime, "the value {0} overflows the tensor's dtype"), dtype);
}

Value lowest(DType dtype) { return constant(identity_of(ScalarOp::Max, dtype), dtype); }

Value truth(Value x) { return cast(x, DType::Bool); }

Value scaled(Value x, Value factor) { return literal_of(factor) == 1.0 ? x : x * factor; }

Dims dim_range(int64_t first, int64_t last) {
  Dims dims;
  for (int64_t dim = first; dim < last; ++dim) dims.push_back(dim);
  return dims;
}

Dims distinct_dims(const Ints& dims, int64_t rank) {
  uint64_t named = 0;
  for (const int64_t dim : dims) {
    const uint64_t bit = uint64_t{1} << wrap_dim(dim, rank);
    if ((named & bit) != 0) fail("dimension {} is named twice in {}", wrap_dim(dim, rank), dims);
    named |= bit;
  }
  Dims result;
  for (int64_t dim = 0; dim < rank; ++dim) {
    if (((named >> dim) & 1) != 0) result.push_back(dim);
  }
  return result;
}

Dims reduced_dims(const std::optional<Ints>& dims, int64_t rank) {
  return dims && !dims->empty() ? distinct_dims(*dims, rank) : dim_range(0, rank);
}

Size count_over(Value x, const Dims& dims) {
  Size count = 1;
  for (const int64_t dim : dims) count = count * x.size(dim);
  return count;
}

Value mean_over(Value x, const Dims& dims) { return sum(x, dims) / number(count_over(x, dims)); }

Shape sizes_of(Value x, int64_t first, int64_t last) { return x->shape.subspan(first, last - first); }

Shape with_size(Shape shape, int64_t dim, Size size) {
  shape[dim] = size;
  return shape;
}

Value merge_dims(Value x, int64_t first, int64_t last) {
  return last - first == 1 ? x : regroup(x, first, last, {product(sizes_of(x, first, last))});
}

Value with_rank(Value x, int64_t rank) {
  return x.rank() >= rank ? x : regroup(x, 0, 0, Shape(rank - x.rank(), 1));
}

Value along(Value x, int64_t dim, int64_t rank) {
  return !x || rank == 1 ? x : regroup(x, 0, 1, with_size(Shape(rank, 1), dim, x.size(0)));
}

Value flat_position(const Shape& shape, const Dims& dims, DType dtype) {
  Value position;
  for (const int64_t dim : dims) {
    const Value coordinate = cast(along(iota(shape[dim]), dim, std::ssize(shape)), dtype);
    position = position ? position * number(shape[dim]) + coordinate : coordinate;
  }
  return position ? position : cast(0, dtype);
}

}  // namespace rushlight
