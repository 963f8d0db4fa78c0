#include "io/executable.h"

#include "base/element.h"
#include "base/stats.h"
#include "io/input_guards.h"
#include "io/verify.h"
#include "runtime/launch_observer.h"

namespace rushlight::io {
namespace {

/// SplitMix64.
int64_t next_key(uint64_t& state) {
  uint64_t bits = state += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return static_cast<int64_t>(bits ^ bits >> 31);
}

template <class Undo>
struct OnLeaving {
  ~OnLeaving() { undo(); }
  Undo undo;
};
template <class Undo>
OnLeaving(Undo) -> OnLeaving<Undo>;

}  // namespace

/// One call.
class Executable::Interpreter {
 public:
  Interpreter(const Executable& program, size_t trace, std::vector<int64_t> slots, const RunRequest& request,
              Session& session)
      : program_(program),
        trace_(program.contents_.traces[trace]),
        formulas_(program.traces_[trace].formulas),
        request_(request),
        session_(session),
        slots_(std::move(slots)),
        buffers_(trace_.buffer_count),
        key_state_(request.seed) {}

  std::vector<DenseTensor> run_trace() {
    const Contents& contents = program_.contents_;
    for (size_t index = 0; index < contents.inputs.size(); ++index) {
      buffers_[index] = request_.inputs[index].buffer;
      buffers_[index].is_writable = contents.inputs[index].is_written;
    }
    run_steps(trace_.steps);
    std::vector<DenseTensor> outputs;
    for (const Result& result : trace_.results) {
      const Output& output = contents.outputs[outputs.size()];
      const Buffer& buffer = made_buffer(buffers_, result.buffer);
      const Ints sizes = values_at(result.sizes, slots_);
      if (bytes_spanned(sizes, {}, output.type.dtype) != buffer.bytes ||
          (output.type.dtype == DType::Bool && !request_.device && !are_flags(buffer.data, buffer.bytes)))
        fail_damaged("{} is not what its buffer holds", output.name);
      const bool is_its_own = buffer.memory.use_count() == 1;
      outputs.push_back({output.type.dtype, sizes, is_its_own ? buffer : copy_of(buffer)});
    }
    return outputs;
  }

  void operator()(const Segment& segment) {
    const auto runner =
        session_.runners.try_emplace(&segment, program_.segments_.at(&segment), request_.device).first;
    runner->second.run(slots_, buffers_, request_.limits.tensor_bytes);
  }

  void operator()(const Compute& step) {
    if (std::cmp_equal(formulas_.run_part(slots_.data(), step.first, step.end), step.end)) return;
    if (!step.message.empty()) throw Error(step.error, step.message);
    fail(
        "exported program: a size or number computed in this call overflows, divides by zero or leaves its "
        "domain");
  }

  void operator()(const Fetch& step) {
    const Weight& weight = program_.contents_.weights[step.weight];
    const Buffer borrowed{request_.weights[step.weight].data, weight.bytes, weight.is_state};
    buffers_[step.buffer] = step.copies ? copy_of(borrowed) : borrowed;
  }

  void operator()(const Read& step) {
    const Buffer& buffer = made_buffer(buffers_, step.buffer);
    const int64_t position = slots_[step.position], bytes = item_size(step.dtype);
    if (position < 0 || position >= buffer.bytes / bytes)
      fail_damaged("buffer {} has no element {}", step.buffer, position);
    Bits bits = 0;
    copy_between(reinterpret_cast<std::byte*>(&bits), nullptr, buffer.data + position * bytes,
                 request_.device, bytes);
    slots_[step.result] = step.dtype == DType::Bool ? int64_t{bits != 0}
                          : is_floating(step.dtype) ? std::bit_cast<int64_t>(decode<double>(bits, step.dtype))
                                                    : decode<int64_t>(bits, step.dtype);
  }

  void operator()(const Draw& step) { slots_[step.result] = next_key(key_state_); }
  void operator()(const Move& step) { buffers_[step.to] = made_buffer(buffers_, step.from); }
  void operator()(const Assign& step) { slots_[step.to] = slots_[step.from]; }
  void operator()(const Release& step) { buffers_[step.buffer] = {}; }
  void operator()(const Branch& step) {
    run_steps(slots_[step.predicate] != 0 ? step.when_true : step.when_false);
  }

  void operator()(const Loop& step) {
    for (run_steps(step.test); slots_[step.predicate] != 0; run_steps(step.test)) {
      if (turns_++ >= request_.limits.loop_turns)
        fail("exported program: its loops take more than {} turns, which is the limit",
             request_.limits.loop_turns);
      run_steps(step.body);
    }
  }

 private:
  void run_steps(const Steps& steps) {
    for (const Step& step : steps) std::visit(*this, step.work);
  }
  Buffer copy_of(const Buffer& buffer) const { return duplicate(buffer, request_.device, request_.device); }

