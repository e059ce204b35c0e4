#include "manifest/root.h"

#include <algorithm>
#include <filesystem>
#include <future>

#include "manifest/respelling.h"
#include "support/url.h"

namespace hopsum {
namespace {

constexpr size_t kSampledNames = 64, kMaxPrefixes = 64;

bool is_absolute(std::string_view name) {
  return name.starts_with('/') || is_url(name) || (name.size() > 2 && name.substr(1, 2) == ":/");
}

std::string shared_folder(const std::vector<InventoryEntry>& listed) {
  std::string_view shared = listed[0].name;
  for (const InventoryEntry& entry : listed)
    shared = shared.substr(0, std::ranges::mismatch(shared, entry.name).in1 - shared.begin());
  return std::string(shared.substr(0, shared.rfind('/') + 1));
}

// The first folder that is named, with any ../ before it.
std::string_view first_folder(std::string_view folder) {
  return folder.substr(0, folder.find('/', std::min(folder.find_first_not_of("./"), folder.size())) + 1);
}

// What could be the root, from the shortest on, but for the empty prefix. `other` is the other side's folder.
//
// Names such as ./raw/a were most likely listed from within the root. Files that have left raw/ have then moved, unless
// that folder is still to be seen from here, or the other side has its name.
std::vector<std::string> possible_roots(const ListedFiles& listed, const std::string& other) {
  const auto is_still_there = [&](const std::string& prefix) {
    return std::ranges::any_of(
        std::array{prefix, std::string(folder_above(listed.path)) + prefix}, [&](const auto& path) {
          std::error_code unseen;
          return std::filesystem::is_directory(path, unseen) && !with_slash(real_path(path)).starts_with(other);
        });
  };
  const std::string shared = shared_folder(listed.entries);
  std::vector<std::string> roots;
  const size_t start = is_url(shared) ? shared.find("//") + 2 : 0;
  for (size_t end = start; roots.size() < kMaxPrefixes && (end = shared.find('/', end) + 1) > 0;) {
    const std::string prefix = shared.substr(0, end);
    if (!listed.starts_with_dot || ('/' + other).ends_with('/' + prefix) || is_still_there(prefix))
      roots.push_back(prefix);
  }
  return roots;
}

size_t count_found(const ListedFiles& listed, const std::string& root, const std::function<bool(std::string)>& exists,
                   std::launch when = std::launch::deferred) {
  const std::vector<InventoryEntry>& entries = listed.entries;
  std::vector<std::future<bool>> answers;
  for (size_t index = 0; index < entries.size(); index += entries.size() / kSampledNames + 1)
    answers.push_back(std::async(when, exists, entries[index].name.substr(root.size())));
  return std::ranges::count(answers, true, &std::future<bool>::get);
}

// What all the names start with if they are CHECKPOINT#TENSOR, of one checkpoint. Otherwise it is empty.
std::string shared_checkpoint(const std::vector<InventoryEntry>& listed) {
  const auto start_of = [](std::string_view name) { return name.substr(0, name.rfind('#') + 1); };
  const std::string_view first = start_of(listed[0].name);
  const auto has_it = [&](const InventoryEntry& entry) { return start_of(entry.name) == first; };
  return std::string(std::ranges::all_of(listed, has_it) ? first : "");
}

// How the list would spell `folder`, whose real path is `real`, if it were one of its subfolders.
std::vector<std::string> spellings_as_subfolder(const ListedFiles& listed, const std::string& folder,
                                                const std::string& real, Storage& storage) {
  std::vector<std::string> spellings{loose_name(folder), real}, roots = possible_roots(listed, real);
  roots.emplace_back();
  for (const std::string& root : roots) {
    for (const std::string& path : {root, std::string(folder_above(listed.path)) + root}) {
      const std::optional<PathStatus> status = is_url(path) ? std::nullopt : storage.find(path + ".");
      const std::string above = status ? with_slash(status->real_path) : real;
      if (above != real && real.starts_with(above)) spellings.push_back(root + real.substr(above.size()));
    }
  }
  return spellings;
}

ManifestRoot find_root(const ListedFiles& listed, const std::string& folder, Storage& storage) {
  // A web server need not answer for a folder.
  const std::string real = is_url(folder) ? folder : with_slash(storage.status(folder).real_path);
  const auto count_under = [&](const std::string& root) {
    const auto exists = [&](const std::string& name) {
      return may_look_up(folder, name) && storage.find(folder + name).has_value();
    };
    return count_found(listed, root, exists, is_url(folder) ? std::launch::async : std::launch::deferred);
  };
  const auto is_the_folder = [&](const std::string& prefix) {
    return std::ranges::any_of(
        std::array{prefix, std::string(folder_above(listed.path)) + prefix},
        [&](const auto& path) { return with_slash(storage.find(path).value_or(PathStatus()).real_path) == real; });
  };
  const bool are_plain = std::ranges::none_of(listed.entries, [](const InventoryEntry& entry) {
    return is_absolute(entry.name) || entry.name.starts_with("../");
  });

  std::optional<ManifestRoot> best = are_plain ? std::optional(ManifestRoot()) : std::nullopt;
  size_t most = are_plain ? count_under("") : 0;
  for (const std::string& prefix : possible_roots(listed, real)) {
    if (!are_plain && is_the_folder(prefix)) return {prefix};
    const size_t found = count_under(prefix);
    // What lies deeper is then a subfolder, and files that have left that have moved.
    if (is_the_folder(prefix)) return found > most || most == 0 ? ManifestRoot{prefix} : *best;
    if (found > most || (found == most && is_absolute(prefix))) best = {prefix, true};
    most = std::max(most, found);
  }
  // The list may have more than this folder, as after `hopsum -r one two`, or `hopsum -r` of the folder above.
  for (const std::string& prefix : spellings_as_subfolder(listed, folder, real, storage)) {
    const auto is_under = [&](const InventoryEntry& entry) { return entry.name.starts_with(prefix); };
    if (std::ranges::any_of(listed.entries, is_under) && (!are_plain || count_under("") == 0)) return {prefix};
  }
  if (best) return *best;
  throw Error(ErrorKind::kIo, "its names are not under " + folder + ", nor under one folder that it is a copy of");
}

}  // namespace

bool may_look_up(const std::string& folder, const std::string& name) {
  return !is_url(folder) || is_safe_relative_path(name);
}

ManifestRoot take_off_root(ListedFiles& listed, const std::string& folder, Storage& storage) {
  std::vector<InventoryEntry>& entries = listed.entries;
  if (entries.empty()) return {};
  // The root itself may be spelt as on another system.
  const auto is_respelt = [](const InventoryEntry& entry) {
    return std::ranges::any_of(entry.name, [](char letter) { return letter == '\\' || (letter & 0x80) != 0; });
  };
  ManifestRoot root;
  if (std::ranges::any_of(entries, is_respelt)) {
    ListedFiles loose = listed;
    for (InventoryEntry& entry : loose.entries) entry.name = loose_name(entry.name);
    const std::string as_written = shared_folder(entries), loosely = shared_folder(loose.entries);
    if (!loosely.empty() && loosely != as_written && (as_written.empty() || !storage.find(as_written)))
      root = find_root(loose, with_slash(folder), storage);
    // Names that need no respelling keep their own bytes.
    for (size_t index = 0; index < entries.size(); ++index) {
      if (!entries[index].name.starts_with(root.prefix)) entries[index].name = std::move(loose.entries[index].name);
    }
  }
  if (root.prefix.empty()) root = find_root(listed, with_slash(folder), storage);
  root.names_elsewhere =
      std::erase_if(entries, [&](const InventoryEntry& entry) { return !entry.name.starts_with(root.prefix); });
  for (InventoryEntry& entry : entries) {
    const bool becomes_local = !is_url(folder) && (is_url(entry.name) || is_url(listed.path));
    if (becomes_local && !is_safe_relative_path(std::string_view(entry.name).substr(root.prefix.size())))
      throw unsafe_key().about(entry.name);
    entry.name.erase(0, root.prefix.size());
  }
  return root;
}

std::pair<std::string, std::string> take_off_roots(ListedFiles& earlier, ListedFiles& later) {
  const std::string one = shared_folder(earlier.entries), other = shared_folder(later.entries);
  std::vector<std::string> old_roots, new_roots;
  // Within one folder, files that have left a subfolder have moved.
  if (is_absolute(one) || first_folder(one) != first_folder(other)) {
    old_roots = possible_roots(earlier, other);
    new_roots = possible_roots(later, one);
  }
  old_roots.emplace(old_roots.begin());
  new_roots.emplace(new_roots.begin());

  std::pair<std::string, std::string> best;
  size_t most = 0;
  const auto consider = [&](const std::string& old_root, const std::string& new_root) {
    const size_t found = count_found(earlier, old_root, [&](const std::string& name) {
      return std::ranges::binary_search(later.entries, new_root + name, {}, &InventoryEntry::name);
    });
    if (found > most) best = {old_root, new_root};
    most = std::max(most, found);
  };
  for (const std::string& old_root : old_roots) {
    for (const std::string& new_root : new_roots) consider(old_root, new_root);
  }
  const std::string old_checkpoint = shared_checkpoint(earlier.entries),
                    new_checkpoint = shared_checkpoint(later.entries);
  if (!old_checkpoint.empty() && !new_checkpoint.empty()) consider(old_checkpoint, new_checkpoint);
  for (InventoryEntry& entry : earlier.entries) entry.name.erase(0, best.first.size());
  for (InventoryEntry& entry : later.entries) entry.name.erase(0, best.second.size());
  return best;
}

}  // namespace hopsum
