// Reads the cache that huggingface_hub keeps. Each repository in it is a folder such as models--OWNER--NAME, with:
//
//   blobs/DIGEST            a file's content, or a link into a store that all repositories share
//   snapshots/COMMIT/PATH   a link to a blob; where links cannot be made, the file itself
//   trees/COMMIT.json       the size and digest of every file in the commit, if a whole snapshot was asked for
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "checkpoint_json.h"
#include "manifest/folder_lists.h"
#include "storage/storage.h"
#include "support/text.h"

namespace hopsum {
namespace {

namespace fs = std::filesystem;

constexpr size_t kGitDigestSize = 20, kLfsDigestSize = 32, kMaxHubJsonSize = size_t{1} << 30;

bool is_directory_at(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

// Even if it is a broken link.
bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::symlink_status(path, ignored).type() != fs::file_type::not_found;
}

// Sorted. None if there is no such folder.
std::vector<fs::path> children_of(const fs::path& folder) {
  std::vector<fs::path> children;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::end(entry); entry.increment(error))
    children.push_back(entry->path());
  if (error && is_there(folder)) throw system_error(error.value(), folder);
  std::ranges::sort(children);
  return children;
}

bool has_repository_name(const fs::path& path) {
  return std::ranges::any_of(std::array{"models--", "datasets--", "spaces--", "kernels--"},
                             [&](const char* kind) { return path.filename().native().starts_with(kind); });
}

bool is_repository(const fs::path& folder) {
  return has_repository_name(folder) || (is_directory_at(folder / "snapshots") &&
                                         (is_directory_at(folder / "blobs") || is_directory_at(folder / "trees")));
}

bool is_snapshot(const fs::path& real_folder) {
  return real_folder.parent_path().filename() == "snapshots" && is_repository(real_folder.parent_path().parent_path());
}

// The folder itself, or the "hub" in it, as in ~/.cache/huggingface.
std::optional<fs::path> find_whole_cache(const fs::path& folder) {
  for (const fs::path& cache : {folder, folder / "hub"}) {
    if (is_directory_at(cache) && std::ranges::any_of(children_of(cache), has_repository_name)) return cache;
  }
  return std::nullopt;
}

Bytes read_hub_json(const fs::path& path) {
  return read_whole(*File::open(path, NameOrigin::kFoundLink), kMaxHubJsonSize);
}

// What the hub says of a file. One that is kept in LFS has a SHA-256 digest, and any other has git's.
struct HubEntry {
  Bytes digest = {};  // empty if it is not given in hex
  bool is_lfs = false;
  std::optional<uint64_t> size = {};
};
using HubTree = std::map<std::string, HubEntry, std::less<>>;

HubEntry parse_hub_entry(const nlohmann::json& object) {
  HubEntry entry{.is_lfs = object.contains("lfs_sha256") && !object["lfs_sha256"].is_null()};
  if (const auto digest = object.find(entry.is_lfs ? "lfs_sha256" : "blob_id");
      digest != object.end() && digest->is_string())
    entry.digest = from_hex(digest->get<std::string>()).value_or(Bytes());
  if (const auto size = object.find("size"); size != object.end() && size->is_number_unsigned())
    entry.size = size->get<uint64_t>();
  return entry;
}

// Nothing if it is in a later format. A dataset's may be large, so its JSON is not kept.
std::optional<HubTree> parse_hub_tree(ByteView text) {
  using Event = nlohmann::json::parse_event_t;
  HubTree tree;
  std::string top, name;
  const auto take = [&](int depth, Event event, nlohmann::json& value) {
    if (event == Event::key && depth <= 2) (depth == 1 ? top : name) = value.get<std::string>();
    if (event != Event::object_end || depth != 2 || top != "files") return true;
    tree[name] = parse_hub_entry(value);
    return false;
  };
  const nlohmann::json rest = nlohmann::json::parse(text.begin(), text.end(), take, false);
  if (!rest.contains("format_version")) refuse("it is not the JSON of a list of files");
  if (rest["format_version"] != 1) return std::nullopt;
  if (!rest.contains("files") || !rest["files"].is_object() || !rest["files"].empty())
    refuse("its \"files\" are not an object of objects");
  return tree;
}

// Only the first link counts. A blob may lead on into the shared store, whose names are hashes of another kind.
Bytes digest_in_blob_name(const fs::path& target) {
  Bytes digest = from_hex(target.filename().native()).value_or(Bytes());
  const bool is_blob = target.parent_path().filename() == "blobs";
  return is_blob && (digest.size() == kGitDigestSize || digest.size() == kLfsDigestSize) ? digest : Bytes();
}

// The files that an index such as model.safetensors.index.json names. None if it is some other kind of index.
std::set<std::string> shards_named_by(const fs::path& index) {
  std::set<std::string> shards;
  const Bytes text = read_hub_json(index);
  if (chars_of(text).find("\"weight_map\"") == std::string_view::npos) return shards;
  checkpoint::parse_members(
      text, 2, [&](const std::string& top, const std::string& tensor, const nlohmann::json& file) {
        if (top != "weight_map") return;
        const std::optional<fs::path> shard = checkpoint::path_within({}, file);
        if (!shard) refuse("tensor " + checkpoint::quote(tensor) + ": its file must be in or below the index's folder");
        shards.insert(*shard);
      });
  return shards;
}

class HubCacheReader {
 public:
  HubCacheReader(Session& session, ListSink& sink) : session_(session), sink_(sink) {}

