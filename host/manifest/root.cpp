#include "manifest/root.h"

#include <algorithm>

#include "manifest/respelling.h"

namespace hopsum {
namespace {

constexpr size_t kSampledNames = 64, kMaxPrefixes = 64;

bool is_absolute(std::string_view name) {
  return name.starts_with('/') || (name.size() > 2 && name.substr(1, 2) == ":/");
}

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
  ManifestRoot find() const {
    const std::string shared = shared_folder(listed_);
    const bool are_plain = std::ranges::none_of(
        listed_, [](const InventoryEntry& entry) { return is_absolute(entry.name) || entry.name.starts_with("../"); });
    std::optional<ManifestRoot> best;
    size_t most = 0;
    if (are_plain) best = ManifestRoot();
    if (are_plain && !shared.empty()) most = count_found("");
    for (size_t end = 0, count = 0; count < kMaxPrefixes && (end = shared.find('/', end) + 1) > 0; ++count) {
      const std::optional<ManifestRoot> root = root_at(shared.substr(0, end));
      if (!root) continue;
      if (!root->is_another_folder && !are_plain) return *root;
      const size_t found = count_found(root->prefix);
      // A tie goes to the plain reading, unless nothing is found and the prefix is the folder's own name.
      const bool wins_tie = are_plain ? found == 0 && !root->is_another_folder : is_absolute(shared);
      if (found > most || (found == most && wins_tie)) best = root;
      most = std::max(most, found);
    }
    if (const std::optional<ManifestRoot> one = !best || best->prefix.empty() ? as_one_of_several() : std::nullopt)
      return *one;
    if (!best)
      throw Error(ErrorKind::kIo, "its names are not under " + folder_ + ", nor under one folder that it is a copy of");
    return *best;
  }

 private:
  // As `hopsum -r one two` lists it.
  std::optional<ManifestRoot> as_one_of_several() const {
    for (const std::string& prefix : {loose_name(folder_), real_}) {
      const auto is_under = [&](const InventoryEntry& entry) { return entry.name.starts_with(prefix); };
      if (std::ranges::any_of(listed_, is_under) && count_found("") == 0) return ManifestRoot{prefix};
    }
    return std::nullopt;
  }

  // A relative prefix must name a folder elsewhere, or have the folder's name. Otherwise it is just a subfolder that
  // all the files were in, and files that have left it have moved.
  std::optional<ManifestRoot> root_at(const std::string& prefix) const {
    std::optional<ManifestRoot> root;
    if (is_absolute(prefix) || real_.ends_with('/' + prefix)) root = {prefix, true};
    for (const std::string& place : {prefix, prefix.starts_with('/') ? prefix : beside_list_ + prefix}) {
      const std::optional<PathStatus> named = storage_.find(place);
      if (!named || !S_ISDIR(named->mode)) continue;
      if (with_slash(named->real_path) == real_) return ManifestRoot{prefix, false};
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

ManifestRoot take_off_root(std::vector<InventoryEntry>& listed, const std::string& list, const std::string& folder,
                           Storage& storage) {
  if (listed.empty()) return {};
  // The root itself may be spelt as on another system.
  const auto is_respelt = [](const InventoryEntry& entry) {
    return std::ranges::any_of(entry.name, [](char letter) { return letter == '\\' || (letter & 0x80) != 0; });
  };
  std::optional<ManifestRoot> root;
  if (std::ranges::any_of(listed, is_respelt)) {
    std::vector<InventoryEntry> loose = listed;
    for (InventoryEntry& entry : loose) entry.name = loose_name(entry.name);
    const std::string as_written = shared_folder(listed), loosely = shared_folder(loose);
    if (!loosely.empty() && loosely != as_written && (as_written.empty() || !storage.find(as_written))) {
      root = RootFinder(loose, list, folder, storage).find();
      // Names that need no respelling keep their own bytes.
      for (size_t index = 0; !root->prefix.empty() && index < listed.size(); ++index) {
        if (!listed[index].name.starts_with(root->prefix)) listed[index].name = std::move(loose[index].name);
      }
      if (root->prefix.empty()) root.reset();
    }
  }
  if (!root) root = RootFinder(listed, list, folder, storage).find();
  root->names_elsewhere =
      std::erase_if(listed, [&](const InventoryEntry& entry) { return !entry.name.starts_with(root->prefix); });
  for (InventoryEntry& entry : listed) entry.name.erase(0, root->prefix.size());
  return *root;
}

}  // namespace hopsum
