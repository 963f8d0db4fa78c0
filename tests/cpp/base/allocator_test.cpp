#include "runtime/allocator.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <thread>
#include <vector>

#include "rushlight/error.h"

namespace rushlight {
namespace {

/// It does not under AddressSanitizer.
bool allocator_caches() {
  { const Allocation block(1); }
  return memory_stats().cached > 0;
}

TEST(Allocator, GivesAlignedWritableBlocksAndCountsThem) {
  const MemoryStats before = memory_stats();
  for (size_t bytes = 0; bytes < (size_t{40} << 20); bytes = bytes * 3 + 1) {
    const Allocation block(bytes);
    ASSERT_NE(block.data(), nullptr);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(block.data()) % 64, 0);
    std::memset(block.data(), 1, bytes);
    EXPECT_GE(memory_stats().in_use, before.in_use + bytes);
  }
  EXPECT_EQ(memory_stats().in_use, before.in_use);
  EXPECT_GT(memory_stats().total_allocated, before.total_allocated);
  empty_cache();
  EXPECT_EQ(memory_stats().cached, 0);
}

TEST(Allocator, ReusesTheBlockFreedLast) {
  if (!allocator_caches()) GTEST_SKIP();
  for (const size_t bytes : {100, 1 << 20}) {
    const void* freed = Allocation(bytes).data();
    EXPECT_EQ(Allocation(bytes - 1).data(), freed);
  }
}

TEST(Allocator, StaysNearItsPeakWhileSizesGrow) {
  if (!allocator_caches()) GTEST_SKIP();
  empty_cache();
  Allocation cache;
  size_t peak = 0;
  for (size_t bytes = 1000; bytes < (size_t{100} << 20); bytes += bytes / 50) {
    Allocation grown(bytes);
    const MemoryStats stats = memory_stats();
    peak = std::max(peak, stats.in_use);
    ASSERT_LE(stats.in_use + stats.cached, peak + peak / 4 + (size_t{32} << 20));
    cache = std::move(grown);
  }
}

TEST(Allocator, RefusesMoreThanTheMachineHas) {
  for (const size_t bytes : {size_t{1} << 46, SIZE_MAX - 10, SIZE_MAX}) {
    try {
      const Allocation block(bytes);
      ADD_FAILURE() << bytes << " bytes were granted";
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::OutOfMemory);
      EXPECT_NE(std::string(error.what()).find(std::to_string(bytes)), std::string::npos);
    }
  }
  EXPECT_NE(Allocation(100).data(), nullptr);
}

TEST(Allocator, NeverSharesABlockBetweenThreads) {
  const auto churn = [](uint8_t mark) {
    std::mt19937 random(mark);
    for (int round = 0; round < 2000; ++round) {
      const size_t bytes = size_t{1} << (random() % 19);
      const Allocation block(bytes);
      std::memset(block.data(), mark, bytes);
      ASSERT_EQ(block.data<uint8_t>()[0], mark);
      ASSERT_EQ(block.data<uint8_t>()[bytes - 1], mark);
    }
  };
  const std::jthread first(churn, 1), second(churn, 2);
  churn(3);
}

TEST(Allocator, WorksInAChildForkedWhileAnotherThreadAllocates) {
  if (!allocator_caches()) GTEST_SKIP();  // The sanitizer's own malloc does not survive this.
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested()) const Allocation block(100);
  });
  for (int round = 0; round < 20; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(Allocation(100).data() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace rushlight
