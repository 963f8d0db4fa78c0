#include "diagnostics/events.h"

#include <map>
#include <set>

#include "base/stats.h"
#include "diagnostics/json.h"
#include "diagnostics/profile.h"
#include "runtime/device.h"
#include "runtime/launch_observer.h"
#include "tensor/observers.h"
#include "tensor/recorder.h"

namespace rushlight {
namespace {

constexpr int64_t kSecond = 1'000'000'000;
// The log lists a process's first calls one by one. Later ones are summed over periods that grow with the
// job's age, so a log grows with the logarithm of its length until they reach a minute.
constexpr int64_t kCallsListedSingly = 200;
constexpr int64_t kShortestPeriod = kSecond / 10, kLongestCallPeriod = 60 * kSecond;
constexpr int64_t kCallPeriodsPerAge = 50, kLaunchPeriodsPerAge = 2;
// What is queued beyond this is lost. Only one call that builds thousands of plans comes near it.
constexpr size_t kMostQueuedBytes = size_t{64} << 20;

struct ThreadWatch {
  Site* site = nullptr;  // Of the outermost compiled call.
  size_t part = 0;       // How many plans that call has run.
  bool is_explaining = false;
};
thread_local ThreadWatch thread_watch;

std::string site_members(const Site* site) {
  return site ? fmt::format(R"("site":{},"function":{})", site->id, json::quoted(site->name))
              : R"("site":0,"function":null)";
}

/// What the log sums up between two writes.
class Totals {
 public:
  void add_call(const Site& site, int64_t start, int64_t end, int64_t compiling) {
    Calls& calls = calls_[site.id];
    if (calls.count++ == 0) std::tie(calls.members, calls.start) = std::pair(site_members(&site), start);
    calls.end = end;
    calls.busy += end - start;
    calls.compiling += compiling;
  }

  void add_break(const Site* site, std::string_view reason, Place place) {
    Breaks& breaks = breaks_[{site ? site->id : 0, reason, place.file, place.line}];
    if (breaks.count++ == 0) breaks.members = site_members(site);
  }

  void add_launch(const Plan& plan, size_t index, int64_t nanoseconds) {
    PlanNotes& notes = *plan.notes;
    if (notes.launch_nanoseconds.empty()) {
      notes.launch_nanoseconds.resize(plan.launches.size());
      ran_.push_back(plan.notes);
    }
    notes.run_count += index == 0 ? 1 : 0;
    notes.launch_nanoseconds[index] += nanoseconds;
  }

  size_t plan_count() const { return ran_.size(); }

  template <class Emit>
  void write_calls(const Emit& emit) {
    for (const auto& [id, calls] : std::exchange(calls_, {})) {
      emit(fmt::format(R"("event":"calls",{},"count":{},"start":{},"end":{},"busy":{},"compiling":{})",
                       calls.members, calls.count, calls.start, calls.end, calls.busy, calls.compiling));
    }
    for (const auto& [key, breaks] : std::exchange(breaks_, {})) {
      const auto& [site, reason, file, line] = key;
      emit(fmt::format(R"("event":"breaks",{},"count":{},"cause":{},"at":[{},{}])", breaks.members,
                       breaks.count, json::quoted(reason), file, line));
    }
  }

  template <class Emit>
  void write_launches(const Emit& emit) {
    for (const std::shared_ptr<PlanNotes>& notes : std::exchange(ran_, {})) {
      emit(fmt::format(R"("event":"runs","plan":{},"count":{},"launches":{})", notes->id,
                       std::exchange(notes->run_count, 0), std::exchange(notes->launch_nanoseconds, {})));
    }
  }

 private:
  struct Calls {
    std::string members;
    int64_t count = 0, start = 0, end = 0, busy = 0, compiling = 0;
  };
  struct Breaks {
    std::string members;
    int64_t count = 0;
  };