  void read_cache(const fs::path& cache) {
    for (const fs::path& child : children_of(cache)) {
      if (is_repository(child)) attempt([&] { read_repository(child); });
    }
  }

  void read_repository(const fs::path& repository) {
    if (!is_directory_at(repository)) throw Error(ErrorKind::kIo, repository.native() + ": it is not a folder");
    const std::vector<fs::path> snapshots = children_of(repository / "snapshots");
    if (snapshots.empty()) sink_.note(repository.native() + ": it has no snapshot");
    for (const fs::path& snapshot : snapshots) {
      if (snapshot.filename().native().starts_with('.')) continue;  // such as macOS's .DS_Store
      read_snapshot(snapshot, repository / "trees" / (snapshot.filename().native() + ".json"));
    }
    const auto is_unfinished = [](const fs::path& blob) { return blob.extension() == ".incomplete"; };
    note_count(repository, "unfinished downloads",
               std::ranges::count_if(children_of(repository / "blobs"), is_unfinished));
  }

  void read_snapshot(const std::string& snapshot, const std::string& tree_path) {
    std::optional<HubTree> tree;
    attempt([&] { tree = read_tree(tree_path); });
    std::set<std::string> present;
    std::vector<std::string> indexes;
    uint64_t not_in_tree = 0;
    session_.storage().walk(snapshot, {}, [&](const WalkEntry& found) {
      session_.check_not_cancelled();
      if (found.kind == WalkEntry::Kind::kFolder || found.kind == WalkEntry::Kind::kFolderEnd) return;
      const std::string& name = *present.emplace(found.relative).first;
      const HubEntry* const entry = tree && tree->contains(name) ? &tree->at(name) : nullptr;
      if (!take_file(found, entry, tree.has_value())) return;
      if (tree && entry == nullptr) ++not_in_tree;
      if (name.ends_with(".json") && name.find(".index.", name.rfind('/') + 1) != std::string::npos)
        indexes.push_back(name);
    });
    for (const std::string& index : indexes) attempt([&] { check_shards(snapshot, index, present); });

    if (!tree) return;
    note_count(snapshot, "files that trees/ does not list, checked by their blobs' names", not_in_tree);
    note_count(snapshot, "files that were never downloaded",
               std::ranges::count_if(*tree, [&](const auto& file) { return !present.contains(file.first); }));
  }

 private:
  // Reports what `work` throws, so that the rest of the cache is still checked.
  void attempt(const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& error) {
      if (error.ends_the_job()) throw;
      sink_.fail(error);
    }
  }

