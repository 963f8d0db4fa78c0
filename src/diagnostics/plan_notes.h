// What a plan of compiled code remembers of the record that it was built for.
#pragma once

#include <optional>

#include "compiler/plan.h"
#include "diagnostics/source_lines.h"
#include "tensor/record.h"

namespace rushlight {

/// Where the entries of a record were made: each place serves the words up to `word_end`.
struct EntryPlace {
  size_t word_end;
  Place place;
};
using EntryPlaces = std::vector<EntryPlace>;

struct PlanNotes {
  struct TensorNote {
    DType dtype;
    Ints sizes;
  };

  PlanNotes(const Record& record, const Program& program, const Plan& plan);

  /// Takes the sizes of another call with the same words.
  void take_sizes(const Record& record);

  int64_t id = 0;
  std::vector<uint64_t> words;
  std::vector<Ref<Counted>> signature_owners;  // The words point to them.
  size_t entry_words;
  bool is_dynamic;
  bool reads_sizes = false;  // Until it has run, the record has stand-ins for them.
  std::vector<int64_t> integers;
  std::vector<RootNote> roots;
  std::vector<Program::Source> sources;
  std::vector<std::optional<TensorNote>> tensors;
  SizeProgram sizes;
  EntryPlaces places;  // In the call that built it.

  // For the log: the period in which it was last described, and totals that are not yet written.
  int64_t described_in = -1;
  int64_t run_count = 0;
  std::vector<int64_t> launch_nanoseconds;
};

/// What users know a private operator as.
std::string_view familiar_name(std::string_view name);

/// The record as a JSON object, with the lines in `places`.
std::string record_json(const PlanNotes& notes, const EntryPlaces& places);

/// The guards, launches and temporary memory of a plan as a JSON object, for the integers in `notes`.
std::string plan_json(const PlanNotes& notes, const Plan& plan);

/// The kind of a launch, and the operators whose work it does where they are known: `kernel: add, relu`.
std::string launch_title(const Plan& plan, size_t index);

}  // namespace rushlight
