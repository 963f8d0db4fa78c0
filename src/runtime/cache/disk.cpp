#include "runtime/cache/disk.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <tuple>
#include <vector>

#include "base/error.h"

namespace rushlight::cache {
namespace {

constexpr std::string_view kPartialPrefix = "partial-";
constexpr time_t kSecondsUntilAbandoned = 3600;
constexpr int64_t kFileBlock = 4096, kTrimsPerFill = 16;

class OpenFile {
 public:
  explicit OpenFile(int descriptor) : descriptor(descriptor) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() {
    if (descriptor >= 0) close(descriptor);
  }

  /// Repeats `read` or `write` until all the bytes have moved.
  template <class Move, class Byte>
  bool move_all(Move move, Byte* bytes, size_t count) const {
    for (size_t done = 0; done < count;) {
      const ssize_t moved = move(descriptor, bytes + done, count - done);
      if (moved == 0 || (moved < 0 && errno != EINTR)) return false;
      done += std::max<ssize_t>(moved, 0);
    }
    return true;
  }

  const int descriptor;
};

/// Entries are code, so only this user and the administrator may have been able to write them.
bool is_trusted(const struct stat& status) {
  return (status.st_uid == geteuid() || status.st_uid == 0) && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

int64_t room_taken_by(int64_t bytes) { return (bytes / kFileBlock + 1) * kFileBlock; }

std::string default_folder() {
  if (const std::string root = setting("XDG_CACHE_HOME"); root.starts_with('/')) return root + "/rushlight";
  const std::string home = setting("HOME");
  return home.empty() ? "" : home + "/.cache/rushlight";
}

}  // namespace

DiskCache::DiskCache() {
  std::string root = setting("RUSHLIGHT_CACHE_DIR");
  if (root.empty()) root = default_folder();
  std::error_code ignored;
  if (root.empty()) {
    bad_setting_ = "neither RUSHLIGHT_CACHE_DIR nor HOME is set";
  } else {
    folder = std::filesystem::absolute(root, ignored) / "entries";
  }
  const std::string size = setting("RUSHLIGHT_CACHE_MB");
  if (size.empty()) return;
  uint32_t megabytes = 0;
  const auto [end, error] = std::from_chars(size.data(), size.data() + size.size(), megabytes);
  if (error == std::errc() && end == size.data() + size.size()) {
    most_bytes = int64_t{megabytes} << 20;
  } else {
    bad_setting_ = fmt::format("RUSHLIGHT_CACHE_MB must be a whole number of megabytes, not '{}'", size);
  }
}

std::string DiskCache::obstacle() const {
  if (!bad_setting_.empty()) return bad_setting_;
  struct stat status {};
  if (stat(folder.c_str(), &status) != 0 || is_trusted(status)) return {};
  return fmt::format(
      "another user owns {} or can write to it; set RUSHLIGHT_CACHE_DIR to a folder of your own", folder);
}

bool DiskCache::is_usable() {
  if (most_bytes == 0) return false;
  const std::string problem = obstacle();
  if (!problem.empty()) warn_("the kernel cache is off: " + problem);
  return problem.empty();
}

std::optional<std::string> DiskCache::get(const std::string& key) {
  if (!is_usable()) return std::nullopt;
  const std::string path = folder + "/" + key;
  const OpenFile file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  if (file.descriptor < 0) {
    if (errno != ENOENT)
      warn_(fmt::format("cannot read the kernel cache {}: {}", folder, std::strerror(errno)));
    return std::nullopt;
  }
  struct stat status {};
  if (fstat(file.descriptor, &status) == 0 && S_ISREG(status.st_mode) && is_trusted(status) &&
      static_cast<size_t>(status.st_size) <= kMostEntryBytes) {
    std::string entry(status.st_size, '\0');
    if (auto contents = file.move_all(read, entry.data(), entry.size()) ? unseal(key, entry) : std::nullopt) {
      futimens(file.descriptor, nullptr);  // Its time says when it was last used.
      return contents;
    }
  }
  warn_(
      fmt::format("the kernel cache's entry {} is damaged or not this user's; it will be made again", path));
  return std::nullopt;
}

bool DiskCache::put(const std::string& key, std::string_view contents) {
  if (!is_usable()) return false;
  const std::string entry = seal(key, contents);
  if (entry.size() > std::min<size_t>(kMostEntryBytes, most_bytes / 2)) return false;
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(folder).parent_path(), ignored);
  std::string partial = fmt::format("{}/{}XXXXXX", folder, kPartialPrefix);
  const bool has_folder = mkdir(folder.c_str(), S_IRWXU) == 0 || errno == EEXIST;
  const OpenFile file(has_folder ? mkostemp(partial.data(), O_CLOEXEC) : -1);
  // No fsync: what a crash leaves incomplete fails its tag.
  if (file.descriptor < 0 || !file.move_all(write, entry.data(), entry.size()) ||
      rename(partial.c_str(), (folder + "/" + key).c_str()) != 0) {
    warn_(fmt::format("cannot write to the kernel cache {}: {}; later runs will compile again", folder,
                      std::strerror(errno)));
    if (file.descriptor >= 0) unlink(partial.c_str());
    return false;
  }
  bytes_until_trim_ -= room_taken_by(std::ssize(entry));
  if (bytes_until_trim_ < 0) trim();
  return true;
}

void DiskCache::trim() {
  bytes_until_trim_ = most_bytes / kTrimsPerFill;
  std::vector<std::tuple<time_t, long, int64_t, std::string>> entries;
  int64_t total = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator next(folder, error), end; !error && next != end;
       next.increment(error)) {
    const std::string path = next->path(), name = next->path().filename();
    struct stat status {};
    if (lstat(path.c_str(), &status) != 0) continue;
    if (name.starts_with(kPartialPrefix) && time(nullptr) - status.st_mtime > kSecondsUntilAbandoned)
      unlink(path.c_str());
    if (!is_key(name)) continue;
    entries.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, room_taken_by(status.st_size), path);
    total += room_taken_by(status.st_size);
  }
  std::ranges::sort(entries);
  for (const auto& [seconds, nanoseconds, bytes, path] : entries) {
    if (total <= most_bytes - bytes_until_trim_) break;
    unlink(path.c_str());
    total -= bytes;
  }
}

}  // namespace rushlight::cache
