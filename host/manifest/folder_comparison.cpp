// Compares two folders, either of which may be a store's prefix. It reads only the files that could be the same as one
// on the other side.
#include <algorithm>
#include <future>
#include <map>

#include "compared_files.h"
#include "comparisons.h"
#include "manifest/tally.h"
#include "storage/function_policy.h"
#include "storage/progress_scope.h"
#include "support/records.h"
#include "support/url.h"

namespace hopsum {
namespace {

void on_both_sides(const std::function<void(size_t side)>& work) {
  std::future<void> other = std::async(std::launch::async, work, 1);
  work(0);
  other.get();
}

// The files under this name, as a file or as a folder.
std::vector<const ComparedFile*> files_at(const std::vector<ComparedFile>& files, const std::string& name) {
  std::vector<const ComparedFile*> found;
  const auto same = std::ranges::lower_bound(files, name, {}, &ComparedFile::name);
  if (same != files.end() && same->name == name) found.push_back(&*same);
  const std::string prefix = name.empty() ? "" : name + '/';
  for (auto each = std::ranges::lower_bound(files, prefix, {}, &ComparedFile::name);
       each != files.end() && each->name.starts_with(prefix); ++each)
    found.push_back(&*each);
  return found;
}

class FolderComparison {
 public:
  FolderComparison(Session& session, const CompareRequest& request, ManifestListener& listener)
      : session_(session), request_(request), tally_(listener) {}

  Totals run() {
    if (storage_.status(request_.earlier).real_path == storage_.status(request_.later).real_path)
      tally_.note(request_.earlier + " and " + request_.later + " are one and the same folder");
    list_files();
    const std::vector<FileGroup> groups = group_files();
    ask_the_stores(groups);
    for (const FileGroup& group : groups) choose_what_to_read(group);
    read_files();
    count(groups);
    tally_.add(compare_inventories(inventory_of(0), inventory_of(1), Spelling::kOfFiles));
    return tally_.totals;
  }

 private:
  // What a walk met that is no file.
  struct Oddity {
    WalkEntry::Kind kind;
    std::string path, name, target;
    Error error;
  };

  void list_files() {
    // A pattern that starts with one folder's path holds for the other too.
    const Filter filter =
        storage_.filter_under(request_.later, storage_.filter_under(request_.earlier, request_.selection.filter));
    const WalkOptions options{filter, true, request_.selection.links.value_or(Links::kFilesOutside)};
    std::array<std::vector<Oddity>, 2> oddities;
    std::array<std::optional<Error>, 2> emptiness;
    on_both_sides([&](size_t side) {
      EmptyWalk empty(filter, false);
      storage_.walk(given(side), options, [&](const WalkEntry& entry) {
        using enum WalkEntry::Kind;
        empty.note(entry);
        if (entry.kind == kFile)
          folders_[side].files.push_back(
              {std::string(entry.relative), entry.origin(), entry.version, entry.entity_tag});
        if (entry.kind == kLink || entry.kind == kSpecial || entry.kind == kUnreadable)
          oddities[side].push_back({entry.kind, entry.path, std::string(entry.relative), entry.target, entry.error()});
      });
      sort_files(side);
      emptiness[side] = empty.failure();
    });
    std::array<std::vector<ComparedFile>, 2> more;
    for (const size_t side : {0, 1}) {
      if (emptiness[side]) tally_.fail(given(side), *emptiness[side]);
      for (const Oddity& oddity : oddities[side]) take_oddity(oddity, side, more[side]);
    }
    for (const size_t side : {0, 1}) {
      std::ranges::move(more[side], std::back_inserter(folders_[side].files));
      sort_files(side);
    }
  }

  void sort_files(size_t side) {
    std::vector<ComparedFile>& files = folders_[side].files;
    if (!std::ranges::is_sorted(files, {}, &ComparedFile::name))
      std::ranges::stable_sort(files, {}, &ComparedFile::name);
    files.erase(std::ranges::unique(files, {}, &ComparedFile::name).begin(), files.end());
  }

  // What the other side has there is not absent from this one just because the walk does not go there.
  void take_oddity(const Oddity& oddity, size_t side, std::vector<ComparedFile>& more) {
    using enum WalkEntry::Kind;
    const ComparedFolder& other = folders_[1 - side];
    const std::vector<const ComparedFile*> there = files_at(other.files, oddity.name);
    if (oddity.kind == kUnreadable) {
      tally_.fail(oddity.path, oddity.error);
      for (const ComparedFile* each : there) more.push_back({.name = each->name, .is_hidden = true});
    } else if (oddity.kind == kLink && !there.empty() && request_.selection.links != Links::kNone) {
      for (const ComparedFile* each : there) {
        if (!is_safe_relative_path(each->name)) {
          tally_.fail(other.path_of(*each), unsafe_key());
          continue;
        }
        const std::optional<PathStatus> status = storage_.find(folders_[side].path_of(*each));
        if (status && S_ISREG(status->mode)) more.push_back({each->name, NameOrigin::kFoundLink, status->version});
      }
    } else if (oddity.kind == kLink && !other.store) {
      more.push_back({.name = oddity.name, .identity = 'l' + oddity.target, .is_link = true});
    } else {
      tally_.listener.on_skipped(oddity.path, oddity.error.what());
    }
  }

