#include "backends/cpu/factorizations/batch.h"

#include "backends/cpu/factorizations/factorizations.h"

namespace rushlight::cpu {
namespace {

template <MemberRoutine kRoutine, size_t kMemberRank = 2>
constexpr Routine kBatched{[](Arrays inputs, Arrays outputs, IntSpan attributes) {
  run_on_batch(kRoutine, kMemberRank, inputs, outputs, attributes);
}};

constexpr std::pair<std::string_view, Routine> kFactorizations[] = {
    {"cholesky", kBatched<cholesky_member>},
    {"lu", kBatched<lu_member>},
    {"row_order", kBatched<row_order_member, 1>},
    {"solve_lower", kBatched<solve_lower_member>},
    {"matrix_exp", kBatched<matrix_exp_member>},
    {"householder", kBatched<householder_member>},
    {"svd", kBatched<svd_member>},
    {"svdvals", kBatched<svd_member>},
    {"eigh", kBatched<eigh_member>},
    {"eigvalsh", kBatched<eigh_member>},
    {"eig", kBatched<eig_member>},
    {"fourier", kBatched<fourier_member>},
};

}  // namespace

int64_t BatchMember::extent(const Array& array, size_t axis) const {
  return batch_rank_ + axis < array.sizes.size() ? array.sizes[batch_rank_ + axis] : 1;
}

template <class Visit>
void BatchMember::visit_elements(const Array& array, const Visit& visit) const {
  int64_t offset = 0, rest = index_;
  for (size_t dim = batch_rank_; dim-- > 0; rest /= array.sizes[dim])
    offset += rest % array.sizes[dim] * array.strides[dim];
  const auto stride = [&](size_t axis) {
    return batch_rank_ + axis < array.sizes.size() ? array.strides[batch_rank_ + axis] : 0;
  };
  const int64_t rows = extent(array, 0), columns = extent(array, 1), down = stride(0), across = stride(1);
  const auto visit_all = [&](auto* data) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column)
        visit(data[offset + row * down + column * across], row, column);
    }
  };
  switch (array.dtype) {
    case DType::Float32: return visit_all(static_cast<float*>(array.data));
    case DType::Float64: return visit_all(static_cast<double*>(array.data));
    case DType::Int32: return visit_all(static_cast<int32_t*>(array.data));
    default: fail_internal("a factorization's operands are float32, float64 or int32");
  }
}

Dense BatchMember::input(size_t which) const {
  const Array& array = inputs_[which];
  Dense values(extent(array, 0), extent(array, 1));
  visit_elements(array, [&](auto element, int64_t row, int64_t column) { values(row, column) = element; });
  return values;
}

void BatchMember::output(size_t which, const Dense& values) const {
  visit_elements(outputs_[which], [&]<class T>(T& element, int64_t row, int64_t column) {
    element = static_cast<T>(values(row, column));
  });
}

void BatchMember::fill(size_t which, double value) const {
  visit_elements(outputs_[which],
                 [&]<class T>(T& element, int64_t, int64_t) { element = static_cast<T>(value); });
}

void run_on_batch(MemberRoutine routine, size_t member_rank, Arrays inputs, Arrays outputs,
                  IntSpan attributes) {
  const IntSpan sizes = inputs[0].sizes;
  const size_t batch_rank = sizes.size() - member_rank;
  int64_t count = 1;
  double elements = 1;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    count *= dim < batch_rank ? sizes[dim] : 1;
    elements *= static_cast<double>(sizes[dim]);
  }
  for_each_item(count, threads_for(16 * kElementCost * elements), [&](int64_t index) {
    routine({inputs, outputs, batch_rank, index}, attributes);
  });
}

const Routine* find_factorization(std::string_view name) {
  for (const auto& [known, routine] : kFactorizations) {
    if (known == name) return &routine;
  }
  return nullptr;
}

}  // namespace rushlight::cpu
