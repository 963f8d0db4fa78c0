// The files that tests/python/export/export_samples.py recorded.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace rushlight {

inline std::string sample_path(const std::string& name) { return SAMPLES "/" + name; }

inline std::vector<std::byte> bytes_of_file(const std::filesystem::path& path) {
  std::vector<std::byte> bytes(std::filesystem::file_size(path));
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  return bytes;
}

inline std::vector<int64_t> token_ids(int64_t count) {
  std::vector<int64_t> ids;
  while (std::ssize(ids) < count) ids.push_back(std::ssize(ids) * 7 % 11);
  return ids;
}

}  // namespace rushlight
