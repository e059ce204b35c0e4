#include "url_checkpoint.h"

#include "storage/url_rules.h"
#include "support/text.h"

namespace hopsum {

std::shared_ptr<Source> UrlCheckpoint::open(const std::string& path, Caching caching) const {
  const bool is_within = with_slash(path).starts_with(with_slash(name_));
  const std::string url = is_within ? path : storage_.urls().resolve(name_, path.substr(folder_above(name_).size()));
  std::shared_ptr<Source> file = storage_.open(url, NameOrigin::kGiven, caching).source;
  if (!file->size()) throw no_ranges();
  return file;
}

Bytes UrlCheckpoint::read(const std::string& path, size_t limit) const {
  const std::shared_ptr<Source> file = open(path, Caching::kAuto);
  if (*file->size() > limit) throw Error(ErrorKind::kLimit, "it is over the limit of " + human_size(limit));
  Bytes bytes(*file->size());
  file->read(0, bytes);
  return bytes;
}

std::vector<CheckpointPlace::Entry> UrlCheckpoint::list(const std::string& folder) const {
  using Kind = WalkEntry::Kind;
  std::vector<Entry> entries;
  storage_.walk(folder, {{.includes = {}, .excludes = {"*/"}}}, [&](const WalkEntry& entry) {
    if (entry.kind == Kind::kUnreadable) throw entry.error().about(entry.path);
    if ((entry.kind == Kind::kFile || entry.kind == Kind::kFiltered) && is_safe_relative_path(entry.relative))
      entries.push_back({std::string(entry.relative), entry.kind == Kind::kFiltered});
  });
  return entries;
}

}  // namespace hopsum
