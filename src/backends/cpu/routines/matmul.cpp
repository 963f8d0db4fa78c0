// Batches of matrix products.
#include "backends/cpu/routines/product.h"
#include "backends/cpu/routines/resources.h"
#include "backends/cpu/routines/routines.h"
#include "base/element.h"

namespace rushlight::cpu {
namespace {

template <class T>
Matrix<T> last_two_dimensions(const Array& array) {
  const IntSpan strides = array.strides.last(2);
  return {static_cast<T*>(array.data), strides[0], strides[1]};
}

/// One leading dimension, with each operand's stride along it.
struct BatchDimension {
  int64_t size, a, b, c, addend;
};
using Batch = SmallVector<BatchDimension, 4>;

/// Makes more rows of the innermost leading dimensions, while they share b and continue the other operands.
template <class T, class B>
void fold_into_rows(Product<T, B>& p, Batch& batch) {
  for (; !batch.empty() && batch.back().b == 0; batch.pop_back()) {
    const BatchDimension& next = batch.back();
    if (p.rows == 1) {
      p.a.row_stride = next.a;
      p.c.row_stride = next.c;
      p.addend.row_stride = next.addend;
    } else if (next.a != p.rows * p.a.row_stride || next.c != p.rows * p.c.row_stride ||
               next.addend != p.rows * p.addend.row_stride) {
      return;
    }
    p.rows *= next.size;
  }
}

template <class T, class B>
Product<T, B> batch_item(Product<T, B> p, const Batch& batch, int64_t item) {
  for (size_t dim = batch.size(); dim-- > 0;) {
    const int64_t index = dim == 0 ? item : std::exchange(item, item / batch[dim].size) % batch[dim].size;
    p.a.data += index * batch[dim].a;
    p.b.data += index * batch[dim].b;
    p.c.data += index * batch[dim].c;
    p.addend.data += index * batch[dim].addend;
  }
  return p;
}

/// Whether threads should each take some terms of every sum: when the output has too few blocks to share, or
/// when a few rows meet a b that is then read in long runs rather than in slices of each row.
template <class T, class B>
bool shares_depth(const Product<T, B>& p, int64_t threads) {
  constexpr int64_t kSmallSide = 64, kLongSum = 1024, kFewRows = 8, kLongRun = 2048;
  if (threads == 1 || (p.rows > 1 && p.c.row_stride != p.columns)) return false;
  if (p.rows <= kFewRows && p.b.column_stride == 1 && p.columns < kLongRun * threads)
    return p.depth >= kSmallSide * threads;
  return p.rows <= kSmallSide && p.columns <= kSmallSide && p.depth >= kLongSum * threads;
}

template <class T, class B>
void multiply_sharing_depth(const Product<T, B>& p, int64_t threads) {
  const int64_t depth = ceil_div(p.depth, threads), parts = ceil_div(p.depth, depth);
  const PartialSums<T> sums(p.c.data, p.rows * p.columns, parts);
  parallel_for(parts, [&](int64_t part) {
    Product<T, B> share = p.terms(piece(part, depth, p.depth));
    share.c = {sums.part(part), p.columns};
    if (part > 0) share.addend = {};
    multiply(share, 1);
  });
  sums.add_up();
}

template <class T, class B>
void multiply_batch(Arrays inputs, const Array& output) {
  const Array &a = inputs[0], &b = inputs[1], *addend = inputs.size() > 2 ? &inputs[2] : nullptr;
  const size_t leading = output.sizes.size() - 2;
  Product<T, B> p{
      output.sizes[leading],           output.sizes[leading + 1],       a.sizes[leading + 1],
      last_two_dimensions<const T>(a), last_two_dimensions<const B>(b), last_two_dimensions<T>(output)};
  if (addend) p.addend = last_two_dimensions<const T>(*addend);
  p.c.column_stride = 1;
  Batch batch;
  for (size_t dim = 0; dim < leading; ++dim) {
    if (output.sizes[dim] == 1) continue;
    // Empty operands have no elements to step between.
    batch.push_back({output.sizes[dim], p.depth > 0 ? a.strides[dim] : 0, p.depth > 0 ? b.strides[dim] : 0,
                     output.strides[dim], addend ? addend->strides[dim] : 0});
  }
  fold_into_rows(p, batch);
  int64_t items = 1;
  for (const BatchDimension& dimension : batch) items *= dimension.size;
  if (items == 0 || p.rows == 0 || p.columns == 0) return;

  const int64_t threads = threads_for(cost_of(p) * static_cast<double>(items)),
                threads_each = threads_for(cost_of(p));
  if (items % threads == 0 || items >= 4 * threads || threads_each < threads / 2 + 1)
    return for_each_item(items, threads, [&](int64_t item) { multiply(batch_item(p, batch, item), 1); });
  const auto method = shares_depth(p, threads_each) ? multiply_sharing_depth<T, B> : multiply<T, B>;
  for (int64_t item = 0; item < items; ++item) method(batch_item(p, batch, item), threads_each);
}

}  // namespace

void matmul(Arrays inputs, Arrays outputs, IntSpan /*attributes*/) {
  const Array& output = outputs[0];
  ensure(output.dtype == DType::Float32 || output.dtype == DType::Float64, "matmul takes float32 or float64");
  switch (inputs[1].dtype) {
    case DType::Float64: return multiply_batch<double, double>(inputs, output);
    case DType::BFloat16: return multiply_batch<float, BFloat16>(inputs, output);
    case DType::Float16: return multiply_batch<float, Float16>(inputs, output);
    default: return multiply_batch<float, float>(inputs, output);
  }
}

}  // namespace rushlight::cpu
