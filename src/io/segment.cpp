#include "io/segment.h"

#include "base/permutation.h"
#include "io/fields.h"

namespace rushlight::io {
namespace {

using ViewKind = ViewStep::Kind;

bool is_order_of(const Numbers& order, int64_t rank) {
  const Ints dims = row_major(rank);
  return std::ssize(order) == rank && std::is_permutation(order.begin(), order.end(), dims.begin());
}

/// Nothing if the view makes no sense for a source of this rank.
std::optional<int64_t> rank_after(const View& view, int64_t rank) {
  const Numbers& given = view.structure;
  const int64_t count = std::ssize(view.sizes);
  const auto is = [&](size_t structure_count, int64_t size_count, int64_t dim_end) {
    return given.size() == structure_count && count == size_count && given[0] >= 0 && given[0] < dim_end;
  };
  const auto when = [](bool is_valid, int64_t result) {
    return is_valid ? std::optional(result) : std::nullopt;
  };
  switch (view.kind) {
    case ViewKind::Permute: return when(count == 0 && is_order_of(given, rank), rank);
    case ViewKind::Slice: return when(is(2, 2, rank) && given[1] >= 1, rank);
    case ViewKind::Select: return when(is(1, 1, rank), rank - 1);
    case ViewKind::Unsqueeze: return when(is(1, 0, rank + 1), rank + 1);
    case ViewKind::Squeeze: return when(is(1, 0, rank), rank - 1);
    case ViewKind::Expand: return when(given.empty() && count >= rank, count);
    case ViewKind::Reshape: return when(given.empty(), count);
    case ViewKind::Strided: return when(given.empty() && count % 2 == 1, count / 2);
    case ViewKind::Regroup: break;
  }
  if (!is(2, count, rank + 1) || given[1] < given[0] || given[1] > rank) return std::nullopt;
  return rank - (given[1] - given[0]) + count;
}

bool leaves_source(Value source, ViewKind kind, const Ints& structure, const Shape& sizes) {
  switch (kind) {
    case ViewKind::Slice:
      return sizes[0] + (sizes[1] - 1) * structure[1] >= source.size(structure[0]) && sizes[1] != 0;
    case ViewKind::Select: return static_cast<bool>(sizes[0] >= source.size(structure[0]));
    case ViewKind::Squeeze: return static_cast<bool>(source.size(structure[0]) != 1);
    case ViewKind::Regroup:
      return static_cast<bool>(product(source->shape.subspan(structure[0], structure[1] - structure[0])) !=
                               product(sizes));
    case ViewKind::Strided: {
      const size_t rank = sizes.size() / 2;
      Size last = sizes.back();
      for (size_t dim = 0; dim < rank; ++dim) last = last + (sizes[dim] - 1) * sizes[rank + dim];
      return last >= source.numel() && product(ShapeSpan(sizes).first(rank)) != 0;
    }
    default: return false;  // The primitives check the others.
  }
}

void check_view(Value source, ViewKind kind, const Ints& structure, const Shape& sizes) {
  if (leaves_source(source, kind, structure, sizes))
    fail("{}: {} at {} does not fit a tensor of shape {}", word_for(kind), sizes, structure, source.shape());
}

/// Gives the results that the file lists, which are those that a caller sees.
struct TypedDefinition {
  Values operator()(const TracedOperands& operands) const {
    Values results = form(operands);
    results.resize(std::min(results.size(), types.size()));
    const auto is_as_listed = [](Value value, TensorType type) {
      return value ? value.dtype() == type.dtype && value.rank() == type.rank : type.rank == kNothing;
    };
    if (!std::ranges::equal(results, types, is_as_listed))
      fail("its results do not have the types that the file gives");
    return results;
  }

  CallForm form;
  std::vector<TensorType> types;
};

/// Keeps signatures while the plan cache knows them by their addresses.
struct SignatureKeeper : Counted {
  std::shared_ptr<const void> signatures;
};

}  // namespace

class CheckedSegment::Builder {
 public:
  Builder(CheckedSegment& made, const Trace& trace) : made_(made), record_(made.record_), trace_(trace) {}

