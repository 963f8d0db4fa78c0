#include "tensor/record_formulas.h"

#include "tensor/symbolic_tensor.h"

namespace rushlight {
namespace {

template <class Number>
void note_last(std::vector<Number>& values, const SizeList& list,
               std::vector<RecordFormulas::Place>& places) {
  for (size_t item = 0, index = values.size() - list.size(); item < list.size(); ++item, ++index) {
    const Size formula = list.formula(item);
    values[index] = static_cast<Number>(formula.hint());
    if (!formula.is_constant()) places.push_back({index, formula});
  }
}

}  // namespace

void RecordFormulas::add_external(Record& record, const TensorImpl& tensor, bool is_contiguous,
                                  uint32_t static_dims) {
  const SymbolicGeometry geometry = geometry_of(tensor);
  SizeList added;
  for (size_t dim = 0; dim < geometry.sizes.size(); ++dim) {
    if ((static_dims >> dim & 1) == 0) {
      added.push_back(geometry.sizes[dim]);
    } else {
      specialize(geometry.sizes[dim]);
    }
  }
  if (!is_contiguous) added.append(geometry.strides);
  add_sizes(record, added);
  externals.push_back({tensor.storage.get(), geometry.offset * item_size(tensor.dtype)});
}

void RecordFormulas::add_sizes(Record& record, const SizeList& sizes) {
  note_last(record.integers, sizes, integers);
}

void RecordFormulas::add_numbers(Record& record, const SizeList& values) {
  note_last(record.numbers, values, numbers);
}

void RecordFormulas::add_root(const TensorImpl& tensor) {
  if (const SymbolicGeometry* geometry = formulas_of(tensor)) roots_[tensor.storage.get()] = *geometry;
}

bool RecordFormulas::is_root(const TensorImpl& tensor) const {
  return is_identical(roots_.at(tensor.storage.get()), geometry_of(tensor));
}

Size RecordFormulas::bytes_of(const Storage& storage) const {
  const auto found = roots_.find(&storage);
  return found == roots_.end() ? storage.bytes : found->second.storage_bytes;
}

void RecordFormulas::clear() {
  integers.clear();
  numbers.clear();
  externals.clear();
  outputs.clear();
  roots_.clear();
}

}  // namespace rushlight
