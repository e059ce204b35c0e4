// Finds duplicate files or folders, among the inputs or between them and other data.
#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "dedup/digest_set.h"
#include "dedup/index/index_query.h"
#include "dedup/outputs.h"
#include "storage/url_rules.h"

namespace hopsum::dedup {
namespace {

using InputsByDigest = std::map<std::string, std::vector<const ScannedFile*>, std::less<>>;

// A folder of inputs may lie within the other data. What the inputs' filter left out there is not other data either.
void drop_others_within_inputs(Scan& others, const Scan& inputs, Storage& storage) {
  if (others.files.empty()) return;
  const std::vector<std::string> roots = real_paths(others.paths, storage), inner = real_paths(inputs.paths, storage);
  const std::set<std::string, std::less<>> input_roots(inner.begin(), inner.end());
  std::erase_if(others.files, [&](const ScannedFile& file) {
    if (file.folder == kNoFolder) return false;
    const std::string& root = roots[file.argument];
    const std::string real = root + file.path.substr(with_slash(others.paths[file.argument]).size());
    for (std::string_view above = folder_above(real); above.size() > root.size(); above = folder_above(above)) {
      if (input_roots.contains(above)) return true;
    }
    return false;
  });
}

// A bind mount shows one file in two places, and deleting the "copy" would delete the other data.
void drop_inputs_that_are_others(Comparison& data, Listener& listener) {
  std::vector<ScannedFile>& files = data.scanned.files;
  std::map<Version, const std::string*> others;
  for (size_t index = 0; index < data.first_input; ++index) others.emplace(files[index].version, &files[index].path);
  const auto is_other = [&](const ScannedFile& input) {
    const auto same = others.find(input.version);
    if (same == others.end()) return false;
    listener.on_note(input.path + ": left out, since it is the very same file as " + *same->second, {});
    return true;
  };
  files.erase(std::remove_if(files.begin() + data.first_input, files.end(), is_other), files.end());
}

// Each group becomes one file of the other data, and then the inputs that equal it.
void keep_those_in_other_data(std::vector<DuplicateGroup>& groups, const Comparison& data) {
  std::set<std::string_view> inputs;
  for (const ScannedFile& input : data.inputs()) inputs.insert(input.path);
  for (DuplicateGroup& group : groups) {
    const auto other = std::ranges::find_if(group.paths, [&](const auto& path) { return !inputs.contains(path); });
    DuplicateGroup kept{group.digest, group.size, {}};
    if (other != group.paths.end()) kept = {group.digest, group.size, {*other}, {}, {0}};
    for (size_t index = 0; index < group.paths.size() && !kept.paths.empty(); ++index) {
      if (!inputs.contains(group.paths[index])) continue;
      kept.paths.push_back(group.paths[index]);
      kept.own_bytes.push_back(group.own_bytes[index]);
    }
    group = std::move(kept);
  }
  std::erase_if(groups, [](const DuplicateGroup& group) { return group.paths.size() < 2; });
}

// Adds a group for each of the inputs' digests that is in this saved set, and takes that digest out of `inputs`.
void add_those_in_set(const std::string& set, InputsByDigest& inputs, Context& context,
                      std::vector<DuplicateGroup>& groups) {
  read_digest_set(set, {DigestKind::Unit::kFiles, context.parameters}, [&](ByteView digest) {
    context.session.check_not_cancelled();
    const auto found = inputs.find(chars_of(digest));
    if (found == inputs.end()) return;
    DuplicateGroup& group =
        groups.emplace_back(DuplicateGroup{copy_of(digest), found->second[0]->version.size(), {}, {}, {0}});
    for (const ScannedFile* file : found->second) group.paths.push_back(file->path);
    for (const DiskUse& use : context.storage.disk_use(group.paths))
      group.own_bytes.push_back(std::min(use.own_bytes, group.size));
    group.paths.insert(group.paths.begin(), set);
    inputs.erase(found);
  });
}

void save_digests(const InputsByDigest& inputs, const DigestKind& kind, OutputFile& file) {
  DigestSetWriter writer(file.path(), file.work().descriptor(), kind);
  for (const auto& [digest, files] : inputs) writer.add(bytes_of(digest));
  writer.finish();
  file.commit();
}

std::vector<DuplicateGroup> find_in_data(const DuplicatesRequest& request, const Indexes& indexes, Context& context,
                                         Skipped& skipped) {
  require_new_name(request.saved_digests);
  const DigestKind kind{DigestKind::Unit::kFiles, context.parameters};
  std::vector<std::string> other_paths = request.against;
  const std::vector<std::string> digest_sets = take_digest_sets(other_paths, kind);
  Scan inputs = scan_files(request.paths, request.filter, context);
  Scan others = scan_files(other_paths, request.against_filter, context);
  drop_others_within_inputs(others, inputs, context.storage);
  Comparison data = Comparison::of(std::move(inputs), std::move(others), context.storage);
  skipped = data.scanned.skipped;
  const std::unique_ptr<OutputFile> saved = new_output(request.saved_digests, data.inputs());
  drop_inputs_that_are_others(data, context.listener);

  FindOptions options{request.with_empty_files || request.whole_folders};
  if (!indexes.empty()) options.recall = recall_from(indexes, context.session);
  // A set of digests has no sizes to narrow by, so for one every input is hashed.
  InputsByDigest by_digest;
  if (saved || !digest_sets.empty()) {
    options.hash_all_from = data.first_input;
    options.on_digest = [&](const ScannedFile& file, ByteView digest) {
      if (&file >= data.inputs().data()) by_digest[std::string(chars_of(digest))].push_back(&file);
    };
  }
  std::vector<DuplicateGroup> groups = find_duplicate_files(data.scanned, context, options);
  if (request.whole_folders) return find_duplicate_folders(data.scanned, groups, context.parameters);
  if (!request.against.empty()) {
    keep_those_in_other_data(groups, data);
    InputsByDigest unmatched = by_digest;
    for (const DuplicateGroup& group : groups) unmatched.erase(std::string(chars_of(group.digest)));
    for (const std::string& set : digest_sets) add_those_in_set(set, unmatched, context, groups);
    sort_by_waste(groups);
  }
  if (!context.is_ok()) note_not_written(request.saved_digests, context.listener);
  if (context.is_ok() && saved) save_digests(by_digest, kind, *saved);
  return groups;
}

}  // namespace
}  // namespace hopsum::dedup

