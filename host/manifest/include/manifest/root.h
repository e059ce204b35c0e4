// A manifest's root is the start of its names that stands for the folder which they were listed from. It is found as
// the prefix without which most names are found on the other side.
#pragma once

#include "manifest/inventory.h"
#include "storage/storage.h"

namespace hopsum {

struct ListedFiles {
  std::string path;  // of the manifest
  std::vector<InventoryEntry> entries = {};
  bool starts_with_dot = true;  // each name was written as ./NAME
};

struct ManifestRoot {
  std::string prefix;  // empty, or with a slash at the end
  bool is_another_folder = false;
  size_t names_elsewhere = 0;  // in a list of several folders
};

// Makes the names relative to `folder`, and drops those of other folders.
// Throws if the names cannot lie under `folder`, nor under one that it could be a copy of.
ManifestRoot take_off_root(ListedFiles& listed, const std::string& folder, Storage& storage);

// Makes the sorted names of both relative to their roots, and gives those. Both are empty unless they differ.
std::pair<std::string, std::string> take_off_roots(ListedFiles& earlier, ListedFiles& later);

// Whether a name from a list may be looked up in this folder. A server might take one with ".." to lead out of it.
bool may_look_up(const std::string& folder, const std::string& name);

}  // namespace hopsum
