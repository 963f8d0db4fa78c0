// Forges files that have right checksums, and loads and runs them. Each must give results or an Error; the
// sanitized build sees the rest. For a longer search, set RUSHLIGHT_FUZZ_SEEDS to "FIRST COUNT", and
// RUSHLIGHT_FUZZ_FOLDER to a folder of files to start from.
#include <gtest/gtest.h>

#include <random>
#include <sstream>

#include "io/checksum.h"
#include "io/fields.h"
#include "io/file.h"
#include "rushlight/exported_program.h"
#include "samples.h"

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

TEST(Fuzz, AForgedFileIsRefusedOrRuns) {
  const char *const folder = std::getenv("RUSHLIGHT_FUZZ_FOLDER"), *const seeds =
                                                                       std::getenv("RUSHLIGHT_FUZZ_SEEDS");
  std::map<std::filesystem::path, FileBytes> originals;
  for (const auto& entry : std::filesystem::directory_iterator(folder ? folder : SAMPLES)) {
    if (entry.path().extension() == ".rush") originals[entry.path()] = bytes_of_file(entry.path());
  }
  ASSERT_FALSE(originals.empty());
  uint64_t first = 0, count = 1500, refused = 0, finished = 0;
  if (seeds) std::istringstream(seeds) >> first >> count;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    std::mt19937_64 random(seed);
    const auto& [path, original] =
        *std::next(originals.begin(), static_cast<int64_t>(random() % originals.size()));
    if (seeds) fmt::print(stderr, "seed {}: {}\n", seed, path.filename().string());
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
