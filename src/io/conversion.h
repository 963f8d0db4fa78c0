// From jit's scripts to what a file says.
#pragma once

#include "io/contents.h"
#include "jit/script.h"

namespace rushlight::io {

/// Starts from the named sizes, the inputs' names and shapes, and the outputs' names, and adds the rest.
class Conversion {
 public:
  explicit Conversion(Contents interface) : contents(std::move(interface)) {}

  void add_tensor(std::string name, NamedTensor::Role role, const Tensor& tensor);
  /// Its arguments and results must be dense, and each fill a storage of its own. `sizes` are the values of
  /// the named sizes in the traced call. What a file cannot say is a NotImplemented error.
  void add_trace(const jit::Script& script, IntSpan sizes);
  /// It becomes a constant if it has no name yet.
  int64_t weight_of(const Ref<Storage>& storage);

  Contents contents;
  std::vector<Tensor> tensors;  // For each of the contents'.

 private:
  std::unordered_map<const Storage*, int64_t> weights_;
};

}  // namespace rushlight::io