  void operator()(const Load& load) {
    require_buffer(load.buffer);
    formula(load.offset);
    const int64_t rank = std::ssize(load.sizes);
    add_tensor({load.dtype, rank}).load = std::ssize(made_.loads);
    if (!load.strides.empty() && std::ssize(load.strides) != rank)
      fail_damaged("a tensor lacks some strides");
    int64_t static_dims = 0;
    Ints static_sizes;
    for (int64_t dim = 0; dim < rank; ++dim) {
      const Formula& size = formula(load.sizes[dim]);
      if (size.op != SizeProgram::Op::Constant || size.value < 0) {
        add_unsigned(load.sizes[dim]);
        continue;
      }
      static_dims |= int64_t{1} << dim;
      static_sizes.push_back(size.value);
    }
    for (const SlotId stride : load.strides) add_unsigned(stride);
    add_words(Entry::External,
              {static_cast<int64_t>(load.dtype), rank, int64_t{load.strides.empty()}, static_dims});
    record_.words.insert(record_.words.end(), static_sizes.begin(), static_sizes.end());
    record_.buffers.push_back(nullptr);
    made_.loads.push_back({&load});
  }

  void operator()(const Call& call) {
    const ResolvedCall resolved = resolve_call(call, [&](TensorId id) { return tensor(id).type; });
    Signature& signature = made_.signatures_->emplace_back(signature_of(resolved.form));
    signature.define = TypedDefinition{resolved.form, call.results};
    if (call.results.size() > signature.visible_results) fail_damaged("{} has too many results", call.name);
    add_words(Entry::Operator, {std::bit_cast<int64_t>(&signature), std::ssize(call.results)});
    record_.words.insert(record_.words.end(), resolved.tensors.begin(), resolved.tensors.end());
    for (const Amount size : resolved.sizes) made_.integers_.push_back(vetted(size));
    for (size_t index = 0; index < resolved.numbers.size(); ++index) {
      if (signature.numbers[index] == DType::Bool) made_.flag_numbers_.push_back(made_.numbers_.size());
      made_.numbers_.push_back(vetted(resolved.numbers[index]));
    }
    for (const TensorType type : call.results) add_tensor(type);
  }

  void operator()(const View& view) {
    const Known source = tensor(view.source);
    const std::optional<int64_t> rank = rank_after(view, source.type.rank);
    if (!rank || (view.kind == ViewKind::Strided && source.root != view.source))
      fail_damaged("a {} does not suit a tensor of {} dimensions", word_for(view.kind), source.type.rank);
    const bool reshapes = view.kind == ViewKind::Reshape || view.kind == ViewKind::Regroup;
    if (reshapes && view.aliases) record_.aliasing_reshapes.push_back(static_cast<int32_t>(tensors_.size()));
    Known& result = add_tensor({source.type.dtype, *rank});
    if (!reshapes || view.aliases) result.root = source.root;
    for (const SlotId size : view.sizes) add_unsigned(size);
    record_.add_view(static_cast<int32_t>(view.source),
                     {view.kind, IntSpan(view.structure), Ints(view.sizes.size())});
  }

  void operator()(const Write& write) {
    const Known &destination = tensor(write.destination), &value = tensor(write.value);
    if (type_word(destination.type) != type_word(value.type) || destination.root == value.root)
      fail_damaged("tensor {} cannot be written to tensor {}", write.value, write.destination);
    tensors_[destination.root].is_written = true;
    record_.add_write(static_cast<int32_t>(write.destination), static_cast<int32_t>(write.value));
  }

  void place(const Placement& placement) {
    Known& root = tensor(placement.tensor);
    if (placement.buffer != kNothing) require_buffer(placement.buffer);
    if (root.root != placement.tensor || root.placement ||
        (root.load != kNothing && placement.buffer != kNothing) ||
        (!placement.order.empty() && !is_order_of(placement.order, root.type.rank)))
      fail_damaged("tensor {} cannot be placed as the file says", placement.tensor);
    root.placement = &placement;
  }

