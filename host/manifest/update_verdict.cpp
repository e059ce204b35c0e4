#include "manifest/update_verdict.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace hopsum {
namespace {

class Judge {
 public:
  Judge(const std::deque<UpdateEntry>& entries, const Version& manifest) : entries_(entries), manifest_(manifest) {}

  Status status_of(UpdateEntry& entry) {
    const auto& [digest, version] = *entry.read;
    if (digest == entry.listed.digest) return Status::kUnchanged;
    const Status if_edited = entry.is_listed() ? Status::kChanged : Status::kNew;
    if (!version) return if_edited;  // a pipe or a device

    const UpdateEntry* former = former_entry_of(*version, digest);
    if (former != nullptr && former->listed.digest == digest) return if_edited;
    if (former != nullptr) {
      if (former != &entry) entry.former = former;
      return Status::kDamaged;
    }
    // Touching or copying a file that has been reported does not mend it.
    const bool was_refused = digest == entry.refused_digest;
    if (const std::optional<Version>& saved = entry.listed.version) {
      const bool is_unedited = version->looks_unedited_since(*saved) || version->looks_cut_short_since(*saved);
      return was_refused || is_unedited ? Status::kDamaged : Status::kChanged;
    }
    return entry.is_listed() && (was_refused || !version->is_newer_than(manifest_)) ? Status::kUnexplained : if_edited;
  }

 private:
  // The listed entry that was this very file, under any name, if nobody has edited it since. Of several, one that has
  // this digest comes first.
  const UpdateEntry* former_entry_of(const Version& version, const Bytes& digest) {
    if (!std::exchange(has_index_, true)) {
      for (const UpdateEntry& entry : entries_) {
        if (entry.listed.version) by_inode_.emplace(entry.listed.version->file().inode, &entry);
      }
    }
    const UpdateEntry* former = nullptr;
    for (auto [each, end] = by_inode_.equal_range(version.file().inode); each != end; ++each) {
      const UpdateEntry& entry = *each->second;
      if (version.looks_unedited_since(*entry.listed.version) && (former == nullptr || entry.listed.digest == digest))
        former = &entry;
    }
    return former;
  }

  const std::deque<UpdateEntry>& entries_;
  const Version manifest_;
  std::multimap<uint64_t, const UpdateEntry*> by_inode_;
  bool has_index_ = false;
};

// A move to another file system, or a restore under another name, gives a file a new inode. So a new file is also taken
// for one that has gone if it has the damage that was reported of that, or its last name, size and modification time.
void follow_copied_files(std::deque<UpdateEntry>& entries) {
  const auto is_gone = [](const UpdateEntry& entry) { return entry.is_listed() && entry.status == Status::kDropped; };
  if (std::ranges::none_of(entries, is_gone)) return;
  std::set<std::string_view> listed, found;
  for (const UpdateEntry& entry : entries) {
    if (is_gone(entry)) listed.insert(chars_of(entry.listed.digest));
    if (entry.status == Status::kNew) found.insert(chars_of(entry.read->digest));
  }
  const auto likeness = [](std::string_view name, const Version& version) {
    constexpr int64_t kCoarsestTime = 2'000'000'000;
    return std::tuple(name.substr(name.rfind('/') + 1), version.size(), version.stamp().modified_ns / kCoarsestTime);
  };
  std::map<std::string_view, const UpdateEntry*> by_damage;
  std::map<std::tuple<std::string_view, uint64_t, int64_t>, const UpdateEntry*> by_likeness;
  for (const UpdateEntry& entry : entries) {
    if (!is_gone(entry) || found.contains(chars_of(entry.listed.digest))) continue;
    if (!entry.refused_digest.empty()) by_damage.emplace(chars_of(entry.refused_digest), &entry);
    if (entry.listed.version) by_likeness.emplace(likeness(entry.name, *entry.listed.version), &entry);
  }
  for (UpdateEntry& entry : entries) {
    if (entry.status != Status::kNew || !entry.read->version || listed.contains(chars_of(entry.read->digest))) continue;
    const Version& version = *entry.read->version;
    const auto alike = by_likeness.find(likeness(entry.name, version));
    if (auto damaged = by_damage.extract(chars_of(entry.read->digest))) {
      entry.former = damaged.mapped();
    } else if (alike != by_likeness.end() && version.looks_unedited_since(*alike->second->listed.version)) {
      entry.former = by_likeness.extract(alike).mapped();
    }
    if (entry.former != nullptr) entry.status = Status::kDamaged;
  }
}

}  // namespace

void judge_read_entries(std::deque<UpdateEntry>& entries, const Version& manifest) {
  Judge judge(entries, manifest);
  for (UpdateEntry& entry : entries) {
    if (entry.read) entry.status = judge.status_of(entry);
  }
  follow_copied_files(entries);
}

}  // namespace hopsum
