#include "compiler/pipeline.h"

#include <cstdio>
#include <cstdlib>

#include "compiler/passes/passes.h"

namespace rushlight {
namespace {

template <class Form>
void inspect(std::string_view pass, const Form& form) {
  static const char* const kDump = std::getenv("RUSHLIGHT_DUMP");
  if (kDump && std::string_view(kDump) == "passes") fmt::print(stderr, "== {} ==\n{}", pass, to_string(form));
  verify(form);
}

}  // namespace

Plan compile_program(const Program& program, const SizeEnv& sizes, const Target& target) {
  inspect("traced", *program.graph);
  if (Plan whole; target.plan_whole(program, sizes, whole)) {
    inspect("plan", whole);
    return whole;
  }
  const Program simplified = simplify(program, target);
  inspect("simplify", *simplified.graph);
  Schedule schedule = lower(simplified, choose_layouts(simplified), target);
  inspect("lower", schedule);
  schedule = fuse_nests(std::move(schedule));
  inspect("fuse_nests", schedule);
  schedule = place_writes(std::move(schedule));
  inspect("place_writes", schedule);
  const std::vector<Group> groups = group_stages(schedule);
  Plan plan = emit_plan(simplified, schedule, groups, plan_memory(schedule, groups), sizes);
  find_origins(simplified, schedule, groups, plan);
  inspect("plan", plan);
  return plan;
}

}  // namespace rushlight