  void finish() {
    for (size_t id = 0; id < tensors_.size(); ++id) {
      const Known& root = tensors_[id];
      if (!root.placement && !root.is_written) continue;
      const BufferId buffer = root.placement ? root.placement->buffer : kNothing;
      record_.roots.push_back({static_cast<int32_t>(id), buffer != kNothing, root.is_written,
                               root.placement ? pack_order(IntSpan(root.placement->order)) : 0});
      if (buffer != kNothing) made_.outputs.push_back({buffer});
      if (root.load == kNothing || !root.is_written) continue;
      made_.loads[root.load].is_written = true;
      made_.outputs.push_back({.load = static_cast<size_t>(root.load)});
    }
    record_.integers.resize(made_.integers_.size());
    record_.numbers.resize(made_.numbers_.size());
  }

 private:
  struct Known {
    TensorType type;
    TensorId root;
    int64_t load = kNothing;
    bool is_written = false;
    const Placement* placement = nullptr;
  };

  Known& add_tensor(TensorType type) {
    if (type.rank < kNothing || type.rank > kMaxRank) fail_damaged("a tensor has {} dimensions", type.rank);
    return tensors_.emplace_back(Known{type, std::ssize(tensors_)});
  }

  Known& tensor(TensorId id) {
    if (id < 0 || id >= std::ssize(tensors_) || tensors_[id].type.rank == kNothing)
      fail_damaged("tensor {} is used before it is made", id);
    return tensors_[id];
  }

  const Formula& formula(SlotId slot) const {
    if (slot < 0 || slot >= std::ssize(trace_.formulas)) fail_damaged("there is no formula {}", slot);
    return trace_.formulas[slot];
  }

  Amount vetted(Amount amount) const {
    if (amount.slot != kNothing) formula(amount.slot);
    return amount;
  }

  void require_buffer(BufferId buffer) const {
    if (buffer < 0 || buffer >= trace_.buffer_count) fail_damaged("there is no buffer {}", buffer);
  }

  void add_unsigned(SlotId slot) {
    formula(slot);
    made_.unsigned_integers_.push_back(made_.integers_.size());
    made_.integers_.push_back({slot});
  }

  void add_words(Entry entry, std::initializer_list<int64_t> words) {
    record_.words.push_back(static_cast<uint64_t>(entry));
    record_.words.insert(record_.words.end(), words.begin(), words.end());
  }

  CheckedSegment& made_;
  Record& record_;
  const Trace& trace_;
  std::vector<Known> tensors_;
};

CheckedSegment::CheckedSegment(const Segment& segment, const Trace& trace) {
  if (std::ssize(segment.nodes) > kMostSegmentNodes)
    fail_damaged("a segment has {} nodes, and the limit is {}", segment.nodes.size(), kMostSegmentNodes);
  Builder builder(*this, trace);
  for (const Node& node : segment.nodes) std::visit(builder, node);
  for (const Placement& placement : segment.placements) builder.place(placement);
  builder.finish();
}

Record CheckedSegment::record_for(Device* device) const {
  Record record = record_;
  record.device = device;
  if (device) {
    auto* keeper = new SignatureKeeper;
    record.signature_owners.emplace_back(keeper);
    keeper->signatures = signatures_;
  }
  record.close(true);
  return record;
}

void CheckedSegment::fill(Record& record, IntSpan slots) const {
  const auto value_of = [&](Amount amount) {
    return amount.slot == kNothing ? amount.value : slots[amount.slot];
  };
  std::ranges::transform(integers_, record.integers.begin(), value_of);
  std::ranges::transform(numbers_, record.numbers.begin(), value_of);
  for (const size_t index : flag_numbers_) record.numbers[index] = record.numbers[index] != 0 ? 1 : 0;
  for (const size_t index : unsigned_integers_) {
    if (record.integers[index] < 0) fail("a size, stride or position comes to {}", record.integers[index]);
  }
}

Program trace_checked(const Record& record, SizeEnv& env) {
  return trace_record(record, env, {check_view, kMostSegmentPrimitives});
}

}  // namespace rushlight::io
