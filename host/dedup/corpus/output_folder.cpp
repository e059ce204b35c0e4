#include "dedup/corpus/output_folder.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <map>
#include <ranges>

#include "dedup/corpus/unfinished_output.h"
#include "support/url.h"

namespace hopsum::dedup {
namespace {

void refuse_clashes(const std::string& folder, const std::vector<OutputFolder::Entry>& entries) {
  std::map<std::string_view, const std::string*> inputs;
  const auto refuse = [&](std::string_view name, const std::string& input) {
    throw Error(ErrorKind::kInvalidArgument, *inputs[name] + " and " + input + " would both need the name " +
                                                 with_slash(folder) + std::string(name) +
                                                 "; give a folder that holds both");
  };
  for (const auto& [input, name] : entries) {
    if (is_url(input) && !is_safe_relative_path(name)) throw unsafe_key().about(input);
    if (!inputs.emplace(name, &input).second) refuse(name, input);
  }
  for (const auto& [input, name] : entries) {
    for (size_t slash = 0; (slash = name.find('/', slash + 1)) < name.size();) {
      if (const auto above = std::string_view(name).substr(0, slash); inputs.contains(above)) refuse(above, input);
    }
  }
}

Error taken(const std::string& path) { return {ErrorKind::kIo, path + ": it exists, and the copy goes to a new file"}; }

mode_t folder_mode(const std::set<std::string>& originals, const std::string& copy) {
  mode_t mode = 0777;
  for (const std::string& original : originals) mode &= mode_no_more_open_than(original, copy) | 0700;
  return mode;
}

}  // namespace

Rollback::~Rollback() {
  for (const std::string& path : std::views::reverse(paths)) std::remove(path.c_str());
}

OutputFolder::Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

OutputFolder::OutputFolder(const std::string& folder, std::vector<Entry> entries)
    : folder_(with_slash(folder)), entries_(std::move(entries)), open_(entries_.size()) {
  require_local(folder);
  refuse_clashes(folder, entries_);
  for (auto& [input, name] : entries_) {
    name.insert(0, folder_);
    if (struct stat status{}; lstat(name.c_str(), &status) == 0) throw taken(name);
  }
  make_folders();
  lock_.emplace(folder_ + kFolderLock, kTextPart);
  files_.paths.resize(entries_.size());
}

void OutputFolder::make_folders() {
  // By the path of each folder of copies, so that outer ones come first. Those above the top one have its originals.
  std::map<std::string, std::set<std::string>> originals;
  for (const auto& [input, name] : entries_) {
    std::string_view original = input;
    for (std::string_view copy = folder_above(name); !copy.empty(); copy = folder_above(copy)) {
      if (copy.size() >= folder_.size()) original = folder_above(original);
      if (!originals[std::string(copy)].insert(std::string(original) + '.').second) break;
    }
  }
  for (const auto& [path, its_originals] : originals) make_folder(path, its_originals);
}

void OutputFolder::make_folder(const std::string& path, const std::set<std::string>& originals) {
  const std::string name = path.substr(0, std::max<size_t>(path.size() - 1, 1));
  if (struct stat status{}; stat(name.c_str(), &status) != 0) {
    if (mkdir(name.c_str(), folder_mode(originals, name)) != 0) throw system_error(errno, name);
    folders_.paths.push_back(name);
  } else if (!S_ISDIR(status.st_mode)) {
    throw system_error(ENOTDIR, name);
  } else if (path.size() >= folder_.size()) {
    restrict_existing(path, originals);
  }
}

// A folder that holds other things is not ours to change. It is then refused if it would show the values of partitions.
void OutputFolder::restrict_existing(const std::string& path, const std::set<std::string>& originals) const {
  const mode_t now = FileSystem::of_this_process().status(path).st_mode,
               excess = now & 077 & ~folder_mode(originals, path);
  if ((excess & 055) == 0) return;
  std::error_code unlisted;
  if (std::filesystem::is_empty(path, unlisted) && chmod(path.c_str(), now & 07777 & ~excess) == 0) return;
  const auto lies_in_partition = [&](const Entry& entry) {
    return entry.name.starts_with(path) && entry.name.find('=', path.size()) < entry.name.rfind('/');
  };
  if (std::ranges::any_of(entries_, lies_in_partition)) {
    throw Error(ErrorKind::kPermissionDenied, path + ": it is more open than the original folder, and the names of " +
                                                  "partitions hold data; give a new folder, or restrict this one");
  }
}

int OutputFolder::open(size_t entry) {
  const auto& [input, name] = entries_[entry];
  open_[entry] = std::make_unique<WorkFile>(name, kTextPart, mode_no_more_open_than(input, name));
  return open_[entry]->descriptor();
}

void OutputFolder::close(size_t entry) {
  const std::unique_ptr<WorkFile> work = std::move(open_[entry]);
  check_system(fdatasync(work->descriptor()), "cannot write");
  files_.paths[entry] = work->path();
  work->keep();
}

std::string OutputFolder::make_scratch() {
  const std::string path = text_work_path(folder_ + kFolderScratch);
  if (mkdir(path.c_str(), 0700) != 0) throw system_error(errno, path);
  return scratch_.emplace().path = path;
}

void OutputFolder::adopt(size_t entry, const std::string& copy) {
  const auto& [input, name] = entries_.at(entry);
  const mode_t now = with_error_prefix(copy, [&] { return FileSystem::of_this_process().status(copy).st_mode; });
  if (chmod(copy.c_str(), now & mode_no_more_open_than(input, name)) != 0) throw system_error(errno, copy);
  files_.paths[entry] = copy;
}

void OutputFolder::name_copies() {
  for (size_t entry = 0; entry < entries_.size(); ++entry) {
    if (rename_to_new_name(files_.paths[entry].c_str(), path(entry).c_str()) != 0)
      throw errno == EEXIST ? taken(path(entry)) : system_error(errno, path(entry));
    files_.paths[entry] = path(entry);
  }
}

void OutputFolder::keep() {
  files_.paths.clear();
  folders_.paths.clear();
  scratch_.reset();
  lock_.reset();
}

void commit_together(OutputFolder* folder, std::vector<OutputFile*> files) {
  std::erase(files, nullptr);
  if (folder == nullptr && files.empty()) return;
  if (folder == nullptr && files.size() == 1) return files[0]->commit();

  std::vector<NamingRecord::Entry> entries;
  for (size_t entry = 0; folder != nullptr && entry < folder->entries_.size(); ++entry)
    entries.push_back({folder->files_.paths[entry], folder->path(entry).substr(folder->folder_.size())});
  for (OutputFile* file : files) {
    // On a network mount, a file has its final time only once it is flushed.
    if (fdatasync(file->work().descriptor()) != 0) throw system_error(errno, file->path());
    entries.push_back({file->work().path(), ""});
  }
  // It is removed last, which is the moment at which the run has finished.
  const NamingRecord record(folder != nullptr ? folder->folder_ : files[0]->path(), entries);

  // The data goes first: digests without it would drop from the next corpus what was never kept.
  if (folder != nullptr) folder->name_copies();
  Rollback named;
  for (OutputFile* file : files) {
    file->commit();
    named.paths.push_back(file->path());
  }
  named.paths.clear();
  if (folder != nullptr) folder->keep();
}

}  // namespace hopsum::dedup
