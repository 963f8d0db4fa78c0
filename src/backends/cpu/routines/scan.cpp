// Running sums, products, maxima and minima.
#include <cmath>

#include "backends/cpu/routines/lines.h"
#include "backends/cpu/routines/matrix.h"
#include "backends/cpu/routines/resources.h"
#include "backends/cpu/routines/routines.h"
#include "base/scalar_op.h"

namespace rushlight::cpu {
namespace {

// Lines that lie side by side advance together, so that each cache line is visited once.
constexpr int64_t kBundle = 64;

/// Integers add and multiply unsigned, where wrapping is defined.
template <ScalarOp kOp, class T>
using Running =
    std::conditional_t<kOp == ScalarOp::Max || kOp == ScalarOp::Min, T,
                       std::conditional_t<std::is_floating_point_v<T>, double,
                                          std::conditional_t<std::is_same_v<T, bool>, bool, uint64_t>>>;

template <ScalarOp kOp, class T>
T combine(T running, T next) {
  if constexpr (std::is_same_v<T, bool>) {
    return kOp == ScalarOp::Add || kOp == ScalarOp::Max ? running || next : running && next;
  } else if constexpr (kOp == ScalarOp::Add) {
    return running + next;
  } else if constexpr (kOp == ScalarOp::Mul) {
    return running * next;
  } else {
    return std::isnan(running) || (kOp == ScalarOp::Max ? running > next : running < next) ? running : next;
  }
}

/// Scans down each of the columns.
template <ScalarOp kOp, class T>
void scan_bundle(int64_t rows, int64_t columns, Matrix<const T> from, Matrix<T> to) {
  using Wide = Running<kOp, T>;
  if (columns == 1) {
    auto running = static_cast<Wide>(to(0, 0) = from(0, 0));
    for (int64_t row = 1; row < rows; ++row)
      to(row, 0) = static_cast<T>(running = combine<kOp, Wide>(running, from(row, 0)));
    return;
  }
  Wide running[kBundle];
  for (int64_t column = 0; column < columns; ++column) running[column] = to(0, column) = from(0, column);
  for (int64_t row = 1; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column)
      to(row, column) =
          static_cast<T>(running[column] = combine<kOp, Wide>(running[column], from(row, column)));
}

template <class T>
auto bundle_scanner(ScalarOp op) {
  switch (op) {
    case ScalarOp::Add: return scan_bundle<ScalarOp::Add, T>;
    case ScalarOp::Mul: return scan_bundle<ScalarOp::Mul, T>;
    case ScalarOp::Max: return scan_bundle<ScalarOp::Max, T>;
    case ScalarOp::Min: return scan_bundle<ScalarOp::Min, T>;
    default: fail_internal("a scan adds, multiplies, or takes maxima or minima");
  }
}

template <class T>
void scan_lines(const Array& input, const Array& output, int64_t dim, ScalarOp op) {
  const Lines from(input, dim), to(output, dim);
  if (from.length() == 0 || from.count() == 0) return;
  const bool bundles = dim + 1 < std::ssize(input.sizes);
  const int64_t across = bundles ? input.sizes.back() : 1, step = bundles ? input.strides.back() : 0;
  const int64_t bundles_across = ceil_div(across, kBundle);
  const int64_t threads = threads_for(4 * kElementCost * static_cast<double>(from.count() * from.length()));
  const auto scanner = bundle_scanner<T>(op);
  for_each_item(from.count() / across * bundles_across, threads, [&](int64_t item) {
    const Range columns = piece(item % bundles_across, kBundle, across);
    const int64_t line = item / bundles_across * across + columns.first;
    scanner(from.length(), columns.count, {from.start<const T>(line), from.stride(), step},
            {to.start<T>(line), to.stride()});
  });
}

}  // namespace

void scan(Arrays inputs, Arrays outputs, IntSpan attributes) {
  visit_dtype(inputs[0].dtype, [&]<class T>(T /*zero*/) {
    if constexpr (kIsHalf<T>) {
      fail_internal("half types are widened before a scan");
    } else {
      scan_lines<T>(inputs[0], outputs[0], attributes[0], static_cast<ScalarOp>(attributes[1]));
    }
  });
}

}  // namespace rushlight::cpu