  std::map<int64_t, Calls> calls_;
  std::map<std::tuple<int64_t, std::string_view, int32_t, int32_t>, Breaks> breaks_;  // Reasons are literals.
  std::vector<std::shared_ptr<PlanNotes>> ran_;
};

class Watcher final : public RecordObserver, public LaunchObserver {
 public:
  void entry_added(const Record& record, uint64_t id) override {
    if (id != record_id_ || !owner_) {
      record_id_ = id;
      followed_ = &record;
      owner_ = &thread_watch;
      follower_.start(owner_->site, owner_->part,
                      owner_->is_explaining || (owner_->site && owner_->site->is_traced));
      break_reason_ = nullptr;
      unreported_building_ = 0;
    }
    follower_.follow(record, owner_->site);
  }

  void value_needed(const char* reason) override { break_reason_ = reason; }

  std::shared_ptr<PlanNotes> take_notes(const Record& record, const Program& program,
                                        const Plan& plan) override {
    auto notes = std::make_shared<PlanNotes>(record, program, plan);
    notes->id = ++plan_count_;
    if (&record == followed_) notes->places = follower_.places();
    if (notes->places.empty()) notes->places = {{record.entry_words, source_lines->current()}};
    return notes;
  }

  void plan_chosen(const Record& record, const Plan& plan, int64_t build_nanoseconds) override {
    if (!plan.notes) return;
    if (build_nanoseconds > 0) profile_compile(build_nanoseconds);
    if (plan.notes->reads_sizes) {
      unreported_building_ += build_nanoseconds;
    } else {
      report_plan(record, plan, build_nanoseconds);
    }
  }

  void sizes_read(const Record& record, const Plan& plan) override {
    if (!plan.notes || !plan.notes->reads_sizes) return;
    const int64_t building = std::exchange(unreported_building_, 0);
    if (building > 0) plan.notes->take_sizes(record);
    report_plan(record, plan, building);
  }

  void report_plan(const Record& record, const Plan& plan, int64_t build_nanoseconds) {
    ThreadWatch& thread = thread_watch;
    const bool is_built = build_nanoseconds > 0;
    // A record that another thread began says nothing about this thread's function.
    const bool is_followed = &record == followed_, is_own = is_followed && owner_ == &thread;
    if (is_followed && !is_own) interrupted_.insert(owner_);
    const bool has_places = is_followed && !follower_.places().empty();
    const bool is_traced = thread.site && thread.site->is_traced;
    if (is_traced && has_places) plan.notes->places = follower_.places();  // For the replays.
    const EntryPlaces& places = has_places ? follower_.places() : plan.notes->places;
    Site* const site = is_own && !is_traced ? thread.site : nullptr;
    if (is_built && site && site->first_planned_call != 0 && site->first_planned_call != site->calls)
      report_recompile(*site, record, plan, places, build_nanoseconds);
    if (thread.is_explaining && is_own == is_followed) {
      explain_plan(record, plan, places, build_nanoseconds);
    } else if (is_logging_ && plan.notes->described_in != period_) {
      describe(*plan.notes, plan, places, record.buffers, build_nanoseconds);
    }
    if ((is_logging_ || thread.is_explaining) && is_own && !is_traced && is_compiling()) report_break(thread);
    if (site) site->remember(plan.notes, places, thread.part++);
    if (is_traced && record.device && record.device->kind == DeviceKind::Xla)
      follow_replay(*thread.site, record, plan, build_nanoseconds);
    if (!is_followed) return;
    follower_.finish();
    followed_ = nullptr;
    owner_ = nullptr;
  }

  void forget_interruption() {
    if (!interrupted_.empty()) interrupted_.erase(&thread_watch);
  }

  void begin_launch(const Plan& plan, size_t) override {
    if (!plan.notes && !is_profiling()) return;
    compiling_before_ = counters.compile_nanoseconds;
    launch_start_ = clock_now();
  }

  void end_launch(const Plan& plan, size_t index) noexcept override {
    if (!plan.notes && !is_profiling()) return;
    // A kernel's machine code is made at its first launch.
    const int64_t end = clock_now(), compiling = counters.compile_nanoseconds - compiling_before_;
    if (plan.notes && times_launches()) totals_.add_launch(plan, index, end - launch_start_ - compiling);
    if (is_profiling()) profile_launch(plan, index, launch_start_, compiling, end);
  }

  bool wants_exact_times() const override { return is_profiling() || explaining_threads_ > 0; }

