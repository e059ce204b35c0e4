#include <algorithm>
#include <filesystem>

#include "cli/commands.h"
#include "cli/report.h"
#include "common/progress.h"
#include "dataset/file_queue.h"
#include "dataset/list_root.h"
#include "hopsum/hopmac.h"

namespace hopsum::cli {
namespace {

using Kind = WalkEntry::Kind;
using Inventory = std::vector<InventoryEntry>;

// The algorithm's id, and then the digest.
std::string identity_of(const Algorithm& algorithm, ByteView digest) {
  return static_cast<char>(algorithm.id) + std::string(chars_of(digest));
}

// Throws if any line is malformed.
Inventory load_inventory(const Options& options, Console& console, const std::string& list,
                         const std::function<const Algorithm&(const ManifestLine&)>& algorithm_of) {
  Inventory entries;
  const auto add = [&](const ManifestLine& line) {
    entries.push_back(
        {std::filesystem::path(line.name).lexically_normal(), identity_of(algorithm_of(line), line.digest)});
  };
  read_manifest(list, options.zero, add, [&](const std::string& why) { console.fail(why); });
  if (console.has_failed()) throw Error(ErrorKind::kIo, list + ": nothing was compared, since it has malformed lines");
  return entries;
}

void filter_and_sort(Inventory& entries, const Filter& filter, const std::string& list) {
  std::erase_if(entries, [&](const InventoryEntry& entry) { return !filter.admits_with_its_folders(entry.name); });
  if (entries.empty()) throw Error(ErrorKind::kIo, list + ": no file was verified: it lists none");
  with_error_prefix(list, [&] { sort_inventory(entries); });
}

class Audit {
 public:
  Audit(const Options& options, Console& console)
      : options_(options),
        console_(console),
        policy_(check_policy(options, options.function())),
        session_(Session::open(options, console)) {}

  void run() {
    Storage& storage = session_.storage();
    if (!S_ISDIR(with_error_prefix(folder_, [&] { return storage.status(folder_); }).mode))
      throw Error(ErrorKind::kIo, folder_ + ": it is not a folder");
    load();
    {
      const WalkOptions walk = options_.walk_options(Links::kFilesOutside);
      const Progress progress(console_, session_.runtime().progress,
                              [&](const std::atomic<bool>& stop) { return storage.measure({folder_}, walk, stop); });
      WalkOptions hashing = walk;
      if (functions_.size() == 1) hashing.hash_ahead = {functions_.begin()->second->unkeyed(), options_.caching()};
      storage.walk(folder_, hashing, [&](const WalkEntry& entry) { visit(entry); });
      queue_->finish();
    }
    std::ranges::stable_sort(found_, {}, &InventoryEntry::name);
    found_.erase(std::ranges::unique(found_, {}, &InventoryEntry::name).begin(), found_.end());
    print_comparison(options_, console_, compare_inventories(listed_, found_), listed_[0].identity.size() - 1);
  }

 private:
  void load() {
    listed_ = load_inventory(options_, console_, list_, [&](const ManifestLine& line) -> const Algorithm& {
      const std::shared_ptr<const HashFunction> function = policy_.function_for(line.tag, line.digest.size());
      return functions_.try_emplace({function->parameters().algorithm.id, line.digest.size() + 1}, function)
          .first->second->parameters()
          .algorithm;
    });
    const ListRoot root =
        with_error_prefix(list_, [&] { return take_off_root(listed_, list_, folder_, session_.storage()); });
    if (root.is_another_folder && !options_.quiet && !options_.status)
      console_.note(folder_ + " is taken for a copy of " + root.prefix);
    if (root.names_elsewhere > 0)
      console_.note(list_ + ": not audited, since they are not under " + folder_ + ": " +
                    std::to_string(root.names_elsewhere) + " of its names");
    filter_and_sort(listed_, session_.storage().filter_under(folder_, options_.filter), list_);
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
      if (listed != nullptr || !own_list_.is(entry, session_.storage()))
        hash(std::string(entry.relative), FileRequest::of(entry, nullptr, nullptr), listed);
    } else if (entry.kind == Kind::kUnreadable || entry.kind == Kind::kLink || entry.kind == Kind::kSpecial) {
      pass_over(entry);
    }
  }

