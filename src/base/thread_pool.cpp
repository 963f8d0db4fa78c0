// Each thread is dealt a fixed, consecutive share of the tasks, so that it meets the same data from call to
// call, and then steals from the others. The caller steals too: it waits only for tasks that have begun.
#include "base/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "base/cpu_limit.h"
#include "base/error.h"
#include "base/thread_loan.h"
#include "base/waiting.h"

namespace rushlight {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxThreads = 1024;
constexpr int64_t kMaxJobTasks = int64_t{1} << 31;

// An idle worker outlasts the Python between two launches, but keeps offering its core to other processes.
constexpr auto kWorkerSpin = 25us;
constexpr int kWorkerSpinsBeforeSleep = 40;
// A worker that takes longer may have lost its core; by sleeping, the caller frees one for it.
constexpr auto kCallerSpin = 200us;

struct Job {
  void (*run)(const void* context, int64_t task);
  const void* context;
  int64_t first_task;
};

/// The unclaimed tasks dealt to one thread. Its owner takes from the front, thieves from the back.
class alignas(64) Share {
 public:
  void deal(uint32_t begin, uint32_t end) { range_.store({begin, end}); }
  bool empty() const {
    const Range range = range_.load();
    return range.begin == range.end;
  }
  std::optional<uint32_t> take(bool owner) {
    for (Range range = range_.load(); range.begin != range.end;) {
      const Range rest = owner ? Range{range.begin + 1, range.end} : Range{range.begin, range.end - 1};
      if (range_.compare_exchange_weak(range, rest)) return owner ? range.begin : rest.end;
    }
    return std::nullopt;
  }