  std::vector<FileGroup> group_files() {
    std::vector<FileGroup> groups;
    std::map<uint64_t, FileGroup> alone;  // by size
    const auto has_content = [](const ComparedFile& file) { return !file.is_link && !file.is_hidden; };
    const auto leave_alone = [&](ComparedFile& file, size_t side) {
      if (has_content(file)) alone[file.size()].sides[side].push_back(&file);
    };
    std::vector<ComparedFile>& later = folders_[1].files;
    auto now = later.begin();
    for (ComparedFile& then : folders_[0].files) {
      for (; now != later.end() && now->name < then.name; ++now) leave_alone(*now, 1);
      if (now == later.end() || now->name != then.name) {
        leave_alone(then, 0);
        continue;
      }
      if (has_content(then) && has_content(*now) && then.size() == now->size())
        groups.push_back({{{{&then}, {&*now}}}, true});
      ++now;
    }
    for (; now != later.end(); ++now) leave_alone(*now, 1);
    for (auto& [size, group] : alone) {
      if (!group.sides[0].empty() && !group.sides[1].empty()) groups.push_back(std::move(group));
    }
    return groups;
  }

  void ask_the_stores(const std::vector<FileGroup>& groups) {
    if (request_.downloads || !policy_.is_plain() || (!folders_[0].store && !folders_[1].store)) return;
    uint64_t local_bytes = 0;
    for (const FileGroup& group : groups) {
      for (const size_t side : {0, 1})
        local_bytes += folders_[side].store ? 0 : group.sides[side].size() * group.sides[side][0]->size();
    }
    const ProgressScope progress(session_, local_bytes);
    match_by_stored_checksums(session_, folders_, groups, {request_.function.algorithm, request_.caching});
  }

  // Of files that are known to be the same, one stands for all. It is read if one side has more of them than the other,
  // and the other has some left over too.
  static void choose_what_to_read(const FileGroup& group) {
    std::map<ComparedFile*, int64_t> surplus;
    for (const size_t side : {0, 1}) {
      for (ComparedFile* file : group.sides[side]) {
        if (!file->error && !file->has_no_equal)
          surplus[file->twin != nullptr ? file->twin : file] += side == 0 ? -1 : 1;
      }
    }
    if (std::ranges::none_of(surplus, [](const auto& each) { return each.second < 0; }) ||
        std::ranges::none_of(surplus, [](const auto& each) { return each.second > 0; }))
      return;
    for (const auto& [file, count] : surplus) file->is_to_be_read = count != 0;
  }

  void read_files() {
    uint64_t total = 0;
    for (const ComparedFolder& folder : folders_) {
      for (const ComparedFile& file : folder.files) total += file.is_to_be_read ? file.size() : 0;
    }
    std::optional<ProgressScope> progress;
    if (total > 0) progress.emplace(session_, total);
    on_both_sides([&](size_t side) {
      const std::unique_ptr<FileQueue> queue = storage_.queue({request_.caching});
      for (ComparedFile& file : folders_[side].files) {
        if (!file.is_to_be_read) continue;
        queue->add({folders_[side].path_of(file), file.origin, function_,
                    [&file, this](const std::string& /*path*/, FileOutcome& outcome) {
                      file.error = std::move(outcome.error);
                      if (!file.error)
                        (file.identity = "d") += chars_of(outcome.output.first(function_->parameters().length));
                    },
                    file.version});
      }
      queue->finish();
    });
  }

  void count(const std::vector<FileGroup>& groups) {
    const std::array<OutputPart, 1> digest{{{function_->parameters().algorithm, 0, function_->parameters().length}}};
    for (const FileGroup& group : groups) {
      for (const size_t side : {0, 1}) {
        for (const ComparedFile* file : group.sides[side]) {
          if (file->error) tally_.fail(folders_[side].path_of(*file), *file->error);
          if (file->error || !folders_[side].store) continue;
          tally_.totals.downloaded += file->is_to_be_read ? 1 : 0;
          tally_.totals.judged_by_store += file->is_judged_by_store && !file->is_to_be_read ? 1 : 0;
        }
      }
      const ComparedFile &then = *group.sides[0][0], &now = *group.sides[1][0];
      if (!group.has_one_name || then.error || now.error) continue;
      if (then.twin != nullptr || now.twin != nullptr) {
        tally_.totals.weakly_proved += then.is_weakly_proved || now.is_weakly_proved ? 1 : 0;
      } else if (then.is_to_be_read && then.identity == now.identity) {
        tally_.count_proof(digest);
      }
    }
    for (const ComparedFile& file : folders_[1].files) {
      if (!file.is_link && !file.is_hidden && !file.error) tally_.count_file(file.size());
    }
  }

  // A file that has not been read is the same as no other but its twins.
  std::vector<InventoryEntry> inventory_of(size_t side) {
    std::vector<InventoryEntry> entries;
    entries.reserve(folders_[side].files.size());
    for (ComparedFile& file : folders_[side].files) {
      const ComparedFile& first = file.twin != nullptr ? *file.twin : file;
      std::string identity = first.identity;
      if (identity.empty()) (identity = "u") += chars_of(Packer().number(reinterpret_cast<uintptr_t>(&first)).bytes);
      if (file.error || file.is_hidden) identity.clear();
      entries.push_back({std::move(file.name), std::move(identity), file.size() == 0});
    }
    return entries;
  }

  const std::string& given(size_t side) const { return side == 0 ? request_.earlier : request_.later; }
  ComparedFolder folder_at(const std::string& path) { return {with_slash(path), storage_.stored_checksums(path)}; }

  Session& session_;
  Storage& storage_ = session_.storage();
  const CompareRequest& request_;
  Tally tally_;
  CheckPolicy policy_{request_.function, session_};
  const std::shared_ptr<const HashFunction> function_ = policy_.function_to_give({});
  std::array<ComparedFolder, 2> folders_{folder_at(request_.earlier), folder_at(request_.later)};
};

}  // namespace

Totals compare_folders(Session& session, const CompareRequest& request, ManifestListener& listener) {
  return FolderComparison(session, request, listener).run();
}

}  // namespace hopsum
