// The tape's node for any defined operator. Its backward pass is one more operator, derived from the
// definition, so it compiles and differentiates like any other.
#pragma once

#include "autograd/saved_tensor.h"
#include "tensor/signature.h"

namespace rushlight {

/// Which inputs and results the gradients of the inputs in `needs` are computed from.
const SavedSet& saved_set_of(const Signature& signature, Specialization& specialization,
                             const Operands& operands, const Flags& needs);

class OperatorNode : public GradNode {
 public:
  /// Saves the inputs in `saved`. Each edge starts at what the input's history is now.
  OperatorNode(Signature& signature, const Operands& operands, const SavedSet& saved);

  /// Call once, with all the results as they will stay.
  void save_results(const Tensors& results, const Flags& is_differentiable);

  std::string name() const override;
  Tensors apply(Tensors gradients, const Flags& wanted) override;
  void release() override;

 private:
  Signature& signature_;
  Ref<Counted> signature_owner_{signature_.owner};
  Flags saved_inputs_, saved_results_;
  SmallVector<SavedTensor, 3> saved_;  // Inputs, then results.
  bool is_released_ = false;
  SizeList sizes_;  // The size arguments, then the sizes of each input that is not saved.
  SizeList numbers_;
};

}  // namespace rushlight
