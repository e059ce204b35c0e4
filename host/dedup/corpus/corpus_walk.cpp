#include "dedup/corpus/corpus_walk.h"

#include <algorithm>
#include <set>

#include "dedup/corpus/tables.h"
#include "dedup/corpus/unfinished_output.h"
#include "storage/patterns.h"

namespace hopsum::dedup {
namespace {

// What tools leave beside the data. Many of the folders hold copies of shards.
const std::vector<std::string> kSideFolders{
    // Spark, Hive and Impala
    "_temporary/", ".spark-staging*/", ".hive-staging*/", "_impala_insert_staging/",
    // Version control and caches
    ".git/", ".github/", ".gitlab/", ".gitea/", ".hg/", ".svn/", ".dvc/", ".cache/", ".huggingface/",
    ".ipynb_checkpoints/", "__pycache__/",
    // File systems and desktops
    ".snapshot/", ".snapshots/", ".zfs/", "lost+found/", ".Trash*/", "__MACOSX/", ".Spotlight-V100/", ".fseventsd/"};
const std::vector<std::string> kSideFiles{
    // Spark and Hadoop
    "_SUCCESS", "_SUCCESS.*", "_started_[0-9]*", "_committed_[0-9]*", "_committed_vacuum*", "_metadata",
    "_common_metadata", "*.crc", "*_$folder$",
    // Version control
    ".git", ".gitattributes", ".gitignore", ".gitkeep", ".gitmodules", ".gitconfig", ".git-blame-ignore-revs",
    ".gitlab-ci.yml", ".dvcignore", ".keep",
    // Editors, file systems and desktops
    ".*.sw[a-p]", "*~", "#*#", ".#*", ".nfs[0-9a-f]*", ".DS_Store", "._*", "Thumbs.db"};

Error unfinished(const std::string& folder) {
  return {ErrorKind::kInvalidArgument, folder + ": the run that wrote it did not finish; repeat that run"};
}

void refuse_marked_folder_above(Storage& storage, const std::string& real, const char* mark) {
  for (std::string above(folder_above(real)); !above.empty() && storage.find(above); above = folder_above(above)) {
    if (storage.find(text_work_path(above + mark))) throw unfinished(above);
  }
}

// Spark, Hive and Arrow skip such names, though not those of partitions.
bool is_hidden(std::string_view name, bool is_folder) {
  return (name.starts_with('.') || name.starts_with('_')) && !(is_folder && name.find('=') != std::string_view::npos);
}

class CorpusWalk {
 public:
  CorpusWalk(Storage& storage, const CorpusFolder& folder, const Visit& visit, Skipped& skipped)
      : storage_(storage), folder_(folder), visit_(visit), skipped_(skipped) {
    for (const std::string& pattern : storage.filter_under(folder.path, folder.selection.filter).includes)
      (pattern.find('/') < pattern.size() - 1 ? included_paths_ : included_names_).push_back(pattern);
  }

  void run() {
    const std::string real = storage_.find(folder_.path).value_or(PathStatus()).real_path;
    refuse_part_of_table(storage_, real);
    refuse_marked_folder_above(storage_, real, kNamingRecord);
    WalkOptions options{folder_.selection.filter, true, folder_.selection.links.value_or(Links::kRefuseOutside)};
    std::ranges::copy(kSideFolders, std::back_inserter(options.filter.excludes));
    storage_.walk(folder_.path, options, std::bind_front(&CorpusWalk::take, this));
    // Until a run names its copies, the folders that it has made have no shards.
    if (!has_shards_) refuse_marked_folder_above(storage_, real, kFolderLock);
    for (const std::string& folder : possible_tables_) refuse_table(storage_, folder);
    if (hidden_.empty()) return;
    const std::string more = hidden_.size() > 1 ? " (and " + std::to_string(hidden_.size() - 1) + " more)" : "";
    refuse(with_slash(folder_.path) + *hidden_.begin() + more +
               ": it may or may not be data, since its name starts with . or _ and is not that of a known side file",
           folder_.remedy);
  }

