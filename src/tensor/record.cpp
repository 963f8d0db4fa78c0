#include "tensor/record.h"

#include <unordered_map>
#include <unordered_set>

#include "graph/math.h"

namespace rushlight {
namespace {

using ViewKind = ViewStep::Kind;

Value apply_view(Value x, ViewKind kind, const Ints& structure, const Shape& sizes, uint64_t order) {
  switch (kind) {
    case ViewKind::Permute: return permute(x, structure);
    case ViewKind::Slice: return slice(x, structure[0], sizes[0], sizes[1], structure[1]);
    case ViewKind::Select: return squeeze(slice(x, structure[0], sizes[0], 1), structure);
    case ViewKind::Unsqueeze: return unsqueeze(x, structure[0]);
    case ViewKind::Squeeze: specialize(x.size(structure[0])); return squeeze(x, structure);
    case ViewKind::Expand: return broadcast_to(x, sizes);
    case ViewKind::Reshape: return reshape(x, sizes);
    case ViewKind::Regroup: {
      const Size count = product(x->shape.subspan(structure[0], structure[1] - structure[0]));
      ensure(static_cast<bool>(count == product(sizes)), "regrouping keeps the number of elements");
      return regroup(x, structure[0], structure[1], sizes.size() == 1 ? Shape{count} : sizes);
    }
    case ViewKind::Strided: break;
  }
  const size_t rank = sizes.size() / 2;
  const Value flat =
      regroup(order == 0 ? x : permute(x, unpack_order(order, x.rank())), 0, x.rank(), {x.numel()});
  return strided(flat, ShapeSpan(sizes).first(rank), ShapeSpan(sizes).subspan(rank, rank), sizes.back());
}

/// Replays a record on Values. A write makes a new value for its root, from which views are taken again.
class Replay {
 public:
  Replay(const Record& record, SizeEnv& sizes, RecordChecks checks)
      : record_(record),
        sizes_(sizes),
        checks_(checks),
        aliasing_reshapes_(record.aliasing_reshapes.begin(), record.aliasing_reshapes.end()) {
    for (const RootNote& note : record.roots) notes_[note.tensor] = note;
  }

  Program run() && {
    const Graph::Scope scope(*program_.graph);
    program_.graph->most_nodes = checks_.most_nodes;
    program_.inputs.resize(record_.buffers.size());
    while (next_word_ < record_.entry_words) {
      switch (static_cast<Entry>(word())) {
        case Entry::External: replay_external(); break;
        case Entry::Operator: replay_operator(); break;
        case Entry::View: replay_view(); break;
        case Entry::Write: replay_write(); break;
      }
      note_source();
    }
    for (const RootNote& note : record_.roots) {
      const Slot& root = slots_[note.tensor];
      if (root.input == Program::kFresh ? note.is_live : note.is_written) {
        program_.outputs.push_back({root.value, root.input, unpack_order(note.order, root.value.rank())});
      }
    }
    return std::move(program_);
  }

 private:
  struct Slot {
    Value value;
    int32_t root;
    Value region;          // Only under a root that is written.
    uint32_t version = 0;  // The root's count of writes, when `value` was taken.
    int32_t input = Program::kFresh;
  };

  /// Lets diagnostics lead back from nodes, guards and symbols to the entry just replayed.
  void note_source() {
    program_.origins.resize(program_.graph->size(), static_cast<int32_t>(program_.sources.size()));
    program_.sources.push_back({next_word_, slots_.size(), sizes_.symbol_count(), sizes_.guards().size()});
    while (program_.tensors.size() < slots_.size())
      program_.tensors.push_back(slots_[program_.tensors.size()].value);
  }

  int64_t word() { return static_cast<int64_t>(record_.words[next_word_++]); }

  Size integer(Range range) {
    const int64_t hint = record_.integers[next_integer_++];
    const Size symbol = sizes_.symbol(hint, range);
    return record_.is_dynamic ? symbol : hint;
  }

  Shape integers(size_t count, Range range = {.low = 0}) {
    Shape shape;
    while (shape.size() < count) shape.push_back(integer(range));
    return shape;
  }

  RootNote note_of(int32_t root) const {
    const auto found = notes_.find(root);
    return found == notes_.end() ? RootNote() : found->second;
  }

  void add_root(Value value, int32_t input = Program::kFresh) {
    const auto number = static_cast<int32_t>(slots_.size());
    slots_.push_back({value, number, value && note_of(number).is_written ? hole(value) : Value(), 0, input});
  }

  Value read(int64_t number) {
    Slot& slot = slots_[number];
    const Slot& root = slots_[slot.root];
    if (slot.version != root.version) slot.value = apply_region(slot.region, root.value);
    slot.version = root.version;
    return slot.value;
  }

  void replay_external() {
    Program::Input& external = program_.inputs[next_external_];
    external.dtype = static_cast<DType>(word());
    const int64_t rank = word();
    external.is_contiguous = word() != 0;
    const int64_t static_dims = word();
    for (int64_t dim = 0; dim < rank; ++dim)
      external.shape.push_back((static_dims >> dim & 1) != 0 ? Size(word()) : integer({.low = 0}));
    external.strides = external.is_contiguous ? dense_strides(external.shape) : integers(rank);
    add_root(input(next_external_, external.dtype, external.shape), next_external_);
    ++next_external_;
  }

