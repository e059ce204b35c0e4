#include "dataset/inventory.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "hopsum/error.h"

namespace hopsum {

void sort_inventory(std::vector<InventoryEntry>& entries) {
  if (!std::ranges::is_sorted(entries, {}, &InventoryEntry::name))
    std::ranges::sort(entries, {}, &InventoryEntry::name);
  const auto repeats = std::ranges::unique(entries, [](const InventoryEntry& a, const InventoryEntry& b) {
    if (a.name == b.name && a.identity != b.identity)
      throw Error(ErrorKind::kIo, a.name + " is listed twice, with different digests");
    return a.name == b.name;
  });
  entries.erase(repeats.begin(), repeats.end());
}

Comparison compare_inventories(const std::vector<InventoryEntry>& before, const std::vector<InventoryEntry>& after) {
  using Kind = Difference::Kind;
  Comparison comparison;
  std::multimap<std::string_view, const InventoryEntry*> gone;
  std::vector<const InventoryEntry*> arrived;
  auto now = after.begin();
  for (const InventoryEntry& then : before) {
    for (; now != after.end() && now->name < then.name; ++now) arrived.push_back(&*now);
    if (now == after.end() || now->name != then.name) {
      gone.emplace(then.identity, &then);
      continue;
    }
    if (now->identity == then.identity) {
      ++comparison.unchanged;
    } else if (!now->identity.empty()) {
      comparison.differences.push_back({Kind::kChanged, then.name});
    }
    ++now;
  }
  for (; now != after.end(); ++now) arrived.push_back(&*now);

  for (const InventoryEntry* entry : arrived) {
    const auto source = gone.lower_bound(entry->identity);
    if (source == gone.end() || source->first != entry->identity) {
      comparison.differences.push_back({Kind::kNew, entry->name});
    } else {
      comparison.differences.push_back({Kind::kMoved, entry->name, source->second->name});
      gone.erase(source);
    }
  }
  for (const auto& [identity, entry] : gone) comparison.differences.push_back({Kind::kMissing, entry->name});
  std::ranges::sort(comparison.differences, {}, [](const Difference& each) { return std::tie(each.kind, each.name); });
  return comparison;
}

}  // namespace hopsum
