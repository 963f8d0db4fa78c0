#include "io/verify.h"

#include "io/file_limits.h"

namespace rushlight::io {
namespace {

template <class Items>
void require_place(int64_t index, const Items& items, std::string_view what) {
  if (index < 0 || index >= std::ssize(items)) fail_damaged("there is no {} {}", what, index);
}

void require_rank(int64_t rank, const std::string& name) {
  if (rank < 0 || rank > kMaxRank) fail_damaged("{} has {} dimensions", name, rank);
}

class TraceVerifier {
 public:
  TraceVerifier(const Contents& contents, const Trace& trace) : contents_(contents), trace_(trace) {}

  void check_trace() {
    check_formulas();
    if (trace_.buffer_count < std::ssize(contents_.inputs) || trace_.buffer_count > kMostBuffers)
      fail_damaged("it has {} buffers, and the limit is {}", trace_.buffer_count, kMostBuffers);
    is_made_.assign(contents_.inputs.size(), true);
    is_made_.resize(trace_.buffer_count);
    for_each_step(trace_.steps, [&](const Step& step) { std::visit(*this, step.work); });
    if (trace_.results.size() != contents_.outputs.size())
      fail_damaged("it gives {} results for {} outputs", trace_.results.size(), contents_.outputs.size());
    for (size_t index = 0; index < trace_.results.size(); ++index) {
      const Result& result = trace_.results[index];
      use(result.buffer);
      for (const SlotId size : result.sizes) require_slot(size);
      if (std::ssize(result.sizes) != contents_.outputs[index].type.rank)
        fail_damaged("{} has the wrong number of sizes", contents_.outputs[index].name);
    }
  }

  void operator()(const Segment& segment) {
    for (const Node& node : segment.nodes) {
      if (const auto* load = std::get_if<Load>(&node)) use(load->buffer);
    }
    for (const Placement& placement : segment.placements) {
      if (placement.buffer != kNothing) make(placement.buffer);
    }
  }
  void operator()(const Compute& step) const {
    if (step.first < 0 || step.first > step.end || step.end > std::ssize(trace_.formulas))
      fail_damaged("there are no formulas from {} to {}", step.first, step.end);
  }
  void operator()(const Fetch& step) {
    require_place(step.weight, contents_.weights, "weight");
    make(step.buffer);
  }
  void operator()(const Read& step) const {
    use(step.buffer);
    require_slot(step.position);
    require_open(step.result);
  }
  void operator()(const Draw& step) const { require_open(step.result); }
  void operator()(const Move& step) {
    use(step.from);
    make(step.to);
  }
  void operator()(const Assign& step) const {
    require_slot(step.from);
    require_open(step.to);
  }
  void operator()(const Release& step) {
    use(step.buffer);
    is_made_[step.buffer] = false;
  }
  void operator()(const Branch& step) const { require_slot(step.predicate); }
  void operator()(const Loop& step) const { require_slot(step.predicate); }

 private:
  void check_formulas() const {
    const int64_t named_count = std::ssize(contents_.sizes);
    if (trace_.guard_end < named_count || trace_.guard_end > std::ssize(trace_.formulas))
      fail_damaged("its guards cannot end at formula {}", trace_.guard_end);
    for (SlotId slot = 0; slot < std::ssize(trace_.formulas); ++slot) {
      const Formula& formula = trace_.formulas[slot];
      const bool is_given = formula.op == SizeProgram::Op::Given;
      if (slot < trace_.guard_end && is_given != (slot < named_count))
        fail_damaged("formula {} does not suit the named sizes", slot);
      if (is_given || formula.op == SizeProgram::Op::Constant) continue;
      if (std::min(formula.a, formula.b) < 0 || std::max(formula.a, formula.b) >= slot)
        fail_damaged("formula {} uses one that does not come before it", slot);
    }
    for (const Guard& guard : trace_.guards) require_slot(guard.slot);
  }

  void require_slot(SlotId slot) const { require_place(slot, trace_.formulas, "formula"); }

  /// Plans are built for the constants, so no step may change those.
  void require_open(SlotId slot) const {
    require_slot(slot);
    if (slot < trace_.guard_end || trace_.formulas[slot].op != SizeProgram::Op::Given)
      fail_damaged("a step overwrites formula {}", slot);
  }

  void make(BufferId buffer) {
    require_place(buffer, is_made_, "buffer");
    is_made_[buffer] = true;
  }

  void use(BufferId buffer) const {
    require_place(buffer, is_made_, "buffer");
    if (!is_made_[buffer]) fail_damaged("buffer {} is used before it is made", buffer);
  }

  const Contents& contents_;
  const Trace& trace_;
  std::vector<bool> is_made_;  // By an earlier step, on whichever path.
};

void verify_interface(const Contents& contents) {
  std::vector<bool> is_used(contents.sizes.size());
  for (const Input& input : contents.inputs) {
    require_rank(std::ssize(input.shape), input.name);
    for (const auto [size, scale, offset] : input.shape) {
      if (size == kNothing ? offset < 0 : scale < 1 || offset == INT64_MIN)
        fail_damaged("a size of {} makes no sense", input.name);
      if (size == kNothing) continue;
      require_place(size, contents.sizes, "named size");
      is_used[size] = true;
    }
  }
  for (size_t index = 0; index < is_used.size(); ++index) {
    const NamedSize& size = contents.sizes[index];
    if (!is_used[index]) fail_damaged("no input has the size {}", size.name);
    if (size.low < 0 || size.low > size.high)
      fail_damaged("{} ranges from {} to {}", size.name, size.low, size.high);
  }
  for (const Output& output : contents.outputs) require_rank(output.type.rank, output.name);
}

void verify_tensors(const Contents& contents) {
  std::vector<bool> is_named(contents.weights.size());
  for (const NamedTensor& tensor : contents.tensors) {
    require_place(tensor.weight, contents.weights, "weight");
    require_rank(std::ssize(tensor.sizes), tensor.name);
    is_named[tensor.weight] = true;
    const bool has_strides = tensor.strides.size() == tensor.sizes.size();
    const auto span = has_strides ? bytes_spanned(tensor.sizes, tensor.strides, tensor.dtype) : std::nullopt;
    const int64_t room = contents.weights[tensor.weight].bytes;
    if (!span || *span > room || tensor.offset < 0 ||
        (*span > 0 && tensor.offset > (room - *span) / item_size(tensor.dtype)))
      fail_damaged("{} does not lie within its weight", tensor.name);
  }
  if (std::ranges::count(is_named, false) > 0) fail_damaged("a weight has no name");
}

}  // namespace

void verify(const Contents& contents) {
  verify_interface(contents);
  verify_tensors(contents);
  if (contents.traces.empty() || std::ssize(contents.traces) > kMostTraces)
    fail_damaged("it has {} traces, not from 1 to {}", contents.traces.size(), kMostTraces);
  for (const Trace& trace : contents.traces) TraceVerifier(contents, trace).check_trace();
}

}  // namespace rushlight::io
