#include "manifest/resumption.h"

#include "image/map_write.h"

namespace hopsum {
namespace {

// Less than this is done again within a few seconds, even from a spinning disk.
constexpr uint64_t kMinMappedSize = uint64_t{256} << 20;

}  // namespace

Resumption::Resumption(Session& session, ManifestWriter& writer, Tally& tally, Settings settings)
    : session_(session), writer_(writer), tally_(tally), settings_(std::move(settings)) {
  const OutputFile* manifest = writer.file();
  if (manifest != nullptr && settings_.can_resume &&
      settings_.function->parameters().length <= Journal::kMaxDigestSize) {
    journal_file_.emplace(manifest->path(), kJournalWork);
    large_file_map_.emplace(manifest->path(), kLeavesWork);
  }
  for (const std::string& path : settings_.paths) check_is_not(path);
  if (manifest == nullptr || !journal_file_) return;
  Packer job;
  job.raw(settings_.function->fingerprint());
  for (const std::string& path : settings_.paths) job.sized(bytes_of(path));
  journal_.emplace(*journal_file_, hash(job.bytes), settings_.resumes);
  if (!journal_->why_starting_over().empty())
    tally.note(resume_note(manifest->path(), 0, journal_->why_starting_over()));
}

void Resumption::check_is_not(const std::string& input) {
  writer_.check_is_not(input);
  if (journal_file_) journal_file_->check_is_not(input);
  if (large_file_map_) large_file_map_->check_is_not(input);
}

FileQueue::Options Resumption::queue_options() {
  return {settings_.caching,
          [this] { journal_ ? journal_->flush() : writer_.flush(); },
          journal_ && settings_.function->parameters().algorithm.is_tree() ? kMinMappedSize : UINT64_MAX,
          std::bind_front(&Resumption::hash_with_saved_leaves, this),
          {},
          journal_.has_value()};
}

std::optional<HashOutput> Resumption::recall(const Journal::Place& place, const Version& now) {
  if (!resumes()) return std::nullopt;
  Journal::Found found = journal_->find(place, now);
  if (found.was_recorded && !found.digest)
    tally_.note(resume_note(place.path, 0, "it may have changed since the earlier run"));
  if (!found.digest) return std::nullopt;
  ++recalled_;
  session_.count_done(now.size());
  return HashOutput::of(std::move(*found.digest), now.size(), {{"supplied", now.size()}});
}

void Resumption::remember(const Journal::Place& place, FileOutcome& outcome) {
  if (!journal_ || place.path == "-" || !outcome.has_version_of_content()) return;
  Bytes output = outcome.output.first(settings_.function->parameters().length);
  journal_->record(place, outcome.version, output);
  outcome.output = HashOutput::of(std::move(output), outcome.output.size, std::move(outcome.output.usage));
}

FileOutcome Resumption::hash_with_saved_leaves(const FileRequest& request) {
  const auto on_resume = [&](uint64_t offset, const std::string& why_over) {
    session_.count_done(offset);
    if (why_over.empty()) tally_.note(resume_note("the file that was under way", offset, ""));
  };
  const std::shared_ptr<Image> image = open_image(session_, request.path, request.origin, settings_.caching);
  large_file_map_->keep();
  const bool is_watched = watch_writes(*image, request.path, session_.storage());
  const HashOutput inner =
      hash_with_map(*image, *request.function->unkeyed(), *large_file_map_, {settings_.resumes, on_resume, is_watched});
  const Version& version = image->layers[0].version;
  return {{}, request.function->apply_key(inner), is_watched ? version : version.untrusted()};
}

bool Resumption::end_hashing() {
  if (!journal_) return false;
  journal_->flush();
  large_file_map_->keep(false);
  if (recalled_ > 0) tally_.note("resumed: " + std::to_string(recalled_) + " files were already done");
  return journal_file_->is_kept();
}

void Resumption::discard() {
  if (journal_file_) journal_file_->keep(false);
}

}  // namespace hopsum
