// Holds a manifest against all of a folder.
#include <algorithm>
#include <set>

#include "comparisons.h"
#include "hopsum/hopmac.h"
#include "manifest/digest_layout.h"
#include "manifest/function_guess.h"
#include "manifest/list_loader.h"
#include "storage/progress_scope.h"
#include "storage/url_rules.h"
#include "store_queries.h"
#include "support/records.h"

namespace hopsum {
namespace {

using Kind = WalkEntry::Kind;

// The number of a layout, and then what is claimed in it.
std::string identity_of(uint32_t layout, ByteView claim) {
  return std::string(chars_of(Packer().number(layout).raw(claim).bytes));
}
uint32_t layout_of(const InventoryEntry& entry) { return Unpacker{bytes_of(entry.identity)}.number<uint32_t>(); }

// How a comparison differs from an audit.
struct AuditVariant {
  bool is_list_earlier = true;
  std::shared_ptr<StoredChecksums> store = {};  // if the folder's files are its objects
  bool asks_store = false;
};

class AuditJob {
 public:
  AuditJob(Session& session, const AuditRequest& request, ManifestListener& listener, AuditVariant variant = {})
      : session_(session), request_(request), variant_(std::move(variant)), tally_(listener) {}

  Totals run() {
    if (!S_ISDIR(with_error_prefix(folder_, [&] { return storage_.status(folder_); }).mode))
      throw Error(ErrorKind::kIo, folder_ + ": it is not a folder");
    if (!load()) return tally_.totals;
    const WalkOptions walk{request_.selection.filter, false, request_.selection.links.value_or(Links::kFilesOutside)};
    const ProgressScope progress(
        session_, [&](const std::atomic<bool>& stop) { return storage_.measure({folder_}, walk, stop); });
    WalkOptions hashing = walk;
    hashing.with_versions = variant_.asks_store;
    if (layouts_.size() == 1) hashing.hash_ahead = {layouts_[0].function->unkeyed(), request_.caching};
    storage_.walk(folder_, hashing, [&](const WalkEntry& entry) { visit(entry); });
    if (variant_.asks_store) judge_objects();
    queue_->finish();
    std::ranges::stable_sort(found_, {}, &InventoryEntry::name);
    found_.erase(std::ranges::unique(found_, {}, &InventoryEntry::name).begin(), found_.end());
    tally_.add(variant_.is_list_earlier ? compare_inventories(listed_, found_) : compare_inventories(found_, listed_));
    if (guess_ && tally_.has_only_mismatches()) tally_.note(other_function_error("no digest matches", untagged_size_));
    return tally_.totals;
  }

 private:
  struct Object {
    std::string name;
    Version version;
    const InventoryEntry* listed;
  };

  bool load() {
    const auto identity = [&](const ListedFile& file) {
      if (untagged_size_ == 0 && file.digests[0].tag.empty()) untagged_size_ = file.digests[0].digest.size();
      return identity_of(layouts_.number_of(file), claim_of(file));
    };
    std::optional<ListedFiles> loaded =
        load_list({list_, request_.zero_terminated, policy_.is_plain()}, session_, tally_, identity);
    if (!loaded) return false;
    const ManifestRoot root = with_error_prefix(list_, [&] { return take_off_root(*loaded, folder_, storage_); });
    if (root.is_another_folder) {
      variant_.is_list_earlier ? tally_.listener.on_copy(root.prefix, folder_)
                               : tally_.listener.on_copy(folder_, root.prefix);
    }
    if (root.names_elsewhere > 0) {
      tally_.note(list_ + ": not audited, since they are not under " + folder_ + ": " +
                  std::to_string(root.names_elsewhere) + " of its names");
    }
    filter_and_sort(*loaded, storage_.filter_under(folder_, request_.selection.filter));
    listed_ = std::move(loaded->entries);
    if (untagged_size_ > 0) guess_function();
    for (uint32_t number = 0; number < layouts_.size(); ++number) {
      try {
        layouts_[number];
      } catch (const Error& error) {
        reject_line(list_, layouts_.first_with(number), error, tally_);
      }
    }
    return is_well_formed(list_, tally_);
  }

