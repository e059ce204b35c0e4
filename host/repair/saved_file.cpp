#include "repair/saved_file.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <filesystem>

#include "repair/io.h"
#include "support/output_file.h"
#include "support/text.h"

namespace hopsum::mend {
namespace {

constexpr size_t kRecordHeadSize = 8, kRecordChecksumSize = 4;

bool starts_a_run(uint32_t kind) { return kind == SavedFile::kImageRun || kind == SavedFile::kFolderRun; }

// In a chosen folder, targets of one name must not share a file.
std::string saved_path_for(const std::optional<std::string>& folder, const std::string& base, bool is_device) {
  if (!folder) return checked_work_path(base, kSavedWork);
  const std::string mark = is_device ? "" : '.' + to_hex(hash(bytes_of(base))).substr(0, 8);
  return checked_work_path(with_slash(*folder) + base.substr(base.rfind('/') + 1) + mark, kSavedWork);
}

}  // namespace

SavedFile::SavedFile(const RepairRequest& request, const std::string& usual_base, std::string target)
    : path_(saved_path_for(request.save_folder, usual_base, std::filesystem::is_block_file(target))),
      target_(std::move(target)),
      is_read_only_(request.dry_run) {
  if (request.save_folder && !std::filesystem::is_directory(*request.save_folder))
    throw Error(ErrorKind::kNotFound, *request.save_folder + ": there is no such folder");
  with_error_prefix(path_, [&] {
    open_and_lock(0);
    if (descriptor_) find_runs();
  });
}

void SavedFile::open_and_lock(int flags) {
  const auto taken = [] { return Error(ErrorKind::kIo, "another repair is using it"); };
  flags |= (is_read_only_ ? O_RDONLY : O_RDWR) | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  Descriptor file(open(path_.c_str(), flags, 0600));
  if (!file && errno == ENOENT && (flags & O_CREAT) == 0) return;
  if (!file) throw errno == EEXIST ? taken() : system_error(errno);
  if ((flock(file.get(), (is_read_only_ ? LOCK_SH : LOCK_EX) | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
      FileId::of(path_) != FileId::of(file.get()))
    throw taken();
  const struct stat status = status_of(file.get());
  std::string start(kSavedWork.magic.size(), '\0');
  start.resize(S_ISREG(status.st_mode) ? check_system(pread(file.get(), start.data(), start.size(), 0)) : 1);
  if (!kSavedWork.magic.starts_with(start))
    throw Error(ErrorKind::kIo, "it is in the way, and is no file of saved bytes that this hopsum can read");
  // Anyone could have left it in a shared folder, in order to read it later.
  if ((flags & O_CREAT) == 0 && status.st_uid != geteuid() &&
      status.st_uid != FileSystem::of_this_process().status(target_).st_uid)
    throw Error(ErrorKind::kPermissionDenied, "it belongs to another user", remedy::kSaveFolder);
  descriptor_ = std::move(file);
}

// Gives the offset at which the next record goes. A torn record is filled up and not cut off, so that no saved byte is
// ever dropped. Its checksum will then be wrong.
uint64_t SavedFile::find_runs() {
  runs_.clear();
  RecordReader records(descriptor());
  if (!records.starts_with(kSavedWork.magic)) return 0;
  for (uint64_t offset = records.end(); records.next(); offset = records.end()) {
    const bool is_saved = records.kind() == kPiece || records.kind() == kReplacedFile;
    if (starts_a_run(records.kind()) && records.payload()) {
      runs_.push_back({offset, records.end(), records});
    } else if (runs_.empty()) {
      has_strays_ = has_strays_ || is_saved;
    } else {
      Run& run = runs_.back();
      run.end = records.end();
      run.has_saved = run.has_saved || is_saved;
      if (records.kind() != kEnd || !records.payload()) continue;
      run.has_ended = true;
      run.has_matched = Unpacker{*records.payload()}.number<uint8_t>() != 0;
    }
  }
  if (records.end() + kRecordHeadSize > records.file_size()) return records.end();
  if (records.size() > RecordReader::kMaxPayloadSize) throw Error(ErrorKind::kIo, "it is damaged", remedy::kSaveFolder);
  return records.end() + kRecordHeadSize + records.size() + kRecordChecksumSize;
}

std::span<const SavedFile::Run> SavedFile::last_repair() const {
  size_t first = runs_.size() - std::min<size_t>(runs_.size(), 1);
  while (first > 0 && !runs_[first - 1].has_matched) --first;
  return std::span(runs_).subspan(first);
}

std::span<const SavedFile::Run> SavedFile::unfinished_repair() const {
  return runs_.empty() || runs_.back().has_matched ? std::span<const Run>() : last_repair();
}

bool SavedFile::read(const Run& run, const std::function<void(Kind, Unpacker, uint64_t)>& take) const {
  RecordReader records = run.start;
  bool is_whole = true, has_passed_damage = false;
  do {
    const std::optional<ByteView> payload = with_error_prefix(path_, [&] { return records.payload(); });
    has_passed_damage = has_passed_damage || !payload;
    if (!payload) continue;
    is_whole = !has_passed_damage;
    take(static_cast<Kind>(records.kind()), {*payload}, records.end() - kRecordChecksumSize);
  } while (records.end() < run.end && records.next());
  return is_whole;
}

void SavedFile::write(const std::function<void()>& step) {
  const std::lock_guard lock(mutex_);
  try {
    if (!descriptor_) open_and_lock(O_CREAT | O_EXCL);
    if (!writer_) {
      fchmod(descriptor(), 0600);
      if ((status_of(descriptor()).st_mode & 044 & ~mode_no_more_open_than(target_, path_)) != 0)
        throw Error(ErrorKind::kPermissionDenied, "others could read it there");
      writer_.emplace(descriptor(), find_runs(), kSavedWork.magic);
    }
    if (!has_begun_) {
      for (const Record& record : head_) writer_->append(record.kind, record.payload);
      writer_->flush();
      sync_folder(std::string(folder_above(path_)) + ".");
      has_begun_ = true;
    }
    step();
  } catch (const Error& error) {
    writer_.reset();  // it no longer knows where the file ends
    throw WriteError({error.kind(), path_ + ": " + error.what(), remedy::kSaveFolder});
  }
}

void SavedFile::append(Kind kind, ByteView payload) {
  write([&] {
    writer_->append(kind, payload);
    writer_->flush();
    has_saved_ = has_saved_ || kind == kPiece || kind == kReplacedFile;
  });
}

void SavedFile::sync() {
  write([&] { check_write(fdatasync(descriptor())); });
}

bool SavedFile::end_run(bool has_matched) {
  if (!descriptor_) return false;
  with_error_prefix(path_, [&] { find_runs(); });
  const std::span<const Run> runs = unfinished_repair();
  if (std::ranges::none_of(runs, &Run::has_saved)) {
    if (!runs.empty()) cut_off(runs[0].offset);
    if (runs_.empty() && !has_strays_) cut_off(0);
  } else if (has_matched || !runs.back().has_ended) {
    append(kEnd, Packer().number<uint8_t>(has_matched).bytes);
    sync();
  }
  return has_saved_;
}

void SavedFile::cut_off(uint64_t offset) {
  with_error_prefix(path_, [&] {
    const bool is_all = !has_strays_ && (runs_.empty() || offset == runs_[0].offset);
    check_write(is_all ? unlink(path_.c_str()) : ftruncate(descriptor(), static_cast<off_t>(offset)));
    check_write(fsync(descriptor()));
  });
}

}  // namespace hopsum::mend
