// The tensors that `vmap` passes to its function. Each looks like one sample, and stands for a whole batch.
//
// There is a tape on each side. That of the samples serves `grad` inside `vmap`, and gives each sample a
// gradient of its own. That of the batches serves whatever differentiates from outside.
#pragma once

#include "autograd/history.h"

namespace rushlight {

/// Where the samples' tape ends, if the batch's goes on.
struct BatchNode : GradNode {
  explicit BatchNode(Edge edge) : of_batch(std::move(edge)) {}

  std::string name() const override { return "BatchBackward0"; }
  Tensors apply(Tensors, const Flags&) override { return {}; }

  Edge of_batch;
};

/// One sample of `batch`'s first dimension. An inner `vmap` has a higher `level`, and none has 0.
Tensor sample_of(const Tensor& batch, uint64_t level);
/// The level of a sample; 0 for any other tensor.
uint64_t level_of(const Tensor& tensor);
/// What a sample stands for.
const Tensor& batch_of(const Tensor& sample);

/// Like `make_twin`, for a tensor that is about to get its history back.
Tensor twin_for_tape(const Tensor& source);
/// Call before `tensor` is made to show the memory of `source`.
void follow_batch(TensorImpl& tensor, const Tensor& source);

}  // namespace rushlight
