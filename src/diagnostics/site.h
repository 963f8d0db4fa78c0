// Finds the user's lines for a record at almost no cost: a line is asked for only from the entry at which a
// record departs from all that its function has made before.
#pragma once

#include "diagnostics/plan_notes.h"

namespace rushlight {

/// A record that a function has made. Its words are its plan's, and go when the plan leaves the cache.
struct KnownRecord {
  std::weak_ptr<PlanNotes> notes;
  EntryPlaces places;
  int64_t last_call = 0;
  size_t part = 0;  // Of that call.
};

/// One result of `compile` or `jit`, and its history. The plans themselves belong to the whole process.
struct Site {
  Site(std::string function, bool traces);

  /// Notes that the plan with these notes is the `part`th of the present call.
  void remember(const std::shared_ptr<PlanNotes>& notes, const EntryPlaces& places, size_t part);
  /// The known record most like `record`, if any is still in the cache.
  std::shared_ptr<KnownRecord> closest(const Record& record, size_t part) const;

  std::string name;
  int64_t id;
  bool is_traced = false;  // It is `jit`'s, which records only while it traces, and reports that itself.
  int64_t calls = 0;
  int64_t first_planned_call = 0;  // The first to run a plan, or 0.
  int64_t recompiling_calls = 0, last_recompiling_call = 0;
  int64_t lined_entries = 0;  // How many have cost a line.
  std::vector<std::shared_ptr<KnownRecord>> known;
  std::vector<std::shared_ptr<KnownRecord>> parts;  // What each part of a call was last time.
};

/// Follows the open record through a site's known ones.
class RecordFollower {
 public:
  /// `site` may be null. With `takes_every_line`, nothing known is trusted.
  void start(const Site* site, size_t part, bool takes_every_line);
  void follow(const Record& record, Site* site);
  const EntryPlaces& places() const { return expected_ ? expected_->places : places_; }
  /// Lets go of the plan that it compared with.
  void finish() { start(nullptr, 0, false); }

 private:
  bool expect(const std::shared_ptr<KnownRecord>& known, const Record& record);

  std::shared_ptr<KnownRecord> expected_;  // Null once the record has departed.
  std::shared_ptr<PlanNotes> expected_notes_;
  size_t matched_ = 0;  // Words.
  bool has_departed_ = false, takes_every_line_ = false;
  EntryPlaces places_;
};

}  // namespace rushlight
