#include "repair/source_folders.h"

#include <algorithm>

#include "storage/url_rules.h"

namespace hopsum::mend {

SourceFolders::SourceFolders(Storage& storage, const std::vector<std::string>& sources, const ListedFiles& listed,
                             const std::vector<size_t>& wanted, Listener& listener)
    : storage_(storage) {
  bool has_any = false;
  for (const std::string& source : sources) {
    try {
      with_error_prefix(source, [&] { add(with_slash(source), listed, wanted); });
      has_any = true;
    } catch (const Error& error) {
      storage.engine().check_not_cancelled();
      if (&source == &sources.back() && !has_any) throw;
      listener.on_note(error.what(), error.remedy());
    }
  }
}

void SourceFolders::add(const std::string& source, const ListedFiles& listed, const std::vector<size_t>& wanted) {
  if (!is_url(source) && !S_ISDIR(storage_.status(source).mode)) refuse("it is not a folder");
  // A copy may hold only a few of the files, which a sample of all the names would miss. So the wanted ones get a turn.
  std::map<size_t, SourceFile> found;
  const auto find_root_of = [&](ListedFiles some) {
    found.clear();
    take_off_root(some, source, storage_);
    for (const InventoryEntry& entry : some.entries) {
      const size_t index = std::stoull(entry.identity);
      if (!std::ranges::binary_search(wanted, index) || !is_safe_relative_path(entry.name)) continue;
      found[index] = {is_url(source) ? storage_.urls().resolve(source, "./" + entry.name) : source + entry.name,
                      static_cast<size_t>(std::ranges::count(entry.name, '/'))};
    }
  };
  ListedFiles all = listed, few{listed.path, {}, listed.starts_with_dot};
  for (size_t index = 0; index < all.entries.size(); ++index) all.entries[index].identity = std::to_string(index);
  for (const size_t index : wanted) few.entries.push_back(all.entries[index]);
  const bool are_few = few.entries.size() < all.entries.size();
  find_root_of(std::move(all));
  if (are_few && (found.empty() || !storage_.find(found.begin()->second.path))) {
    const std::map<size_t, SourceFile> by_all = found;
    find_root_of(std::move(few));
    for (const auto& [index, file] : by_all) {
      if (!found.contains(index) || found[index].path != file.path) copies_[index].push_back(file);
    }
  }
  for (auto& [index, file] : found) copies_[index].push_back(std::move(file));
}

std::vector<SourceFile> SourceFolders::copies_of(size_t index) const {
  const auto found = copies_.find(index);
  return found == copies_.end() ? std::vector<SourceFile>() : found->second;
}

}  // namespace hopsum::mend
