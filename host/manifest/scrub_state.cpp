#include "manifest/scrub_state.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <filesystem>

#include "support/url.h"

namespace hopsum {
namespace {

constexpr uint32_t kScrubRunRecord = 1, kScrubMarksRecord = 2;
constexpr size_t kMarkSize = 41, kMarksPerRecord = 1024;

std::string default_state_path(const std::string& manifest) {
  std::error_code unknown;
  const bool is_folder = is_folder_list(manifest);
  if (manifest == "-" || !(is_folder || std::filesystem::is_regular_file(manifest, unknown))) {
    if (unknown && manifest != "-" && !is_url(manifest)) throw system_error(unknown.value(), manifest);
    throw RequestError(manifest + ": the scrub's record cannot be kept beside it", remedy::kScrubState);
  }
  return lasting_work_path(is_folder ? real_path(manifest) : manifest, kScrubWork);
}

// It may not exist yet.
std::string real_state_path(const std::string& path) {
  std::error_code failure;
  std::string real = std::filesystem::weakly_canonical(std::filesystem::absolute(path, failure), failure);
  if (failure) throw system_error(failure.value(), path);
  return real;
}

}  // namespace

struct ScrubState::Reading {
  std::string path = {}, scope = {};  // as the last run saw them
  uint64_t listed_marks = 0, unlisted_marks = 0, unlisted_passes = 0, size = 0;
  bool is_damaged = false;
};

ScrubState::ScrubState(const std::string& manifest, const std::optional<std::string>& path) {
  if (path == "") throw RequestError("the scrub's record needs a name");
  const std::string chosen = path ? *path : default_state_path(manifest);
  guard([&] {
    path_ = real_state_path(chosen);
    name_ = path_.substr(path_.rfind('/') + 1);
    mode_ = mode_no_more_open_than(manifest, path_) & 0666;
    std::error_code unknown;
    if (!std::filesystem::exists(path_, unknown)) return static_cast<void>(fresh_.emplace(path_, false, mode_));
    // The default name is never another file's, whatever has become of its content.
    open_existing(!path && !std::filesystem::is_symlink(chosen, unknown));
  });
  std::error_code unknown;
  const std::string real = std::filesystem::canonical(manifest, unknown);
  scope_ = unknown ? manifest : real;
}

void ScrubState::open_existing(bool is_ours_by_name) {
  with_error_prefix(path_, [&] {
    const FileSystem& files = FileSystem::of_this_process();
    if (!S_ISREG(files.status(path_).st_mode)) refuse("it is not a regular file");
    RecordReader start((existing_ = files.open(path_, O_RDONLY | O_NONBLOCK)).get());
    is_empty_ = start.file_size() == 0;
    if (!is_empty_ && !start.starts_with(kScrubMagic) && !is_ours_by_name)
      refuse("it is not a scrub's record that this hopsum can read, so it is never written over");
    existing_ = files.open(path_, O_RDWR | O_NONBLOCK);
    if ((flock(existing_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
        FileId::of(path_) != FileId::of(existing_.get()))
      throw Error(ErrorKind::kIo, "another scrub is using it");
  });
}

void ScrubState::guard(const std::function<void()>& work) const {
  try {
    work();
  } catch (const Error& error) {
    throw Error(error.kind(), "cannot keep the scrub's record: " + std::string(error.what()), remedy::kScrubState);
  }
}

bool ScrubState::is(const std::string& name) const {
  if (!name.ends_with(name_) || !existing_ || FileId::of(name) != FileId::of(existing_.get())) return false;
  if (is_empty_)
    guard([&] { throw Error(ErrorKind::kIo, path_ + ": it is also an input, so it is never written over"); });
  return true;
}

ScrubState::Reading ScrubState::read_into(ScrubList& list) {
  RecordReader records(existing_.get());
  Reading reading{.size = records.file_size(), .is_damaged = !records.starts_with(kScrubMagic)};
  while (records.next()) {
    const std::optional<ByteView> payload = records.payload();
    reading.is_damaged = reading.is_damaged || !payload;
    Unpacker fields{payload.value_or(ByteView())};
    if (payload && records.kind() == kScrubRunRecord) {
      run = std::max(run, fields.number<uint32_t>());
      untagged_algorithm = fields.number<uint32_t>();
      for (Bookmark& bookmark : bookmarks)
        bookmark = {fields.number<ScrubMark::Key>(), fields.number<int64_t>(), fields.number<uint32_t>()};
      reading.path = chars_of(fields.sized());
      reading.scope = chars_of(fields.sized());
    }
    while (records.kind() == kScrubMarksRecord && fields.bytes.size() >= kMarkSize) {
      const ScrubMark mark{fields.number<ScrubMark::Key>(), fields.number<uint64_t>(),
                           fields.number<int64_t>(),        fields.number<uint32_t>(),
                           fields.number<uint32_t>(),       fields.number<ScrubMark::Outcome>()};
      run = std::max(run, mark.tried_run);
      ScrubMark* listed = list.find(mark.key);
      ++(listed != nullptr ? reading.listed_marks : reading.unlisted_marks);
      if (listed != nullptr) *listed = mark;
      if (listed == nullptr && mark.passed_run > 0) ++reading.unlisted_passes;
    }
  }
  reading.is_damaged = reading.is_damaged || records.end() != reading.size;
  return reading;
}

void ScrubState::begin_run(ScrubList& list, Tally& tally) {
  scope_ += " with names from " + list.folder;
  Reading reading;
  guard([&] {
    if (existing_ && !is_empty_) reading = with_error_prefix(path_, [&] { return read_into(list); });
    // Two archives that took turns with one record would each be checked from the start every time.
    if (reading.listed_marks == 0 && reading.unlisted_passes > 0 && reading.path == path_ && reading.scope != scope_)
      refuse(path_ + ": it is for " + reading.scope + "; if that has moved, delete the record");
  });
  if (reading.is_damaged) tally.note(path_ + ": it is damaged, so some files will be checked again early");
  if (reading.listed_marks == 0 && reading.unlisted_passes > 0)
    tally.note(path_ + ": none of its files is listed now, so the scrub starts afresh");
  if (std::ranges::none_of(list.files, &ScrubMark::passed_run)) untagged_algorithm = 0;
  ++run;

  guard([&] {
    // Marks that are no longer listed must go, or they would count again if an old digest came back.
    const bool can_append = reading.size > 0 && !reading.is_damaged && reading.unlisted_marks == 0 &&
                            reading.size < 2 * kMarkSize * (list.files.size() + kMarksPerRecord) &&
                            FileSystem::of_this_process().status(path_).st_nlink == 1;
    if (!can_append) return rewrite(list);
    with_error_prefix(path_, [&] { records_.emplace(existing_.get(), reading.size, kScrubMagic); });
  });
  save_members();
}

// The new file is locked before it takes the name, and stays open to be appended to.
void ScrubState::rewrite(const ScrubList& list) {
  if (!fresh_) fresh_.emplace(path_, true, mode_);
  with_error_prefix(path_, [&] {
    records_.emplace(fresh_->work().descriptor(), 0, kScrubMagic);
    for (const ScrubFile& file : list.files) {
      if (!file.is_blank()) pack(file);
    }
    end_marks();
    append_members();
  });
  fresh_->commit();
}

void ScrubState::pack(const ScrubMark& mark) {
  marks_.number(mark.key).number(mark.size).number(mark.passed_at);
  marks_.number(mark.passed_run).number(mark.tried_run).number(mark.outcome);
  if (marks_.bytes.size() >= kMarksPerRecord * kMarkSize || records_->is_due()) end_marks();
}

void ScrubState::end_marks() {
  if (!marks_.bytes.empty()) records_->append(kScrubMarksRecord, marks_.bytes);
  marks_.bytes.clear();
}

void ScrubState::append_members() {
  Packer fields;
  fields.number(run).number(untagged_algorithm);
  for (const Bookmark& bookmark : bookmarks)
    fields.number(bookmark.key).number(bookmark.begun_at).number(bookmark.restarts);
  records_->append(kScrubRunRecord, fields.sized(bytes_of(path_)).sized(bytes_of(scope_)).bytes);
  records_->flush();
}

void ScrubState::write(const std::function<void()>& work) const {
  guard([&] { with_error_prefix(path_, std::cref(work)); });
}

void ScrubState::save(const ScrubMark& mark) {
  write([&] { pack(mark); });
}

void ScrubState::save_members() {
  write([&] {
    end_marks();
    append_members();
  });
}

void ScrubState::flush() {
  write([&] {
    end_marks();
    records_->flush();
  });
}

void ScrubState::end_run() {
  save_members();
  write([&] {
    const int descriptor = fresh_ ? fresh_->work().descriptor() : existing_.get();
    check_system(fdatasync(descriptor));
    if (FileId::of(path_) != FileId::of(descriptor)) throw Error(ErrorKind::kIo, "it was removed during the run");
  });
}

}  // namespace hopsum
