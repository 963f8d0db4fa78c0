#pragma once

#include "compiler/target.h"

namespace rushlight::cpu {

/// The lines of an array along one dimension, numbered in row-major order of the others.
/// An array of rank 0 is one line of one element.
class Lines {
 public:
  Lines(const Array& array, int64_t along) : array_(array), along_(static_cast<size_t>(along)) {}

  int64_t length() const { return array_.sizes.empty() ? 1 : array_.sizes[along_]; }
  int64_t stride() const { return array_.sizes.empty() ? 1 : array_.strides[along_]; }

  int64_t count() const {
    int64_t count = 1;
    for (size_t dim = 0; dim < array_.sizes.size(); ++dim) count *= dim == along_ ? 1 : array_.sizes[dim];
    return count;
  }

  template <class T>
  T* start(int64_t line) const {
    int64_t offset = 0;
    for (size_t dim = array_.sizes.size(); line > 0 && dim-- > 0;) {
      if (dim == along_) continue;
      offset += line % array_.sizes[dim] * array_.strides[dim];
      line /= array_.sizes[dim];
    }
    return static_cast<T*>(array_.data) + offset;
  }

 private:
  const Array& array_;
  size_t along_;
};

}  // namespace rushlight::cpu
