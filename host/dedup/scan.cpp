#include "dedup/scan.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <filesystem>

namespace hopsum::dedup {
namespace {

namespace fs = std::filesystem;
using Kind = WalkEntry::Kind;

// An argument inside another is walked after it, so that the outer one is seen whole.
std::vector<std::string> outermost_first(std::vector<std::string> paths) {
  std::vector<std::string> real(paths.size());
  std::error_code unknown;
  std::ranges::transform(paths, real.begin(),
                         [&](const std::string& path) { return (fs::canonical(path, unknown) / "").string(); });
  std::vector<std::string> sorted = real, outer, inner;
  std::ranges::sort(sorted);
  for (size_t index = 0; index < paths.size(); ++index) {
    bool is_inner = false;
    for (size_t slash = 0; (slash = real[index].find('/', slash) + 1) > 0 && slash < real[index].size();) {
      is_inner = is_inner || std::ranges::binary_search(sorted, real[index].substr(0, slash));
    }
    (is_inner ? inner : outer).push_back(std::move(paths[index]));
  }
  outer.insert(outer.end(), inner.begin(), inner.end());
  return outer;
}

}  // namespace

uint64_t Scan::total_size() const {
  uint64_t total = 0;
  for (const ScannedFile& file : files) total += file.version.size;
  return total;
}

Scan scan(const std::vector<std::string>& paths, const Filter& filter, const Context& context) {
  Scan found;
  absl::flat_hash_set<std::pair<uint64_t, uint64_t>> seen;
  size_t folder = kNoFolder;
  const auto skip = [&] {
    if (folder != kNoFolder) found.folders[folder].is_complete = false;
  };
  const auto visit = [&](const WalkEntry& entry) {
    if (entry.kind == Kind::kFolder) {
      found.folders.push_back({entry.path, folder});
      folder = found.folders.size() - 1;
    } else if (entry.kind == Kind::kFolderEnd) {
      folder = found.folders[folder].parent;
    } else if (entry.kind == Kind::kFile && seen.emplace(entry.version.device, entry.version.inode).second) {
      found.files.push_back({entry.path, entry.version, folder});
    } else {
      skip();
      found.repeats += entry.kind == Kind::kFile ? 1 : 0;
      found.links += entry.kind == Kind::kLink ? 1 : 0;
      found.special_files += entry.kind == Kind::kSpecial ? 1 : 0;
      if (entry.kind == Kind::kUnreadable) context.on_failure(entry.path, entry.why);
    }
  };

  for (const std::string& path : outermost_first(paths)) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) {
      context.on_failure(path, system_error(errno).what());
    } else if (S_ISDIR(status.st_mode)) {
      walk(path, {filter, true}, context.engine, visit);
    } else if (S_ISREG(status.st_mode)) {
      // By its real name: listed as a duplicate, the link would be kept and the data removed, or the reverse.
      visit({Kind::kFile, fs::is_symlink(path) ? fs::canonical(path).string() : path, "", FileVersion::of(status)});
    } else {
      context.on_failure(path, "it is neither a regular file nor a folder");
    }
  }
  return found;
}

void read_scanned(const ScannedFile& scanned, std::initializer_list<std::pair<uint64_t, MutableBytes>> parts) {
  const std::shared_ptr<File> file = File::open_regular(scanned.path);
  for (const auto& [offset, into] : parts) file->read(offset, into);
  file->check_unchanged();
  if (file->version() != scanned.version) throw file_changed();
}

}  // namespace hopsum::dedup
