// Runs an engine's calls, which block, on a thread of their own.
#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "distributed/engine.h"

namespace rushlight::distributed {

class Task : public Progress {
 public:
  using Body = std::function<void(Outcome&)>;

  const Outcome* wait_for(Seconds patience) override {
    std::unique_lock lock(mutex_);
    return ended_.wait_for(lock, patience, [&] { return has_ended_; }) ? &outcome_ : nullptr;
  }

  void perform(const Body& body) {
    try {
      body(outcome_);
    } catch (const std::exception& error) {
      outcome_.failure = error.what();
      outcome_.names_cause = dynamic_cast<const Disagreement*>(&error) != nullptr;
    }
    {
      const std::lock_guard lock(mutex_);
      has_ended_ = true;
    }
    ended_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable ended_;
  Outcome outcome_;
  bool has_ended_ = false;
};

/// Its thread is never joined, since a call may wait for ever. So a body must own all that it uses.
class Worker {
 public:
  Worker() {
    std::thread([queue = queue_] { queue->serve(); }).detach();
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    const std::lock_guard lock(queue_->mutex);
    queue_->is_closed = true;
    queue_->has_work.notify_all();
  }

  std::shared_ptr<Task> add(Task::Body body) {
    auto task = std::make_shared<Task>();
    {
      const std::lock_guard lock(queue_->mutex);
      queue_->waiting.emplace_back(task, std::move(body));
    }
    queue_->has_work.notify_one();
    return task;
  }

 private:
  struct Queue {
    void serve() {
      while (true) {
        std::unique_lock lock(mutex);
        has_work.wait(lock, [&] { return is_closed || !waiting.empty(); });
        if (is_closed) return;
        const auto [task, body] = std::move(waiting.front());
        waiting.pop_front();
        lock.unlock();
        task->perform(body);
      }
    }

    std::mutex mutex;
    std::condition_variable has_work;
    std::deque<std::pair<std::shared_ptr<Task>, Task::Body>> waiting;
    bool is_closed = false;
  };

  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
};

}  // namespace rushlight::distributed
