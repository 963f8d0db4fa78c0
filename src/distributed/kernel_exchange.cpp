// A rank shows its claims, and then looks at the others'. Of two that claim one key, at least one sees the
// other, and the higher rank withdraws. A rank that dies or stops shows nothing, so its keys are free again.
#include "distributed/kernel_exchange.h"

namespace rushlight::distributed {
namespace {

constexpr Seconds kPatienceForShelves{2}, kPauseForEachRank{0.01};

class KernelExchange final : public cache::Peers {
 public:
  KernelExchange(std::shared_ptr<Board> board, bool shares, Seconds grace, Pause pause)
      : board_(std::move(board)),
        ranks_(shares ? board_->others() : std::vector<int>()),
        grace_(grace),
        pause_(std::move(pause)) {}

  cache::Found get(std::span<const std::string> keys) override {
    cache::Found found(keys.size());
    if (keys.empty()) return found;
    const std::vector<std::string> all = holdings(keys);
    for (size_t peer = 0; peer < ranks_.size(); ++peer) {
      Message question{"fetch"};
      std::vector<size_t> places;
      for (size_t index = 0; index < keys.size(); ++index) {
        if (found[index] || all[peer][index] != Shelf::kHas) continue;
        question.push_back(keys[index]);
        places.push_back(index);
      }
      if (places.empty()) continue;
      Message answer = board_->ask({&ranks_[peer], 1}, question, kPatienceForShelves)[0].message;
      for (size_t index = 0; answer.size() == places.size() && index < places.size(); ++index) {
        if (!answer[index].empty()) found[places[index]] = std::move(answer[index]);
      }
    }
    return found;
  }

  void put(std::span<const cache::Item> items) override {
    if (!ranks_.empty()) board_->shelf.put(items);
  }

  std::vector<std::string> claim(std::span<const std::string> keys) override {
    const auto deadline = Clock::now() + grace_;
    std::vector<bool> is_shown(keys.size(), true);
    do {
      std::vector<std::string> shown, own;
      for (size_t index = 0; index < keys.size(); ++index) {
        if (is_shown[index]) shown.push_back(keys[index]);
      }
      board_->shelf.set_claims(shown);
      const std::vector<std::string> all = holdings(keys);
      bool can_fetch = false;
      for (size_t index = 0; index < keys.size(); ++index) {
        bool is_taken = false, yields = false;
        for (size_t peer = 0; peer < ranks_.size(); ++peer) {
          can_fetch |= all[peer][index] == Shelf::kHas;
          is_taken |= all[peer][index] != Shelf::kLacks;
          yields |= all[peer][index] != Shelf::kLacks && ranks_[peer] < board_->rank();
        }
        if (is_shown[index] && !is_taken) own.push_back(keys[index]);
        is_shown[index] = !yields;
      }
      if (can_fetch || !own.empty()) {
        board_->shelf.set_claims(own);
        return own;
      }
      pause_([&] { std::this_thread::sleep_for(kPauseForEachRank * ranks_.size()); });
    } while (Clock::now() < deadline);
    return {keys.begin(), keys.end()};
  }

  void release() noexcept override { board_->shelf.set_claims({}); }

 private:
  /// For each other rank, a letter for each key.
  std::vector<std::string> holdings(std::span<const std::string> keys) const {
    Message question{"holdings"};
    question.insert(question.end(), keys.begin(), keys.end());
    std::vector<std::string> all;
    for (const Reply& reply : board_->ask(ranks_, question, kPatienceForShelves)) {
      const bool is_whole = reply.message.size() == 1 && reply.message[0].size() == keys.size();
      all.push_back(is_whole ? reply.message[0] : std::string(keys.size(), Shelf::kLacks));
    }
    return all;
  }

  std::shared_ptr<Board> board_;
  std::vector<int> ranks_;
  Seconds grace_;
  Pause pause_;
};

}  // namespace

std::shared_ptr<cache::Peers> make_kernel_exchange(std::shared_ptr<Board> board, bool shares, Seconds grace,
                                                   Pause pause) {
  return std::make_shared<KernelExchange>(std::move(board), shares, grace, std::move(pause));
}

}  // namespace rushlight::distributed
