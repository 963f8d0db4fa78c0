// Forges files that have right checksums, and loads and runs them. Each must give results or an Error; the
// sanitized build sees the rest. For a longer search, set RUSHLIGHT_FUZZ_SEEDS to "FIRST COUNT", and
// RUSHLIGHT_FUZZ_FOLDER to a folder of files to start from.
#include <gtest/gtest.h>

#include <random>
#include <sstream>

#include "base/element.h"
#include "io/checksum.h"
#include "io/executable.h"
#include "io/fields.h"
#include "io/file.h"
#include "rushlight/exported_program.h"
#include "samples.h"
#include "tensor/geometry.h"

namespace rushlight::io {
namespace {

using FileBytes = std::vector<std::byte>;

/// Lists every way to change one field, and takes one.
class Mutator {
 public:
  explicit Mutator(std::mt19937_64& random) : random_(random) {}

  void operator()(auto&... items) { (note(items), ...); }

  void change(Contents& contents) {
    note(contents);
    changes_[below(changes_.size())]();
  }

 private:
  size_t below(size_t count) { return random_() % count; }

  void note(int64_t& number) {
    changes_.emplace_back([&] {
      constexpr int64_t kEdges[] = {
          0, 1, -1, 2, 16, 17, 1000, INT32_MAX, int64_t{1} << 32, int64_t{1} << 61, INT64_MAX, INT64_MIN};
      const auto moved = static_cast<int64_t>(static_cast<uint64_t>(number) + below(7) - 3);
      number = below(3) == 0 ? kEdges[below(std::size(kEdges))] : moved;
    });
  }
  void note(bool& flag) {
    changes_.emplace_back([&] { flag = !flag; });
  }
  void note(std::string& text) {
    texts_.push_back(text);
    changes_.emplace_back([&] { text = texts_[below(texts_.size())]; });
  }
  // Changing the bytes reaches these.
  void note(std::vector<Weight>&) {}
  void note(std::vector<Attachment>&) {}

  template <class T>
  void note(std::vector<T>& items) {
    for (T& item : items) note(item);
    changes_.emplace_back([&] {
      if (items.empty()) return items.resize(1);
      const auto place = items.begin() + below(items.size());
      const size_t how = below(3);
      if (how == 0) items.erase(place);
      if (how == 1) items.insert(place, T(*place));
      if (how == 2) std::rotate(items.begin(), place, items.end());
    });
  }
  template <class... Choices>
  void note(std::variant<Choices...>& choice) {
    std::visit([&](auto& chosen) { note(chosen); }, choice);
  }
  template <class T>
  void note(T& item) {
    if constexpr (std::is_enum_v<T>) {
      changes_.emplace_back(
          [&] { item = Vocabulary<T>::kWords[below(std::size(Vocabulary<T>::kWords))].first; });
    } else {
      fields(*this, item);
    }
  }

