#include "bag_contents.h"

#include <algorithm>

#include "manifest/respelling.h"
#include "storage/storage.h"

namespace hopsum {
namespace {

// Throws unless it is a regular file, or a link to one in the bag.
uint64_t size_within_bag(const WalkEntry& found, const std::string& real_prefix) {
  using Kind = WalkEntry::Kind;
  if (found.kind == Kind::kUnreadable) throw found.error();
  if (found.kind == Kind::kSpecial) throw Error(ErrorKind::kIo, "it is " + found.why + ", and not a regular file");
  if (found.kind != Kind::kLink) return found.version.size();
  const std::string target = with_error_prefix("the link cannot be followed", [&] { return real_path(found.path); });
  if (!with_slash(target).starts_with(real_prefix))
    throw Error(ErrorKind::kIo, "it is a link that leads out of the bag");
  const struct stat status = FileSystem::of_this_process().status(target);
  if (!S_ISREG(status.st_mode)) throw Error(ErrorKind::kIo, "it is a link, but not to a regular file");
  return status.st_size;
}

}  // namespace

BagContents::BagContents(const std::string& folder, Session& session) {
  const std::string real_prefix = with_error_prefix(folder, [&] { return with_slash(real_path(folder)); });
  session.storage().walk(folder, {.filter = {}, .with_versions = true}, [&](const WalkEntry& found) {
    session.check_not_cancelled();
    if (found.kind == WalkEntry::Kind::kFolder) {
      if (found.relative == "data") has_payload_folder = true;
      if (!found.why.empty()) unlisted_folders.emplace(found.relative, found.error());
    } else if (found.kind != WalkEntry::Kind::kFolderEnd && !unlisted_folders.contains(std::string(found.relative))) {
      add(found, real_prefix);
    }
  });
  if (unlisted_folders.contains("")) throw unlisted_folders.at("").about(folder);
}

void BagContents::add(const WalkEntry& found, const std::string& real_prefix) {
  const std::string name(found.relative);
  char* const kept = static_cast<char*>(names_.allocate(name.size() + 1, 1));
  std::copy_n(name.c_str(), name.size() + 1, kept);
  Entry& entry = entries.emplace_back(Entry{kept});
  if (std::string normal = composed(name); normal != name) decomposed_.emplace(std::move(normal), &entry);
  try {
    const uint64_t size = size_within_bag(found, real_prefix);
    if (!entry.is_payload()) return;
    ++payload_files;
    payload_bytes += size;
  } catch (const Error& error) {
    refused.emplace(&entry, error);
  }
}

BagContents::Entry* BagContents::find(std::string_view name) {
  // Most manifests are nearly sorted, and are read side by side.
  for (const size_t near : {latest_, latest_ + 1}) {
    if (near < entries.size() && entries[near].name() == name) return &entries[latest_ = near];
  }
  const auto found = std::ranges::lower_bound(entries, name, {}, &Entry::name);
  if (found == entries.end() || found->name() != name) return nullptr;
  latest_ = found - entries.begin();
  return &*found;
}

BagContents::Entry* BagContents::find_in_any_form(const std::string& name) {
  const std::string normal = composed(name);
  Entry* const as_composed = find(normal);
  if (decomposed_.count(normal) + (as_composed != nullptr ? 1 : 0) != 1) return nullptr;
  return as_composed != nullptr ? as_composed : decomposed_.find(normal)->second;
}

}  // namespace hopsum
