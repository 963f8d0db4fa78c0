// The formulas behind a record's integers, numbers and addresses, where they have any.
#pragma once

#include <unordered_map>

#include "tensor/record.h"

namespace rushlight {

class RecordFormulas {
 public:
  struct Place {
    size_t index;
    Size formula;
  };
  struct External {
    Storage* storage;
    Size byte_offset;
  };

  // Each of these follows the record's own `add_`, and puts right the values that it has just added.
  void add_external(Record& record, const TensorImpl& tensor, bool is_contiguous, uint32_t static_dims);
  void add_sizes(Record& record, const SizeList& sizes);
  void add_numbers(Record& record, const SizeList& values);

  void add_root(const TensorImpl& tensor);
  /// Whether `tensor` is the root of its storage in every call, given that it is in this one.
  bool is_root(const TensorImpl& tensor) const;
  Size bytes_of(const Storage& storage) const;

  void clear();

  std::vector<Place> integers, numbers;
  std::vector<External> externals;
  std::vector<Storage*> outputs;  // Filled in when the record closes.

 private:
  std::unordered_map<const Storage*, SymbolicGeometry> roots_;
};

/// If set, it is shown each record that closes while this thread's `jit` traces.
inline thread_local void (*on_traced_run)(const Record& record, const RecordFormulas& formulas) = nullptr;

}  // namespace rushlight
