#pragma once

#include "manifest/inventory.h"
#include "storage/storage.h"

namespace hopsum {

// The start of a list's names that stands for the folder which it is held against.
struct ManifestRoot {
  std::string prefix;  // empty, or with a slash at the end
  bool is_another_folder = false;
  size_t names_elsewhere = 0;  // in a list of several folders
};

// Makes the names relative to `folder`, and drops those of other folders.
// Throws if the names cannot lie under `folder`, nor under one that it could be a copy of.
ManifestRoot take_off_root(std::vector<InventoryEntry>& listed, const std::string& list, const std::string& folder,
                           Storage& storage);

}  // namespace hopsum