  const Executable& program_;
  const Trace& trace_;
  const SizeProgram& formulas_;
  const RunRequest& request_;
  Session& session_;
  std::vector<int64_t> slots_;
  std::vector<Buffer> buffers_;
  uint64_t key_state_;
  int64_t turns_ = 0;
};

Executable::Executable(Contents contents) : contents_(std::move(contents)) {
  verify(contents_);
  has_state_ = std::ranges::any_of(contents_.weights, &Weight::is_state);
  for (const Trace& trace : contents_.traces) prepare(trace);
}

void Executable::prepare(const Trace& trace) {
  ReadyTrace& ready = traces_.emplace_back();
  std::vector<SizeProgram::Step> steps;
  for (const Formula& formula : trace.formulas) {
    steps.push_back(
        {formula.op, static_cast<SizeProgram::Slot>(formula.a), static_cast<SizeProgram::Slot>(formula.b),
         formula.op == SizeProgram::Op::Real ? static_cast<int64_t>(formula.real) : formula.value});
    ready.constants.push_back(formula.op == SizeProgram::Op::Constant ? formula.value : 0);
  }
  ready.formulas = SizeProgram(std::move(steps));
  for_each_step(trace.steps, [&](const Step& step) {
    if (const auto* segment = std::get_if<Segment>(&step.work))
      segments_.try_emplace(segment, *segment, trace);
    draws_ |= std::holds_alternative<Draw>(step.work);
  });
  check_types(trace, ready);
}

/// Has each operator check its arguments, at the sizes of the traced call. Those mean nothing inside a branch
/// that it did not take, so a block's operators check theirs only when they run.
void Executable::check_types(const Trace& trace, const ReadyTrace& ready) const {
  const CompileTimer timer;
  std::vector<int64_t> slots;
  for (const Formula& formula : trace.formulas) slots.push_back(formula.value);
  for (size_t slot = 0; slot < slots.size();)
    slot = ready.formulas.run_part(slots.data(), slot, slots.size()) + 1;
  for (const Step& step : trace.steps) {
    const auto* segment = std::get_if<Segment>(&step.work);
    if (!segment) continue;
    const CheckedSegment& checked = segments_.at(segment);
    Record record = checked.record_for(nullptr);
    try {
      checked.fill(record, slots);
      SizeEnv env;
      trace_checked(record, env);
    } catch (const Error& error) {
      fail_damaged("{}", error.what());
    }
  }
}

std::optional<SlotId> Executable::failed_guard(size_t trace, IntSpan sizes,
                                               std::vector<int64_t>& slots) const {
  slots = traces_[trace].constants;
  std::ranges::copy(sizes, slots.begin());
  const SlotId end = contents_.traces[trace].guard_end;
  const auto reached = static_cast<SlotId>(traces_[trace].formulas.run_part(slots.data(), 0, end));
  return reached == end ? std::nullopt : std::optional(reached);
}

std::optional<std::string> Executable::misfit(IntSpan sizes) const {
  ensure(sizes.size() == contents_.sizes.size(), "each named size has a value");
  std::vector<int64_t> slots;
  std::optional<SlotId> failed;
  for (size_t trace = traces_.size(); trace-- > 0;) {
    if (!(failed = failed_guard(trace, sizes, slots))) return std::nullopt;
  }
  const std::vector<Guard>& guards = contents_.traces[0].guards;
  const auto guard = std::ranges::find(guards, failed, &Guard::slot);
  return guard == guards.end() ? "that no formula overflows or leaves its domain" : guard->text;
}

std::vector<DenseTensor> Executable::run(const RunRequest& request) const {
  const Ints sizes = sizes_in(contents_, request.inputs);
  std::vector<int64_t> slots;
  size_t trace = 0;
  while (trace < traces_.size() && failed_guard(trace, sizes, slots)) ++trace;
  if (trace == traces_.size()) {
    std::string values;
    for (size_t index = 0; index < sizes.size(); ++index) {
      const NamedSize& size = contents_.sizes[index];
      values += fmt::format("{}{} = {} (it is {})", index == 0 ? "" : ", ", size.name, sizes[index],
                            range_of(size));
    }
    fail_input("it does not serve {}: the code that was traced requires {}", values,
               misfit(sizes).value_or(""));
  }

  const auto turn = has_state_ ? std::unique_lock(state_mutex_) : std::unique_lock<std::mutex>();
  std::list<Session> borrowed;
  {
    const std::lock_guard lock(idle_mutex_);
    const auto idle = std::ranges::find(idle_sessions_, request.device, &Session::device);
    if (idle != idle_sessions_.end()) borrowed.splice(borrowed.end(), idle_sessions_, idle);
  }
  if (borrowed.empty()) borrowed.push_back({request.device});
  const OnLeaving leaving{[&, was_unobserved = std::exchange(is_unobserved, !request.device)] {
    is_unobserved = was_unobserved;
    const std::lock_guard lock(idle_mutex_);
    idle_sessions_.splice(idle_sessions_.begin(), borrowed);
  }};
  return Interpreter(*this, trace, std::move(slots), request, borrowed.front()).run_trace();
}

}  // namespace rushlight::io
