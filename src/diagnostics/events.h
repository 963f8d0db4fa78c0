// Watches compiled calls and queues what happens as JSON, which the front end takes when it is safe to.
#pragma once

#include "diagnostics/site.h"

namespace rushlight {

/// Starts to report recompiles. `lines` must last as long as the process.
void start_watching(SourceLines& lines);

/// Whether to report every plan, and totals for calls, breaks and launches. It forgets what was reported
/// before, and all that is queued, so a forked child calls it too.
void set_logging(bool is_on);
/// Whether to report, with fresh lines and sizes, each plan and break of this thread. Gives the old setting.
bool set_explaining(bool is_on);
/// Installs or removes the observer of launches, after something that needs it has started or stopped.
void update_launch_observer();

bool has_events();
/// The queued events as a JSON list, with all totals so far if `is_complete`.
std::string take_events(bool is_complete);

/// Lives as long as a call of a compiled function. A nested one counts as part of the outer.
class WatchedCall {
 public:
  explicit WatchedCall(Site* site);
  WatchedCall(const WatchedCall&) = delete;
  WatchedCall& operator=(const WatchedCall&) = delete;
  ~WatchedCall();

 private:
  Site* site_;
  int64_t start_ = 0, compiling_before_ = 0;
};

}  // namespace rushlight
