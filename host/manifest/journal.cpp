#include "manifest/journal.h"

#include <algorithm>

namespace hopsum {
namespace {

constexpr uint32_t kRunRecord = 1, kFileRecord = 2;

}  // namespace

Journal::Journal(WorkFile& file, ByteView job, bool resume) : file_(file) {
  with_error_prefix(file.path(), [&] {
    writer_.emplace(file_.descriptor(), resume ? find_runs(job) : 0, kJournalMagic);
    file_.keep(!runs_.empty());
    writer_->append(kRunRecord, Packer().number(file_clock_ns()).raw(job).bytes);
  });
}

// Returns where the sound records end.
uint64_t Journal::find_runs(ByteView job) {
  RecordReader records(file_.descriptor());
  if (!records.starts_with(kJournalMagic)) throw Error(ErrorKind::kIo, "it is not a hopsum journal");
  uint64_t end = 0;
  for (std::optional<ByteView> payload; records.next() && (payload = records.payload());) {
    if (records.kind() == kRunRecord) {
      Unpacker fields{*payload};
      runs_.push_back({records, fields.number<int64_t>()});
      if (!std::ranges::equal(fields.bytes, job)) {
        runs_.clear();
        why_starting_over_ = "the unfinished job had other arguments or another function";
        return 0;
      }
    }
    if (runs_.empty()) break;
    runs_.back().end = end = records.end();
  }
  for (Run& run : runs_) run.advance();
  if (runs_.empty()) why_starting_over_ = "there is no unfinished job";
  return end;
}

void Journal::Run::advance() {
  place.reset();
  if (records.end() >= end || !records.next()) return;
  if (const std::optional<ByteView> payload = records.payload()) {
    Unpacker fields{*payload};
    place = Place{fields.number<uint64_t>(), std::string(chars_of(fields.sized()))};
    version = fields.version();
    digest = copy_of(fields.bytes);
  }
}

Journal::Found Journal::find(const Place& place, const Version& now) {
  Found found;
  for (Run& run : runs_) {
    while (run.place && *run.place < place) run.advance();
    if (run.place != place) continue;
    found.was_recorded = true;
    if (now == run.version && run.version.was_settled_at(run.started_ns)) found.digest = run.digest;
  }
  return found;
}

void Journal::record(const Place& place, const Version& version, ByteView digest) {
  file_.keep();
  with_error_prefix(file_.path(), [&] {
    writer_->append(kFileRecord,
                    Packer().number(place.argument).sized(bytes_of(place.path)).version(version).raw(digest).bytes);
  });
}

void Journal::flush() {
  with_error_prefix(file_.path(), [&] { writer_->flush(); });
}

}  // namespace hopsum
