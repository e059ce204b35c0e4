#include "dedup/index/index_query.h"

#include <algorithm>
#include <map>
#include <set>

namespace hopsum::dedup {

Parameters function_for(const Indexes& indexes, const FunctionChoice& choice) {
  Parameters parameters = identifying_function(choice);
  const auto filled = std::ranges::find_if(indexes, [](const Index& index) { return index.parameters().has_value(); });
  if (filled != indexes.end() && !choice.algorithm && !choice.customization) parameters = *filled->parameters();
  for (const Index& index : indexes) index.check_function(parameters);
  return parameters;
}

std::vector<DuplicateGroup> find_indexed_duplicates(const Indexes& indexes, const Filter& filter, Context& context,
                                                    bool with_empty_files) {
  struct Listed {
    const std::string* host;
    std::string path;
    Version version;
  };
  std::vector<Listed> files;
  Bytes digests;
  for (const Index& index : indexes) {
    index.for_each_row([&](IndexRow row) {
      context.session.check_not_cancelled();
      if ((row.version.size() == 0 && !with_empty_files) || !filter.admits_with_its_folders(row.path.substr(1))) return;
      digests.insert(digests.end(), row.digest.begin(), row.digest.end());
      files.push_back({&index.host(), std::move(row.path), row.version});
    });
  }

  const size_t length = context.parameters.length;
  const Groups groups = context.group(digests);
  std::vector<DuplicateGroup> sets;
  for (size_t group = 0; group < groups.size(); ++group) {
    const uint32_t first = groups[group][0];
    DuplicateGroup set{copy_of(ByteView(digests).subspan(first * length, length)), files[first].version.size(), {}};
    // One file may be listed under one name twice, under two names, or by two machines that mount it.
    std::set<std::pair<std::string_view, std::string_view>> names;
    std::set<std::pair<std::string_view, FileId>> inodes;
    std::set<Version> versions;
    for (const uint32_t member : groups[group]) {
      const auto& [host, path, version] = files[member];
      const bool new_name = names.emplace(*host, path).second;
      const bool new_inode = inodes.emplace(*host, version.file()).second;
      if (!versions.insert(version.on_any_mount()).second || !new_name || !new_inode) continue;
      set.paths.push_back(path);
      set.hosts.push_back(*host);
    }
    if (set.paths.size() > 1) sets.push_back(std::move(set));
  }
  sort_by_waste(sets);
  return sets;
}

std::function<std::optional<Bytes>(const Version&)> recall_from(const Indexes& indexes, const Engine& engine) {
  const auto known = std::make_shared<std::map<Version, Bytes>>();
  for (const Index& index : indexes) {
    index.for_each_row([&](IndexRow row) {
      engine.check_not_cancelled();
      if (row.was_settled) known->emplace(row.version.on_any_mount(), std::move(row.digest));
    });
  }
  return [known](const Version& version) {
    const auto found = known->find(version.on_any_mount());
    return found == known->end() ? std::nullopt : std::optional(found->second);
  };
}

}  // namespace hopsum::dedup
