#include "tensor/plan_cache.h"

#include <list>

#include "backends/cpu/cpu_target.h"
#include "base/stats.h"
#include "compiler/pipeline.h"
#include "tensor/observers.h"

namespace rushlight {
namespace {

// Programs of ever-changing structure must not fill memory. Past this the cache starts afresh.
constexpr size_t kMostCachedWords = size_t{1} << 20;
constexpr size_t kWordsPerPlan = 128;  // What a plan weighs beyond its key.
constexpr size_t kMostPlansPerKey = 64;
// XLA needs a plan for each size. Each takes several of the 65,530 mappings that Linux allows a process.
constexpr size_t kMostXlaPlansPerKey = 1024, kWordsPerXlaPlan = 512;

struct PlanCache {
  struct Family {
    std::vector<uint64_t> words;
    std::vector<Ref<Counted>> signature_owners;
    std::list<Executor> executors;  // They differ in their guards; the one used last comes first.
  };

  std::deque<Family> families;
  InternTable<Family> table;
  size_t weight = 0;
  const Executor* last_compiled = nullptr;
};

PlanCache& cache() {
  static auto& instance = *new PlanCache;  // Never destroyed: tensors may outlive statics.
  return instance;
}

uint64_t hash_words(const std::vector<uint64_t>& words) {
  // Two lanes, because one multiplication after another would take longer than recording did.
  uint64_t even = words.size(), odd = 0;
  size_t index = 0;
  for (; index + 1 < words.size(); index += 2) {
    even = (even + words[index]) * 0x9E3779B97F4A7C15ULL;
    odd = (odd + words[index + 1]) * 0xC2B2AE3D27D4EB4FULL;
  }
  return hash_mix(hash_mix(even, std::rotl(odd, 32)), index < words.size() ? words[index] : 0);
}

Executor* find_executor(const Record& record, uint64_t hash, PlanCache::Family*& family) {
  family =
      cache().table.find(hash, [&](const PlanCache::Family& other) { return other.words == record.words; });
  if (!family) return nullptr;
  std::list<Executor>& executors = family->executors;
  for (auto candidate = executors.begin(); candidate != executors.end(); ++candidate) {
    if (!candidate->bind(record.integers)) continue;
    executors.splice(executors.begin(), executors, candidate);
    return &*candidate;
  }
  return nullptr;
}

Executor& add_executor(const Record& record, uint64_t hash, PlanCache::Family* family, bool is_compiled) {
  const CompileTimer timer;
  SizeEnv sizes;
  const Program program = trace_record(record, sizes);
  const Target& target = record.device ? record.device->target(is_compiled) : cpu_target();
  Plan plan = compile_program(program, sizes, target);
  if (is_compiled && record_observer) plan.notes = record_observer->take_notes(record, program, plan);

  PlanCache& plans = cache();
  const bool is_xla = record.device && record.device->kind == DeviceKind::Xla;
  // A key is kept once, however many sizes come.
  plans.weight += (is_xla && family ? 0 : record.words.size()) + (is_xla ? kWordsPerXlaPlan : kWordsPerPlan);
  if (plans.weight > kMostCachedWords) {
    plans = PlanCache();
    family = nullptr;
  }
  if (!family)
    family = plans.table.insert(
        hash, &plans.families.emplace_back(PlanCache::Family{record.words, record.signature_owners}));
  if (family->executors.size() == (is_xla ? kMostXlaPlansPerKey : kMostPlansPerKey)) {
    if (plans.last_compiled == &family->executors.back()) plans.last_compiled = nullptr;
    family->executors.pop_back();
  }
  Executor& executor =
      family->executors.emplace_front(std::move(plan), target, record.device, record.numbers.size());
  if (!executor.bind(record.integers)) fail("a size overflows int64; use smaller sizes");
  return executor;
}

}  // namespace

Executor& executor_for(const Record& record, bool is_compiled) {
  const uint64_t hash = hash_words(record.words);
  PlanCache::Family* family = nullptr;
  Executor* const found = find_executor(record, hash, family);
  const int64_t compiling_before = counters.compile_nanoseconds;
  Executor& executor = found ? *found : add_executor(record, hash, family, is_compiled);
  if (is_compiled) {
    ++(found ? counters.cache_hits : counters.compiles);
    cache().last_compiled = &executor;
    if (record_observer)
      record_observer->plan_chosen(record, executor.plan(), counters.compile_nanoseconds - compiling_before);
  }
  return executor;
}

std::string describe_last_plan() {
  return cache().last_compiled ? to_string(cache().last_compiled->plan()) : "";
}

}  // namespace rushlight
