#pragma once

#include <mutex>

#include "io/segment_runner.h"
#include "rushlight/exported_program.h"

namespace rushlight::io {

struct RunRequest {
  std::span<const DenseTensor> inputs;
  std::span<const Buffer> weights;  // One for each of the graph's.
  Device* device = nullptr;         // Of all those.
  uint64_t seed = 0;                // Of its random numbers.
  RunLimits limits;
};

/// Verified contents, ready to run. Any number of threads may run it on the CPU at once: each call borrows a
/// set of plans that no other is using. On a device it counts as a use of tensors, which threads must not
/// share.
class Executable {
 public:
  /// Throws BadFile.
  explicit Executable(Contents contents);

  const Contents& contents() const { return contents_; }
  bool draws() const { return draws_; }
  /// Whether a call changes a weight. Such calls take turns.
  bool has_state() const { return has_state_; }

  /// Nothing if some trace serves these values of the named sizes; else what the first one requires.
  std::optional<std::string> misfit(IntSpan sizes) const;
  /// The outputs own their memory.
  std::vector<DenseTensor> run(const RunRequest& request) const;

 private:
  struct ReadyTrace {
    SizeProgram formulas;
    std::vector<int64_t> constants;  // The slots before a call.
  };
  struct Session {
    Device* device;
    std::unordered_map<const Segment*, SegmentRunner> runners;
  };
  class Interpreter;

  void prepare(const Trace& trace);
  void check_types(const Trace& trace, const ReadyTrace& ready) const;
  /// Fills `slots` as far as the guards, and gives the one that fails, if any.
  std::optional<SlotId> failed_guard(size_t trace, IntSpan sizes, std::vector<int64_t>& slots) const;

  const Contents contents_;
  std::vector<ReadyTrace> traces_;
  std::unordered_map<const Segment*, CheckedSegment> segments_;
  bool draws_ = false, has_state_ = false;

  mutable std::mutex idle_mutex_, state_mutex_;
  mutable std::list<Session> idle_sessions_;
};

}  // namespace rushlight::io
