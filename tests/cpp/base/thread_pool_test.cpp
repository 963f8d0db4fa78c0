#include "base/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/thread_loan.h"

namespace rushlight {
namespace {

bool runs_each_task_once(int64_t count) {
  std::vector<int> runs(count);
  parallel_for(count, [&](int64_t task) { ++runs[task]; });
  return runs == std::vector<int>(count, 1);
}

/// Returns only if that many threads take part.
void meet(int threads) {
  std::latch arrived(threads);
  parallel_for(threads, [&](int64_t) { arrived.arrive_and_wait(); });
}

class ThreadPool : public testing::Test {
  void SetUp() override { set_thread_count(3); }
  void TearDown() override { set_thread_count(original_); }

  int original_ = thread_count();
};

TEST_F(ThreadPool, RunsEachTaskOnceAtAnyThreadCount) {
  for (const int threads : {1, 2, 5, 2}) {
    set_thread_count(threads);
    for (int64_t round = 0; round < 2000; ++round) ASSERT_TRUE(runs_each_task_once(round % 23));
    EXPECT_TRUE(runs_each_task_once(100'000));
  }
}

TEST_F(ThreadPool, WakesSleepingWorkers) {
  meet(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
  meet(3);
}

TEST_F(ThreadPool, RunsANestedCallOnItsCaller) {
  parallel_for(6, [](int64_t) {
    const std::thread::id outer = std::this_thread::get_id();
    parallel_for(4, [&](int64_t) { EXPECT_EQ(std::this_thread::get_id(), outer); });
  });
}

TEST_F(ThreadPool, ServesSeveralCallers) {
  const auto call = [] {
    for (int round = 0; round < 500; ++round) ASSERT_TRUE(runs_each_task_once(17));
  };
  const std::jthread first(call), second(call);
  call();
}

TEST_F(ThreadPool, RethrowsAndGoesOnWorking) {
  const auto fail_at_odd_tasks = [](int64_t task) {
    if (task % 2 == 1) fail("task {} failed", task);
  };
  EXPECT_THROW(parallel_for(50, fail_at_odd_tasks), Error);
  EXPECT_TRUE(runs_each_task_once(50));
}

TEST_F(ThreadPool, RejectsAbsurdCounts) {
  for (const int count : {0, -1, 1'000'000}) EXPECT_THROW(set_thread_count(count), Error);
  EXPECT_EQ(thread_count(), 3);
}

TEST_F(ThreadPool, HasWorkersAgainAfterFork) {
  meet(3);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    meet(3);
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(ThreadPool, RunsOnBorrowedThreads) {
  static thread_local bool is_lent = false;
  const auto lend = [](int64_t begin, int64_t end, int64_t, ThreadLoan::Work work, void* context) {
    std::vector<std::jthread> threads;
    for (; begin < end; ++begin) {
      threads.emplace_back([=] {
        is_lent = true;
        work(begin, begin + 1, context);
      });
    }
    return 0;
  };
  {
    const ThreadLoan loan(lend, 5);
    EXPECT_EQ(thread_count(), 5);
    meet(5);
    parallel_for(40, [](int64_t) { EXPECT_TRUE(is_lent); });
    EXPECT_TRUE(runs_each_task_once(1000));
  }
  EXPECT_EQ(thread_count(), 3);
  meet(3);
}

TEST_F(ThreadPool, WorksAloneIfTheLenderFails) {
  const ThreadLoan loan([](int64_t, int64_t, int64_t, ThreadLoan::Work, void*) { return 1; }, 4);
  EXPECT_TRUE(runs_each_task_once(50));
}

TEST(ThreadPoolDeathTest, StartsFromOmpNumThreadsAndExitsCleanly) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A fresh process, whose count is not yet chosen.
  const auto exit_with_thread_count = [] {
    setenv("OMP_NUM_THREADS", "7,2", 1);
    meet(thread_count());
    std::exit(thread_count());
  };
  EXPECT_EXIT(exit_with_thread_count(), testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace rushlight
