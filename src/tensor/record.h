// What a call did, as flat words that also serve as the key of its plan.
#pragma once

#include <vector>

#include "compiler/program.h"
#include "tensor/signature.h"

namespace rushlight {

/// A view, with its arguments split as an operator's are.
struct ViewStep {
  enum class Kind : uint8_t {
    Permute,    // structure: the order.
    Slice,      // structure: dim, step. sizes: start, length.
    Select,     // structure: dim. sizes: the index.
    Unsqueeze,  // structure: dim.
    Squeeze,    // structure: dim.
    Expand,     // sizes: the shape.
    Reshape,    // sizes: the shape.
    Regroup,    // structure: first, last. sizes: what replaces those dimensions.
    Strided,    // Of a whole storage. sizes: the shape, the strides, the offset.
  };
  Kind kind;
  Ints structure;
  SizeList sizes;
};

/// Tensors are numbered as they first appear. Each entry is its tag, followed by the words listed here.
enum class Entry : uint8_t {
  /// A tensor from before the record: dtype, rank, is_contiguous, static_dims, and the static sizes.
  /// Its other sizes, and its strides unless it is contiguous, are integers.
  External,
  /// The Signature's address, the number of results, and each operand's number. It takes its size arguments
  /// from the integers, and its numbers.
  Operator,
  /// The source's number, kind, count of sizes, count of structure, the structure. Sizes are integers.
  View,
  /// The numbers of the destination and of the value, which has its type.
  Write,
};

/// The fate of a storage that outlives the record, or whose layout matters within it.
struct RootNote {
  int32_t tensor = 0;  // The one that covers it.
  bool is_live = false;
  bool is_written = false;
  uint64_t order = 0;  // Packed; see pack_order.
};

/// Four bits for each dimension. Row-major is 0.
uint64_t pack_order(const Ints& order);
Ints unpack_order(uint64_t packed, int64_t rank);

struct Record {
  void add_external(const TensorImpl& tensor, bool is_contiguous, uint32_t static_dims);
  /// `tensor_numbers` gives each operand's number.
  void add_operator(const Signature& signature, const Operands& operands, size_t result_count,
                    IntSpan tensor_numbers);
  void add_view(int32_t source, const ViewStep& step);
  void add_write(int32_t destination, int32_t value);
  /// Completes the key, once `roots` and `aliasing_reshapes` are filled in.
  void close(bool is_compiled);
  void clear();

  std::vector<uint64_t> words;
  std::vector<int64_t> integers;
  std::vector<Bits> numbers;
  std::vector<Ref<Counted>> signature_owners;
  std::vector<void*> buffers;  // Each external's first element and, once closed, each number.

  Device* device = nullptr;  // Of all its tensors.

  // The rest is filled in when it closes, and then appended to the words.
  size_t entry_words = 0;
  std::vector<RootNote> roots;
  /// Reshapes that alias a written storage. All others mean the same whether they alias or copy.
  std::vector<int32_t> aliasing_reshapes;
  bool is_dynamic = true;
};

/// For a record that the recorder did not make.
struct RecordChecks {
  /// Throws unless a view lies within its source. What it asks of the sizes becomes guards.
  void (*view)(Value source, ViewStep::Kind kind, const Ints& structure, const Shape& sizes) = nullptr;
  size_t most_nodes = SIZE_MAX;
};

/// The record as a program whose symbols are its integers, and whose inputs are its externals and then its
/// numbers. There is an output for each root that is live, or external and written.
Program trace_record(const Record& record, SizeEnv& sizes, RecordChecks checks = {});

}  // namespace rushlight