 private:
  using Kind = WalkEntry::Kind;

  struct OpenFolder {
    bool is_linked;
    bool has_shards = false, may_have_log = false;
  };

  void take(const WalkEntry& entry) {
    if (entry.kind == Kind::kFolderEnd) {
      leave_folder(entry.path);
      return visit_(entry);
    }
    const std::string relative(entry.relative);
    const std::string name = relative.substr(relative.rfind('/') + 1);
    if (marks_unfinished_folder(name)) throw unfinished(std::string(folder_above(entry.path)));
    if (may_be_table_log(name)) open_.back().may_have_log = true;
    if (entry.kind == Kind::kFolder) {
      open_.push_back({entry.is_linked || (!open_.empty() && open_.back().is_linked)});
      return visit_(entry);
    }
    if (std::ranges::any_of(folder_.left_out, [&](const auto& inner) { return (relative + '/').starts_with(inner); }))
      return;
    if (any_matches(kSideFiles, name, false) ||
        (entry.kind == Kind::kFiltered && any_matches(kSideFolders, name, true))) {
      if (skipped_.side_files++ == 0) skipped_.first_side_file = entry.path;
      return;
    }
    // In a download cache or an annex, such a link stands for a shard that was never fetched.
    if (entry.kind == Kind::kLink && folder_.selection.links != Links::kNone && !storage_.find(entry.path))
      return visit_({Kind::kUnreadable, entry.path, entry.relative, {}, "it is a link that leads nowhere"});
    if (entry.kind != Kind::kFile) return visit_(entry);
    note_hidden_name_in(relative);
    has_shards_ = open_.back().has_shards = true;
    WalkEntry shard = entry;
    shard.is_linked = entry.is_linked || open_.back().is_linked;
    visit_(shard);
  }

  void leave_folder(const std::string& path) {
    const OpenFolder left = open_.back();
    open_.pop_back();
    if (left.has_shards && left.may_have_log) possible_tables_.push_back(path);
    if (left.has_shards && !open_.empty()) open_.back().has_shards = true;
  }

  // From the file upwards, since a pattern for a whole path includes each name in that path.
  void note_hidden_name_in(const std::string& file) {
    std::string outermost;
    for (size_t end = file.size(); end > 0 && end != std::string::npos; end = file.rfind('/', end - 1)) {
      const std::string path = file.substr(0, end);
      const bool is_folder = end < file.size();
      if (any_matches(included_paths_, path, is_folder) || std::ranges::count(folder_.included, path + '/') > 0) break;
      if (is_hidden(path.substr(path.rfind('/') + 1), is_folder) && !any_matches(included_names_, path, is_folder))
        outermost = path;
    }
    if (!outermost.empty()) hidden_.insert(outermost);
  }

  Storage& storage_;
  const CorpusFolder& folder_;
  const Visit& visit_;
  Skipped& skipped_;
  std::vector<std::string> included_paths_, included_names_;  // the patterns that have a slash inside, and the others
  std::vector<OpenFolder> open_;
  std::vector<std::string> possible_tables_;
  std::set<std::string> hidden_;
  bool has_shards_ = false;
};

}  // namespace

void refuse_unfinished_files(Storage& storage, const std::vector<std::string>& real_paths) {
  std::set<std::string> checked_folders;
  for (const std::string& path : real_paths) {
    if (may_be_work_file(path) && is_work_file(path)) refuse(path + ": it is hopsum's own work file, and no shard");
    if (checked_folders.emplace(folder_above(path)).second) refuse_marked_folder_above(storage, path, kNamingRecord);
  }
}

void walk_corpus(Storage& storage, const CorpusFolder& folder, const Visit& visit, Skipped& skipped) {
  CorpusWalk(storage, folder, visit, skipped).run();
}

}  // namespace hopsum::dedup
