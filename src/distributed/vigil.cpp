#include "distributed/vigil.h"

#include <fmt/format.h>

#include <algorithm>

namespace rushlight::distributed {
namespace {

constexpr size_t kMostRanksNamed = 8;
constexpr int kLooksToExplain = 5;

Seconds patience_for(Seconds timeout) { return std::min(timeout / 4, Seconds(2)); }

/// As in "rank 1 has" or "ranks 1, 2 have".
std::string subject(const std::vector<int>& ranks, const char* one, const char* several) {
  if (ranks.size() == 1) return fmt::format("rank {} {}", ranks[0], one);
  const size_t named = std::min(ranks.size(), kMostRanksNamed);
  return fmt::format("ranks {}{} {}", fmt::join(std::span(ranks).first(named), ", "),
                     named < ranks.size() ? fmt::format(" and {} more", ranks.size() - named) : "", several);
}

template <class Test>
std::vector<int> those_of(std::vector<int> ranks, const Test& test) {
  std::erase_if(ranks, [&](int rank) { return !test(rank); });
  return ranks;
}

}  // namespace

Vigil::Vigil(Board& board, Awaited awaited)
    : board_(board), awaited_(std::move(awaited)), last_heard_(board.size()), compiled_(board.size(), -1) {}

Seconds Vigil::next_pause(Seconds shortest) const {
  const Seconds waited = Clock::now() - start_;
  const Seconds left = awaited_.timeout + std::min(stretch_, awaited_.grace) - waited;
  const Seconds usual = std::min(std::max(shortest, waited / 8), Seconds(1 + 0.02 * board_.size()));
  return std::max(std::min(usual, left), Seconds(0.002));
}

void Vigil::survey() {
  // The last look ends with the timeout, once a silent rank has had its chance.
  const Seconds left = awaited_.timeout - Seconds(Clock::now() - start_),
                most = patience_for(awaited_.timeout);
  const bool had_silence = !standings_.empty() && std::ranges::any_of(awaited_.ranks, [&](int rank) {
    return is_silent(rank) && last_heard_[rank] == Seconds();
  });
  standings_ =
      board_.survey(awaited_.group, awaited_.number, had_silence ? std::clamp(left, most / 16, most) : most);
  const Seconds waited = Clock::now() - start_, interval = waited - std::exchange(waited_, waited);
  double most_owed = 0, all_compiling = 0;
  std::vector<double> compiling(standings_.size());
  for (int rank = 0; rank < board_.size(); ++rank) {
    const Standing& standing = standings_[rank];
    if (standing.state != Reply::State::Answered || rank == board_.rank()) continue;
    last_heard_[rank] = waited;
    // What a rank compiled before this wait began has made it late too.
    const bool is_first = compiled_[rank] < 0;
    compiling[rank] = standing.compiled - (is_first ? standing.compiled_before : compiled_[rank]);
    compiled_[rank] = standing.compiled;
    is_first ? most_owed = std::max(most_owed, compiling[rank]) : all_compiling += compiling[rank];
  }
  // Any rank counts, since the late one may itself be waiting for it in another group.
  stretch_ += Seconds(most_owed) + std::min(Seconds(all_compiling), interval);
  for (const int rank : awaited_.ranks) {
    if (!is_late(rank)) continue;
    delays[rank].seconds += interval.count();
    delays[rank].compiling += std::min(compiling[rank], interval.count());
  }
}

bool Vigil::is_late(int rank) const {
  return rank != board_.rank() && (awaited_.number < 0 || standings_[rank].calls <= awaited_.number);
}

bool Vigil::is_silent(int rank) const {
  return standings_[rank].state != Reply::State::Answered && !standings_[rank].has_left;
}

bool Vigil::have_all_arrived() const {
  return !standings_.empty() && std::ranges::none_of(awaited_.ranks, [&](int rank) { return is_late(rank); });
}

std::string Vigil::certain_cause() const {
  const std::string& own = standings_[board_.rank()].call;
  for (const int rank : awaited_.ranks) {
    const std::string& theirs = standings_[rank].call;
    if (!own.empty() && !theirs.empty() && theirs != own) {
      return fmt::format(
          "the calls do not match: rank {} called {}, but rank {} called {}; all ranks of a group "
          "must make the same calls in the same order",
          board_.rank(), own, rank, theirs);
    }
  }
  for (const Standing& standing : standings_) {
    if (!standing.failure.empty()) return standing.failure;
  }
  const std::vector<int> dead = those_of(awaited_.ranks, [&](int rank) {
    return is_silent(rank) && standings_[rank].state == Reply::State::Gone;
  });
  const std::vector<int> left =
      those_of(awaited_.ranks, [&](int rank) { return standings_[rank].has_left && is_late(rank); });
  if (!awaited_.needs_all && dead.empty() && left.size() < awaited_.ranks.size()) return "";
  const auto cause_of = [&](int rank) {
    const std::string& failure = standings_[rank].last_failure;
    return failure.empty() ? "; see its output" : ", after this error: " + failure;
  };
  if (!dead.empty()) return subject(dead, "has died", "have died") + cause_of(dead[0]);
  if (left.empty()) return "";
  return subject(left, "has", "have") + " ended, or left the group, without making this call" +
         cause_of(left[0]);
}

std::string Vigil::cause_of_timeout() const {
  const std::string time = fmt::format("{:g} s", awaited_.timeout.count());
  for (const Reply::State state : {Reply::State::Unreachable, Reply::State::Stopped}) {
    const std::vector<int> silent = those_of(
        awaited_.ranks, [&](int rank) { return is_silent(rank) && standings_[rank].state == state; });
    if (silent.empty()) continue;
    return state == Reply::State::Stopped
               ? subject(silent, "is", "are") +
                     " stopped or frozen: connections are taken, but not answered "
                     "within the timeout of " +
                     time
               : subject(silent, "cannot", "cannot") + fmt::format(
                                                           " be reached from rank {} within the timeout of "
                                                           "{}: a link is cut, or a machine is down",
                                                           board_.rank(), time);
  }
  const std::vector<int> late = those_of(awaited_.ranks, [&](int rank) { return is_late(rank); });
  if (late.empty()) {
    return "every rank has made the call, but its data did not arrive within the timeout of " + time +
           "; check the network, or raise the timeout";
  }
  const std::string cause = subject(late, "is alive but has", "are alive but have") +
                            " not made the matching call within the timeout of " + time;
  if (stretch_ <= awaited_.grace || stretch_ < awaited_.timeout / 10) return cause;
  return fmt::format("{}; other ranks compiled for {:.1f} s, and RUSHLIGHT_COMPILE_GRACE allows {:g} s",
                     cause, stretch_.count(), awaited_.grace.count());
}

std::string Vigil::look() {
  survey();
  if (std::string cause = certain_cause(); !cause.empty()) return cause;
  const bool is_any_lost = std::ranges::any_of(awaited_.ranks, [&](int rank) {
    return is_silent(rank) && waited_ - last_heard_[rank] >= awaited_.timeout;
  });
  const bool is_over = waited_ >= awaited_.timeout + std::min(stretch_, awaited_.grace);
  return is_any_lost || is_over ? cause_of_timeout() : "";
}

std::string Vigil::explain(const std::string& engine_failure) {
  // News of the cause, or a dead rank's closed port, may come a moment after the broken connection.
  for (int look = 0; look < kLooksToExplain; ++look) {
    survey();
    if (std::string cause = certain_cause(); !cause.empty()) return cause;
    if (std::ranges::any_of(awaited_.ranks, [&](int rank) { return is_silent(rank); }) && look > 0)
      return cause_of_timeout();
    std::this_thread::sleep_for(Seconds(0.01 * (1 << look)));
  }
  const std::vector<int> left = those_of(awaited_.ranks, [&](int rank) { return standings_[rank].has_left; });
  if (left.empty()) return "the connection failed: " + engine_failure;
  return subject(left, "has", "have") + " ended, or left the group, before the call was complete";
}

}  // namespace rushlight::distributed
