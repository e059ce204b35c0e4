#include "dedup/scan.h"

#include <algorithm>
#include <map>
#include <memory_resource>
#include <set>
#include <unordered_map>

#include "storage/second_views.h"

namespace hopsum::dedup {

using Kind = WalkEntry::Kind;

namespace {

struct FileKeyHash {
  size_t operator()(const FileKey& key) const noexcept {
    return std::apply([](auto... parts) { return (static_cast<size_t>(parts) + ...); }, key);
  }
};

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

}  // namespace

std::vector<std::string> real_paths(const std::vector<std::string>& paths, Storage& storage) {
  std::vector<std::string> real(paths.size());
  std::ranges::transform(paths, real.begin(), [&](const std::string& path) {
    return with_slash(storage.find(path).value_or(PathStatus{.real_path = path}).real_path);
  });
  return real;
}

Comparison Comparison::of(Scan inputs, Scan others, Storage& storage, bool left_out_inner_paths) {
  if (others.paths.empty()) return {std::move(inputs)};
  for (size_t index = 0; index < others.paths.size(); ++index) {
    if (!others.has_files[index])
      throw Error(ErrorKind::kNotFound, others.paths[index] + ": no file was found to compare against");
  }
  const std::vector<std::string> input_roots = real_paths(inputs.paths, storage),
                                 other_roots = real_paths(others.paths, storage);
  std::map<Version, const ScannedFile*> by_version;
  for (const ScannedFile& other : others.files) by_version.emplace(other.version, &other);
  std::set<Version> inner_inputs;
  std::erase_if(inputs.files, [&](const ScannedFile& input) {
    const auto same = by_version.find(input.version);
    if (same == by_version.end()) return false;
    const std::string &own = input_roots[input.argument], &other = other_roots[same->second->argument];
    if (own == other) refuse(inputs.paths[input.argument] + ": it cannot be held against itself");
    if (left_out_inner_paths && input.origin != NameOrigin::kFoundLink &&
        same->second->origin != NameOrigin::kFoundLink)
      return false;
    if (own.starts_with(other)) inner_inputs.insert(input.version);
    return other.starts_with(own);
  });
  std::erase_if(others.files, [&](const ScannedFile& other) { return inner_inputs.contains(other.version); });
  for (ScannedFile& other : others.files) other.is_other_data = true;
  const size_t first_input = others.files.size();
  inputs.files.insert(inputs.files.begin(), others.files.begin(), others.files.end());
  inputs.skipped.links += others.skipped.links;
  inputs.skipped.special_files += others.skipped.special_files;
  inputs.skipped.second_names += others.skipped.second_names;
  if (inputs.skipped.side_files == 0) inputs.skipped.first_side_file = others.skipped.first_side_file;
  inputs.skipped.side_files += others.skipped.side_files;
  return {std::move(inputs), first_input, std::move(others.paths)};
}

uint64_t total_size(std::span<const ScannedFile> files) {
  uint64_t total = 0;
  for (const ScannedFile& file : files) total += file.version.size();
  return total;
}

Scan scan(const std::vector<std::string>& paths, ScanContext& context,
          const std::function<void(size_t argument, const Visit&)>& walk_folder) {
  Scan found{paths};
  std::pmr::monotonic_buffer_resource arena;
  std::pmr::unordered_map<FileKey, size_t, FileKeyHash> indexes(&arena);  // in `found.files`
  size_t folder = kNoFolder, argument = 0;
  const auto is_best_name = [&](const WalkEntry& entry) {
    found.has_files[argument] = true;
    const auto [known, is_new] = indexes.try_emplace(key_on_one_mount(entry.version), found.files.size());
    if (is_new || entry.is_linked || found.files[known->second].origin != NameOrigin::kFoundLink) return is_new;
    found.files[std::exchange(known->second, found.files.size())].path.clear();
    return true;
  };
  const auto visit = [&](const WalkEntry& entry) {
    if (entry.kind == Kind::kFolder) {
      found.folders.push_back({entry.path, folder});
      folder = found.folders.size() - 1;
    } else if (entry.kind == Kind::kFolderEnd) {
      folder = found.folders[folder].parent;
    } else if (entry.kind == Kind::kFile && is_best_name(entry)) {
      found.files.push_back({entry.path, entry.version, folder, entry.origin(), argument});
    } else {
      if (folder != kNoFolder) found.folders[folder].is_complete = false;
      found.skipped.second_names += entry.kind == Kind::kFile ? 1 : 0;
      found.skipped.links += entry.kind == Kind::kLink ? 1 : 0;
      found.skipped.special_files += entry.kind == Kind::kSpecial ? 1 : 0;
      if (entry.kind == Kind::kUnreadable) context.fail(entry.path, entry.error());
    }
  };

  for (; argument < paths.size(); ++argument) {
    const std::string& path = paths[argument];
    const std::optional<PathStatus> status = context.status_or_failure(path);
    if (!status) continue;
    if (S_ISDIR(status->mode)) {
      walk_folder(argument, visit);
    } else {
      // By its real name: listed as a duplicate, the link would be kept and the data removed, or the reverse.
      visit({Kind::kFile, status->is_link ? status->real_path : path, "", status->version});
    }
  }
  found.skipped.second_names += std::erase_if(found.files, [](const ScannedFile& file) { return file.path.empty(); });
  return found;
}

Scan scan_files(const std::vector<std::string>& paths, const Filter& filter, ScanContext& context) {
  const std::vector<std::string> ordered = outermost_first(paths, context.storage);
  return scan(ordered, context, [&](size_t argument, const Visit& visit) {
    context.storage.walk(ordered[argument], {filter, true}, visit);
  });
}

void drop_second_views(Scan& scanned, Storage& storage) {
  std::map<uint64_t, bool> is_view;  // by device
  const auto is_on_view = [&](const ScannedFile& file) {
    const auto [known, is_new] = is_view.try_emplace(file.version.file().device);
    if (is_new) known->second = storage.disk_use({file.path})[0].may_be_a_view;
    return known->second;
  };
  std::map<FileKey, const ScannedFile*> firsts;
  std::vector<ScannedFile> kept;
  for (const ScannedFile& file : scanned.files) {
    const ScannedFile& first = *firsts.emplace(key_of_all_views(file.version), &file).first->second;
    if (first.version.file().device == file.version.file().device || !(is_on_view(file) || is_on_view(first)))
      kept.push_back(file);
  }
  scanned.skipped.second_names += scanned.files.size() - kept.size();
  scanned.files = std::move(kept);
}

std::shared_ptr<Source> open_scanned(const ScannedFile& scanned, Storage& storage) {
  storage.engine().check_not_cancelled();
  if (scanned.open_stream) return scanned.open_stream();
  Opened file =
      storage.open_whole({.path = scanned.path, .origin = scanned.origin, .version = scanned.version}, Caching::kAuto);
  if (!file.version.is_same_on_any_mount(scanned.version)) throw file_changed();
  return std::move(file.source);
}

}  // namespace hopsum::dedup
