// Holds a manifest against a folder, or against another manifest.
#include <algorithm>
#include <filesystem>

#include "hopsum/hopmac.h"
#include "manifest/reader.h"
#include "manifest/root.h"
#include "manifest/tally.h"
#include "storage/function_policy.h"
#include "storage/progress_scope.h"

namespace hopsum {
namespace {

using Kind = WalkEntry::Kind;
using Inventory = std::vector<InventoryEntry>;

// The algorithm's id, and then the digest.
std::string identity_of(const Algorithm& algorithm, ByteView digest) {
  return static_cast<char>(algorithm.id) + std::string(chars_of(digest));
}

// Nothing if any line is malformed.
std::optional<ListedFiles> load_inventory(const std::string& list, bool zero_terminated, Session& session, Tally& tally,
                                          const std::function<const Algorithm&(const ManifestLine&)>& algorithm_of) {
  ListedFiles listed{list};
  const auto add = [&](const ManifestLine& line) {
    session.check_not_cancelled();
    listed.starts_with_dot = listed.starts_with_dot && (line.name.starts_with("./") || line.name.starts_with(".\\"));
    listed.entries.push_back(
        {std::filesystem::path(line.name).lexically_normal(), identity_of(algorithm_of(line), line.digest)});
  };
  read_manifest(list, zero_terminated, add,
                [&](const Error& error) { tally.add({Status::kMalformed, list, "", error}); });
  if (tally.totals.ok) return listed;
  tally.fail("", {ErrorKind::kInvalidArgument, list + ": nothing was compared, since it has malformed lines"});
  return std::nullopt;
}

void filter_and_sort(Inventory& entries, const Filter& filter, const std::string& list) {
  std::erase_if(entries, [&](const InventoryEntry& entry) { return !filter.admits_with_its_folders(entry.name); });
  if (entries.empty()) throw Error(ErrorKind::kIo, list + ": no file was verified: it lists none");
  with_error_prefix(list, [&] { sort_inventory(entries); });
}

void report_differences(const Inventory& before, const Inventory& after, Tally& tally) {
  tally.add(compare_inventories(before, after));
  const Totals& totals = tally.totals;
  if (totals.count(Status::kUnchanged) + totals.count(Status::kMoved) == 0 && totals.count(Status::kChanged) > 0)
    tally.note(other_function_error("no digest matches", before[0].identity.size() - 1));
}

class AuditJob {
 public:
  AuditJob(Session& session, const AuditRequest& request, ManifestListener& listener)
      : session_(session), request_(request), tally_(listener) {}

  Totals run() {
    if (!S_ISDIR(with_error_prefix(folder_, [&] { return storage_.status(folder_); }).mode))
      throw Error(ErrorKind::kIo, folder_ + ": it is not a folder");
    if (!load()) return tally_.totals;
    const WalkOptions walk{request_.selection.filter, false, request_.selection.links.value_or(Links::kFilesOutside)};
    const ProgressScope progress(
        session_, [&](const std::atomic<bool>& stop) { return storage_.measure({folder_}, walk, stop); });
    WalkOptions hashing = walk;
    if (functions_.size() == 1) hashing.hash_ahead = {functions_.begin()->second->unkeyed(), request_.caching};
    storage_.walk(folder_, hashing, [&](const WalkEntry& entry) { visit(entry); });
    queue_->finish();
    std::ranges::stable_sort(found_, {}, &InventoryEntry::name);
    found_.erase(std::ranges::unique(found_, {}, &InventoryEntry::name).begin(), found_.end());
    report_differences(listed_, found_, tally_);
    return tally_.totals;
  }

 private:
  bool load() {
    const auto algorithm_of = [&](const ManifestLine& line) -> const Algorithm& {
      const std::shared_ptr<const HashFunction> function = policy_.function_for(line.tag, line.digest.size());
      return functions_.try_emplace({function->parameters().algorithm.id, line.digest.size() + 1}, function)
          .first->second->parameters()
          .algorithm;
    };
    std::optional<ListedFiles> loaded = load_inventory(list_, request_.zero_terminated, session_, tally_, algorithm_of);
    if (!loaded) return false;
    const ManifestRoot root = with_error_prefix(list_, [&] { return take_off_root(*loaded, folder_, storage_); });
    listed_ = std::move(loaded->entries);
    if (root.is_another_folder) tally_.listener.on_copy(root.prefix, folder_);
    if (root.names_elsewhere > 0) {
      tally_.note(list_ + ": not audited, since they are not under " + folder_ + ": " +
                  std::to_string(root.names_elsewhere) + " of its names");
    }
    filter_and_sort(listed_, storage_.filter_under(folder_, request_.selection.filter), list_);
    return true;
  }

  const InventoryEntry* find_listed(std::string_view name) const {
    const auto match = std::ranges::lower_bound(listed_, name, {}, &InventoryEntry::name);
    return match != listed_.end() && match->name == name ? &*match : nullptr;
  }

  // What is listed under this name, as a file or as a folder.
  std::vector<const InventoryEntry*> listed_at(std::string_view name) const {
    std::vector<const InventoryEntry*> entries;
    if (const InventoryEntry* file = find_listed(name)) entries.push_back(file);
    const std::string prefix = name.empty() ? "" : std::string(name) + '/';
    for (auto each = std::ranges::lower_bound(listed_, prefix, {}, &InventoryEntry::name);
         each != listed_.end() && each->name.starts_with(prefix); ++each)
      entries.push_back(&*each);
    return entries;
  }

