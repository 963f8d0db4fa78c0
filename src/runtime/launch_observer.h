#pragma once

#include "compiler/plan.h"

namespace rushlight {

/// Told of each launch of every plan.
class LaunchObserver {
 public:
  virtual ~LaunchObserver() = default;
  virtual void begin_launch(const Plan& plan, size_t index) = 0;
  virtual void end_launch(const Plan& plan, size_t index) noexcept = 0;
  /// Whether a GPU should finish each launch before the next, so that its time can be told.
  virtual bool wants_exact_times() const = 0;
};

/// Null unless launches are being timed.
inline LaunchObserver* launch_observer = nullptr;

/// Set while a thread runs beside the one that may use the observer.
inline thread_local bool is_unobserved = false;

/// Lives as long as one launch.
class LaunchSpan {
 public:
  LaunchSpan(const Plan& plan, size_t index) : plan_(plan), index_(index) {
    if (observer_) [[unlikely]]
      observer_->begin_launch(plan, index);
  }
  LaunchSpan(const LaunchSpan&) = delete;
  LaunchSpan& operator=(const LaunchSpan&) = delete;
  ~LaunchSpan() {
    if (observer_) [[unlikely]]
      observer_->end_launch(plan_, index_);
  }

 private:
  LaunchObserver* const observer_ = launch_observer && !is_unobserved ? launch_observer : nullptr;
  const Plan& plan_;
  size_t index_;
};

}  // namespace rushlight
