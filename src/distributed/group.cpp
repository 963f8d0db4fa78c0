#include "distributed/group.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "runtime/allocator.h"
#include "runtime/device.h"

namespace rushlight::distributed {
namespace {

using Kind = Collective::Kind;

// No pause is longer, so that Ctrl-C is heard.
constexpr Seconds kLongestPause{0.1};

/// Where a call's input and output lie in its buffer, in elements.
struct BufferLayout {
  int64_t input = 0, output = 0, output_count = 0, count = 0;
  bool has_input = true;
};

BufferLayout layout_of(const Collective& call, int64_t rank, int64_t size) {
  const int64_t count = call.count, share = count / size;
  const bool is_root = call.root == rank;
  switch (call.kind) {
    case Kind::ReduceScatter: return {0, rank * share, share, count};
    case Kind::AllGather: return {rank * count, 0, count * size, count * size};
    case Kind::Gather: return {0, count, is_root ? count * size : 0, is_root ? count * (size + 1) : count};
    case Kind::Scatter: return {share, 0, share, is_root ? share + count : share, is_root};
    case Kind::AllToAll: {
      const int64_t received = std::accumulate(call.receives.begin(), call.receives.end(), int64_t{0});
      return {0, count, received, count + received};
    }
    case Kind::Broadcast: return {0, 0, count, count, is_root};
    default: return {0, 0, count, count, call.kind != Kind::Receive};
  }
}

void copy_bytes(void* to, Device* to_device, const void* from, Device* from_device, size_t bytes) {
  if (bytes == 0) return;
  if (to_device && from_device) return to_device->copy_within(to, from, bytes);
  if (to_device) return to_device->upload(to, from, bytes);
  if (from_device) return from_device->download(to, from, bytes);
  std::memcpy(to, from, bytes);
}

void zero_bytes(std::byte* memory, Device* device, size_t bytes) {
  if (bytes == 0) return;
  device ? device->upload(memory, std::vector<std::byte>(bytes).data(), bytes)
         : static_cast<void>(std::memset(memory, 0, bytes));
}

}  // namespace

struct Group::Call {
  struct Memory {
    Allocation host;
    DeviceMemory device;
  };

  explicit Call(const Collective& call) : summary(call) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() {
    // The engine may still be using it.
    const Outcome* outcome = progress ? progress->wait_for({}) : nullptr;
    if (progress && !(outcome && outcome->failure.empty())) std::ignore = memory.release();
  }

