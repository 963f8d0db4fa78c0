// Which results a record stores, under an interpreter whose dead objects linger until its collector runs.
// The choice is part of a plan's key, so it must not depend on when that happens.
#pragma once

#include <unordered_map>
#include <vector>

#include "tensor/record.h"

namespace rushlight {

/// A young collection is quick, and finds what was both made and dropped since the last one.
enum class Collection : uint8_t { Young, Full };

/// Null under an interpreter with reference counts. It may run any code, and may throw.
inline void (*collect_garbage)(Collection) = nullptr;

// For an interpreter that has set it.

/// Call before an outermost compiled call. `site` tells its function from others.
void announce_compiled_call(const void* site);
/// Call before giving it a tensor.
void hold_for_record(const Tensor& tensor);

/// A small record stores all that the interpreter has seen. A large one stores what a young collection
/// leaves, and later records of its structure store the same if that is enough.
class Liveness {
 public:
  void announce(const void* site);
  void hold(const Tensor& tensor) { held_.push_back(tensor); }
  bool is_undecided() const { return !held_.empty(); }
  /// Leaves another reference to just those of `results` that the record is to store. The collector may run
  /// the record meanwhile.
  void decide(const Record& record, const std::vector<Storage*>& results, bool is_traced);
  /// The record has run. Dropping what this gives may run any code.
  [[nodiscard]] std::vector<Ref<Counted>> finish();

 private:
  using Choice = std::vector<bool>;  // For each result, whether it is stored.

  bool repeat_choice(uint64_t key, const std::vector<Storage*>& results);
  void keep(const Choice& choice, const std::vector<Storage*>& results);

  std::vector<Tensor> held_;
  std::vector<Ref<Counted>> kept_;
  uint64_t records_finished_ = 0;
  const void* site_ = nullptr;
  std::unordered_map<const void*, bool> has_grown_large_;      // By site.
  std::unordered_map<uint64_t, std::vector<Choice>> choices_;  // By the hash of a record's entries.
};

}  // namespace rushlight