  void replay_operator() {
    const Signature& signature = *std::bit_cast<const Signature*>(word());
    const auto result_count = static_cast<size_t>(word());
    TracedOperands operands;
    while (operands.tensors.size() < signature.tensors.size()) operands.tensors.push_back(read(word()));
    operands.sizes = integers(signature.size_count, {});
    for (const DType dtype : signature.numbers) {
      const size_t index = record_.buffers.size() - record_.numbers.size() + next_number_++;
      program_.inputs[index].dtype = dtype;
      operands.numbers.push_back(input(static_cast<int64_t>(index), dtype, {}, true));
    }
    const Values results = signature.trace(operands);
    ensure(results.size() == result_count, "an operator's results depend only on its signature");
    // An operator may pass a number through, but what it returns is a tensor.
    for (const Value result : results) add_root(result ? cast(result, result.dtype()) : result);
  }

  void replay_view() {
    const int64_t source = word();
    const auto kind = static_cast<ViewKind>(word());
    const Shape sizes = integers(word());
    Ints structure(word());
    for (int64_t& item : structure) item = word();

    const int32_t root = slots_[source].root;
    const uint64_t order = note_of(root).order;
    if (checks_.view) checks_.view(read(source), kind, structure, sizes);
    const Value value = apply_view(read(source), kind, structure, sizes, order);
    const bool reshapes = kind == ViewKind::Reshape || kind == ViewKind::Regroup;
    if (reshapes && !aliasing_reshapes_.contains(static_cast<int32_t>(slots_.size()))) return add_root(value);
    const Value region = slots_[source].region;
    slots_.push_back({value, root, region ? apply_view(region, kind, structure, sizes, order) : region,
                      slots_[root].version});
  }

  void replay_write() {
    const Slot& destination = slots_[word()];
    const Value value = read(word());
    Slot& root = slots_[destination.root];
    const Dims order = unpack_order(note_of(destination.root).order, root.value.rank());
    root.value = alias(overwrite(root.value, destination.region, value, order));
    ++root.version;
  }

  const Record& record_;
  SizeEnv& sizes_;
  const RecordChecks checks_;
  const std::unordered_set<int32_t> aliasing_reshapes_;
  std::unordered_map<int32_t, RootNote> notes_;
  Program program_;
  std::vector<Slot> slots_;
  size_t next_word_ = 0, next_integer_ = 0, next_number_ = 0;
  int32_t next_external_ = 0;
};

}  // namespace

void Record::add_external(const TensorImpl& tensor, bool is_contiguous, uint32_t static_dims) {
  for (const int64_t word : {static_cast<int64_t>(Entry::External), static_cast<int64_t>(tensor.dtype),
                             tensor.rank(), int64_t{is_contiguous}, int64_t{static_dims}}) {
    words.push_back(word);
  }
  for (const int64_t size : tensor.sizes) {
    if ((static_dims & 1) != 0) {
      words.push_back(size);
    } else {
      integers.push_back(size);
    }
    static_dims >>= 1;
  }
  if (!is_contiguous) integers.insert(integers.end(), tensor.strides.begin(), tensor.strides.end());
  std::byte* const memory = tensor.storage->data;
  buffers.push_back(memory && tensor.numel > 0 ? memory + tensor.offset * item_size(tensor.dtype) : memory);
}

void Record::add_operator(const Signature& signature, const Operands& operands, size_t result_count,
                          IntSpan tensor_numbers) {
  words.push_back(static_cast<uint64_t>(Entry::Operator));
  words.push_back(std::bit_cast<uint64_t>(&signature));
  words.push_back(result_count);
  signature_owners.emplace_back(signature.owner);
  for (const int64_t number : tensor_numbers) words.push_back(number);
  for (const int64_t size : operands.sizes) integers.push_back(size);
  for (const int64_t bits : operands.numbers) numbers.push_back(static_cast<Bits>(bits));
}

void Record::add_view(int32_t source, const ViewStep& step) {
  words.push_back(static_cast<uint64_t>(Entry::View));
  words.push_back(source);
  words.push_back(static_cast<uint64_t>(step.kind));
  words.push_back(step.sizes.size());
  words.push_back(step.structure.size());
  for (const int64_t item : step.structure) words.push_back(item);
  for (const int64_t size : step.sizes) integers.push_back(size);
}

void Record::add_write(int32_t destination, int32_t value) {
  words.push_back(static_cast<uint64_t>(Entry::Write));
  words.push_back(destination);
  words.push_back(value);
}

void Record::close(bool is_compiled) {
  entry_words = words.size();
  for (const RootNote& note : roots) {
    words.push_back(static_cast<uint64_t>(note.tensor) << 2 | uint64_t{note.is_live} << 1 |
                    uint64_t{note.is_written});
    words.push_back(note.order);
  }
  words.insert(words.end(), aliasing_reshapes.begin(), aliasing_reshapes.end());
  if (!is_dynamic) words.insert(words.end(), integers.begin(), integers.end());
  if (device) words.push_back(std::bit_cast<uint64_t>(device));
  words.push_back(entry_words << 32 | roots.size() << 2 | uint64_t{is_dynamic} << 1 | uint64_t{is_compiled});
  for (Bits& number : numbers) buffers.push_back(&number);
}

void Record::clear() {
  words.clear();
  integers.clear();
  numbers.clear();
  signature_owners.clear();
  buffers.clear();
  roots.clear();
  aliasing_reshapes.clear();
}

uint64_t pack_order(const Ints& order) {
  uint64_t packed = 0;
  for (size_t index = 0; index < order.size(); ++index)
    packed |= static_cast<uint64_t>(order[index]) << (4 * index);
  return packed;
}

Ints unpack_order(uint64_t packed, int64_t rank) {
  Ints order;
  for (int64_t index = 0; packed != 0 && index < rank; ++index)
    order.push_back(static_cast<int64_t>(packed >> (4 * index)) & 15);
  return order;
}

Program trace_record(const Record& record, SizeEnv& sizes, RecordChecks checks) {
  return Replay(record, sizes, checks).run();
}

}  // namespace rushlight