  const CallSummary summary;
  int64_t number = -1, source = 0, output_count = 0;
  std::unique_ptr<Memory> memory = std::make_unique<Memory>();
  std::byte* output = nullptr;
  std::shared_ptr<Progress> progress;
  bool is_done = false;
};

Group::Group(std::shared_ptr<Board> board, GroupSettings settings)
    : board_(std::move(board)),
      settings_(std::move(settings)),
      rank_(std::ranges::find(settings_.ranks, board_->rank()) - settings_.ranks.begin()) {}

Group::~Group() {
  if (!board_->is_own_process()) {
    std::ignore = engine_.release();
    return;
  }
  board_->close(settings_.name);
  const auto is_under_way = [](const auto& entry) {
    return std::ranges::any_of(entry.second, [](const auto& call) { return !call->progress->wait_for({}); });
  };
  if (engine_ && std::ranges::any_of(slots_, is_under_way)) engine_->abort();
}

void Group::connect(const std::function<std::unique_ptr<Engine>()>& open, const Pause& pause) {
  const std::string doing = "connecting " + settings_.title;
  // The ranks of a job start further apart than they later keep step.
  const Seconds timeout = std::max(settings_.timeout, Seconds(5));
  Vigil vigil(*board_, {settings_.name, board_->note_call(settings_.name, CallSummary({})), settings_.ranks,
                        true, timeout, settings_.grace});
  while (true) {
    std::string cause;
    pause([&] { cause = vigil.look(); });
    if (vigil.have_all_arrived()) break;
    if (!cause.empty()) give_up(doing, cause);
    pause([&] { std::this_thread::sleep_for(std::min(vigil.next_pause(Seconds(0.002)), kLongestPause)); });
  }
  note_delays(vigil);
  board_->note_meeting();
  try {
    engine_ = open();
  } catch (const Error& error) {
    give_up(doing, error.what());
  } catch (const std::exception& error) {
    give_up(doing, vigil.explain(error.what()));
  }
}

void Group::require_usable() const {
  if (!board_->is_own_process()) fail("a forked child cannot use its parent's process group");
  if (!failure.empty()) fail("{} has failed, and cannot be used again: {}", settings_.title, failure);
}

void Group::give_up(const std::string& doing, const std::string& cause) {
  if (failure.empty()) {
    failure = cause;
    board_->announce_failure(settings_.name, cause);
    if (engine_) engine_->abort();
  }
  fail("{} failed on rank {}: {}", doing, board_->rank(), failure);
}

void Group::start(int64_t slot, Collective call, std::span<const BufferPart> parts) {
  require_usable();
  const BufferLayout layout = layout_of(call, rank_, std::ssize(settings_.ranks));
  const int64_t item = item_size(call.dtype);
  const auto started = std::make_shared<Call>(call);
  Device* const device = engine_->device();
  std::byte* const buffer = device ? (started->memory->device = {*device, size_t(layout.count * item)}).data()
                                   : (started->memory->host = Allocation(layout.count * item)).data();
  std::byte* const input = buffer + layout.input * item;
  for (const BufferPart& part : layout.has_input ? parts : parts.first(0)) {
    for (int64_t row = 0; part.run > 0 && row * part.stride < call.count; ++row) {
      std::byte* const place = input + (part.offset + row * part.stride) * item;
      const int64_t given = std::clamp<int64_t>(part.count - row * part.run, 0, part.run) * item;
      copy_bytes(place, device, static_cast<std::byte*>(part.data) + row * part.run * item, part.device,
                 given);
      zero_bytes(place + given, device, part.run * item - given);
    }
  }
  started->output = buffer + layout.output * item;
  started->output_count = layout.output_count;
  if (!call.is_pairwise()) started->number = board_->note_call(settings_.name, started->summary);
  started->progress =
      engine_->start({std::move(call), started->summary.fingerprint(), input, started->output});
  if (started->number >= 0) unfinished_.push_back(started);
  slots_[slot].push_back(started);
  ++report.calls;
}

std::shared_ptr<Group::Call> Group::call_in(int64_t slot) {
  require_usable();
  const auto found = slots_.find(slot);
  if (found == slots_.end())
    fail("this collective never started, because the compiled call that held it failed");
  return found->second.back();
}

void Group::finish(int64_t slot, const BufferPart& part, bool is_last) {
  wait(slot, std::nullopt, settings_.pause);
  const std::shared_ptr<Call> call = call_in(slot);
  const int64_t item = item_size(part.dtype);
  for (int64_t done = 0, place = part.offset; done < part.count; done += part.run, place += part.stride) {
    const int64_t count = std::min(part.run, part.count - done);
    ensure(
        part.dtype == call->summary.dtype && count > 0 && place >= 0 && place + count <= call->output_count,
        "a collective's result holds each part that is taken");
    copy_bytes(static_cast<std::byte*>(part.data) + done * item, part.device, call->output + place * item,
               engine_->device(), count * item);
  }
  if (!is_last) return;
  if (engine_->device()) call->memory->device.note_use(engine_->device()->current_stream());
  slots_[slot].pop_back();
  if (slots_[slot].empty()) slots_.erase(slot);
}

bool Group::is_done(int64_t slot) { return call_in(slot)->progress->wait_for({}) != nullptr; }

int64_t Group::wait(int64_t slot, std::optional<Seconds> timeout, const Pause& pause) {
  const std::shared_ptr<Call> call = call_in(slot);
  // An earlier call that is stuck holds this one up, and is the one to explain.
  while (!unfinished_.empty() && unfinished_.front()->number <= call->number) {
    const std::shared_ptr<Call> oldest = unfinished_.front();
    wait_for(*oldest, timeout.value_or(settings_.timeout), pause);
    std::erase(unfinished_, oldest);
  }
  wait_for(*call, timeout.value_or(settings_.timeout), pause);
  return call->source;
}

void Group::drain(const Pause& pause) {
  std::vector<std::shared_ptr<Call>> owed(unfinished_.begin(), unfinished_.end());
  for (const auto& [slot, calls] : slots_) {
    std::ranges::copy_if(calls, std::back_inserter(owed),
                         [](const auto& call) { return call->summary.kind == Kind::Send; });
  }
  for (const std::shared_ptr<Call>& call : owed) {
    if (failure.empty()) wait_for(*call, settings_.timeout, pause);
  }
}

void Group::note_delays(const Vigil& vigil) {
  for (const auto& [rank, delay] : vigil.delays) {
    report.delays[rank].seconds += delay.seconds;
    report.delays[rank].compiling += delay.compiling;
  }
}

void Group::wait_for(Call& call, Seconds timeout, const Pause& pause) {
  if (call.is_done) return;
  const Outcome* outcome = call.progress->wait_for({});
  std::string cause;
  if (!outcome || !outcome->failure.empty()) {
    const bool is_from_any = call.summary.kind == Kind::Receive && call.summary.root == Collective::kAnyRank;
    std::vector<int> ranks = settings_.ranks;
    if (call.number < 0 && !is_from_any) ranks = {ranks[call.summary.root]};
    std::erase(ranks, board_->rank());
    Vigil vigil(*board_, {settings_.name, call.number, ranks, !is_from_any, timeout, settings_.grace});
    const auto began = Clock::now();
    const auto wait_a_while = [&](Seconds time) {
      for (const auto end = Clock::now() + time; !outcome && Clock::now() < end;)
        pause(
            [&] { outcome = call.progress->wait_for(std::min<Seconds>(end - Clock::now(), kLongestPause)); });
    };
    while (cause.empty()) {
      wait_a_while(vigil.next_pause(std::min(settings_.first_look, timeout / 4)));
      if (outcome) break;
      pause([&] { cause = vigil.look(); });
    }
    // What a rank sent before it left may be just arriving.
    wait_a_while(std::min(kLongestPause, timeout / 20));
    if (outcome && cause.empty() && !outcome->failure.empty())
      pause([&] { cause = outcome->names_cause ? outcome->failure : vigil.explain(outcome->failure); });
    report.blocked_seconds += Seconds(Clock::now() - began).count();
    note_delays(vigil);
  }
  if (!outcome || !outcome->failure.empty()) {
    const std::string_view name = Collective::kKindNames[static_cast<int>(call.summary.kind)];
    give_up(call.number < 0 ? fmt::format("{} in {}", name, settings_.title)
                            : fmt::format("{}, call {} of {},", name, call.number, settings_.title),
            cause);
  }
  call.source = outcome->source;
  call.is_done = true;
  board_->note_meeting();
}

}  // namespace rushlight::distributed
