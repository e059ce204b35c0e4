// Puts an image's saved bytes back, run by run. Nothing is written until it is known that the result will have the
// digest that the image had before that run.
#include <algorithm>

#include "image/pieced_source.h"
#include "repair/image_target.h"
#include "repair/io.h"
#include "repair/modes.h"
#include "storage/progress_scope.h"

namespace hopsum::mend {
namespace {

// The target with its saved bytes laid over it.
class FormerImage : public PiecedSource {
 public:
  struct Patch {
    ByteRange range;
    std::optional<uint64_t> saved_at;  // nothing for zeros
    bool was_unreadable;
  };

  FormerImage(std::shared_ptr<Source> now, std::shared_ptr<Source> saved, uint64_t size)
      : now_(std::move(now)), saved_(std::move(saved)), size_(size) {}

  std::optional<uint64_t> size() const override { return size_; }
  uint64_t disk() const override { return now_->disk(); }

  std::vector<Patch> patches;  // in order

 private:
  Piece locate_piece(uint64_t offset, uint64_t limit) const override {
    const auto next =
        std::ranges::upper_bound(patches, offset, {}, [](const Patch& patch) { return patch.range.end(); });
    if (next == patches.end()) return {limit, now_.get(), offset};
    const ByteRange range = next->range;
    if (offset < range.offset) return {std::min(limit, range.offset - offset), now_.get(), offset};
    return {std::min(limit, range.end() - offset), next->saved_at ? saved_.get() : nullptr,
            next->saved_at.value_or(0) + offset - range.offset};
  }

  const std::shared_ptr<Source> now_, saved_;
  const uint64_t size_;
};

// The undoing of one run.
class RunUndo {
 public:
  RunUndo(Job& job, ImageTarget& target, const SavedFile& saved, const SavedFile::Run& run)
      : job_(job), target_(target), saved_(saved) {
    is_whole_ = saved.read(run, [&](SavedFile::Kind kind, Unpacker fields, uint64_t end) {
      job_.session.check_not_cancelled();
      with_error_prefix(target.name(), [&] {
        if (kind == SavedFile::kImageRun) start_ = ImageRun::unpack(fields);
        if (kind == SavedFile::kPiece) add(SavedPiece::unpack(fields), end);
      });
    });
    if (!start_) throw Error(ErrorKind::kIo, saved.path() + ": it is not of an image");
    std::ranges::sort(former_->patches, {}, [](const FormerImage::Patch& patch) { return patch.range.offset; });
  }

  uint64_t former_size() const { return start_->former.size(); }

  // The ranges that it puts back.
  std::vector<ByteRange> ranges() const { return in_both(patched(false), {{0, former_size()}}); }

  bool finds_target_as_left() const {
    const uint64_t size = target_.size(), common = std::min(former_size(), start_->new_size);
    if (!are_pieces_known_ || (size != former_size() && (size != start_->new_size || target_.is_device())))
      return false;
    // The digest does not cover an end that was cut off or added.
    if (!is_whole_ && size < former_size()) return false;
    for (const ByteRange added : without({{former_size(), size - std::min(size, former_size())}}, patched(true))) {
      if (!holds_only_zeros(*now_, added)) return false;
    }
    const ProgressScope progress(job_.session, common);
    DigestingImage image(job_.session, former_, start_->algorithm, common);
    image.scan({start_->algorithm}, {0, common}, common, std::make_shared<Consumer>());
    return image.digest() == start_->former_digest;
  }

  void put_back() {
    if (target_.size() < former_size()) target_.resize(former_size());
    // Whole sectors, so that a second undo knows each for either old or new.
    const uint64_t end = std::min(target_.size(), round_up(former_size(), SavedPiece::kSectorSize));
    for_each_saved(in_both(patched(false), {{0, end}}),
                   [&](uint64_t offset, ByteView old) { target_.write(offset, old); });
    if (target_.size() > former_size()) target_.resize(former_size());

    const std::shared_ptr<Source> disk = target_.sync_and_reopen(ranges());
    for_each_saved(ranges(), [&](uint64_t offset, ByteView old) {
      Bytes found(old.size());
      with_error_prefix(target_.name(), [&] { read_sparingly(*disk, offset, found); });
      if (!std::ranges::equal(found, old)) throw read_back_differs().about(target_.name());
    });
    target_.set_time_of(start_->former);
    if (patched(true) != patched(false))
      job_.listener.on_note(target_.name() + ": what could not be read was not saved, and so stays repaired", {});
  }

