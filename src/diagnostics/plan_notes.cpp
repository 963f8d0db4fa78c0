#include "diagnostics/plan_notes.h"

#include "diagnostics/json.h"

namespace rushlight {
namespace {

constexpr size_t kMostNamesInTitle = 6;

std::span<const uint64_t> words_of(const PlanNotes& notes, size_t step) {
  const size_t first = step == 0 ? 0 : notes.sources[step - 1].word_end;
  return std::span(notes.words).subspan(first, notes.sources[step].word_end - first);
}

const Signature* signature_in(std::span<const uint64_t> words) {
  return static_cast<Entry>(words[0]) == Entry::Operator ? std::bit_cast<const Signature*>(words[1])
                                                         : nullptr;
}

std::string_view view_name(ViewStep::Kind kind) {
  switch (kind) {
    case ViewStep::Kind::Permute: return "permute";
    case ViewStep::Kind::Slice: return "slice";
    case ViewStep::Kind::Select: return "select";
    case ViewStep::Kind::Unsqueeze: return "unsqueeze";
    case ViewStep::Kind::Squeeze: return "squeeze";
    case ViewStep::Kind::Expand: return "expand";
    case ViewStep::Kind::Reshape:
    case ViewStep::Kind::Regroup: return "reshape";
    case ViewStep::Kind::Strided: break;
  }
  return "as_strided";
}

/// The members that tell what an entry does.
std::string entry_members(std::span<const uint64_t> words) {
  const auto members = [](std::string_view kind, std::string_view name, std::string_view settings,
                          std::span<const uint64_t> operands) {
    return fmt::format(R"("kind":"{}","name":{},"settings":{},"operands":{})", kind, json::quoted(name),
                       json::quoted(settings), operands);
  };
  switch (static_cast<Entry>(words[0])) {
    case Entry::External:
      return members("input", "input", "", {}) +
             fmt::format(R"(,"contiguous":{},"static":{})", words[3] != 0, words[4]);
    case Entry::Operator: {
      const Signature& signature = *signature_in(words);
      return members("operator", familiar_name(signature.name), signature.settings, words.subspan(3));
    }
    case Entry::View:
      return members("view", view_name(static_cast<ViewStep::Kind>(words[2])),
                     fmt::format("{}", fmt::join(words.subspan(5), ", ")), words.subspan(1, 1));
    case Entry::Write: break;
  }
  return members("write", "write", "", words.subspan(1));
}

std::string step_json(const PlanNotes& notes, size_t step, const EntryPlaces& places) {
  const Program::Source& source = notes.sources[step];
  const auto found = std::partition_point(places.begin(), places.end(), [&](const EntryPlace& entry) {
    return entry.word_end < source.word_end;
  });
  const Place place = found == places.end() ? Place() : found->place;
  uint64_t key = 0;
  for (const uint64_t word : words_of(notes, step)) key = hash_mix(key, word);
  return fmt::format(R"({{{},"key":{},"ends":[{},{},{}],"at":[{},{}]}})",
                     entry_members(words_of(notes, step)), key, source.tensor_end, source.symbol_end,
                     source.guard_end, place.file, place.line);
}

std::vector<std::optional<PlanNotes::TensorNote>> tensor_notes(const Program& program) {
  std::vector<std::optional<PlanNotes::TensorNote>> notes(program.tensors.size());
  for (size_t index = 0; index < notes.size(); ++index) {
    if (const Value value = program.tensors[index])
      notes[index] = PlanNotes::TensorNote{value.dtype(), hints_of(value->shape)};
  }
  return notes;
}

bool reads_size(const Launch& launch) {
  const auto* check = std::get_if<DataCheck>(&launch.work);
  return check && check->format.empty();
}

std::string launch_json(const Launch& launch) {
  const auto* kernel = std::get_if<Kernel>(&launch.work);
  const auto* routine = std::get_if<RoutineCall>(&launch.work);
  return fmt::format(R"({{"kind":"{}","routine":{},"origins":{},"code":{}}})",
                     kernel               ? "kernel"
                     : routine            ? "routine"
                     : reads_size(launch) ? "read"
                                          : "check",
                     json::quoted(routine ? title_of(*routine) : ""), launch.origins,
                     json::quoted(kernel ? to_string(*kernel) : ""));
}

}  // namespace

PlanNotes::PlanNotes(const Record& record, const Program& program, const Plan& plan)
    : words(record.words),
      signature_owners(record.signature_owners),
      entry_words(record.entry_words),
      is_dynamic(record.is_dynamic),
      integers(record.integers),
      roots(record.roots),
      sources(program.sources),
      sizes(plan.sizes) {
  reads_sizes = std::any_of(plan.launches.begin(), plan.launches.end(), reads_size);
  tensors = tensor_notes(program);
}

void PlanNotes::take_sizes(const Record& record) {
  SizeEnv env;
  tensors = tensor_notes(trace_record(record, env));
  integers = record.integers;
}

std::string_view familiar_name(std::string_view name) {
  constexpr std::pair<std::string_view, std::string_view> kNames[] = {{"filled", "full"},
                                                                      {"assignment", "copy_"},
                                                                      {"convert", "to"},
                                                                      {"copy", "clone"},
                                                                      {"unslice", "slice (backward)"}};
  for (const auto& [own, familiar] : kNames) {
    if (name == own) return familiar;
  }
  return name;
}

std::string record_json(const PlanNotes& notes, const EntryPlaces& places) {
  const auto step = [&](size_t index) { return step_json(notes, index, places); };
  const auto tensor = [&](size_t index) {
    const auto& note = notes.tensors[index];
    return note ? fmt::format(R"(["{}",{}])", name_of(note->dtype), IntSpan(note->sizes)) : "null";
  };
  const auto root = [&](size_t index) {
    const RootNote& note = notes.roots[index];
    return fmt::format("[{},{},{},{}]", note.tensor, note.is_live, note.is_written, note.order);
  };
  return fmt::format(R"({{"dynamic":{},"integers":{},"steps":{},"tensors":{},"roots":{}}})", notes.is_dynamic,
                     notes.integers, json::list(notes.sources.size(), step),
                     json::list(notes.tensors.size(), tensor), json::list(notes.roots.size(), root));
}

std::string plan_json(const PlanNotes& notes, const Plan& plan) {
  std::vector<int64_t> slots = notes.integers, arena;
  slots.resize(plan.sizes.slot_count());
  plan.sizes.run(slots.data());
  for (const SizeProgram::Slot slot : plan.arena_bytes) arena.push_back(slots[slot]);
  const std::vector<std::string> guards = plan.sizes.describe_guards();
  return fmt::format(
      R"({{"guards":{},"arena":{},"launches":{}}})",
      json::list(guards.size(), [&](size_t index) { return json::quoted(guards[index]); }), arena,
      json::list(plan.launches.size(), [&](size_t index) { return launch_json(plan.launches[index]); }));
}

std::string launch_title(const Plan& plan, size_t index) {
  const Launch& launch = plan.launches[index];
  if (const auto* routine = std::get_if<RoutineCall>(&launch.work)) return "routine: " + title_of(*routine);
  if (const auto* check = std::get_if<DataCheck>(&launch.work)) return "check: " + check->origin;
  if (!plan.notes) return "kernel";
  std::vector<std::string_view> names;
  for (const int32_t origin : launch.origins) {
    const Signature* signature = signature_in(words_of(*plan.notes, origin));
    if (!signature) continue;
    const std::string_view name = familiar_name(signature->name);
    if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
  }
  if (names.empty()) return "kernel: copy";
  if (names.size() > kMostNamesInTitle) {
    names.resize(kMostNamesInTitle);
    names.emplace_back("...");
  }
  return fmt::format("kernel: {}", fmt::join(names, ", "));
}

}  // namespace rushlight
