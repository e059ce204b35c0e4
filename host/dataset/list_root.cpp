#include "dataset/list_root.h"

#include <algorithm>

namespace hopsum {
namespace {

constexpr size_t kSampledNames = 64, kMaxPrefixes = 64;

std::string shared_folder(const std::vector<InventoryEntry>& listed) {
  std::string_view shared = listed[0].name;
  for (const InventoryEntry& entry : listed)
    shared = shared.substr(0, std::ranges::mismatch(shared, entry.name).in1 - shared.begin());
  return std::string(shared.substr(0, shared.rfind('/') + 1));
}

class RootFinder {
 public:
  RootFinder(const std::vector<InventoryEntry>& listed, const std::string& list, const std::string& folder,
             Storage& storage)
      : listed_(listed),
        beside_list_(list.substr(0, list.rfind('/') + 1)),
        folder_(with_slash(folder)),
        real_(with_slash(storage.status(folder).real_path)),
        storage_(storage) {}

  // Of the prefixes that could stand for the folder, the one under which most names are found.
  ListRoot find() const {
    const std::string shared = shared_folder(listed_);
    const bool are_plain = std::ranges::none_of(listed_, [](const InventoryEntry& entry) {
      return entry.name.starts_with('/') || entry.name.starts_with("../");
    });
    std::optional<ListRoot> best;
    size_t most = 0;
    if (are_plain) best = ListRoot();
    if (are_plain && !shared.empty()) most = count_found("");
    for (size_t end = 0, count = 0; count < kMaxPrefixes && (end = shared.find('/', end) + 1) > 0; ++count) {
      const std::optional<ListRoot> root = root_at(shared.substr(0, end));
      if (!root) continue;
      if (!root->is_another_folder && !are_plain) return *root;
      const size_t found = count_found(root->prefix);
      // A tie goes to the plain reading, unless nothing is found and the prefix is the folder's own name.
      const bool wins_tie = are_plain ? found == 0 && !root->is_another_folder : shared.starts_with('/');
      if (found > most || (found == most && wins_tie)) best = root;
      most = std::max(most, found);
    }
    if (!best)
      throw Error(ErrorKind::kIo, "its names are not under " + folder_ + ", nor under one folder that it is a copy of");
    return *best;
  }

 private:
  // A relative prefix must name a folder elsewhere, or have the folder's name. Otherwise it is just a subfolder that
  // all the files were in, and files that have left it have moved.
  std::optional<ListRoot> root_at(const std::string& prefix) const {
    std::optional<ListRoot> root;
    if (prefix.starts_with('/') || real_.ends_with('/' + prefix)) root = {prefix, true};
    for (const std::string& place : {prefix, prefix.starts_with('/') ? prefix : beside_list_ + prefix}) {
      const std::optional<PathStatus> named = storage_.find(place);
      if (!named || !S_ISDIR(named->mode)) continue;
      if (with_slash(named->real_path) == real_) return ListRoot{prefix, false};
      if (!named->real_path.starts_with(real_)) root = {prefix, true};
    }
    return root;
  }

  size_t count_found(const std::string& prefix) const {
    size_t found = 0;
    for (size_t index = 0; index < listed_.size(); index += listed_.size() / kSampledNames + 1)
      found += storage_.find(folder_ + listed_[index].name.substr(prefix.size())) ? 1 : 0;
    return found;
  }

  const std::vector<InventoryEntry>& listed_;
  const std::string beside_list_, folder_, real_;
  Storage& storage_;
};

}  // namespace

ListRoot find_list_root(const std::vector<InventoryEntry>& listed, const std::string& list, const std::string& folder,
                        Storage& storage) {
  return listed.empty() ? ListRoot() : RootFinder(listed, list, folder, storage).find();
}

}  // namespace hopsum
