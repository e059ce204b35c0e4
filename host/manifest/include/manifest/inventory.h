// Two states of a set of files, and how they differ.
#pragma once

#include "hopsum/manifest.h"

namespace hopsum {

struct InventoryEntry {
  std::string name;
  std::string identity;   // what was computed, and the digest; empty if the file could not be read
  bool is_empty = false;  // and so no sign of a move by itself
};

// Sorts by name, and drops repeats. Throws if a name is there with two identities.
void sort_inventory(std::vector<InventoryEntry>& entries);

struct Comparison {
  std::vector<Finding> differences;  // by status, then by name
  uint64_t unchanged = 0;
};

// A list's names are one if they are by `loose_name`. The names that files really have may differ only in their Unicode
// normal form, which some file systems change.
enum class Spelling { kOfLists, kOfFiles };

// Of sorted inventories. A missing file and a new one with the same identity are one that moved; among several,
// those are paired whose folders moved, and then those most alike in name.
Comparison compare_inventories(const std::vector<InventoryEntry>& before, const std::vector<InventoryEntry>& after,
                               Spelling spelling = Spelling::kOfLists);

}  // namespace hopsum
