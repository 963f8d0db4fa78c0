// A group of ranks on one engine: gives each call a buffer, and waits for it without ever hanging.
#pragma once

#include <deque>

#include "distributed/vigil.h"
#include "runtime/collectives.h"

namespace rushlight::distributed {

struct GroupSettings {
  std::string name;        // The same on all ranks, and never used twice.
  std::string title;       // For people.
  std::vector<int> ranks;  // As the whole job numbers them.
  Seconds timeout{}, grace{};
  Seconds first_look{};  // How long a rank waits before it asks why.
  Pause pause;           // For waits inside a plan.
};

/// What the trace is told.
struct WaitReport {
  int64_t calls = 0;
  double blocked_seconds = 0;
  std::map<int, Delay> delays;
};

class Group final : public Communicator {
 public:
  Group(std::shared_ptr<Board> board, GroupSettings settings);
  ~Group() override;

  /// Waits until all members have come this far, and then calls `open`.
  void connect(const std::function<std::unique_ptr<Engine>()>& open, const Pause& pause);

  void start(int64_t slot, Collective call, std::span<const BufferPart> parts) override;
  void finish(int64_t slot, const BufferPart& part, bool is_last) override;

  bool is_done(int64_t slot);
  /// Gives the sender, if it is a receive.
  int64_t wait(int64_t slot, std::optional<Seconds> timeout, const Pause& pause);
  /// Waits for what is still under way, unless the group has failed.
  void drain(const Pause& pause);

  WaitReport report;
  std::string failure;

 private:
  struct Call;

  std::shared_ptr<Call> call_in(int64_t slot);
  void wait_for(Call& call, Seconds timeout, const Pause& pause);
  void note_delays(const Vigil& vigil);
  void require_usable() const;
  [[noreturn]] void give_up(const std::string& doing, const std::string& cause);

  std::shared_ptr<Board> board_;
  GroupSettings settings_;
  int64_t rank_;
  std::unique_ptr<Engine> engine_;
  std::map<int64_t, std::vector<std::shared_ptr<Call>>> slots_;
  std::deque<std::shared_ptr<Call>> unfinished_;  // The collectives, oldest first.
};

}  // namespace rushlight::distributed