  void visit(const WalkEntry& entry) {
    if (entry.kind == Kind::kFile) {
      const InventoryEntry* listed = find_listed(entry.relative);
      if (listed != nullptr || !own_list_.is(entry, storage_))
        hash(std::string(entry.relative), FileRequest::of(entry, nullptr, nullptr), listed);
    } else if (entry.kind == Kind::kUnreadable || entry.kind == Kind::kLink || entry.kind == Kind::kSpecial) {
      pass_over(entry);
    }
  }

  // What the list has there is not missing just because the walk does not go there.
  void pass_over(const WalkEntry& entry) {
    const std::vector<const InventoryEntry*> listed = listed_at(entry.relative);
    if (entry.kind == Kind::kLink && !listed.empty() && request_.selection.links != Links::kNone) {
      for (const InventoryEntry* each : listed)
        hash(each->name, {with_slash(folder_) + each->name, NameOrigin::kFoundLink}, each);
    } else if (entry.kind != Kind::kUnreadable && listed.empty()) {
      queue_->then([this, path = entry.path, what = entry.why] { tally_.listener.on_skipped(path, what); });
    } else {
      const Error error =
          entry.kind == Kind::kUnreadable ? entry.error() : Error(ErrorKind::kIo, "it is listed, but is " + entry.why);
      queue_->then([this, listed, path = entry.path, error] {
        tally_.fail(path, error);
        for (const InventoryEntry* each : listed) found_.push_back({each->name, ""});
      });
    }
  }

  void hash(const std::string& name, FileRequest file, const InventoryEntry* listed) {
    const std::string& like = (listed != nullptr ? listed : listed_.data())->identity;
    file.function = functions_.at({like[0], like.size()});
    file.done = [this, name, listed, &parameters = file.function->parameters()](const std::string& path,
                                                                                FileOutcome& outcome) {
      if (outcome.error && outcome.error->kind() == ErrorKind::kNotFound) return;
      outcome.error ? tally_.fail(path, *outcome.error) : tally_.count_file(outcome.output.size);
      std::string identity =
          outcome.error ? "" : identity_of(parameters.algorithm, outcome.output.first(parameters.length));
      // A tag that differs is dropped here, so that the time of later comparisons says nothing of it.
      if (request_.function.key && listed != nullptr && !outcome.error &&
          !equal_in_constant_time(bytes_of(identity), bytes_of(listed->identity)))
        identity = "mismatch";
      found_.push_back({name, std::move(identity), outcome.output.size == 0});
    };
    queue_->add(std::move(file));
  }

  Session& session_;
  Storage& storage_ = session_.storage();
  const AuditRequest& request_;
  const std::string &folder_ = request_.folder, &list_ = request_.manifest;
  Tally tally_;
  const OwnFile own_list_{list_ == "-" ? "/dev/stdin" : list_};
  CheckPolicy policy_{request_.function, session_};
  // By an identity's first byte and its size.
  std::map<std::pair<char, size_t>, std::shared_ptr<const HashFunction>> functions_;
  Inventory listed_, found_;
  const std::unique_ptr<FileQueue> queue_ = storage_.queue({request_.caching});
};

}  // namespace

Totals audit_folder(Session& session, const AuditRequest& request, ManifestListener& listener) {
  return AuditJob(session, request, listener).run();
}

Totals compare_manifests(Session& session, const CompareRequest& request, ManifestListener& listener) {
  Tally tally(listener);
  const Algorithm asked = request.function.algorithm.value_or(kKt128);
  std::map<std::pair<char, size_t>, std::string> empty_identities;
  const auto algorithm_of = [&](const ManifestLine& line) -> const Algorithm& {
    const Algorithm& algorithm = line.tag.empty() ? asked : algorithm_of_tag(line.tag);
    check_digest_size(line.digest.size(), request.function.length.value_or(algorithm.default_length),
                      !line.tag.empty());
    std::string& of_empty = empty_identities[{algorithm.id, line.digest.size() + 1}];
    if (of_empty.empty() && algorithm != kKoala)
      of_empty = identity_of(algorithm, hopsum::hash({}, {algorithm, line.digest.size()}));
    return algorithm;
  };
  const auto load = [&](const std::string& list) {
    std::optional<ListedFiles> listed = load_inventory(list, request.zero_terminated, session, tally, algorithm_of);
    if (!listed) return listed;
    filter_and_sort(listed->entries, {}, list);
    for (InventoryEntry& entry : listed->entries)
      entry.is_empty = entry.identity == empty_identities.at({entry.identity[0], entry.identity.size()});
    return listed;
  };
  std::optional<ListedFiles> before = load(request.earlier), after = before ? load(request.later) : std::nullopt;
  if (!before || !after) return tally.totals;
  if (const auto [original, copy] = take_off_roots(*before, *after); original != copy)
    listener.on_copy(original.empty() ? "./" : original, copy.empty() ? "./" : copy);
  for (ListedFiles* listed : {&*before, &*after}) filter_and_sort(listed->entries, request.filter, listed->path);
  report_differences(before->entries, after->entries, tally);
  return tally.totals;
}

}  // namespace hopsum
