#include "backends/cpu/loops/instruction_set.h"

#include "backends/cpu/arm/arm.h"
#include "backends/cpu/x86/x86.h"

namespace rushlight::cpu {
namespace {

#ifdef __aarch64__
constexpr bool kIsArm = true;
#else
constexpr bool kIsArm = false;
#endif

InstructionSet widest_allowed(std::string_view limit) {
  if (limit.empty() || limit == "avx512") return InstructionSet::Avx512;
  if (limit == "avx2") return InstructionSet::Avx2;
  if (limit == "evaluator") return InstructionSet::Evaluator;
  fail(ErrorKind::Value, "RUSHLIGHT_CPU is '{}', but must be evaluator, avx2 or avx512, or be left unset",
       limit);
}

}  // namespace

std::vector<InstructionSet> generated_instruction_sets() {
  std::vector<InstructionSet> sets;
  if (kIsArm) sets.push_back(InstructionSet::Neon);
  if (x86::has_avx2()) sets.push_back(InstructionSet::Avx2);
  if (x86::has_avx512()) sets.push_back(InstructionSet::Avx512);
  return sets;
}

InstructionSet choose_instruction_set(std::string_view limit) {
  const InstructionSet widest = widest_allowed(limit);
  InstructionSet best = InstructionSet::Evaluator;
  for (const InstructionSet set : generated_instruction_sets()) {
    if (set <= widest) best = set;
  }
  return best;
}

const VectorTarget& target_of(InstructionSet instruction_set) {
  if (instruction_set == InstructionSet::Neon) return arm::kNeon;
  return instruction_set == InstructionSet::Avx512 ? x86::kAvx512 : x86::kAvx2;
}

MachineCode encode_program(const VectorProgram& program) {
  if constexpr (kIsArm) {
    return arm::encode(program, allocate_registers(program));
  } else {
    return x86::encode(program, allocate_registers(program));
  }
}

}  // namespace rushlight::cpu