  bool is_logging() const { return is_logging_; }
  bool times_launches() const { return is_logging_ || explaining_threads_ > 0; }

  void set_logging(bool is_on) {
    take(true);
    is_logging_ = is_on;
    ++period_;
    call_count_ = 0;
    next_calls_ = next_launches_ = log_start_ = clock_now();
  }

  void count_explaining(int change) {
    explaining_threads_ += change;
    explained_.clear();
    ++period_;
  }

  void end_call(const Site& site, int64_t start, int64_t compiling) {
    const int64_t now = clock_now(), age = now - log_start_;
    totals_.add_call(site, start, now, compiling);
    if (++call_count_ > kCallsListedSingly && now < next_calls_) return;
    next_calls_ = now + std::clamp(age / kCallPeriodsPerAge, kShortestPeriod, kLongestCallPeriod);
    totals_.write_calls([&](const std::string& members) { emit(members); });
    if (now < next_launches_ && totals_.plan_count() < kCallsListedSingly) return;
    next_launches_ = now + std::max(age / kLaunchPeriodsPerAge, kShortestPeriod);
    totals_.write_launches([&](const std::string& members) { emit(members); });
  }

  bool has_events() const { return !queue_.empty(); }

  std::string take(bool is_complete) {
    if (is_complete) {
      totals_.write_calls([&](const std::string& members) { emit(members); });
      totals_.write_launches([&](const std::string& members) { emit(members); });
    }
    return "[" + std::exchange(queue_, {}) + "]";
  }

 private:
  void emit(const std::string& members) {
    if (queue_.size() > kMostQueuedBytes) return;
    queue_ += fmt::format(R"({}{{{},"time":{},"explained":{}}})", queue_.empty() ? "" : ",", members,
                          clock_now(), thread_watch.is_explaining);
  }

  static std::string record_members(const PlanNotes& notes, const EntryPlaces& places,
                                    std::span<void* const> buffers, int64_t build_nanoseconds) {
    const auto address = [&](size_t index) {
      return std::to_string(reinterpret_cast<uintptr_t>(buffers[index]));
    };
    return fmt::format(R"({},"plan":{},"building":{},"record":{},"addresses":{})",
                       site_members(thread_watch.site), notes.id, build_nanoseconds,
                       record_json(notes, places), json::list(buffers.size(), address));
  }

  /// `notes` are the plan's own, or fresh ones with the present call's sizes.
  void describe(const PlanNotes& notes, const Plan& plan, const EntryPlaces& places,
                std::span<void* const> buffers, int64_t build_nanoseconds, int64_t start = clock_now()) {
    plan.notes->described_in = period_;
    const std::string members = record_members(notes, places, buffers, build_nanoseconds);
    const std::string work = plan_json(notes, plan);
    emit(fmt::format(R"("event":"plan",{},"work":{},"describing":{})", members, work, clock_now() - start));
  }

  void explain_plan(const Record& record, const Plan& plan, const EntryPlaces& places,
                    int64_t build_nanoseconds) {
    const int64_t start = clock_now();
    auto key = static_cast<uint64_t>(plan.notes->id);
    for (const auto& [end, place] : places)
      key = hash_mix(hash_mix(key, uint64_t(place.file)), uint64_t(place.line));
    if (!explained_.insert(key).second) return;
    if (build_nanoseconds > 0) return describe(*plan.notes, plan, places, record.buffers, build_nanoseconds);
    PlanNotes fresh = *plan.notes;
    fresh.take_sizes(record);
    describe(fresh, plan, places, record.buffers, 0, start);
  }

