#pragma once

#include <vector>

#include "rushlight/tensor.h"

namespace rushlight {

/// While one lives, this thread's operators leave nothing on the tape.
class RUSHLIGHT_API NoGrad {
 public:
  NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad();

 private:
  bool was_enabled_;
};

/// The gradient of the scalar `output` for each input, or no tensor where it was not used. With
/// `create_graph` the gradients can be differentiated again.
RUSHLIGHT_API std::vector<Tensor> grad(const Tensor& output, const std::vector<Tensor>& inputs,
                                       bool create_graph = false);

}  // namespace rushlight
