// Prints MiniLM's embedding of each sentence, given as token ids, with no Python:
//
//   embed minilm.rush "101 7592 2088 102" "101 7592 102"
#include <rushlight/exported_program.h>

#include <algorithm>
#include <cstdio>
#include <sstream>

namespace {

std::vector<int64_t> ids_in(const char* sentence) {
  std::istringstream words(sentence);
  std::vector<int64_t> ids;
  for (int64_t id = 0; !(words >> std::ws).eof(); ids.push_back(id)) {
    if (!(words >> id)) throw std::runtime_error(std::string("these are not token ids: ") + sentence);
  }
  return ids;
}

}  // namespace

int main(int count, char** arguments) try {
  if (count < 3) throw std::runtime_error("usage: embed FILE 'ID ID ...' ...");
  const auto program = rushlight::ExportedProgram::load(arguments[1]);

  std::vector<std::vector<int64_t>> sentences;
  int64_t length = 0;
  for (const char* sentence : std::span(arguments + 2, count - 2))
    length = std::max<int64_t>(length, std::ssize(sentences.emplace_back(ids_in(sentence))));
  std::vector<int64_t> padded;
  for (const std::vector<int64_t>& ids : sentences) {
    padded.insert(padded.end(), ids.begin(), ids.end());
    padded.insert(padded.end(), length - ids.size(), 0);
  }

  const rushlight::HostTensor output =
      program.run({rushlight::HostTensor::of(padded, {count - 2, length})})[0];
  int64_t printed = 0;
  for (const float value : output.elements<float>())
    std::printf("%.9g%c", value, ++printed % output.sizes[1] == 0 ? '\n' : ' ');
  std::fflush(stdout);
} catch (const std::exception& error) {
  std::fprintf(stderr, "embed: %s\n", error.what());
  return 1;
}
