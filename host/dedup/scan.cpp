#include "dedup/scan.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <map>
#include <set>

namespace hopsum::dedup {

using Kind = WalkEntry::Kind;

namespace {

// Each with a slash, so that what lies within it starts with it.
std::vector<std::string> real_paths(const std::vector<std::string>& paths, Storage& storage) {
  std::vector<std::string> real(paths.size());
  std::ranges::transform(paths, real.begin(), [&](const std::string& path) {
    return with_slash(storage.find(path).value_or(PathStatus{.real_path = path}).real_path);
  });
  return real;
}

}  // namespace

Comparison Comparison::of(Scan inputs, const std::vector<std::string>& input_paths, Scan others,
                          const std::vector<std::string>& other_paths, Storage& storage) {
  if (others.files.empty()) return {std::move(inputs)};
  const std::vector<std::string> input_roots = real_paths(input_paths, storage),
                                 other_roots = real_paths(other_paths, storage);
  std::map<Version, const ScannedFile*> by_version;
  for (const ScannedFile& other : others.files) by_version.emplace(other.version, &other);
  std::set<Version> inner_inputs;
  std::erase_if(inputs.files, [&](const ScannedFile& input) {
    const auto same = by_version.find(input.version);
    if (same == by_version.end()) return false;
    const std::string &own = input_roots[input.argument], &other = other_roots[same->second->argument];
    if (own == other)
      throw Error(ErrorKind::kInvalidArgument, input_paths[input.argument] + ": it cannot be held against itself");
    if (own.starts_with(other)) inner_inputs.insert(input.version);
    return other.starts_with(own);
  });
  std::erase_if(others.files, [&](const ScannedFile& other) { return inner_inputs.contains(other.version); });
  const size_t first_input = others.files.size();
  inputs.files.insert(inputs.files.begin(), others.files.begin(), others.files.end());
  inputs.links += others.links;
  inputs.special_files += others.special_files;
  inputs.repeats += others.repeats;
  return {std::move(inputs), first_input, other_paths};
}

std::vector<std::string> outermost_first(std::vector<std::string> paths, Storage& storage) {
  const std::vector<std::string> real = real_paths(paths, storage);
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

std::optional<PathStatus> Context::status_or_failure(const std::string& path) const {
  try {
    PathStatus status = storage.status(path);
    if (S_ISDIR(status.mode) || S_ISREG(status.mode)) return status;
    on_failure(path, "it is neither a regular file nor a folder");
  } catch (const Error& error) {
    if (error.ends_the_job()) throw;
    on_failure(path, error.what());
  }
  return std::nullopt;
}

uint64_t Scan::total_size() const {
  uint64_t total = 0;
  for (const ScannedFile& file : files) total += file.version.size();
  return total;
}

Scan scan(const std::vector<std::string>& paths, WalkOptions options, const Context& context) {
  options.with_versions = true;
  Scan found;
  // Some mounts give different files one inode number, so the size and a time must be the same too.
  absl::flat_hash_set<std::tuple<uint64_t, uint64_t, uint64_t, int64_t>> seen;
  size_t folder = kNoFolder, argument = 0;
  const auto skip = [&] {
    if (folder != kNoFolder) found.folders[folder].is_complete = false;
  };
  const auto visit = [&](const WalkEntry& entry) {
    if (entry.kind == Kind::kFolder) {
      found.folders.push_back({entry.path, folder});
      folder = found.folders.size() - 1;
    } else if (entry.kind == Kind::kFolderEnd) {
      folder = found.folders[folder].parent;
    } else if (entry.kind == Kind::kFile && seen.emplace(entry.version.stamp().device, entry.version.stamp().inode,
                                                         entry.version.size(), entry.version.stamp().modified_ns)
                                                .second) {
      found.files.push_back({entry.path, entry.version, folder, entry.origin(), argument});
    } else {
      skip();
      found.repeats += entry.kind == Kind::kFile ? 1 : 0;
      found.links += entry.kind == Kind::kLink ? 1 : 0;
      found.special_files += entry.kind == Kind::kSpecial ? 1 : 0;
      if (entry.kind == Kind::kUnreadable) context.on_failure(entry.path, entry.why);
    }
  };

  for (; argument < paths.size(); ++argument) {
    const std::string& path = paths[argument];
    const std::optional<PathStatus> status = context.status_or_failure(path);
    if (!status) continue;
    if (S_ISDIR(status->mode)) {
      context.storage.walk(path, options, visit);
    } else {
      // By its real name: listed as a duplicate, the link would be kept and the data removed, or the reverse.
      visit({Kind::kFile, status->is_link ? status->real_path : path, "", status->version});
    }
  }
  return found;
}

void drop_second_views(Scan& scanned, Storage& storage) {
  std::map<uint64_t, bool> is_view;  // by device
  const auto is_on_view = [&](const ScannedFile& file) {
    if (!is_view.contains(file.version.stamp().device))
      is_view[file.version.stamp().device] = storage.disk_use({file.path})[0].may_be_a_view;
    return is_view[file.version.stamp().device];
  };
  std::map<Version::Stamp, const ScannedFile*> firsts;
  std::vector<ScannedFile> kept;
  for (const ScannedFile& file : scanned.files) {
    Version::Stamp anywhere = file.version.stamp();
    anywhere.device = 0;
    anywhere.inode &= UINT32_MAX;  // an overlay may mark the layer in the high bits
    const auto [first, is_new] = firsts.emplace(anywhere, &file);
    if (is_new || first->second->version.stamp().device == file.version.stamp().device ||
        !(is_on_view(file) || is_on_view(*first->second)))
      kept.push_back(file);
  }
  scanned.repeats += scanned.files.size() - kept.size();
  scanned.files = std::move(kept);
}

std::shared_ptr<File> open_scanned(const ScannedFile& scanned, const FileSystem& files) {
  if (scanned.open_stream) return scanned.open_stream();
  std::shared_ptr<File> file = File::open(scanned.path, scanned.origin, Caching::kAuto, files);
  if (!file->version().is_same_on_any_mount(scanned.version)) throw file_changed();
  return file;
}

void read_scanned(const ScannedFile& scanned, std::initializer_list<std::pair<uint64_t, MutableBytes>> parts,
                  const FileSystem& files) {
  const std::shared_ptr<File> file = open_scanned(scanned, files);
  for (const auto& [offset, into] : parts) file->read(offset, into);
  file->check_unchanged();
}

}  // namespace hopsum::dedup