 private:
  struct alignas(8) Range {
    uint32_t begin, end;
  };
  std::atomic<Range> range_ = Range{0, 0};
};

class Pool {
 public:
  Pool(int threads, bool has_workers) : shares_(threads) {
    if (!has_workers) return;
    // Workers inherit a mask that leaves signals such as Ctrl-C to the program's own threads.
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, fault);
    workers_.reserve(threads);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    try {
      for (int thread = 1; thread < threads; ++thread)
        workers_.emplace_back([this, thread] { serve(thread); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): a missing worker's share is stolen.
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  ~Pool() {
    stopping_ = true;
    work_dealt_.ring();
    for (std::thread& worker : workers_) worker.join();
  }

  int threads() const { return static_cast<int>(shares_.size()); }

  void run(const Job& job, int64_t count, const ThreadLoan* loan) {
    const int sharers = static_cast<int>(std::min<int64_t>(count, threads()));
    job_ = job;
    sharers_.store(sharers, std::memory_order_relaxed);
    unfinished_.store(count, std::memory_order_relaxed);
    for (int thread = sharers; thread-- > 0;)
      shares_[thread].deal(count * thread / sharers, count * (thread + 1) / sharers);
    if (loan) {
      const auto serve_shares = [](int64_t begin, int64_t end, void* self) {
        for (; begin < end; ++begin) static_cast<Pool*>(self)->work(static_cast<int>(begin));
      };
      // If the lender fails, the caller steals every share.
      if (loan->parallel_for()(0, sharers, 1, serve_shares, this) != 0) work(0);
    } else {
      work_dealt_.ring();
      work(0);
    }
    const auto finished = [&] { return unfinished_ == 0; };
    while (!spin_until(finished, kCallerSpin)) work_finished_.sleep_unless(finished);
    if (failed_) [[unlikely]] {
      failed_ = false;
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

 private:
  void serve(int thread) {
    pthread_setname_np(pthread_self(), "rushlight");
    const auto called = [&] { return !shares_[thread].empty() || stopping_; };
    while (!stopping_) {
      for (int spins = 0; !spin_until(called, kWorkerSpin); ++spins) {
        if (spins < kWorkerSpinsBeforeSleep) {
          std::this_thread::yield();
        } else {
          // Any job ends the sleep, even one whose share was stolen first: more are likely to follow.
          work_dealt_.sleep_unless(called);
          break;
        }
      }
      work(thread);
    }
  }

  /// A claimed task keeps its job from ending, so `job_` may be read after a claim and only then.
  void work(int thread) {
    int64_t done = 0;
    const auto drain = [&](int victim) {
      for (; const auto task = shares_[victim].take(victim == thread); ++done) run_task(*task);
    };
    drain(thread);
    const int sharers = sharers_.load(std::memory_order_relaxed);
    for (int step = 1; step < sharers; ++step) drain((thread + step) % sharers);
    if (done > 0 && unfinished_.fetch_sub(done) == done) work_finished_.ring();
  }

  void run_task(int64_t task) {
    if (failed_) return;
    try {
      job_.run(job_.context, job_.first_task + task);
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
  Bell work_dealt_, work_finished_;

  // What changes with every job travels in one cache line.
  alignas(64) Job job_{};
  std::atomic<int> sharers_ = 0;
  std::atomic<int64_t> unfinished_ = 0;
};

std::atomic<int> chosen_threads = 0;
std::atomic<bool> pool_busy = false;
// These belong to whoever set `pool_busy`. They outlive static destructors, which may still run parallel
// work.
Pool* own_pool = nullptr;
Pool* borrowing_pool = nullptr;
thread_local const ThreadLoan* current_loan = nullptr;
// A forked child has none of the workers. It cannot join them, so it only keeps the pools reachable.
[[gnu::used]] Pool* parents_pools[2] = {};

[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  parents_pools[0] = std::exchange(own_pool, nullptr);
  parents_pools[1] = std::exchange(borrowing_pool, nullptr);
  pool_busy = false;
});

int default_thread_count() {
  // OpenMP allows a list with one count for each level of nesting; the first applies.
  const char* text = std::getenv("OMP_NUM_THREADS");
  const long asked = text ? std::strtol(text, nullptr, 10) : 0;
  return static_cast<int>(std::min<long>(asked > 0 ? asked : usable_cpus(), kMaxThreads));
}

}  // namespace

ThreadLoan::ThreadLoan(ParallelFor parallel_for, int threads)
    : parallel_for_(parallel_for),
      threads_(std::clamp(threads, 1, kMaxThreads)),
      outer_(std::exchange(current_loan, this)) {}

ThreadLoan::~ThreadLoan() { current_loan = outer_; }

int thread_count() {
  if (const ThreadLoan* loan = current_loan) return loan->threads();
  int count = chosen_threads.load(std::memory_order_relaxed);
  if (count == 0) [[unlikely]] {
    chosen_threads.compare_exchange_strong(count, default_thread_count());
    return chosen_threads;
  }
  return count;
}

void set_thread_count(int count) {
  if (count < 1 || count > kMaxThreads)
    fail("set_num_threads: expected a positive number of threads, at most {}, but got {}", kMaxThreads,
         count);
  chosen_threads = count;
}

void run_tasks(int64_t count, void (*run)(const void* context, int64_t task), const void* context) {
  const int threads = thread_count();
  if (count <= 1 || threads == 1 || pool_busy.exchange(true, std::memory_order_acquire)) {
    for (int64_t task = 0; task < count; ++task) run(context, task);
    return;
  }
  struct Release {
    ~Release() { pool_busy.store(false, std::memory_order_release); }
  } release;
  const ThreadLoan* const loan = current_loan;
  Pool*& pool = loan ? borrowing_pool : own_pool;
  if (!pool || pool->threads() != threads) [[unlikely]] {
    delete std::exchange(pool, nullptr);
    pool = new Pool(threads, !loan);
  }
  for (int64_t first = 0; first < count; first += kMaxJobTasks)
    pool->run({run, context, first}, std::min(count - first, kMaxJobTasks), loan);
}

}  // namespace rushlight
