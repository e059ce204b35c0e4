#include "dedup/corpus/unfinished_output.h"

#include <sys/file.h>

#include <algorithm>
#include <filesystem>

#include "support/records.h"

namespace hopsum::dedup {
namespace {

constexpr std::string_view kNamesMagic = "hopsum names 1\n";
constexpr uint32_t kNameRecord = 1;

// What tells a file from any other, and stays the same through a rename.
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

void undo_naming(const std::string& first_output, const std::vector<std::string>& files) {
  const std::string path = text_work_path(first_output + kNamingRecord);
  if (!FileId::of(path)) return;
  const std::shared_ptr<File> record = with_error_prefix(path, [&] { return File::open(path, NameOrigin::kFound); });
  if (flock(record->descriptor(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw Error(ErrorKind::kIo, first_output + ": another run is writing it");
  RecordReader records(record->descriptor(), bitwise_crc32);
  for (records.starts_with(kNamesMagic); records.next();) {
    const std::optional<ByteView> payload = records.payload();
    if (!payload) break;
    Unpacker fields{*payload};
    const std::string name(chars_of(fields.sized()));
    // Outside the folder, only what this run is about to write is removed.
    for (const std::string& output : name.empty() ? files : std::vector{first_output + name}) {
      if (identity_of(output) == copy_of(fields.bytes) && unlink(output.c_str()) != 0)
        throw system_error(errno, output);
    }
  }
  unlink(path.c_str());
}

}  // namespace

bool marks_unfinished_folder(std::string_view name) {
  if (!may_be_work_file(name)) return false;
  return name.starts_with(".hopsum-unfinished-") ||  // from the Python package of version 0.1.0
         std::ranges::any_of(std::array{kFolderLock, kFolderScratch, kNamingRecord},
                             [&](const char* mark) { return name == text_work_path(mark); });
}

NamingRecord::NamingRecord(const std::string& first_output, const std::vector<Entry>& entries)
    : file_(first_output + kNamingRecord, kTextPart) {
  with_error_prefix(file_.path(), [&] {
    RecordWriter records(file_.descriptor(), 0, kNamesMagic, bitwise_crc32);
    for (const auto& [work_path, name] : entries)
      records.append(kNameRecord, Packer().sized(bytes_of(name)).raw(identity_of(work_path)).bytes);
    records.flush();
    check_system(fdatasync(file_.descriptor()), "cannot write");
  });
}

void undo_unfinished(const std::optional<std::string>& folder, const std::vector<std::string>& files) {
  if (!folder && !files.empty()) undo_naming(files[0], files);
  if (!folder) return;
  const std::string inside = with_slash(*folder);
  if (!FileId::of(text_work_path(inside + kFolderLock)) && !FileId::of(text_work_path(inside + kNamingRecord))) return;
  const WorkFile lock(inside + kFolderLock, kTextPart);
  undo_naming(inside, files);
  std::error_code ignored;  // what cannot be removed still marks the folder as unfinished
  std::filesystem::remove_all(text_work_path(inside + kFolderScratch), ignored);
}

}  // namespace hopsum::dedup