  void note_count(const std::string& folder, std::string_view what, uint64_t count) {
    if (count > 0) sink_.note(fmt::format("{}: {}: {}", folder, what, count));
  }

  std::optional<HubTree> read_tree(const std::string& path) {
    if (!is_there(path)) return std::nullopt;
    std::optional<HubTree> tree = with_error_prefix(path, [&] { return parse_hub_tree(read_hub_json(path)); });
    if (!tree) sink_.note(path + ": its format_version is not 1, so the blobs' names are used instead");
    return tree;
  }

  // False if it has reported the file, and not listed it.
  bool take_file(const WalkEntry& found, const HubEntry* in_tree, bool has_tree) {
    const auto report = [&](Status status, const std::string& why, ErrorKind kind = ErrorKind::kIo) {
      sink_.add_finding({status, found.path, "", Error(kind, why)});
      return false;
    };
    if (found.kind == WalkEntry::Kind::kUnreadable) return report(Status::kUnreadable, found.why, found.failure);
    std::error_code error;
    const fs::file_type type = fs::status(found.path, error).type();
    if (type == fs::file_type::not_found)
      return report(Status::kMissing, "it is a broken link to " + found.target, ErrorKind::kNotFound);
    if (type != fs::file_type::regular)
      return report(Status::kUnreadable, error ? error.message() : "it is not a regular file, or a link to one");

    HubEntry entry = in_tree != nullptr ? *in_tree : HubEntry();
    if (entry.digest.empty()) {
      entry.digest = digest_in_blob_name(found.target);
      entry.is_lfs = entry.digest.size() == kLfsDigestSize;
    }
    if (entry.digest.empty() && has_tree && in_tree == nullptr)
      return report(Status::kNew, "trees/ does not list it, and it is not a link to a blob");
    if (entry.digest.empty())
      return report(Status::kUnreadable,
                    "it cannot be checked: trees/ has no digest for it, and it is not a link to a blob");
    if (entry.digest.size() != (entry.is_lfs ? kLfsDigestSize : kGitDigestSize))
      return report(Status::kUnreadable, "it cannot be checked: its digest in trees/ is not SHA-256 or git's SHA-1");
    sink_.add_file({.name = found.path,
                    .digests = {{entry.is_lfs ? "sha256" : "sha1", std::move(entry.digest)}},
                    .size = entry.size,
                    .is_git_blob = !entry.is_lfs,
                    .is_exact = true});
    return true;
  }

  // A missing shard joins `reported`, so that it is neither named twice nor counted as never downloaded.
  void check_shards(const fs::path& snapshot, const fs::path& index, std::set<std::string>& reported) {
    for (const std::string& shard :
         with_error_prefix(snapshot / index, [&] { return shards_named_by(snapshot / index); })) {
      const fs::path name = index.parent_path() / shard;
      if (!reported.insert(name).second) continue;
      sink_.add_finding({Status::kMissing, snapshot / name, "",
                         Error(ErrorKind::kNotFound, index.filename().native() + " names it, but it is not there")});
    }
  }

  Session& session_;
  ListSink& sink_;
};

}  // namespace

bool is_hub_cache(const std::string& folder) {
  if (!is_directory_at(folder)) return false;
  const fs::path real = with_error_prefix(folder, [&] { return real_path(folder); });
  return is_snapshot(real) || is_repository(real) || find_whole_cache(folder);
}

void read_hub_cache(const std::string& folder, Session& session, ListSink& sink) {
  HubCacheReader reader(session, sink);
  const fs::path real = with_error_prefix(folder, [&] { return real_path(folder); });
  if (is_snapshot(real))
    return reader.read_snapshot(folder,
                                real.parent_path().parent_path() / "trees" / (real.filename().native() + ".json"));
  if (is_repository(real)) return reader.read_repository(folder);
  const fs::path cache = find_whole_cache(folder).value_or(folder);
  if (cache != folder) sink.note(folder + ": only its folder hub is checked");
  reader.read_cache(cache);
}

}  // namespace hopsum
