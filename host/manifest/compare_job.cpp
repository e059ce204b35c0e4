// Compares two lists, without their data.
#include <algorithm>

#include "manifest/list_loader.h"
#include "storage/function_policy.h"
#include "support/records.h"

namespace hopsum {
namespace {

// A list whose entries hold all their digests, until one of each has been chosen.
struct ComparedList {
  ListedFiles listed;
  uint32_t tagged = 0;  // a bit for each algorithm's id
  size_t untagged_size = 0;
};

std::optional<ComparedList> load_compared(const std::string& path, const CompareRequest& request, Session& session,
                                          Tally& tally) {
  ComparedList list;
  const FunctionChoice& choice = request.function;
  const auto pack = [&](const ListedFile& file) {
    Packer digests;
    for (const auto& [tag, digest] : file.digests) {
      const Algorithm algorithm = tag.empty() ? choice.algorithm.value_or(kKt128) : algorithm_of_tag(tag);
      const bool is_open = tag.empty() && !choice.algorithm && !choice.length;
      if (!is_open || (digest.size() != kMd5.default_length && digest.size() != kSha1.default_length))
        check_digest_size(digest.size(), algorithm, choice.length, !tag.empty());
      if (tag.empty()) list.untagged_size = digest.size();
      if (!tag.empty()) list.tagged |= 1U << algorithm.id;
      digests.number<uint8_t>(tag.empty() ? 0 : algorithm.id).sized(digest);
    }
    return std::string(chars_of(digests.bytes));
  };
  std::optional<ListedFiles> listed = load_list({path, request.zero_terminated}, session, tally, pack);
  if (!listed) return std::nullopt;
  list.listed = std::move(*listed);
  return list;
}

// Keeps one digest of each file: of a function that the other list has, and without collisions if there is a choice.
void choose_digests(ComparedList& list, const ComparedList& other) {
  std::vector<Bytes> of_empty_files;
  for (const Algorithm& each : kAlgorithms) {
    if (each != kKoala)
      of_empty_files.push_back(hash({}, {each, each.has_fixed_length() ? each.default_length : kLengthAmongSeveral}));
  }
  for (InventoryEntry& entry : list.listed.entries) {
    std::string_view best;
    std::tuple<bool, bool, int> best_rank{false, false, -1};
    for (Unpacker digests{bytes_of(entry.identity)}; !digests.bytes.empty();) {
      const int id = digests.number<uint8_t>();
      const std::string_view digest = chars_of(digests.sized());
      const std::tuple rank{(other.tagged >> id & 1) != 0 || digest.size() == other.untagged_size,
                            id == 0 || !find_algorithm(id)->has_collisions, 0xFF - id};
      if (rank > best_rank) best = digest;
      best_rank = std::max(best_rank, rank);
    }
    entry.identity = std::string(best);
    entry.is_empty = std::ranges::any_of(of_empty_files, [&](const Bytes& digest) {
      return entry.identity.starts_with(chars_of(digest).substr(0, entry.identity.size()));
    });
  }
}

}  // namespace

Totals compare_manifests(Session& session, const CompareRequest& request, ManifestListener& listener) {
  Tally tally(listener);
  std::optional<ComparedList> earlier = load_compared(request.earlier, request, session, tally);
  std::optional<ComparedList> later = earlier ? load_compared(request.later, request, session, tally) : std::nullopt;
  if (!earlier || !later) return tally.totals;
  choose_digests(*earlier, *later);
  choose_digests(*later, *earlier);
  ListedFiles &before = earlier->listed, &after = later->listed;
  for (ListedFiles* listed : {&before, &after}) filter_and_sort(*listed, {});
  if (const auto [original, copy] = take_off_roots(before, after); original != copy)
    listener.on_copy(original.empty() ? "./" : original, copy.empty() ? "./" : copy);
  for (ListedFiles* listed : {&before, &after}) filter_and_sort(*listed, request.filter);
  tally.add(compare_inventories(before.entries, after.entries));
  if (tally.has_only_mismatches())
    tally.note("no digest matches: either all the files differ, or the two lists are of different functions");
  return tally.totals;
}

}  // namespace hopsum
