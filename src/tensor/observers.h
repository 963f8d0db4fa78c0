// How diagnostics watch the recorder and the dispatcher. No observer may call back into either.
#pragma once

#include "compiler/plan.h"
#include "rushlight/call.h"
#include "tensor/record.h"

namespace rushlight {

/// Told what compiled calls do.
class RecordObserver {
 public:
  virtual ~RecordObserver() = default;
  /// The open record, which `id` tells from earlier ones, has one more entry.
  virtual void entry_added(const Record& record, uint64_t id) = 0;
  /// A break: the open record is about to run.
  virtual void value_needed(const char* reason) = 0;
  /// Gives what `plan` should keep of how it was made.
  virtual std::shared_ptr<PlanNotes> take_notes(const Record& record, const Program& program,
                                                const Plan& plan) = 0;
  /// `plan` is about to run for the closed record. `build_nanoseconds` is 0 if it was in the cache.
  virtual void plan_chosen(const Record& record, const Plan& plan, int64_t build_nanoseconds) = 0;
  /// A plan that reads sizes from its data has run, and the record now has their real values.
  virtual void sizes_read(const Record& record, const Plan& plan) = 0;
};

/// Told of each operator call and each step of a backward pass.
class OperatorObserver {
 public:
  virtual ~OperatorObserver() = default;
  virtual void begin_operator(std::string_view name, bool in_place, std::span<const Argument> arguments) = 0;
  virtual void begin_node(const GradNode& node) = 0;
  virtual void end_operator() noexcept = 0;
};

/// Each is null while nothing watches.
inline RecordObserver* record_observer = nullptr;
inline OperatorObserver* operator_observer = nullptr;

/// Lives as long as one operator call, or one step of a backward pass.
class OperatorSpan {
 public:
  OperatorSpan(std::string_view name, bool in_place, std::span<const Argument> arguments) {
    if (observer_) [[unlikely]]
      observer_->begin_operator(name, in_place, arguments);
  }
  explicit OperatorSpan(const GradNode& node) {
    if (observer_) [[unlikely]]
      observer_->begin_node(node);
  }
  OperatorSpan(const OperatorSpan&) = delete;
  OperatorSpan& operator=(const OperatorSpan&) = delete;
  ~OperatorSpan() {
    if (observer_) [[unlikely]]
      observer_->end_operator();
  }

 private:
  OperatorObserver* const observer_ = operator_observer;
};

}  // namespace rushlight
