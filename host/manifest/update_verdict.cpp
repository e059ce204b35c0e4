#include "manifest/update_verdict.h"

#include <map>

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
    if (entry.listed.version)
      return was_refused || version->looks_unedited_since(*entry.listed.version) ? Status::kDamaged : if_edited;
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

}  // namespace

void judge_read_entries(std::deque<UpdateEntry>& entries, const Version& manifest) {
  Judge judge(entries, manifest);
  for (UpdateEntry& entry : entries) {
    if (entry.read) entry.status = judge.status_of(entry);
  }
}

}  // namespace hopsum
