#pragma once

#include "dataset/inventory.h"
#include "dataset/storage.h"

namespace hopsum {

// The start of a list's names that stands for the folder which it is held against.
struct ListRoot {
  std::string prefix;  // empty, or with a slash at the end
  bool is_another_folder = false;
};

// Throws if the names cannot lie under `folder`, nor under one that it could be a copy of.
ListRoot find_list_root(const std::vector<InventoryEntry>& listed, const std::string& list, const std::string& folder,
                        Storage& storage);

}  // namespace hopsum
