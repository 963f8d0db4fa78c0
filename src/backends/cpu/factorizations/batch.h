// Moves one member of a batch between a routine's operands and Eigen's matrices.
#pragma once

#include <Eigen/Core>

#include "backends/cpu/routines/resources.h"
#include "backends/cpu/routines/routines.h"

namespace rushlight::cpu {

using Dense = Eigen::MatrixXd;
using DenseBlock = Eigen::Ref<Dense>;

/// The inputs and outputs at one place in the batch. A vector is one column, and a number one element.
class BatchMember {
 public:
  BatchMember(Arrays inputs, Arrays outputs, size_t batch_rank, int64_t index)
      : inputs_(inputs), outputs_(outputs), batch_rank_(batch_rank), index_(index) {}

  Dense input(size_t which) const;
  size_t output_count() const { return outputs_.size(); }
  /// Stores as many of the first rows and columns as the output holds.
  void output(size_t which, const Dense& values) const;
  /// Stores one number in every element.
  void fill(size_t which, double value) const;

 private:
  template <class Visit>
  void visit_elements(const Array& array, const Visit& visit) const;
  int64_t extent(const Array& array, size_t axis) const;

  Arrays inputs_, outputs_;
  size_t batch_rank_;
  int64_t index_;
};

using MemberRoutine = void (*)(const BatchMember& member, IntSpan attributes);

/// Runs `routine` at each place in the batch. Members of the first input have `member_rank` dimensions.
void run_on_batch(MemberRoutine routine, size_t member_rank, Arrays inputs, Arrays outputs,
                  IntSpan attributes);

void cholesky_member(const BatchMember& member, IntSpan attributes);
void lu_member(const BatchMember& member, IntSpan attributes);
void row_order_member(const BatchMember& member, IntSpan attributes);
void solve_lower_member(const BatchMember& member, IntSpan attributes);
void matrix_exp_member(const BatchMember& member, IntSpan attributes);
void householder_member(const BatchMember& member, IntSpan attributes);
void svd_member(const BatchMember& member, IntSpan attributes);
void eigh_member(const BatchMember& member, IntSpan attributes);
void eig_member(const BatchMember& member, IntSpan attributes);
void fourier_member(const BatchMember& member, IntSpan attributes);

}  // namespace rushlight::cpu
