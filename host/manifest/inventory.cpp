#include "manifest/inventory.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "manifest/respelling.h"

namespace hopsum {
namespace {

using Entries = std::vector<const InventoryEntry*>;

void compare_one(const InventoryEntry& then, const InventoryEntry& now, Comparison& comparison) {
  if (then.identity.empty() || now.identity.empty()) {
    comparison.differences.push_back({Status::kUnreadable, now.name});
  } else if (now.identity == then.identity) {
    ++comparison.unchanged;
  } else {
    comparison.differences.push_back({Status::kChanged, now.name});
  }
}

// The last `count` names of a path, or all of it.
std::string_view last_names(std::string_view path, size_t count) {
  size_t start = path.size();
  for (; count > 0 && start > 0 && start != std::string_view::npos; --count) start = path.rfind('/', start - 1);
  return count > 0 ? path : path.substr(std::min(start + 1, path.size()));
}

// Pairs the files that are gone with those that have arrived, in rounds from the surest sign to the weakest.
class Pairing {
 public:
  Pairing(Entries gone, Entries arrived, Comparison& comparison)
      : gone_(std::move(gone)), arrived_(std::move(arrived)), comparison_(comparison) {}

  void run(Spelling spelling) {
    const auto moved = [this](const InventoryEntry& then, const InventoryEntry& now) { note_move(then, now); };
    const auto name = [&](const InventoryEntry& entry) {
      return spelling == Spelling::kOfFiles ? composed(entry.name) : loose_name(entry.name);
    };
    pair_by(name, true,
            [this](const InventoryEntry& then, const InventoryEntry& now) { compare_one(then, now, comparison_); });
    const auto content_and = [](size_t names) {
      return [names](const InventoryEntry& entry) {
        return entry.is_empty || entry.identity.empty() ? ""
                                                        : entry.identity + std::string(last_names(entry.name, names));
      };
    };
    pair_by(content_and(0), true, moved);
    for (const size_t names : {8, 4, 3, 2, 1, 0}) {
      follow_folders();
      pair_by(content_and(names), false, moved);
    }
    follow_folders();
    for (const InventoryEntry* entry : gone_) comparison_.differences.push_back({Status::kMissing, entry->name});
    for (const InventoryEntry* entry : arrived_) comparison_.differences.push_back({Status::kNew, entry->name});
  }

 private:
  // Pairs those with the same key, in order; an empty key pairs with none.
  template <class Key, class Paired>
  void pair_by(Key key_of, bool only_if_unique, Paired paired) {
    if (gone_.empty() || arrived_.empty()) return;
    std::map<std::string, std::array<std::vector<const InventoryEntry**>, 2>> alike;
    for (const InventoryEntry*& entry : gone_) alike[key_of(*entry)][0].push_back(&entry);
    for (const InventoryEntry*& entry : arrived_) {
      if (const auto found = alike.find(key_of(*entry)); found != alike.end()) found->second[1].push_back(&entry);
    }
    alike.erase("");
    for (const auto& [key, sides] : alike) {
      if (only_if_unique && (sides[0].size() > 1 || sides[1].size() > 1)) continue;
      for (size_t index = 0; index < std::min(sides[0].size(), sides[1].size()); ++index)
        paired(*std::exchange(*sides[0][index], nullptr), *std::exchange(*sides[1][index], nullptr));
    }
    std::erase(gone_, nullptr);
    std::erase(arrived_, nullptr);
  }

  void note_move(const InventoryEntry& then, const InventoryEntry& now) {
    comparison_.differences.push_back({Status::kMoved, now.name, then.name});
    std::string_view from = then.name, to = now.name;
    while (!from.empty() && !to.empty() &&
           from.substr(folder_above(from).size()) == to.substr(folder_above(to).size())) {
      from = folder_above(from);
      to = folder_above(to);
      old_folders_.emplace(to, from);
    }
  }

  void follow_folders() {
    if (old_folders_.empty()) return;
    std::map<std::string_view, const InventoryEntry**> by_name;
    for (const InventoryEntry*& entry : gone_) by_name[entry->name] = &entry;
    for (const InventoryEntry*& entry : arrived_) {
      const std::string& name = entry->name;
      for (size_t end = name.size(); entry != nullptr && end > 0;) {
        end = end > 1 ? name.rfind('/', end - 2) + 1 : 0;
        const auto folder = old_folders_.find(std::string_view(name).substr(0, end));
        const auto old =
            folder == old_folders_.end() ? by_name.end() : by_name.find(std::string(folder->second) + name.substr(end));
        if (old == by_name.end() || *old->second == nullptr || (*old->second)->identity != entry->identity) continue;
        note_move(*std::exchange(*old->second, nullptr), *std::exchange(entry, nullptr));
      }
    }
    std::erase(gone_, nullptr);
    std::erase(arrived_, nullptr);
  }

  Entries gone_, arrived_;
  Comparison& comparison_;
  std::map<std::string_view, std::string_view> old_folders_;  // by the new, each with its slash
};

}  // namespace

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

Comparison compare_inventories(const std::vector<InventoryEntry>& before, const std::vector<InventoryEntry>& after,
                               Spelling spelling) {
  Comparison comparison;
  Entries gone, arrived;
  auto now = after.begin();
  for (const InventoryEntry& then : before) {
    for (; now != after.end() && now->name < then.name; ++now) arrived.push_back(&*now);
    now != after.end() && now->name == then.name ? compare_one(then, *now++, comparison) : gone.push_back(&then);
  }
  for (; now != after.end(); ++now) arrived.push_back(&*now);
  Pairing(std::move(gone), std::move(arrived), comparison).run(spelling);
  std::ranges::sort(comparison.differences, {}, [](const Finding& each) { return std::tie(each.status, each.name); });
  return comparison;
}

}  // namespace hopsum
