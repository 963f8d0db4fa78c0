#include "backends/cpu/loops/nest_code.h"

#include <pthread.h>

#include <mutex>
#include <unordered_map>

#include "backends/cpu/loops/code_memory.h"
#include "base/stats.h"

namespace rushlight::cpu {
namespace {

using Kind = LoopStep::Kind;

struct Cache {
  std::mutex mutex;
  std::unordered_multimap<size_t, std::weak_ptr<const NestCode>> nests;
  size_t next_sweep = 0;  // At this many nests, those that no kernel uses are dropped.
  CodeMemory memory;
};

/// Never destroyed, because static destructors may still launch kernels.
Cache& cache() {
  static Cache* const instance = new Cache;
  return *instance;
}

[[maybe_unused]] const int fork_handler =
    pthread_atfork([] { cache().mutex.lock(); }, [] { cache().mutex.unlock(); },
                   [] {
                     cache().memory.close_chunk();
                     cache().mutex.unlock();
                   });

/// In instructions for one vector, of which about two run in a cycle.
int cost_of(const LoopStep& step) {
  using enum ScalarOp;
  const int registers = item_size(step.dtype) == 8 ? 2 : 1;
  if (step.kind != Kind::Compute) return step.kind == Kind::Reduce ? 4 : 0;
  if (step.op == Atan2 || step.op == Rem) return 200;
  if (step.op == Pow) return 100 * registers;
  if (step.op == Div || (step.op >= Sqrt && step.op <= Erf)) return 24 * registers;
  return registers;
}

}  // namespace

NestCode::NestCode(const LoopNest& nest, const VectorTarget& target)
    : nest(nest), target(target), accesses(nest.access_count) {
  std::vector<uint64_t> sources;  // The accesses that each step depends on.
  int instructions = 0;
  for (const LoopStep& step : nest.body) {
    uint64_t own = step.access == LoopStep::kNone ? 0 : uint64_t{1} << step.access;
    for (const int32_t operand : step.operands) own |= operand == LoopStep::kNone ? 0 : sources[operand];
    sources.push_back(own);
    instructions += cost_of(step);
    keeps_serial_order |= step.kind == Kind::Store && nest.serial_axes != 0;
    if (step.access == LoopStep::kNone) continue;
    const int32_t index = step.operands[step.writes() ? 1 : 0];
    const bool indexed = index != LoopStep::kNone;
    accesses[step.access] = {step.kind, step.op, step.dtype, indexed, indexed ? sources[index] : 0};
  }
  cost = instructions / 2;
}

std::shared_ptr<const NestCode> NestCode::of(const LoopNest& nest, InstructionSet instruction_set) {
  const VectorTarget& target = target_of(instruction_set);
  const size_t hash = hash_of(nest);
  const std::lock_guard lock(cache().mutex);
  for (auto [entry, end] = cache().nests.equal_range(hash); entry != end; ++entry) {
    std::shared_ptr<const NestCode> known = entry->second.lock();
    if (known && &known->target == &target && known->nest == nest) return known;
  }
  if (cache().nests.size() >= cache().next_sweep) {
    std::erase_if(cache().nests, [](const auto& entry) { return entry.second.expired(); });
    cache().next_sweep = 2 * cache().nests.size() + 64;
  }
  std::shared_ptr<const NestCode> made(new NestCode(nest, target));
  cache().nests.emplace(hash, made);
  return made;
}

LoopFunction NestCode::function(const Variant& variant) const {
  const std::lock_guard lock(cache().mutex);
  for (const Generated& known : variants_) {
    if (known.variant == variant) return known.function;
  }
  const CompileTimer timer;
  const MachineCode code = encode_program(vectorize(unroll(nest, variant), target));
  std::shared_ptr<const uint8_t> placed = cache().memory.add({code.bytes.get(), code.size});
  ++counters.kernels;
  const auto function = reinterpret_cast<LoopFunction>(const_cast<uint8_t*>(placed.get() + code.entry));
  variants_.push_back({variant, function, std::move(placed)});
  return function;
}

}  // namespace rushlight::cpu