 private:
  void add(const SavedPiece& piece, uint64_t end) {
    if (piece.range.length == 0) return;
    const bool was_unreadable = (piece.flags & SavedPiece::kWasUnreadable) != 0;
    former_->patches.push_back({piece.range,
                                piece.old_bytes.empty() ? std::nullopt : std::optional(end - piece.range.length),
                                was_unreadable});
    if (was_unreadable) return;
    Bytes found(piece.range.length);
    read_sparingly(*now_, piece.range.offset, found);
    are_pieces_known_ = are_pieces_known_ && piece.accounts_for(found);
  }

  std::vector<ByteRange> patched(bool even_unreadable) const {
    std::vector<ByteRange> ranges;
    for (const FormerImage::Patch& patch : former_->patches) {
      if (even_unreadable || !patch.was_unreadable) extend(ranges, patch.range);
    }
    return ranges;
  }

  void for_each_saved(const std::vector<ByteRange>& ranges,
                      const std::function<void(uint64_t, ByteView)>& visit) const {
    for (const ByteRange range : ranges) {
      in_steps(range, kSliceSize, [&](ByteRange part) {
        job_.session.check_not_cancelled();
        Bytes old(part.length);
        with_error_prefix(saved_.path(), [&] { former_->read(part.offset, old); });
        visit(part.offset, old);
      });
    }
  }

  Job& job_;
  ImageTarget& target_;
  const SavedFile& saved_;
  const std::shared_ptr<Source> now_ = target_.open();
  const std::shared_ptr<FormerImage> former_ =
      std::make_shared<FormerImage>(now_, open_file(path_of(saved_.descriptor())), target_.size());
  std::optional<ImageRun> start_;
  bool is_whole_ = true, are_pieces_known_ = true;
};

}  // namespace

void undo_image(Job& job) {
  ImageTarget target(job.session.storage(), job.request);
  SavedFile saved = target.open_saved_file();
  const std::span<const SavedFile::Run> runs = saved.last_repair();
  if (runs.empty()) throw nothing_to_undo(saved.path()).about(target.name());

  const uint64_t size = target.size();
  uint64_t former_size = size;
  std::vector<ByteRange> undone;
  bool has_undone = false;
  for (auto run = runs.rbegin(); run != runs.rend(); ++run) {
    RunUndo undo(job, target, saved, *run);
    // A dry run can test only the last run, since the others find the target as that one's undoing leaves it.
    const bool is_tested = !job.request.dry_run || run == runs.rbegin();
    if (is_tested && !with_error_prefix(target.name(), [&] { return undo.finds_target_as_left(); })) {
      if (!has_undone) {
        throw Error(ErrorKind::kChanged, target.name() +
                                             ": nothing was undone: either it has changed since the repair, or " +
                                             saved.path() + " is damaged");
      }
      job.listener.on_note(target.name() + ": an earlier run is not undone, since the target changed after it", {});
      break;
    }
    if (!job.request.dry_run) {
      undo.put_back();
      saved.cut_off(run->offset);
    }
    std::ranges::copy(undo.ranges(), std::back_inserter(undone));
    former_size = undo.former_size();
    has_undone = has_undone || run->has_saved;
  }
  for (const ByteRange range : in_both(merged(undone), {{0, former_size}}))
    job.tell({RepairEvent::Kind::kUndone, target.name(), range}, range.length);
  if (former_size != size)
    job.listener.on_note(target.name() + ": its length before the repair was " + std::to_string(former_size) + " bytes",
                         {});
  job.totals.checked_files = 1;
  job.totals.ok = true;
}

}  // namespace hopsum::mend