  void report_recompile(Site& site, const Record& record, const Plan& plan, const EntryPlaces& places,
                        int64_t build_nanoseconds) {
    // The author can do nothing about where another thread cuts a call, so that earns no warning.
    const bool is_interrupted = interrupted_.contains(&thread_watch);
    const bool counts =
        !is_interrupted && std::exchange(site.last_recompiling_call, site.calls) != site.calls;
    const size_t part = thread_watch.part;
    std::string before = "null", guard = "null";
    if (const std::shared_ptr<KnownRecord> known = site.closest(record, part)) {
      const PlanNotes& old = *known->notes.lock();
      before = record_json(old, known->places);
      const auto failed = old.words == record.words ? old.sizes.failed_guard(record.integers) : std::nullopt;
      if (failed) guard = fmt::format("[{},{}]", *failed, json::quoted(old.sizes.describe_guards()[*failed]));
    }
    emit(fmt::format(
        R"("event":"recompile",{},"call":{},"repeats":{},"is_new_part":{},"is_interrupted":{},"before":{},"guard":{})",
        record_members(*plan.notes, places, record.buffers, build_nanoseconds), site.calls,
        counts ? ++site.recompiling_calls : 0, part >= site.parts.size(), is_interrupted, before, guard));
  }

  /// XLA compiles for each size that a trace serves, and a replay has no lines of its own.
  void follow_replay(Site& site, const Record& record, const Plan& plan, int64_t build_nanoseconds) {
    const auto known = build_nanoseconds > 0 ? site.closest(record, thread_watch.part) : nullptr;
    if (known && known->notes.lock()->words == record.words) {
      plan.notes->places = known->places;
      report_recompile(site, record, plan, known->places, build_nanoseconds);
    }
    site.remember(plan.notes, plan.notes->places, thread_watch.part++);
  }

  /// The record is running before its call has ended.
  void report_break(const ThreadWatch& thread) {
    const char* const reason = break_reason_ ? break_reason_ : "";
    const Place place = source_lines->current();
    if (is_logging_) totals_.add_break(thread.site, reason, place);
    if (thread.is_explaining)
      emit(fmt::format(R"("event":"break","cause":{},"at":[{},{}])", json::quoted(reason), place.file,
                       place.line));
  }

  // The open record.
  uint64_t record_id_ = 0;
  const Record* followed_ = nullptr;
  ThreadWatch* owner_ = nullptr;
  RecordFollower follower_;
  const char* break_reason_ = nullptr;
  int64_t unreported_building_ = 0;  // Nanoseconds, while its plan reads sizes.

  std::set<const ThreadWatch*> interrupted_;  // Threads whose present call was split by another.
  int64_t plan_count_ = 0;
  int64_t launch_start_ = 0, compiling_before_ = 0;
  bool is_logging_ = false;
  int explaining_threads_ = 0;
  int64_t period_ = 0;  // A plan is described again in each.
  std::set<uint64_t> explained_;
  int64_t log_start_ = 0, call_count_ = 0, next_calls_ = 0, next_launches_ = 0;
  Totals totals_;
  std::string queue_;
};

Watcher& watcher = *new Watcher;  // Never destroyed: tensors may outlive statics.

}  // namespace

void start_watching(SourceLines& lines) {
  source_lines = &lines;
  record_observer = &watcher;
}

void update_launch_observer() {
  launch_observer = watcher.times_launches() || is_profiling() ? &watcher : nullptr;
}

void set_logging(bool is_on) {
  watcher.set_logging(is_on);
  update_launch_observer();
}

bool set_explaining(bool is_on) {
  const bool was_on = std::exchange(thread_watch.is_explaining, is_on);
  watcher.count_explaining(int{is_on} - int{was_on});
  update_launch_observer();
  return was_on;
}

bool has_events() { return watcher.has_events(); }
std::string take_events(bool is_complete) { return watcher.take(is_complete); }

WatchedCall::WatchedCall(Site* site) : site_(site && !is_compiling() && !thread_watch.site ? site : nullptr) {
  if (!site_) return;
  ++site->calls;
  thread_watch.site = site;
  thread_watch.part = 0;
  watcher.forget_interruption();
  if (!launch_observer) return;
  compiling_before_ = counters.compile_nanoseconds;
  start_ = clock_now();
}

WatchedCall::~WatchedCall() {
  if (!site_) return;
  thread_watch.site = nullptr;
  if (start_ == 0) return;
  if (watcher.is_logging())
    watcher.end_call(*site_, start_, counters.compile_nanoseconds - compiling_before_);
  if (is_profiling()) profile_call(site_->name, start_);
}

}  // namespace rushlight