  // What the list has there is not missing just because the walk does not go there.
  void pass_over(const WalkEntry& entry) {
    const std::vector<const InventoryEntry*> listed = listed_at(entry.relative);
    if (entry.kind == Kind::kLink && !listed.empty() && options_.links != Links::kNone) {
      for (const InventoryEntry* each : listed)
        hash(each->name, {with_slash(folder_) + each->name, Naming::kFoundLink}, each);
      return;
    }
    queue_->then([this, listed, kind = entry.kind, path = entry.path, why = entry.why] {
      if (kind != Kind::kUnreadable && listed.empty()) return note_skipped(console_, path, why);
      print_failure(options_, console_, path, kind == Kind::kUnreadable ? why : "it is listed, but is " + why);
      for (const InventoryEntry* each : listed) found_.push_back({each->name, ""});
    });
  }

  void hash(const std::string& name, FileRequest request, const InventoryEntry* listed) {
    const std::string& like = (listed != nullptr ? listed : listed_.data())->identity;
    request.function = functions_.at({like[0], like.size()});
    request.done = [this, name, listed, &parameters = request.function->parameters()](const std::string& path,
                                                                                      FileOutcome& outcome) {
      if (outcome.error && outcome.error->kind() == ErrorKind::kNotFound) return;
      if (outcome.error) print_failure(options_, console_, path, outcome.error->what());
      std::string identity =
          outcome.error ? "" : identity_of(parameters.algorithm, outcome.output.first(parameters.length));
      // A tag that differs is dropped here, so that the time of later comparisons says nothing of it.
      if (options_.key_file && listed != nullptr && !outcome.error &&
          !equal_in_constant_time(bytes_of(identity), bytes_of(listed->identity)))
        identity = "mismatch";
      found_.push_back({name, std::move(identity), outcome.output.size == 0});
    };
    queue_->add(std::move(request));
  }

  const Options& options_;
  Console& console_;
  const std::string &folder_ = *options_.audit, &list_ = options_.inputs[0];
  const OwnFile own_list_{list_ == "-" ? "/dev/stdin" : list_};
  CheckPolicy policy_;
  Session& session_;
  std::map<std::pair<char, size_t>, std::shared_ptr<const HashFunction>>
      functions_;  // by an identity's first byte and size
  Inventory listed_, found_;
  const std::unique_ptr<FileQueue> queue_ = session_.storage().queue({options_.caching()});
};

}  // namespace

void audit_folder(const Options& options, Console& console) { Audit(options, console).run(); }

void compare_manifests(const Options& options, Console& console) {
  const Algorithm asked = options.parameters().algorithm;
  std::map<std::pair<char, size_t>, std::string> empty_identities;
  const auto algorithm_of = [&](const ManifestLine& line) -> const Algorithm& {
    const Algorithm& algorithm = line.tag.empty() ? asked : *algorithm_of_tag(line.tag);
    check_digest_size(line.digest.size(), options.length.value_or(algorithm.default_length), !line.tag.empty());
    std::string& of_empty = empty_identities[{algorithm.id, line.digest.size() + 1}];
    if (of_empty.empty() && algorithm != kKoala)
      of_empty = identity_of(algorithm, hopsum::hash({}, {algorithm, line.digest.size()}));
    return algorithm;
  };
  const auto load = [&](const std::string& list) {
    Inventory entries = load_inventory(options, console, list, algorithm_of);
    filter_and_sort(entries, options.filter, list);
    for (InventoryEntry& entry : entries)
      entry.is_empty = entry.identity == empty_identities.at({entry.identity[0], entry.identity.size()});
    return entries;
  };
  const Inventory before = load(options.inputs[0]);
  print_comparison(options, console, compare_inventories(before, load(options.inputs[1])),
                   before[0].identity.size() - 1);
}

}  // namespace hopsum::cli
