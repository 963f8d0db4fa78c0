#pragma once

#include "autograd/history.h"

namespace rushlight {

/// One version of a storage's contents, shared by all that saved it.
struct SavedVersion : Counted {
  explicit SavedVersion(Ref<Storage> saved) : storage(std::move(saved)), version(storage->version) {}
  ~SavedVersion() override {
    if (storage->saved_version == this) storage->saved_version = nullptr;
  }

  Ref<Storage> storage;
  uint32_t version;
  Tensor copy;  // All the storage's elements, if a write through `.data` replaced them.
};

/// Takes a tensor that the tape would keep, and gives the function that brings it back.
using Packer = std::function<std::function<Tensor()>(const Tensor&)>;
/// This thread's packers. The last one is used.
std::vector<Packer>& packers();

/// A tensor kept for the backward pass.
class SavedTensor {
 public:
  SavedTensor() = default;
  static SavedTensor input(const Tensor& tensor);
  /// Kept without its history, which would be a cycle.
  static SavedTensor output(const Tensor& tensor, uint32_t index, bool is_differentiable);

  /// Throws if the tensor has been written to since. `owner` is the node that saved it.
  Tensor unpack(GradNode& owner) const;

 private:
  struct Packed;

  std::shared_ptr<Packed> packed_;  // In place of the tensor and its contents.
  Tensor tensor_;
  Ref<SavedVersion> contents_;
  int32_t output_ = -1;
};

/// Call before a write. PyTorch lets one through `.data` corrupt gradients; here the tape keeps a copy.
void preserve_saved_contents(const Tensor& destination);

[[noreturn]] void fail_released(const GradNode& node);

}  // namespace rushlight
