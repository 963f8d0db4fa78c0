// Keeps the time while a rank waits for others, and says who is to blame when the wait must end.
#pragma once

#include "distributed/board.h"

namespace rushlight::distributed {

/// Runs a body that blocks for a moment. It may let other threads run meanwhile, and may throw afterwards.
using Pause = std::function<void(const std::function<void()>&)>;

struct Awaited {
  std::string group;
  int64_t number = -1;     // Negative for a send or a receive, which have none.
  std::vector<int> ranks;  // Those that must take part, or of which any one must.
  bool needs_all = true;
  Seconds timeout{};
  Seconds grace{};  // The most that others' compiling may add.
};

/// Time spent waiting for one rank.
struct Delay {
  double seconds = 0, compiling = 0;
};

class Vigil {
 public:
  Vigil(Board& board, Awaited awaited);

  /// How long to wait for the call before the next `look`. Looks grow rarer.
  Seconds next_pause(Seconds shortest) const;
  /// Asks all ranks. Gives why the call cannot end well, or empty text.
  std::string look();
  /// The same, after the engine has failed. It always gives a reason.
  std::string explain(const std::string& engine_failure);
  bool have_all_arrived() const;

  std::map<int, Delay> delays;

 private:
  void survey();
  bool is_late(int rank) const;
  bool is_silent(int rank) const;
  std::string certain_cause() const;
  std::string cause_of_timeout() const;

  Board& board_;
  const Awaited awaited_;
  const Clock::time_point start_ = Clock::now();
  Seconds waited_{}, stretch_{};  // At the last look.
  std::vector<Standing> standings_;
  std::vector<Seconds> last_heard_;
  std::vector<double> compiled_;  // As last heard; negative before that.
};

}  // namespace rushlight::distributed
