#include "dedup/corpus/corpus_scan.h"

#include <algorithm>

#include "dedup/corpus/corpus_walk.h"

namespace hopsum::dedup {
namespace {

// Those of the sorted real `paths` that lie below the real `folder`, from there on.
std::vector<std::string> paths_below(const std::string& folder, const std::vector<std::string>& paths) {
  std::vector<std::string> inner;
  for (auto path = std::ranges::upper_bound(paths, folder); path != paths.end() && path->starts_with(folder); ++path)
    inner.push_back(path->substr(folder.size()));
  return inner;
}

// One side of a comparison. A path of the other side that lies within one of its folders is left to that side.
Scan scan_side(const std::vector<std::string>& paths, const std::vector<std::string>& opposite_paths,
               Selection selection, bool is_other_data, ScanContext& context) {
  const std::vector<std::string> real = real_paths(paths, context.storage);
  std::vector<std::string> own = real, opposite = real_paths(opposite_paths, context.storage);
  std::ranges::sort(own);
  std::ranges::sort(opposite);
  // No file of the other data is skipped: a link that is not followed must lead to what is read anyway.
  const bool refuses_links = is_other_data && selection.links == Links::kNone;
  if (refuses_links) selection.links.reset();
  Skipped skipped;
  Scan scanned = scan(paths, context, [&](size_t argument, const Visit& visit) {
    const CorpusFolder folder{paths[argument], selection, paths_below(real[argument], own),
                              paths_below(real[argument], opposite),
                              is_other_data ? remedy::kHiddenOtherData : remedy::kHiddenName};
    const auto take = [&](const WalkEntry& entry) {
      if (refuses_links && entry.remedy == remedy::kLinks && entry.kind == WalkEntry::Kind::kUnreadable) {
        return context.fail(entry.path, {ErrorKind::kInvalidArgument,
                                         "it is a link that is not followed, so nothing can be compared against it",
                                         remedy::kOtherFilter});
      }
      const bool may_be_special = entry.kind == WalkEntry::Kind::kSpecial || entry.kind == WalkEntry::Kind::kLink;
      if (!is_other_data || !may_be_special || context.status_or_failure(entry.path)) visit(entry);
    };
    walk_corpus(context.storage, folder, take, skipped);
  });
  scanned.skipped.side_files = skipped.side_files;
  scanned.skipped.first_side_file = skipped.first_side_file;
  std::vector<std::string> named;
  for (const ScannedFile& file : scanned.files) {
    if (file.folder == kNoFolder) named.push_back(real[file.argument].substr(0, real[file.argument].size() - 1));
  }
  refuse_unfinished_files(context.storage, named);
  // The first month of a corpus can be compared with the corpus, though there is nothing else in it yet.
  for (size_t index = 0; index < paths.size(); ++index) {
    if (!paths_below(real[index], opposite).empty()) scanned.has_files[index] = true;
  }
  drop_second_views(scanned, context.storage);
  return scanned;
}

}  // namespace

Comparison scan_corpus(const std::vector<std::string>& paths, const std::vector<std::string>& other_paths,
                       const Selection& selection, ScanContext& context, const Filter& other_filter) {
  Scan inputs = scan_side(paths, other_paths, selection, /*is_other_data=*/false, context);
  Scan others = scan_side(other_paths, paths, {other_filter, selection.links}, /*is_other_data=*/true, context);
  return Comparison::of(std::move(inputs), std::move(others), context.storage, /*left_out_inner_paths=*/true);
}

std::string name_of_copy(const ScannedFile& file, const std::vector<std::string>& paths) {
  const std::string& given = paths[file.argument];
  return file.folder == kNoFolder ? given.substr(given.rfind('/') + 1) : file.path.substr(with_slash(given).size());
}

}  // namespace hopsum::dedup
