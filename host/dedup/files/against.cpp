#include "dedup/files/against.h"

#include <algorithm>
#include <map>
#include <set>

namespace hopsum::dedup {
namespace {

// A bind mount shows one file in two places, and deleting the "copy" would delete the other data.
void drop_inputs_that_are_others(Comparison& data, const FindOptions& options) {
  std::vector<ScannedFile>& files = data.scanned.files;
  std::map<Version, const std::string*> others;
  for (size_t index = 0; index < data.first_input; ++index) others.emplace(files[index].version, &files[index].path);
  const auto is_other = [&](const ScannedFile& input) {
    const auto same = others.find(input.version);
    if (same != others.end() && options.on_same_file) options.on_same_file(input.path, *same->second);
    return same != others.end();
  };
  files.erase(std::remove_if(files.begin() + data.first_input, files.end(), is_other), files.end());
}

void keep_those_in_other_data(std::vector<DuplicateSet>& sets, const Comparison& data) {
  std::set<std::string_view> inputs;
  for (const ScannedFile& input : data.inputs()) inputs.insert(input.path);
  for (DuplicateSet& set : sets) {
    const auto other = std::ranges::find_if(set.paths, [&](const std::string& path) { return !inputs.contains(path); });
    DuplicateSet kept{set.digest, set.size, {}};
    for (size_t index = 0; index < set.paths.size() && other != set.paths.end(); ++index) {
      if (index == 0) kept = {set.digest, set.size, {*other}, {}, {0}};
      if (!inputs.contains(set.paths[index])) continue;
      kept.paths.push_back(set.paths[index]);
      kept.own_bytes.push_back(set.own_bytes[index]);
    }
    set = std::move(kept);
  }
  std::erase_if(sets, [](const DuplicateSet& set) { return set.paths.size() < 2; });
}

}  // namespace

std::vector<DuplicateSet> find_files_against(Comparison data, const Context& context, const AgainstOptions& options) {
  drop_inputs_that_are_others(data, options.find);
  // A set of digests has no sizes to narrow by, so for one every input is hashed.
  std::map<std::string, std::vector<const ScannedFile*>, std::less<>> by_digest;
  FindOptions find = options.find;
  if (options.saved != nullptr || !options.digest_sets.empty()) {
    find.hash_all_from = data.first_input;
    find.on_digest = [&](const ScannedFile& file, ByteView digest) {
      if (&file >= data.inputs().data()) by_digest[std::string(chars_of(digest))].push_back(&file);
    };
  }
  std::vector<DuplicateSet> sets = find_duplicate_files(data.scanned, context, find);
  if (options.saved != nullptr) {
    for (const auto& [digest, files] : by_digest) options.saved->add(bytes_of(digest));
  }
  if (!options.has_other_data) return sets;
  keep_those_in_other_data(sets, data);
  for (const DuplicateSet& set : sets) by_digest.erase(std::string(chars_of(set.digest)));
  for (const std::string& path : options.digest_sets) {
    read_digest_set(path, {DigestKind::Unit::kFiles, context.parameters}, [&](ByteView digest) {
      const auto found = by_digest.find(chars_of(digest));
      if (found == by_digest.end()) return;
      DuplicateSet& set =
          sets.emplace_back(DuplicateSet{copy_of(digest), found->second[0]->version.size(), {}, {}, {0}});
      for (const ScannedFile* file : found->second) set.paths.push_back(file->path);
      for (const DiskUse& footprint : context.storage.disk_use(set.paths)) set.own_bytes.push_back(footprint.own_bytes);
      set.paths.insert(set.paths.begin(), path);
      by_digest.erase(found);
    });
  }
  sort_by_waste(sets);
  return sets;
}

}  // namespace hopsum::dedup
