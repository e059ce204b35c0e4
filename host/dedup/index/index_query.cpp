#include <map>
#include <set>

#include "dedup/index/index_update.h"

namespace hopsum::dedup {

std::vector<DuplicateSet> find_indexed_duplicates(std::span<const std::unique_ptr<Index>> indexes, const Filter& filter,
                                                  const Context& context, bool with_empty_files) {
  struct Listed {
    const std::string* host;
    std::string path;
    Version version;
  };
  std::vector<Listed> files;
  Bytes digests;
  for (const std::unique_ptr<Index>& index : indexes) {
    index->for_each_row([&](IndexRow row) {
      if ((row.version.size() == 0 && !with_empty_files) || !filter.admits_with_its_folders(row.path.substr(1))) return;
      digests.insert(digests.end(), row.digest.begin(), row.digest.end());
      files.push_back({&index->host(), std::move(row.path), row.version});
    });
  }

  const size_t length = context.parameters.length;
  const Groups groups = context.group(digests, length);
  std::vector<DuplicateSet> sets;
  for (size_t group = 0; group < groups.size(); ++group) {
    const uint32_t first = groups[group][0];
    DuplicateSet set{copy_of(ByteView(digests).subspan(first * length, length)), files[first].version.size(), {}};
    // One file may be listed under one name twice, under two names, or by two machines that mount it.
    std::set<std::pair<std::string_view, std::string_view>> names;
    std::set<std::tuple<std::string_view, uint64_t, uint64_t>> inodes;
    std::set<std::tuple<uint64_t, int64_t, int64_t>> versions;
    for (const uint32_t member : groups[group]) {
      const auto& [host, path, version] = files[member];
      const bool new_name = names.emplace(*host, path).second;
      const bool new_inode = inodes.emplace(*host, version.stamp().device, version.stamp().inode).second;
      if (!versions.emplace(version.stamp().inode, version.stamp().modified_ns, version.stamp().changed_ns).second ||
          !new_name || !new_inode)
        continue;
      set.paths.push_back(path);
      set.hosts.push_back(*host);
    }
    if (set.paths.size() > 1) sets.push_back(std::move(set));
  }
  sort_by_waste(sets);
  return sets;
}

std::function<std::optional<Bytes>(const Version&)> recall_from(std::span<const std::unique_ptr<Index>> indexes) {
  const auto known = std::make_shared<std::map<Version, Bytes>>();
  for (const std::unique_ptr<Index>& index : indexes) {
    index->for_each_row([&](IndexRow row) {
      if (row.was_settled) known->emplace(row.version.on_any_mount(), std::move(row.digest));
    });
  }
  return [known](const Version& version) {
    const auto found = known->find(version.on_any_mount());
    return found == known->end() ? std::nullopt : std::optional(found->second);
  };
}

}  // namespace hopsum::dedup
