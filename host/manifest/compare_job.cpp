// Compares two copies. If both are lists, no data is read.
#include <algorithm>

#include "comparisons.h"
#include "manifest/list_loader.h"
#include "storage/function_policy.h"
#include "storage/url_rules.h"
#include "support/records.h"

namespace hopsum {
namespace {

// A file's size is kept like a digest, under this in place of an algorithm's id.
constexpr int kSizeId = 31;

// A list whose entries hold all their digests, until those to compare have been chosen.
struct ComparedList {
  ListedFiles listed;
  uint32_t tagged = 0, on_every_file = ~0U;  // a bit for each id
  size_t untagged_size = 0;
};

std::optional<ComparedList> load_compared(const std::string& path, const CompareRequest& request, Session& session,
                                          Tally& tally) {
  ComparedList list;
  const FunctionChoice& choice = request.function;
  const auto pack = [&](const ListedFile& file) {
    Packer digests;
    uint32_t ids = file.size ? 1U << kSizeId : 0;
    if (file.size) digests.number<uint8_t>(kSizeId).sized(Packer().number(*file.size).bytes);
    for (const auto& [tag, digest] : file.digests) {
      const Algorithm algorithm = tag.empty() ? choice.algorithm.value_or(kKt128) : algorithm_of_tag(tag);
      const bool is_open = tag.empty() && !choice.algorithm && !choice.length;
      if (!is_open || (digest.size() != kMd5.default_length && digest.size() != kSha1.default_length))
        check_digest_size(digest.size(), algorithm, choice.length, !tag.empty());
      if (tag.empty()) list.untagged_size = digest.size();
      if (!tag.empty()) ids |= 1U << algorithm.id;
      digests.number<uint8_t>(tag.empty() ? 0 : algorithm.id).sized(digest);
    }
    list.tagged |= ids;
    list.on_every_file &= ids;
    return std::string(chars_of(digests.bytes));
  };
  std::optional<ListedFiles> listed = load_list({path, request.zero_terminated}, session, tally, pack);
  if (!listed) return std::nullopt;
  list.listed = std::move(*listed);
  return list;
}

// Keeps one digest of each file: of a function that the other list has, and without collisions if there is a choice.
// After it come all that both lists have for every file.
void choose_digests(ComparedList& list, const ComparedList& other) {
  std::vector<Bytes> of_empty_files;
  for (const Algorithm& each : kAlgorithms) {
    if (each != kKoala)
      of_empty_files.push_back(hash({}, {each, each.has_fixed_length() ? each.default_length : kLengthAmongSeveral}));
  }
  for (InventoryEntry& entry : list.listed.entries) {
    std::string_view best;
    std::array<std::string_view, kSizeId + 1> common{};
    std::tuple<bool, bool, int> best_rank{false, false, -1};
    for (Unpacker digests{bytes_of(entry.identity)}; !digests.bytes.empty();) {
      const int id = digests.number<uint8_t>();
      const std::string_view digest = chars_of(digests.sized());
      if (((list.on_every_file & other.on_every_file) >> id & 1) != 0) common[id] = digest;
      if (id == kSizeId) continue;
      const std::tuple rank{(other.tagged >> id & 1) != 0 || digest.size() == other.untagged_size,
                            id == 0 || !find_algorithm(id)->has_collisions, 0xFF - id};
      if (rank > best_rank) best = digest;
      best_rank = std::max(best_rank, rank);
    }
    entry.is_empty = std::ranges::any_of(
        of_empty_files, [&](const Bytes& digest) { return best.starts_with(chars_of(digest).substr(0, best.size())); });
    std::string identity(best);
    for (const std::string_view digest : common) identity += digest != best ? digest : "";
    entry.identity = std::move(identity);
  }
}

Totals compare_lists(Session& session, const CompareRequest& request, ManifestListener& listener) {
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
  for (ListedFiles* listed : {&before, &after}) filter_and_sort(*listed, request.selection.filter);
  tally.add(compare_inventories(before.entries, after.entries));
  if (tally.has_only_mismatches())
    tally.note("no digest matches: either all the files differ, or the two lists are of different functions");
  return tally.totals;
}

}  // namespace

Totals compare_copies(Session& session, const CompareRequest& given, ManifestListener& listener) {
  CompareRequest request = given;
  for (std::string* side : {&request.earlier, &request.later}) *side = session.storage().urls().take(*side);
  const auto is_list = [&](const std::string& path) { return path == "-" || !session.storage().is_folder(path); };
  const bool is_list_earlier = is_list(request.earlier), is_list_later = is_list(request.later);
  if (is_list_earlier != is_list_later) return compare_list_and_folder(session, request, is_list_earlier, listener);
  return is_list_earlier ? compare_lists(session, request, listener) : compare_folders(session, request, listener);
}

}  // namespace hopsum