  // By listed names from all over the list, and then by the folder's first files, in case all have moved.
  void guess_function() {
    const auto is_listed = [&](size_t /*index*/, ByteView digest) {
      return std::ranges::any_of(
          listed_, [&](const InventoryEntry& entry) { return entry.identity.ends_with(chars_of(digest)); });
    };
    std::vector<std::string> paths;
    for (size_t index = 0; index < listed_.size(); index += listed_.size() / FunctionGuess::kFilesAtOnce + 1) {
      if (may_look_up(folder_, listed_[index].name)) paths.push_back(with_slash(folder_) + listed_[index].name);
    }
    std::vector<Algorithm> candidates = policy_.candidates_for(untagged_size_, list_);
    if (variant_.asks_store) guess_from_store(*variant_.store, session_, paths, is_listed, candidates);
    guess_.emplace(session_, FunctionGuess::Settings{candidates, untagged_size_, {}, request_.caching});
    guess_->try_files(paths, is_listed, true);
    if (!guess_->is_settled() &&
        std::ranges::none_of(paths, [&](const std::string& path) { return storage_.find(path).has_value(); })) {
      paths.clear();
      storage_.walk(folder_, {request_.selection.filter}, [&](const WalkEntry& entry) {
        if (entry.kind == Kind::kFile && paths.size() < FunctionGuess::kFilesAtOnce) paths.push_back(entry.path);
      });
      guess_->try_files(paths, is_listed, true);
    }
    policy_.take_untagged_as(guess_->likeliest());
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
    if (entry.kind == Kind::kFile && variant_.asks_store) {
      objects_.push_back({std::string(entry.relative), entry.version, find_listed(entry.relative)});
    } else if (entry.kind == Kind::kFile) {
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

  uint32_t layout_for(const InventoryEntry* listed) const {
    return layout_of(listed != nullptr ? *listed : listed_[0]);
  }

  // Downloads only the objects whose stored checksums cannot decide. A new one matters only if it may have moved.
  void judge_objects() {
    std::vector<bool> is_found(listed_.size());
    for (const Object& object : objects_) {
      if (object.listed != nullptr) is_found[object.listed - listed_.data()] = true;
    }
    std::set<std::string_view> gone;
    for (size_t index = 0; index < listed_.size(); ++index) {
      if (!is_found[index]) gone.insert(listed_[index].identity);
    }
    const auto matters = [&](const Object& object) { return object.listed != nullptr || !gone.empty(); };
    std::vector<std::optional<StoredClaim>> claims(objects_.size());
    for_each_query(session_, objects_.size(), [&](size_t index) {
      const Object& object = objects_[index];
      if (!matters(object)) return;
      claims[index] = ask_for_claim(*variant_.store, with_slash(folder_) + object.name, object.version.size(),
                                    layouts_[layout_for(object.listed)]);
    });
    for (size_t index = 0; index < objects_.size(); ++index) {
      const auto& [name, version, listed] = objects_[index];
      const std::optional<StoredClaim>& stored = claims[index];
      const std::string identity = identity_of(layout_for(listed), stored ? stored->claim : Bytes());
      const bool matches = stored && (listed != nullptr ? identity == listed->identity : gone.contains(identity));
      if (matters(objects_[index]) && !matches && !(stored && stored->is_certain)) {
        hash(name, {.path = with_slash(folder_) + name, .origin = NameOrigin::kFound, .version = version}, listed);
        continue;
      }
      if (stored) ++tally_.totals.judged_by_store;
      if (matches && listed != nullptr) tally_.count_proof(layouts_[layout_for(listed)].parts);
      tally_.count_file(version.size());
      session_.count_done(static_cast<int64_t>(version.size()));
      found_.push_back({name, identity, version.size() == 0});
    }
  }

  void hash(const std::string& name, FileRequest file, const InventoryEntry* listed) {
    const uint32_t number = layout_for(listed);
    const DigestLayout& layout = layouts_[number];
    file.function = layout.function;
    file.done = [this, name, listed, number, &layout](const std::string& path, FileOutcome& outcome) {
      if (outcome.error && outcome.error->kind() == ErrorKind::kNotFound) return;
      if (outcome.error) {
        tally_.fail(path, *outcome.error);
        return found_.push_back({name, ""});
      }
      const uint64_t size = outcome.output.size;
      std::string identity =
          identity_of(number, layout.claim_met_by(outcome.output.first(layout.function->parameters().length), size));
      const bool is_unchanged =
          listed != nullptr && equal_in_constant_time(bytes_of(identity), bytes_of(listed->identity));
      tally_.count_file(size);
      if (variant_.store) ++tally_.totals.downloaded;
      if (is_unchanged) tally_.count_proof(layout.parts);
      // A tag that differs is dropped here, so that the time of later comparisons says nothing of it.
      if (request_.function.key && listed != nullptr && !is_unchanged) identity = "mismatch";
      found_.push_back({name, std::move(identity), size == 0});
    };
    if (std::optional<FileOutcome> read = guess_ ? guess_->take(file.path, *layout.function) : std::nullopt)
      return queue_->then([file, outcome = std::move(*read)]() mutable { file.done(file.path, outcome); });
    queue_->add(std::move(file));
  }

  Session& session_;
  Storage& storage_ = session_.storage();
  const AuditRequest& request_;
  const AuditVariant variant_;
  const std::string &folder_ = request_.folder, &list_ = request_.manifest;
  Tally tally_;
  const OwnFile own_list_{list_ == "-" ? "/dev/stdin" : list_};
  CheckPolicy policy_{request_.function, session_};
  DigestLayouts layouts_{policy_, false};
  std::optional<FunctionGuess> guess_;
  size_t untagged_size_ = 0;
  std::vector<InventoryEntry> listed_, found_;
  std::vector<Object> objects_;  // of a store that is to be asked about them
  const std::unique_ptr<FileQueue> queue_ = storage_.queue({request_.caching});
};

}  // namespace

Totals audit_folder(Session& session, const AuditRequest& asked, ManifestListener& listener) {
  AuditRequest request = asked;
  for (std::string* name : {&request.manifest, &request.folder}) *name = session.storage().urls().take(*name);
  return AuditJob(session, request, listener).run();
}

Totals compare_list_and_folder(Session& session, const CompareRequest& request, bool is_list_earlier,
                               ManifestListener& listener) {
  const AuditRequest audit{is_list_earlier ? request.earlier : request.later,
                           is_list_earlier ? request.later : request.earlier,
                           request.zero_terminated,
                           request.selection,
                           request.function,
                           request.caching};
  const std::shared_ptr<StoredChecksums> store = session.storage().stored_checksums(audit.folder);
  return AuditJob(session, audit, listener, {is_list_earlier, store, store && !request.downloads}).run();
}

}  // namespace hopsum
