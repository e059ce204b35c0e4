#include "dedup/corpus/output_folder.h"

#include <cstdio>
#include <map>
#include <ranges>

#include "support/records.h"

namespace hopsum::dedup {
namespace {

constexpr const char *kLockName = ".unfinished", *kMarkName = ".names";
constexpr std::string_view kNamesMagic = "hopsum names 1\n";
constexpr uint32_t kNameRecord = 1;

// What tells a file from any other, and stays through a rename.
Bytes identity_of(const std::string& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return {};
  return Packer()
      .number(status.st_ino)
      .number(status.st_size)
      .number(status.st_mtim.tv_sec)
      .number(status.st_mtim.tv_nsec)
      .bytes;
}

void refuse_clashes(const std::string& folder, const std::vector<OutputFolder::Entry>& entries) {
  std::map<std::string_view, const std::string*> inputs;
  const auto refuse = [&](std::string_view name, const std::string& input) {
    throw Error(ErrorKind::kInvalidArgument, *inputs[name] + " and " + input + " would both need the name " +
                                                 with_slash(folder) + std::string(name) +
                                                 "; give a folder that holds both");
  };
  for (const auto& [input, name] : entries) {
    if (!inputs.emplace(name, &input).second) refuse(name, input);
  }
  for (const auto& [input, name] : entries) {
    for (size_t slash = 0; (slash = name.find('/', slash + 1)) < name.size();) {
      if (const auto above = std::string_view(name).substr(0, slash); inputs.contains(above)) refuse(above, input);
    }
  }
}

Error taken(const std::string& path) { return {ErrorKind::kIo, path + ": it exists, and the copy goes to a new file"}; }

}  // namespace

OutputFolder::Made::~Made() {
  for (const std::string& path : std::views::reverse(paths)) std::remove(path.c_str());
}

OutputFolder::OutputFolder(const std::string& folder, std::vector<Entry> entries)
    : folder_(with_slash(folder)), entries_(std::move(entries)), open_(entries_.size()) {
  refuse_clashes(folder, entries_);
  for (auto& [input, name] : entries_) {
    name.insert(0, folder_);
    if (struct stat status{}; lstat(name.c_str(), &status) == 0) throw taken(name);
    make_folders_above(name, input);
  }
  lock_.emplace(folder_ + kLockName, kTextPart);
  files_.paths.resize(entries_.size());
}

void OutputFolder::make_folders_above(const std::string& path, const std::string& input) {
  for (size_t slash = 0; (slash = path.find('/', slash + 1)) < path.size();) {
    const std::string above = path.substr(0, slash);
    if (struct stat status{}; stat(above.c_str(), &status) == 0) {
      if (!S_ISDIR(status.st_mode)) throw system_error(ENOTDIR, above);
      continue;
    }
    const mode_t readers = mode_no_more_open_than(input, above);
    if (mkdir(above.c_str(), readers | (readers & 0444) >> 2) != 0) throw system_error(errno, above);
    folders_.paths.push_back(above);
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

std::string OutputFolder::mark_in(const std::string& folder) { return text_work_path(with_slash(folder) + kMarkName); }

void OutputFolder::undo_unfinished(const std::string& folder) {
  if (!FileId::of(mark_in(folder))) return;
  const WorkFile lock(with_slash(folder) + kLockName, kTextPart);
  const std::shared_ptr<File> mark = File::open(mark_in(folder), NameOrigin::kFound);
  RecordReader records(mark->descriptor(), bitwise_crc32);
  for (records.starts_with(kNamesMagic); records.next();) {
    const std::optional<ByteView> payload = records.payload();
    if (!payload) break;
    Unpacker fields{*payload};
    const std::string path = with_slash(folder) + std::string(chars_of(fields.sized()));
    if (identity_of(path) == copy_of(fields.bytes)) unlink(path.c_str());
  }
  unlink(mark_in(folder).c_str());
}

void OutputFolder::commit() {
  const WorkFile mark(folder_ + kMarkName, kTextPart);
  with_error_prefix(mark.path(), [&] {
    RecordWriter records(mark.descriptor(), 0, kNamesMagic, bitwise_crc32);
    for (size_t entry = 0; entry < entries_.size(); ++entry) {
      const std::string name = path(entry).substr(folder_.size());
      records.append(kNameRecord, Packer().sized(bytes_of(name)).raw(identity_of(files_.paths[entry])).bytes);
    }
    records.flush();
  });
  for (size_t entry = 0; entry < entries_.size(); ++entry) {
    if (rename_to_new_name(files_.paths[entry].c_str(), path(entry).c_str()) != 0)
      throw errno == EEXIST ? taken(path(entry)) : system_error(errno, path(entry));
    files_.paths[entry] = path(entry);
  }
  files_.paths.clear();
  folders_.paths.clear();
  lock_.reset();
}

}  // namespace hopsum::dedup
