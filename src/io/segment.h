// A file's segment as a record, which the compiler takes as it takes the recorder's.
#pragma once

#include <deque>

#include "io/file_limits.h"
#include "io/operators.h"

namespace rushlight::io {

/// A segment whose structure is sound: all but its sizes. It never changes, so threads share it.
struct CheckedSegment {
  struct Loaded {
    const Load* load;
    bool is_written = false;
  };
  /// One of the program's outputs: a new buffer, or a load that is written.
  struct Stored {
    BufferId buffer = kNothing;
    size_t load = 0;
  };

  /// Throws BadFile. It points into `segment`.
  CheckedSegment(const Segment& segment, const Trace& trace);

  /// A record for this device, with no values yet.
  Record record_for(Device* device) const;
  /// Gives the record a call's integers and numbers.
  void fill(Record& record, IntSpan slots) const;

  std::vector<Loaded> loads;
  std::vector<Stored> outputs;

 private:
  class Builder;

  Record record_;  // Not closed.
  std::shared_ptr<std::deque<Signature>> signatures_ = std::make_shared<std::deque<Signature>>();
  std::vector<Amount> integers_, numbers_;
  // A plan assumes that these are not negative, and that those are 0 or 1.
  std::vector<size_t> unsigned_integers_, flag_numbers_;
};

/// The sizes of a record's tensors, for all integers that pass the guards of one trace of it.
class SegmentSizes {
 public:
  SegmentSizes(const Program& program, const SizeEnv& env);

  /// False if a guard fails. Throws if a tensor has a negative size or is too large.
  bool bind(IntSpan integers, int64_t most_bytes);
  int64_t output_bytes(size_t index) const { return output_bytes_[index]; }

 private:
  struct Form {
    DType dtype;
    SmallVector<SizeProgram::Slot, 6> sizes;
  };

  int64_t bytes_of(const Form& form) const;

  SizeProgram formulas_;
  std::vector<Form> tensors_, outputs_;
  std::vector<SizeProgram::Slot> extents_;  // Those inside operators too.
  std::vector<int64_t> slots_, output_bytes_;
  bool is_bound_ = false;
};

/// `trace_record`, with guards that keep every view within its source.
Program trace_checked(const Record& record, SizeEnv& env);

}  // namespace rushlight::io
