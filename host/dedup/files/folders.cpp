#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>
#include <set>

#include "dedup/files/find.h"
#include "support/records.h"

namespace hopsum::dedup {
namespace {

struct Contents {
  std::vector<Bytes> entries;
  uint64_t size = 0, own_bytes = 0;
  bool may_have_twin = true;
  Bytes digest;

  void add(char kind, std::string_view path, ByteView entry_digest, uint64_t entry_size, uint64_t entry_own_bytes) {
    entries.push_back(
        Packer().number(kind).sized(bytes_of(path.substr(path.rfind('/') + 1))).sized(entry_digest).bytes);
    size += entry_size;
    own_bytes += entry_own_bytes;
  }
};

}  // namespace

std::vector<DuplicateGroup> find_duplicate_folders(const Scan& scanned, const std::vector<DuplicateGroup>& files,
                                                   const Parameters& parameters) {
  absl::flat_hash_map<std::string_view, std::pair<ByteView, uint64_t>> digest_of;  // with its own bytes
  for (const DuplicateGroup& set : files) {
    for (size_t index = 0; index < set.paths.size(); ++index)
      digest_of[set.paths[index]] = {set.digest, set.own_bytes[index]};
  }
  // A file with no twin, or one that could not be read, rules out every folder above it.
  std::vector<Contents> folders(scanned.folders.size());
  for (const ScannedFile& file : scanned.files) {
    if (file.folder == kNoFolder) continue;
    const auto known = digest_of.find(file.path);
    if (known == digest_of.end()) {
      folders[file.folder].may_have_twin = false;
    } else {
      folders[file.folder].add('f', file.path, known->second.first, file.version.size(), known->second.second);
    }
  }

  std::map<std::string_view, std::vector<size_t>> twins;
  for (size_t index = folders.size(); index-- > 0;) {
    const ScannedFolder& folder = scanned.folders[index];
    Contents& contents = folders[index];
    if (!contents.may_have_twin || !folder.is_complete) {
      if (folder.parent != kNoFolder) folders[folder.parent].may_have_twin = false;
      continue;
    }
    std::ranges::sort(contents.entries, {}, chars_of);
    Packer listing;
    for (const Bytes& entry : std::exchange(contents.entries, {})) listing.raw(entry);
    contents.digest = hash(listing.bytes, parameters);
    if (contents.size > 0) twins[chars_of(contents.digest)].push_back(index);
    if (folder.parent != kNoFolder)
      folders[folder.parent].add('d', folder.path, contents.digest, contents.size, contents.own_bytes);
  }

  const auto implied_by_parents = [&](const std::vector<size_t>& members) {
    std::set<size_t> parents;
    for (const size_t member : members) parents.insert(scanned.folders[member].parent);
    if (parents.size() < members.size() || parents.contains(kNoFolder)) return false;
    const Bytes& digest = folders[*parents.begin()].digest;
    return !digest.empty() &&
           std::ranges::all_of(parents, [&](size_t parent) { return folders[parent].digest == digest; });
  };
  std::vector<DuplicateGroup> sets;
  for (auto& [digest, members] : twins) {
    if (members.size() < 2 || implied_by_parents(members)) continue;
    DuplicateGroup& set = sets.emplace_back(DuplicateGroup{copy_of(bytes_of(digest)), folders[members[0]].size, {}});
    // In the order of their contents' paths. Then the first of each group is never inside a later one of another, and
    // keeping each first one keeps a copy of everything.
    std::ranges::sort(members, {}, [&](size_t member) { return with_slash(scanned.folders[member].path); });
    for (const size_t member : members) {
      set.paths.push_back(scanned.folders[member].path);
      set.own_bytes.push_back(folders[member].own_bytes);
    }
  }
  sort_by_waste(sets);
  return sets;
}

}  // namespace hopsum::dedup
