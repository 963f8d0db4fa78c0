#include "backends/cpu/loops/instruction_set.h"

#include "backends/cpu/x86/x86.h"

namespace rushlight::cpu {

InstructionSet choose_instruction_set(std::string_view limit) {
  using enum InstructionSet;
  const InstructionSet best = x86::has_avx512() ? Avx512 : x86::has_avx2() ? Avx2 : Evaluator;
  if (limit.empty() || limit == "avx512") return best;
  if (limit == "avx2") return std::min(best, Avx2);
  if (limit == "evaluator") return Evaluator;
  fail(ErrorKind::Value, "RUSHLIGHT_CPU is '{}', but must be evaluator, avx2 or avx512, or be left unset",
       limit);
}

}  // namespace rushlight::cpu
