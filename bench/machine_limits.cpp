// Prints the most GFLOP/s, and the most GB/s read from memory, that this machine's cores give together.
// `turns.py` builds and runs it.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <thread>
#include <vector>

namespace {

#ifdef __AVX512F__
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));

constexpr int kChains = 12;
constexpr int64_t kSteps = 2'000'000;
constexpr int kStreams = 4;
constexpr size_t kVectorsRead = (size_t{256} << 20) / sizeof(Floats);

volatile float sink = 0.5F;

void multiply_and_add() {
  const float factor = sink;
  Floats sums[kChains];
  for (int chain = 0; chain < kChains; ++chain) sums[chain] = Floats{} + static_cast<float>(chain);
  for (int64_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (Floats& sum : sums) sum = sum * factor + factor;
  }
#pragma GCC unroll 12
  for (const Floats& sum : sums) sink = sum[0];
}

void read_all(const std::vector<Floats>& memory) {
  const size_t length = memory.size() / kStreams;
  Floats sum{};
  for (size_t index = 0; index < length; ++index) {
    for (int stream = 0; stream < kStreams; ++stream) sum += memory[stream * length + index];
  }
  sink = sum[0];
}

/// The shortest of many runs of `work(thread)` on all threads.
template <class Work>
double best_seconds(unsigned threads, const Work& work) {
  double best = 1e9;
  for (int run = 0; run < 40; ++run) {
    const auto began = std::chrono::steady_clock::now();
    {
      std::vector<std::jthread> running;
      running.reserve(threads);
      for (unsigned thread = 0; thread < threads; ++thread) running.emplace_back(work, thread);
    }
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
  }
  return best;
}

}  // namespace

int main() {
  const unsigned threads = std::thread::hardware_concurrency();
  const std::vector memory(threads, std::vector(kVectorsRead, Floats{} + 1));
  const double arithmetic = best_seconds(threads, [](unsigned) { multiply_and_add(); });
  const double reading = best_seconds(threads, [&](unsigned thread) { read_all(memory[thread]); });
  std::printf("%f %f\n", 2e-9 * kLanes * kChains * kSteps * threads / arithmetic,
              1e-9 * sizeof(Floats) * kVectorsRead * threads / reading);
}
