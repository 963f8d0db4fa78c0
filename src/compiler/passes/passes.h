// The compiler's passes, in order. Each takes time close to linear in its input, never recurses over the
// graph's depth, and decides nothing from the traced call's sizes without guarding it.
#pragma once

#include "compiler/passes/schedule.h"
#include "compiler/plan.h"
#include "compiler/target.h"

namespace rushlight {

/// Needs: any valid program. Guarantees: a new graph in which every node is used, sizes that must be equal
/// are identical, every Call has a routine on `target`, and an Alias marks only a write to an input.
Program simplify(const Program& program, const Target& target);

/// How a value should lie in memory, if it comes to be stored.
struct Layout {
  Dims order;                      // Outermost first; empty if nothing asks for one.
  int32_t like_input = kNoBuffer;  // It is on its way to replacing this input.
};

/// Needs: a simplified program. Gives a Layout for each node, chosen so that outputs, writes in place and
/// reshapes need no copy.
std::vector<Layout> choose_layouts(const Program& program);

/// Needs: a simplified program. Guarantees: one task for each value that is stored, in program order, with
/// every other value inlined into its users, and a buffer for each output.
Schedule lower(const Program& program, const std::vector<Layout>& layouts, const Target& target);

/// Needs: a schedule from `lower`. Guarantees: nests over one domain that share data are one nest, values
/// that only their own nest reads are not stored, and nothing has moved across a check.
Schedule fuse_nests(Schedule schedule);

/// Needs: buffers that each have their own memory. Guarantees: a buffer lies in the memory that it inherits
/// or replaces wherever the old contents are no longer needed, and is copied otherwise.
Schedule place_writes(Schedule schedule);

/// Tasks that are launched together. Several are nests that share a band.
struct Group {
  std::vector<int32_t> tasks;
  std::vector<std::vector<int32_t>> bands;  // For each task.
};

/// Needs: placed writes. Guarantees: running the groups in order means the same as running the tasks.
std::vector<Group> group_stages(const Schedule& schedule);

/// Where a memory lies at run time.
struct Home {
  enum class Kind : uint8_t { Unused, Input, Output, Local, Arena };
  Kind kind = Kind::Unused;
  int32_t index = 0;
};

struct MemoryPlan {
  std::vector<Home> homes;        // For each memory.
  std::vector<Size> arena_bytes;  // For each slot of the arena.
};

/// Guarantees: a temporary of one kernel is local to it; the others share arena slots, each free again
/// after its last use.
MemoryPlan plan_memory(const Schedule& schedule, const std::vector<Group>& groups);

/// Turns terms into loop IR and sizes into formulas.
Plan emit_plan(const Program& program, const Schedule& schedule, const std::vector<Group>& groups,
               const MemoryPlan& memory, const SizeEnv& sizes);

/// Needs: the plan of these groups. Fills in each launch's origins, if the program's nodes have any.
void find_origins(const Program& program, const Schedule& schedule, const std::vector<Group>& groups,
                  Plan& plan);

}  // namespace rushlight
