#include "tensor/liveness.h"

#include "base/hash.h"

namespace rushlight {
namespace {

// Storing less than this is cheap, and never needs a full collection.
constexpr int64_t kLargeRecordBytes = int64_t{4} << 20;
// So is this much for each result, beside recording it. A long record seldom ends without a collection.
constexpr int64_t kLargeResultBytes = int64_t{8} << 10;
// Storing this much costs more than a full collection.
constexpr int64_t kHugeRecordBytes = int64_t{256} << 20;
// A dead list that the extension has seen keeps its items through two.
constexpr int kMostFullCollections = 3;
// More than the plan cache holds.
constexpr size_t kMostStructures = 1 << 14;

uint64_t hash_of_entries(const Record& record) {
  uint64_t hash = 0;
  for (const uint64_t word : record.words) hash = hash_mix(hash, word);
  return hash;
}

std::vector<bool> referenced_among(const std::vector<Storage*>& results) {
  std::vector<bool> flags;
  flags.reserve(results.size());
  for (const Storage* result : results) flags.push_back(result->references > 1);
  return flags;
}

/// In a double, since tensors that are never stored can add up to anything.
double bytes_among(const std::vector<bool>& flags, const std::vector<Storage*>& results) {
  double bytes = 0;
  for (size_t index = 0; index < results.size(); ++index)
    bytes += flags[index] ? static_cast<double>(results[index]->bytes) : 0;
  return bytes;
}

}  // namespace

void Liveness::announce(const void* site) {
  site_ = site;
  // Whatever survives a collection in the middle of the call looks alive at its end. So leave it most room.
  if (const auto known = has_grown_large_.find(site); known == has_grown_large_.end() || known->second)
    collect_garbage(Collection::Young);
}

void Liveness::decide(const Record& record, const std::vector<Storage*>& results, bool is_traced) {
  const auto live_bytes = [&] { return bytes_among(referenced_among(results), results); };
  const bool is_large = live_bytes() >= static_cast<double>(std::max(
                                            kLargeRecordBytes, kLargeResultBytes * std::ssize(results)));
  if (has_grown_large_.size() >= kMostStructures) has_grown_large_.clear();
  const bool has_been_large = has_grown_large_[site_] |= is_large;
  // A trace decides once, and for all sizes.
  if (!has_been_large && !is_traced) return;
  const uint64_t key = hash_of_entries(record), number = records_finished_;
  if (!is_large && !is_traced && !choices_.contains(key)) return;

  const auto is_open_after = [&](Collection collection) {
    collect_garbage(collection);
    return records_finished_ == number;
  };
  std::exchange(held_, {}).clear();
  if (!is_open_after(Collection::Young)) return;
  if (is_traced) {
    if (live_bytes() >= kLargeRecordBytes) collect_garbage(Collection::Full);
    return;
  }
  if (repeat_choice(key, results)) return;

  // It may hold dead results. Those that linger in every call would otherwise cost full collections in each.
  Choice choice = referenced_among(results);
  const double bytes = live_bytes();
  if (choices_.contains(key) || bytes >= kHugeRecordBytes) {
    for (int round = 0; round < kMostFullCollections; ++round) {
      if (!is_open_after(Collection::Full) || repeat_choice(key, results)) return;
    }
    if (bytes - live_bytes() >= kHugeRecordBytes) choice = referenced_among(results);
  }
  keep(choice, results);
  if (choices_.size() >= kMostStructures) choices_.clear();
  choices_[key].push_back(std::move(choice));
}

/// Takes the cheapest earlier choice that stores every result which may be alive, if there is one.
bool Liveness::repeat_choice(uint64_t key, const std::vector<Storage*>& results) {
  const auto known = choices_.find(key);
  if (known == choices_.end()) return false;
  const Choice needed = referenced_among(results);
  const Choice* best = nullptr;
  for (const Choice& choice : known->second) {
    if (!std::equal(needed.begin(), needed.end(), choice.begin(), choice.end(), std::less_equal<>()))
      continue;
    if (!best || bytes_among(choice, results) < bytes_among(*best, results)) best = &choice;
  }
  if (best) keep(*best, results);
  return best != nullptr;
}

void Liveness::keep(const Choice& choice, const std::vector<Storage*>& results) {
  for (size_t index = 0; index < results.size(); ++index) {
    if (choice[index]) kept_.emplace_back(results[index]);
  }
}

std::vector<Ref<Counted>> Liveness::finish() {
  ++records_finished_;
  for (const Tensor& tensor : held_) kept_.emplace_back(&impl_of(tensor));
  held_.clear();
  return std::exchange(kept_, {});
}

}  // namespace rushlight
