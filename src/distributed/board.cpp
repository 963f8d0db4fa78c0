#include "distributed/board.h"

#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/stats.h"

namespace rushlight::distributed {
namespace {

constexpr size_t kMostQuestionBytes = size_t{16} << 20, kCallsRemembered = 4096;
constexpr Seconds kPatienceForNews{0.25};

std::string microseconds_text(double seconds) { return std::to_string(static_cast<int64_t>(seconds * 1e6)); }
double seconds_of(const std::string& text) {
  return static_cast<double>(integer_of(text).value_or(0)) * 1e-6;
}

}  // namespace

CallSummary::CallSummary(const Collective& call)
    : kind(call.kind),
      dtype(call.dtype),
      reduction(call.reduction),
      root(call.root),
      tag(call.tag),
      count(call.kind == Collective::Kind::AllToAll ? -1 : call.count) {}

std::string CallSummary::text() const {
  using enum Collective::Kind;
  std::string text(Collective::kKindNames[static_cast<int>(kind)]);
  if (kind <= ReduceScatter)
    text += fmt::format(" ({})", Collective::kReductionNames[static_cast<int>(reduction)]);
  if (kind == AllToAll) text += fmt::format(" of {}", dtype);
  if (kind != Barrier && kind != AllToAll) text += fmt::format(" of {} {} elements", count, dtype);
  if (kind == Reduce || kind == Broadcast || kind == Scatter || kind == Gather)
    text += fmt::format(" with root {}", root);
  return tag == 0 ? text : fmt::format("{}, tagged {}", text, tag);
}

uint32_t CallSummary::fingerprint() const {
  uint64_t hash = 0;
  for (const int64_t part : {static_cast<int64_t>(kind), static_cast<int64_t>(dtype),
                             static_cast<int64_t>(reduction), root, tag, count})
    hash = hash_mix(hash, static_cast<uint64_t>(part));
  return static_cast<uint32_t>(hash ^ (hash >> 32));
}

Board::Board(int rank, const std::string& address, std::string token)
    : rank_(rank),
      token_(std::move(token)),
      owner_(getpid()),
      compiled_before_(compile_clock.seconds()),
      server_(address, 0, kMostQuestionBytes, [this](const Message& request) { return answer(request); }) {}

bool Board::is_own_process() const { return getpid() == owner_; }

int64_t Board::note_call(const std::string& group, const CallSummary& call) {
  const std::lock_guard lock(mutex_);
  Ledger& ledger = ledgers_[group];
  if (ledger.recent.size() == kCallsRemembered) ledger.recent.pop_front();
  ledger.recent.push_back(call);
  return ledger.calls++;
}

void Board::note_meeting() {
  const std::lock_guard lock(mutex_);
  compiled_before_ = compile_clock.seconds();
}

void Board::close(const std::string& group) {
  const std::lock_guard lock(mutex_);
  ledgers_[group].is_closed = true;
  ledgers_[group].recent.clear();
}

void Board::announce_failure(const std::string& group, const std::string& reason) {
  ask(others(), {"failed", std::to_string(rank_), group, reason}, kPatienceForNews);
}

void Board::announce_leaving() {
  Message news{"left", std::to_string(rank_)};
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [group, ledger] : ledgers_)
      news.insert(news.end(), {group, std::to_string(ledger.calls)});
  }
  ask(others(), news, kPatienceForNews);
}

std::vector<int> Board::others() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < size(); ++rank) {
    if (rank != rank_) ranks.push_back(rank);
  }
  return ranks;
}

std::vector<Reply> Board::ask(std::span<const int> ranks, Message question, Seconds patience) const {
  std::vector<Endpoint> endpoints;
  for (const int rank : ranks) endpoints.push_back(endpoints_[rank]);
  question.insert(question.begin(), token_);
  return ask_all(endpoints, question, patience);
}

Message Board::status(const std::string& group, int64_t number) {
  const auto found = ledgers_.find(group);
  const Ledger none, &ledger = found == ledgers_.end() ? none : found->second;
  const int64_t place = number - (ledger.calls - std::ssize(ledger.recent));
  return {microseconds_text(compile_clock.seconds()), microseconds_text(compiled_before_),
          std::to_string(ledger.calls),
          place >= 0 && place < std::ssize(ledger.recent) ? ledger.recent[place].text() : "",
          ledger.is_closed ? "closed" : ""};
}

std::optional<Message> Board::answer(const Message& request) {
  if (request.size() < 2 || request[0] != token_) return std::nullopt;
  const std::string& verb = request[1];
  const std::span<const std::string> arguments = std::span(request).subspan(2);
  if (verb == "holdings") return shelf.holdings(arguments);
  if (verb == "fetch") return shelf.fetch(arguments);
  const std::optional<int64_t> number = arguments.empty() ? std::nullopt : integer_of(arguments[0]);
  if (!number) return std::nullopt;
  const std::lock_guard lock(mutex_);
  if (verb == "status" && arguments.size() == 2) return status(arguments[1], *number);
  if (verb == "failed" && arguments.size() == 3) {
    words_[*number].last_failure = words_[*number].failures[arguments[1]] = arguments[2];
    return Message();
  }
  if (verb != "left") return std::nullopt;
  auto& calls = words_[*number].final_calls.emplace();
  for (size_t index = 1; index + 1 < arguments.size(); index += 2)
    calls[arguments[index]] = integer_of(arguments[index + 1]).value_or(0);
  return Message();
}

std::vector<Standing> Board::survey(const std::string& group, int64_t number, Seconds patience) {
  const std::vector<int> ranks = others();
  std::vector<Reply> replies = ask(ranks, {"status", std::to_string(number), group}, patience);
  const std::lock_guard lock(mutex_);
  replies.insert(replies.begin() + rank_, {Reply::State::Answered, status(group, number)});
  std::vector<Standing> standings;
  for (const auto& [state, fields] : replies) {
    Word& word = words_[std::ssize(standings)];
    Standing& standing = standings.emplace_back(Standing{.state = state, .last_failure = word.last_failure});
    if (state == Reply::State::Answered && fields.size() == 5) {
      standing.compiled = seconds_of(fields[0]);
      standing.compiled_before = seconds_of(fields[1]);
      standing.calls = integer_of(fields[2]).value_or(0);
      standing.call = fields[3];
      standing.has_left = !fields[4].empty();
    }
    if (word.failures.contains(group)) standing.failure = word.failures[group];
    if (word.final_calls) {
      standing.has_left = true;
      standing.calls = (*word.final_calls)[group];
    }
  }
  return standings;
}

}  // namespace rushlight::distributed
