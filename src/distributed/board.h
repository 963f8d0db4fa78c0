// What a rank tells the others outside the collectives: how far it has come, and how long it has compiled.
// They ask only when they have waited for a while, so a step that goes well costs nothing.
#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "distributed/ask.h"
#include "distributed/engine.h"
#include "distributed/server.h"
#include "distributed/shelf.h"

namespace rushlight::distributed {

/// All in which the ranks' calls must agree.
struct CallSummary {
  explicit CallSummary(const Collective& call);
  std::string text() const;
  uint32_t fingerprint() const;

  Collective::Kind kind;
  DType dtype;
  Collective::Reduction reduction;
  int64_t root, tag, count;
};

/// What is known of one rank, with regard to one call of one group.
struct Standing {
  Reply::State state = Reply::State::Unreachable;
  double compiled = 0;         // Seconds, in all,
  double compiled_before = 0;  // and until it last met other ranks.
  int64_t calls = 0;           // How many it has started. Making the group is the first.
  std::string call;            // Empty if unknown.
  bool has_left = false;       // It has said so, and `calls` is final.
  std::string failure;         // Of this group, as it has told.
  std::string last_failure;    // Of any group.
};

class Board {
 public:
  /// It answers only those who know `token`.
  Board(int rank, const std::string& address, std::string token);

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(endpoints_.size()); }
  int port() const { return server_.port(); }
  /// A forked child has lost the threads and the sockets.
  bool is_own_process() const;
  /// Gives it the boards of all ranks, this one's too.
  void meet(std::vector<Endpoint> endpoints) { endpoints_ = std::move(endpoints); }

  /// Gives the call's number.
  int64_t note_call(const std::string& group, const CallSummary& call);
  void note_meeting();
  /// Each tells all ranks.
  void announce_failure(const std::string& group, const std::string& reason);
  void announce_leaving();
  void close(const std::string& group);

  std::vector<Standing> survey(const std::string& group, int64_t number, Seconds patience);
  /// A reply for each rank of `ranks`.
  std::vector<Reply> ask(std::span<const int> ranks, Message question, Seconds patience) const;
  std::vector<int> others() const;

  Shelf shelf;

 private:
  struct Ledger {
    int64_t calls = 0;
    std::deque<CallSummary> recent;
    bool is_closed = false;
  };
  /// What a rank has told.
  struct Word {
    std::map<std::string, std::string> failures;
    std::string last_failure;
    std::optional<std::map<std::string, int64_t>> final_calls;
  };

  std::optional<Message> answer(const Message& request);
  Message status(const std::string& group, int64_t number);

  const int rank_;
  const std::string token_;
  const pid_t owner_;
  std::vector<Endpoint> endpoints_;
  std::mutex mutex_;
  std::map<std::string, Ledger> ledgers_;
  std::map<int64_t, Word> words_;
  double compiled_before_ = 0;
  Server server_;  // Last, because its thread uses the rest.
};

}  // namespace rushlight::distributed
