#include "storage/storage.h"

#include "storage/url_rules.h"
#include "storage/write_watch.h"

namespace hopsum {
namespace {

// With no "./" in front, and with a slash at the end.
std::string plain_prefix(const std::string& folder) { return normal_name(with_slash(folder)); }

std::string_view last_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

Storage::Storage(Engine& engine) : engine_(engine), urls_(std::make_shared<UrlRules>()) {}

Opened Storage::open_backing(const std::string& /*path*/, const Opened* /*image*/,
                             const std::vector<std::string>& /*allowed*/, Caching /*caching*/) {
  refuse("backing files cannot be read from this storage");
}

bool Storage::watch_writes(const std::string& path) {
  const Opened file = open(path);
  return WriteWatch().watch(file) == file.version;
}

std::optional<PathStatus> Storage::find(const std::string& path) {
  try {
    return status(path);
  } catch (const Error& error) {
    if (error.ends_the_job()) throw;
    return std::nullopt;
  }
}

bool Storage::is_folder(const std::string& path) { return S_ISDIR(find(path).value_or(PathStatus()).mode); }

void Storage::walk(const std::string& folder, WalkOptions options, const Visit& visit) {
  options.filter = filter_under(folder, std::move(options.filter));
  walk_exactly(folder, options, [&](const WalkEntry& entry) {
    engine_.check_not_cancelled();
    visit(entry);
  });
}

Filter Storage::filter_under(const std::string& folder, Filter filter) {
  const std::optional<PathStatus> top = filter.is_empty() ? std::nullopt : find(folder);
  if (!top) return filter;
  const std::string prefixes[] = {plain_prefix(folder), plain_prefix(absolute(folder)), with_slash(top->real_path)};
  for (std::vector<std::string>* patterns : {&filter.includes, &filter.excludes}) {
    for (std::string& pattern : *patterns) {
      const std::string plain = pattern.substr(pattern.starts_with("./") ? 2 : 0);
      for (const std::string& prefix : prefixes) {
        if (plain.size() <= prefix.size() || !plain.starts_with(prefix)) continue;
        if (!prefix.starts_with("../") && !is_url(folder) && is_folder(with_slash(folder) + prefix)) continue;
        pattern = plain.substr(prefix.size() - 1);
        break;
      }
    }
  }
  return filter;
}

uint64_t Storage::measure(const std::vector<std::string>& paths, WalkOptions options, const std::atomic<bool>& stop) {
  uint64_t total = 0;
  options.with_versions = true;
  for (const std::string& path : paths) {
    const PathStatus found = find(path == "-" ? "/dev/stdin" : path).value_or(PathStatus());
    if (!S_ISDIR(found.mode)) {
      total += found.version.size();
      continue;
    }
    if (is_url(path)) return 0;  // a second listing would double its requests
    walk(path, options, [&](const WalkEntry& entry) {
      if (stop) std::rethrow_exception(cancellation());
      if (entry.kind == WalkEntry::Kind::kFile) total += entry.version.size();
    });
  }
  return total;
}

OwnFile::OwnFile(const std::string& path) {
  try {
    real_path_ = real_path(path);
    inode_ = FileSystem::of_this_process().status(real_path_).st_ino;
    name_ = last_name(real_path_);
  } catch (const Error&) {
    real_path_.clear();
  }
}

// A daemon may number devices otherwise, or have another file of the same path.
bool OwnFile::is(const WalkEntry& entry, Storage& storage) const {
  // What the walk knows comes first, which spares a stat of every file.
  if (real_path_.empty() || is_url(entry.path) ||
      (entry.is_linked ? entry.version.stamp().inode != inode_ : last_name(entry.path) != name_))
    return false;
  const std::optional<PathStatus> found = storage.find(entry.path);
  struct stat own{};
  return found && stat(real_path_.c_str(), &own) == 0 && found->version.is_same_on_any_mount(Version::of(own));
}

}  // namespace hopsum
