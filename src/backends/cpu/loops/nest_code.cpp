#include "backends/cpu/loops/nest_code.h"

#include <pthread.h>

#include <mutex>
#include <unordered_map>

#include "backends/cpu/loops/code_memory.h"
#include "backends/cpu/x86/x86.h"
#include "base/stats.h"

namespace rushlight::cpu {
namespace {

using Kind = LoopStep::Kind;

struct Cache {
  std::mutex mutex;
  std::unordered_multimap<size_t, std::unique_ptr<const NestCode>> nests;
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

const NestCode& NestCode::of(const LoopNest& nest, InstructionSet instruction_set) {
  const VectorTarget& target = instruction_set == InstructionSet::Avx512 ? x86::kAvx512 : x86::kAvx2;
  const size_t hash = hash_of(nest);
  const std::lock_guard lock(cache().mutex);
  for (auto [entry, end] = cache().nests.equal_range(hash); entry != end; ++entry) {
    if (&entry->second->target == &target && entry->second->nest == nest) return *entry->second;
  }
  return *cache().nests.emplace(hash, std::unique_ptr<NestCode>(new NestCode(nest, target)))->second;
}

LoopFunction NestCode::function(const Variant& variant) const {
  const std::lock_guard lock(cache().mutex);
  for (const auto& [known, function] : variants_) {
    if (known == variant) return function;
  }
  const CompileTimer timer;
  const VectorProgram program = vectorize(unroll(nest, variant), target);
  const x86::MachineCode code = x86::encode(program, allocate_registers(program));
  const uint8_t* placed = cache().memory.add({code.bytes.get(), code.size});
  ++counters.kernels;
  const auto function = reinterpret_cast<LoopFunction>(const_cast<uint8_t*>(placed + code.entry));
  return variants_.emplace_back(variant, function).second;
}

}  // namespace rushlight::cpu
