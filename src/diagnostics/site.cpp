#include "diagnostics/site.h"

namespace rushlight {
namespace {

constexpr size_t kMostKnownRecords = 128;
// A function that never settles is not slowed for ever: from here on, a record takes only its first new line.
constexpr int64_t kMostLinedEntries = int64_t{1} << 21;

/// Whether `notes` have the words that `record` has from `first` on.
bool continues_alike(const PlanNotes& notes, const Record& record, size_t first) {
  if (record.words.size() > notes.entry_words) return false;
  for (size_t index = first; index < record.words.size(); ++index) {
    if (record.words[index] != notes.words[index]) return false;
  }
  return true;
}

bool is_for(const KnownRecord& known, const std::shared_ptr<PlanNotes>& notes) {
  return !known.notes.owner_before(notes) && !notes.owner_before(known.notes);
}

}  // namespace

Site::Site(std::string function, bool traces) : name(std::move(function)), is_traced(traces) {
  static int64_t count = 0;
  id = ++count;
}

void Site::remember(const std::shared_ptr<PlanNotes>& notes, const EntryPlaces& places, size_t part) {
  if (first_planned_call == 0) first_planned_call = calls;
  part = std::min({part, parts.size(), kMostKnownRecords});
  if (part == parts.size()) parts.emplace_back();
  if (!parts[part] || !is_for(*parts[part], notes)) {
    auto found =
        std::find_if(known.begin(), known.end(), [&](const auto& one) { return is_for(*one, notes); });
    if (found == known.end()) {
      auto added = std::make_shared<KnownRecord>(KnownRecord{notes, places});
      std::erase_if(known, [](const auto& one) { return one->notes.expired(); });
      if (known.size() == kMostKnownRecords) known.erase(known.begin());
      found = known.insert(known.end(), std::move(added));
    }
    parts[part] = *found;
  }
  parts[part]->last_call = calls;
  parts[part]->part = part;
}

std::shared_ptr<KnownRecord> Site::closest(const Record& record, size_t part) const {
  std::shared_ptr<KnownRecord> best;
  std::tuple<size_t, bool, int64_t> best_score;
  for (const std::shared_ptr<KnownRecord>& candidate : known) {
    const std::shared_ptr<PlanNotes> notes = candidate->notes.lock();
    if (!notes) continue;
    const std::vector<uint64_t>&words = record.words, &theirs = notes->words;
    const size_t shared =
        std::mismatch(words.begin(), words.end(), theirs.begin(), theirs.end()).first - words.begin();
    // Another part of the call says nothing about this one unless they start with the same operator.
    const bool is_same_part = candidate->part == std::min(part, kMostKnownRecords);
    if (!is_same_part && (candidate->places.empty() || shared < candidate->places[0].word_end)) continue;
    const std::tuple score(shared, is_same_part, candidate->last_call);
    if (!best || score > best_score) std::tie(best, best_score) = std::pair(candidate, score);
  }
  return best;
}

void RecordFollower::start(const Site* site, size_t part, bool takes_every_line) {
  places_.clear();
  matched_ = 0;
  takes_every_line_ = takes_every_line;
  has_departed_ = takes_every_line || !site;
  expected_ =
      has_departed_ || site->parts.empty() ? nullptr : site->parts[std::min(part, site->parts.size() - 1)];
  expected_notes_ = expected_ ? expected_->notes.lock() : nullptr;
}

bool RecordFollower::expect(const std::shared_ptr<KnownRecord>& known, const Record& record) {
  std::shared_ptr<PlanNotes> notes = known->notes.lock();
  // The newest words are the likeliest to differ.
  if (!notes || !continues_alike(*notes, record, matched_) || !continues_alike(*notes, record, 0))
    return false;
  expected_ = known;
  expected_notes_ = std::move(notes);
  return true;
}

void RecordFollower::follow(const Record& record, Site* site) {
  if (!has_departed_ && site) {
    if ((expected_notes_ && continues_alike(*expected_notes_, record, matched_)) ||
        std::any_of(site->known.rbegin(), site->known.rend(),
                    [&](const auto& known) { return expect(known, record); })) {
      matched_ = record.words.size();
      return;
    }
    for (const EntryPlace& entry : expected_ ? std::span(expected_->places) : std::span<EntryPlace>()) {
      if (entry.word_end <= matched_) places_.push_back(entry);
    }
    expected_ = nullptr;
    has_departed_ = true;
  } else if (!takes_every_line_ && (!site || ++site->lined_entries > kMostLinedEntries)) {
    return;
  }
  places_.push_back({record.words.size(), source_lines->current()});
}

}  // namespace rushlight