namespace hopsum {

uint64_t DuplicateGroup::waste() const {
  return own_bytes.empty() ? size * (paths.size() - 1) : std::reduce(own_bytes.begin() + 1, own_bytes.end());
}

DuplicateTotals find_duplicates(Session& session, const DuplicatesRequest& asked, DedupListener& listener) {
  DuplicatesRequest request = asked;
  session.storage().urls().take_all(request.paths);
  session.storage().urls().take_all(request.against);
  const bool compares_or_saves = !request.against.empty() || request.saved_digests;
  if (request.paths.empty() && (request.indexes.empty() || request.whole_folders || compares_or_saves))
    throw RequestError("no file or folder was given");
  if (request.whole_folders && compares_or_saves)
    throw RequestError("whole folders cannot be held against other data, and their digests cannot be saved");
  dedup::Indexes indexes;
  for (const std::string& path : request.indexes) indexes.emplace_back(path);
  dedup::Context context(session, listener, dedup::function_for(indexes, request.function), request.gpu);

  DuplicateTotals totals;
  const std::vector<DuplicateGroup> groups =
      request.paths.empty() ? dedup::find_indexed_duplicates(indexes, request.filter, context, request.with_empty_files)
                            : dedup::find_in_data(request, indexes, context, totals.skipped);
  for (const DuplicateGroup& group : groups) {
    session.check_not_cancelled();
    ++totals.groups;
    totals.duplicates += group.paths.size() - 1;
    totals.wasted_bytes += group.waste();
    listener.on_duplicates(group);
  }
  totals.ok = context.is_ok();
  return totals;
}

}  // namespace hopsum