  std::mt19937_64& random_;
  std::vector<std::function<void()>> changes_;
  std::vector<std::string> texts_;
};

FileBytes with_other_fields(const FileBytes& original, std::mt19937_64& random) {
  Unpacked file = read_memory(original);
  do {
    Mutator(random).change(file.contents);
  } while (random() % 3 == 0);
  std::vector<const std::byte*> weights;
  for (const Weight& weight : file.contents.weights) weights.push_back(file.weights.data() + weight.offset);
  FileBytes forged;
  write_file(file.contents, weights,
             [&](auto piece) { forged.insert(forged.end(), piece.begin(), piece.end()); });
  return forged;
}

FileBytes with_other_bytes(FileBytes bytes, std::mt19937_64& random) {
  constexpr size_t kChecksumAt = 12, kLengthAt = 16, kGraphAt = 32;
  size_t length = 0;
  std::memcpy(&length, &bytes[kLengthAt], sizeof(length));
  do {
    bytes[kGraphAt + random() % length] ^=
        static_cast<std::byte>(random() % 2 == 0 ? 1 << random() % 8 : random());
  } while (random() % 2 == 0);
  const size_t end = (kGraphAt + length + kWeightAlignment - 1) / kWeightAlignment * kWeightAlignment;
  const uint32_t sum = checksum(std::span(bytes).subspan(kLengthAt, end - kLengthAt));
  std::memcpy(&bytes[kChecksumAt], &sum, sizeof(sum));
  return bytes;
}

/// Gives whether it ran to its end.
bool runs(const ExportedProgram& program, int64_t varying_size) {
  std::deque<std::vector<int64_t>> memory;
  std::vector<HostTensor> inputs;
  for (const InputInfo& info : program.inputs()) {
    HostTensor& input = inputs.emplace_back(HostTensor{info.dtype});
    double bytes = static_cast<double>(item_size(info.dtype));
    for (const DimensionInfo& dim : info.shape)
      bytes *=
          static_cast<double>(input.sizes.emplace_back(std::min(std::max(varying_size, dim.low), dim.high)));
    if (!(bytes < 1e6)) return false;
    input.bytes = static_cast<size_t>(bytes);
    input.data = memory.emplace_back(input.bytes / sizeof(int64_t) + 1, varying_size % 3 == 0 ? 0 : 1).data();
  }
  try {
    for (const HostTensor& output : program.run(inputs))
      checksum({static_cast<const std::byte*>(output.data), output.bytes});
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// A program of one call, with arguments that are of the right kinds and otherwise any.
class CallForger {
 public:
  explicit CallForger(std::mt19937_64& random) : random_(random) {}

  /// Throws if the operator refuses them.
  void forge_and_run(const Operator& op, const Overload& overload) {
    Call call{std::string(op.name)};
    for (const Parameter& parameter : overload.schema.parameters) {
      if (parameter.default_text.empty() || chance(2)) call.arguments.push_back(argument_for(parameter));
    }
    call.results = result_types(call);
    trace_.buffer_count = std::ssize(inputs_);
    for (const TensorType result : call.results) {
      if (result.rank != kNothing)
        segment_.placements.push_back({trace_.buffer_count, {}, trace_.buffer_count});
      ++trace_.buffer_count;
    }
    segment_.nodes.emplace_back(std::move(call));
    trace_.steps.push_back({segment_});
    contents_.traces.push_back(trace_);
    Executable(contents_).run({.inputs = inputs_, .limits = {.tensor_bytes = 1 << 20}});
  }

 private:
  bool chance(uint64_t one_in) { return random_() % one_in == 0; }
  int64_t below(int64_t end) { return static_cast<int64_t>(random_() % end); }
  int64_t integer() {
    return chance(8) ? below(9) - 3 : chance(40) ? (chance(2) ? INT64_MAX : INT64_MIN) : below(4);
  }
  DType dtype() {
    return chance(6) ? static_cast<DType>(below(kDTypeCount)) : chance(4) ? DType::Int64 : DType::Float32;
  }

  SlotId slot_of(int64_t value) {
    trace_.formulas.push_back({.value = value});
    return std::ssize(trace_.formulas) - 1;
  }

  TensorId tensor() {
    DenseTensor& input = inputs_.emplace_back(DenseTensor{dtype(), Ints(chance(2) ? usual_rank_ : below(5))});
    Load load{std::ssize(inputs_) - 1, input.dtype, slot_of(0)};
    Input& declared = contents_.inputs.emplace_back(Input{"x", input.dtype});
    for (int64_t& size : input.sizes) {
      size = chance(4) ? below(6) : usual_size_;
      load.sizes.push_back(slot_of(size));
      declared.shape.push_back({.offset = size});
    }
    input.buffer = new_buffer(checked_numel(input.sizes) * item_size(input.dtype), nullptr);
    visit_dtype(input.dtype, [&]<class T>(T) {
      const bool is_tame = chance(2);
      std::generate_n(reinterpret_cast<T*>(input.buffer.data), checked_numel(input.sizes),
                      [&] { return convert<T>(is_tame ? below(2) : integer()); });
    });
    segment_.nodes.emplace_back(load);
    return load.buffer;
  }

  NamedArgument argument_for(const Parameter& parameter) {
    using Kind = NamedArgument::Kind;
    using Type = Parameter::Type;
    constexpr const char* kTexts[] = {"none",    "mean",   "sum",       "amax",     "nearest", "bilinear",
                                      "bicubic", "linear", "reflect",   "circular", "zeros",   "border",
                                      "same",    "floor",  "ij,jk->ik", "ii",       "...i,i",  ""};
    const auto made = [&](Kind kind, bool is_list, const auto& item, DType type = DType::Int64) {
      NamedArgument argument{std::string(parameter.name), kind, type};
      std::generate_n(std::back_inserter(argument.values), is_list ? below(4) : 1, item);
      return argument;
    };
    const auto real = [&] { return std::bit_cast<int64_t>(static_cast<double>(integer()) / 2); };
    if (parameter.optional && chance(2)) return {std::string(parameter.name)};
    switch (parameter.type) {
      case Type::Tensor:
      case Type::Tensors:
      case Type::Operand:
        return made(Kind::Tensors, parameter.type == Type::Tensors, [&] { return tensor(); });
      case Type::Number:
      case Type::Exponent:
        return chance(2) ? made(Kind::Number, false, [&] { return slot_of(integer()); })
                         : made(
                               Kind::Number, false, [&] { return slot_of(real()); }, DType::Float64);
      case Type::Size:
      case Type::Sizes:
        return made(Kind::Sizes, parameter.type == Type::Sizes, [&] { return slot_of(integer()); });
      case Type::Int:
      case Type::Ints: return made(Kind::Ints, parameter.type == Type::Ints, [&] { return integer(); });
      case Type::Bool: return made(Kind::Ints, false, [&] { return below(2); });
      case Type::Float: return made(Kind::Real, false, real);
      case Type::DType: return {std::string(parameter.name), Kind::DType, dtype()};
      case Type::Text: break;
    }
    return {std::string(parameter.name), Kind::Text, {}, {}, kTexts[below(std::ssize(kTexts))]};
  }

  std::vector<TensorType> result_types(const Call& call) {
    const ResolvedCall resolved = resolve_call(call, [&](TensorId id) {
      return TensorType{inputs_[id].dtype, std::ssize(inputs_[id].sizes)};
    });
    const Signature signature = signature_of(resolved.form);
    SizeEnv env;
    Graph graph;
    graph.most_nodes = 100000;
    const Graph::Scope scope(graph);
    TracedOperands operands;
    for (const TensorId id : resolved.tensors)
      operands.tensors.push_back(
          input(id, inputs_[id].dtype, Shape(inputs_[id].sizes.begin(), inputs_[id].sizes.end())));
    for (const auto [slot, value] : resolved.sizes)
      operands.sizes.push_back(env.symbol(slot == kNothing ? value : trace_.formulas[slot].value));
    for (const DType type : signature.numbers)
      operands.numbers.push_back(input(std::ssize(inputs_) + std::ssize(operands.numbers), type, {}, true));
    std::vector<TensorType> types;
    for (const Value result : signature.trace(operands)) {
      if (types.size() < signature.visible_results)
        types.push_back(result ? TensorType{result.dtype(), result.rank()}
                               : TensorType{DType::Bool, kNothing});
    }
    return types;
  }

  std::mt19937_64& random_;
  const int64_t usual_rank_ = 1 + below(4), usual_size_ = 1 + below(4);
  Contents contents_;
  Trace trace_;
  Segment segment_;
  std::vector<DenseTensor> inputs_;
};

/// The first seed and the count, and whether they were asked for.
std::tuple<uint64_t, uint64_t, bool> seeds_to_try(uint64_t count) {
  uint64_t first = 0;
  const char* const asked = std::getenv("RUSHLIGHT_FUZZ_SEEDS");
  if (asked) std::istringstream(asked) >> first >> count;
  return {first, count, asked != nullptr};
}

TEST(Fuzz, AnyOperatorRefusesOrTakesAnyArguments) {
  std::vector<std::pair<const Operator*, const Overload*>> overloads;
  for (const auto& [name, op] : all_operators()) {
    for (const Overload& overload : op.overloads) {
      if (overload.define && !why_not_exportable(op)) overloads.emplace_back(&op, &overload);
    }
  }
  const auto [first, count, is_search] = seeds_to_try(2 * overloads.size());
  uint64_t finished = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    std::mt19937_64 random(seed);
    const auto [op, overload] = overloads[seed % overloads.size()];
    if (is_search) fmt::print(stderr, "seed {}: {}\n", seed, op->name);
    try {
      CallForger(random).forge_and_run(*op, *overload);
      ++finished;
    } catch (const Error&) {
      continue;
    }
  }
  fmt::print("Of {} forged calls, {} ran to their end\n", count, finished);
  EXPECT_GT(finished, count / 4);
}

TEST(Fuzz, AForgedFileIsRefusedOrRuns) {
  const char* const folder = std::getenv("RUSHLIGHT_FUZZ_FOLDER");
  std::map<std::filesystem::path, FileBytes> originals;
  for (const auto& entry : std::filesystem::directory_iterator(folder ? folder : SAMPLES)) {
    if (entry.path().extension() == ".rush") originals[entry.path()] = bytes_of_file(entry.path());
  }
  ASSERT_FALSE(originals.empty());
  const auto [first, count, is_search] = seeds_to_try(1000);
  uint64_t refused = 0, finished = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    std::mt19937_64 random(seed);
    const auto& [path, original] =
        *std::next(originals.begin(), static_cast<int64_t>(random() % originals.size()));
    if (is_search) fmt::print(stderr, "seed {}: {}\n", seed, path.filename().string());
    const FileBytes forged =
        random() % 4 == 0 ? with_other_bytes(original, random) : with_other_fields(original, random);
    try {
      const auto program =
          ExportedProgram::load_bytes(forged, {.limits = {.tensor_bytes = 1 << 20, .loop_turns = 8}});
      finished += runs(program, static_cast<int64_t>(random() % 3 * 2 + random() % 2 * 2)) ? 1 : 0;
    } catch (const BadFile&) {
      ++refused;
    }
  }
  fmt::print("Of {} forged files, the loader refused {}, and {} ran to their end\n", count, refused,
             finished);
  EXPECT_GT(refused, count / 10);
  EXPECT_GT(finished, count / 20);
}

}  // namespace
}  // namespace rushlight::io
