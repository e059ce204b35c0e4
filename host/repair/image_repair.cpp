// Repairs an image in place, by its map. Each batch is fetched and checked, and what it replaces is saved and synced,
// before any of it is written.
#include <algorithm>
#include <ranges>

#include "repair/chunk_supply.h"
#include "repair/image_target.h"
#include "repair/io.h"
#include "storage/function_policy.h"
#include "storage/progress_scope.h"

namespace hopsum::mend {
namespace {

using Ranges = std::vector<ByteRange>;

constexpr uint64_t kMaxDamagedPercent = 5, kFewChunks = 4;
constexpr size_t kRangesInRecord = 65536;

uint64_t chunks_in(const Ranges& ranges) {
  uint64_t count = 0;
  for (const ByteRange range : ranges) count += round_up(range.length, kChunkSize) / kChunkSize;
  return count;
}

class ImageRepair {
 public:
  explicit ImageRepair(Job& job) : job_(job) {}

  void run() {
    check_target();
    if (request_.expected) prove_map();
    find_damage();
    recall_unfinished_runs();
    if (const std::optional<std::string> why = request_.syncs ? std::nullopt : why_not_damage()) return decline(*why);
    if (!damage_.ranges.empty()) sources();
    prepare_run();

    const ProgressScope progress(job_.session, chunks_in(damage_.ranges) * kChunkSize);
    if (map_.size() > former_size_) resize();
    ChunkBatch::for_each(map_, customization_, damage_.ranges, [&](ChunkBatch& batch) { mend(batch); });
    if (left_.empty() && is_too_long()) cut_end();
    if (!request_.dry_run) finish();
    report();
  }

 private:
  bool is_too_long() const { return former_size_ > map_.size() && !target_.is_device(); }
  const Version& mapped_version() const { return map_.header().layers[0].version; }

  // Devices are numbered afresh at each boot, so the inode must do.
  bool is_the_mapped_file() const {
    return !target_.is_device() && mapped_version() != Version() &&
           mapped_version().file().inode == former_.file().inode;
  }

  void check_target() const {
    const auto refuse_target = [&](const std::string& why) { refuse(name_ + ": " + why); };
    if (starts_as_qcow2(*old_bytes_) || name_.ends_with(".qcow2") ||
        (is_the_mapped_file() && map_.header().layers[0].format == ImageFormat::kQcow2))
      refuse_target("it is a qcow2 image, and only raw files and devices are repaired");
    if (FileId::of(map_.path()) == former_.file()) refuse_target("it is the map itself");
    if (target_.is_device() && former_size_ < map_.size()) {
      refuse_target("the device has " + std::to_string(former_size_) + " bytes, and the map is of " +
                    std::to_string(map_.size()));
    }
  }

  ImageSources& sources() { return sources_ ? *sources_ : sources_.emplace(job_, former_); }

  // The proof does not cover the map's value for the first chunk, so it must be made with a chunk that has that value.
  void prove_map() {
    Bytes first(std::min<uint64_t>(map_.size(), kChunkSize));
    const auto take = [&](ChunkBatch& batch) {
      batch.take_from(*old_bytes_, job_.session);
      if (!batch.lacking().empty()) sources().fill(batch);
      if (!batch.lacking().empty())
        throw Error(ErrorKind::kIo, map_.path() + ": it cannot be proven, since no copy has its first 8 KiB");
      batch.for_each_taken([&](uint64_t /*offset*/, ByteView bytes) { first = copy_of(bytes); });
    };
    ChunkBatch::for_each(map_, customization_, {{0, first.size()}}, take);
    LocalImage image(job_.session, {std::const_pointer_cast<Source>(range_over(first).source)});
    image.size = std::max<uint64_t>(former_size_, first.size());
    const std::optional<HashOutput> implied = map_.implied_digest(image, *function_->unkeyed());
    if (!implied || !matches(function_->apply_key(*implied), *request_.expected))
      throw Error(ErrorKind::kIo, map_.path() + ": it does not give the expected digest, so nothing was written");
  }

  void find_damage() {
    const ProgressScope progress(job_.session, std::min(former_size_, map_.size()));
    with_error_prefix(name_, [&] {
      DigestingImage image(job_.session, old_bytes_, map_.algorithm(), std::min(former_size_, map_.size()));
      damage_ = map_.check(image, customization_);
      former_digest_ = image.digest();
    });
    job_.totals.checked_files = 1;
  }

  // A run that was cut short has left a new modification time. That is no edit if nothing differs but what the run had
  // set out to repair.
  void recall_unfinished_runs() {
    for (const SavedFile::Run& run : saved_.unfinished_repair() | std::views::reverse) {
      if (run.has_ended) break;
      std::optional<Version> before;
      Ranges plan;
      saved_.read(run, [&](SavedFile::Kind kind, Unpacker fields, uint64_t /*end*/) {
        if (kind == SavedFile::kImageRun) {
          const ImageRun start = ImageRun::unpack(fields);
          if (start.new_size == map_.size()) before = start.former;
        }
        while (before && kind == SavedFile::kPlan && !fields.bytes.empty())
          plan.push_back({fields.number<uint64_t>(), fields.number<uint64_t>()});
      });
      to_read_back_.insert(to_read_back_.end(), plan.begin(), plan.end());
      if (before && before->file().inode == former_.file().inode && before->size() == former_size_ &&
          before->looks_unedited_since(mapped_version()) && without(damage_.ranges, plan).empty())
        former_ = *before;
    }
  }

  std::optional<std::string> why_not_damage() const {
    if (damage_.has_wrong_size())
      return "its length has changed from " + std::to_string(map_.size()) + " to " + std::to_string(former_size_) +
             " bytes";
    const Ranges changed = without(damage_.ranges, damage_.unreadable);
    if (changed.empty()) return std::nullopt;
    if (is_the_mapped_file() && !former_.looks_unedited_since(mapped_version()))
      return "it is the file that the map was made from, and has been edited since";
    // Zeros on both sides are no sign that this is the map's image, since any two thin images share them.
    const uint64_t differing = chunks_in(changed), others = chunks_in(without(mapped_data(), changed));
    if (differing * 100 <= (differing + others) * kMaxDamagedPercent) return std::nullopt;
    if (differing <= kFewChunks && (others > 0 || is_the_mapped_file())) return std::nullopt;
    return "it differs in " + std::to_string(differing) + " of the " + std::to_string(differing + others) +
           " chunks that hold data, which is over " + std::to_string(kMaxDamagedPercent) +
           "%, so the map may be of another image";
  }

  // The chunks that the map does not have as zeros.
  Ranges mapped_data() const {
    Ranges data;
    const uint64_t tail = with_error_prefix(map_.path(), [&] { return map_.leaves().read_end(&data); }).tail_offset();
    const Ranges edges{{0, std::min<uint64_t>(map_.size(), kChunkSize)}, {tail, map_.size() - tail}};
    ChunkBatch::for_each(map_, customization_, edges,
                         [&](ChunkBatch& batch) { std::ranges::copy(batch.lacking(), std::back_inserter(data)); });
    return merged(std::move(data));
  }

  void decline(const std::string& why) {
    tell_left(damage_.ranges, "it may not be damage");
    job_.listener.on_failure(name_, {ErrorKind::kIo, "nothing was written, since " + why, remedy::kSync});
  }

  // A second run needs the plan even if no bytes are saved, but only where the times would otherwise mislead it.
  bool keeps_time() const { return !target_.is_device() && former_.looks_unedited_since(mapped_version()); }
  bool keeps_record() const { return !request_.dry_run && (request_.saves || keeps_time()); }

  void prepare_run() {
    to_read_back_.insert(to_read_back_.end(), damage_.ranges.begin(), damage_.ranges.end());
    to_read_back_ = in_both(merged(to_read_back_), {{0, map_.size()}});
    const uint64_t new_size = map_.size();
    std::vector<SavedFile::Record> head{
        {SavedFile::kImageRun, ImageRun{map_.algorithm(), former_, new_size, former_digest_}.pack()}};
    in_steps({0, damage_.ranges.size()}, kRangesInRecord, [&](ByteRange some) {
      Packer plan;
      for (const ByteRange range : std::span(damage_.ranges).subspan(some.offset, some.length))
        plan.number(range.offset).number(range.length);
      head.push_back({SavedFile::kPlan, std::move(plan.bytes)});
    });
    saved_.prepare_run(std::move(head));
    if (target_.other_links() > 0 && !damage_.is_intact())
      job_.listener.on_note(name_ + ": it has other hard links, which change with it", {});
  }

  // Zeros have no `new_bytes`.
  void save(ByteRange range, ByteView new_bytes = {}) {
    if (!request_.saves || request_.dry_run) return;
    const auto save_part = [&](ByteRange part, bool is_readable) {
      job_.session.check_not_cancelled();
      Bytes old(is_readable ? part.length : 0);
      with_error_prefix(name_, [&] { read_sparingly(*old_bytes_, part.offset, old); });
      if (is_readable && new_bytes.empty() && is_zero(old)) return;
      const ByteView bytes = new_bytes.empty() ? new_bytes : new_bytes.subspan(part.offset - range.offset, part.length);
      saved_.append(SavedFile::kPiece, SavedPiece::pack(part, bytes, old));
    };
    const Ranges readable = without({range}, damage_.unreadable);
    for (const ByteRange part : without({range}, readable))
      in_steps(part, kSliceSize, [&](ByteRange step) { save_part(step, false); });
    for (const ByteRange part : readable) in_steps(part, kSliceSize, [&](ByteRange step) { save_part(step, true); });
  }

  void mend(ChunkBatch& batch) {
    if (sources_) sources_->fill(batch);
    std::ranges::copy(batch.lacking(), std::back_inserter(left_));
    job_.session.count_done(static_cast<int64_t>(batch.size()));
    if (request_.dry_run) return;
    // A file that has grown has its new zeros already.
    const Ranges zeros = in_both(batch.zeros(), {{0, former_size_}});
    bool has_work = !zeros.empty();
    for (const ByteRange range : zeros) save(range);
    batch.for_each_taken([&](uint64_t offset, ByteView bytes) {
      save({offset, bytes.size()}, bytes);
      has_work = true;
    });
    if (has_work && keeps_record()) saved_.sync();
    for (const ByteRange range : zeros) target_.write_zeros(range);
    batch.for_each_taken([&](uint64_t offset, ByteView bytes) { target_.write(offset, bytes); });
  }

  void resize() {
    if (request_.dry_run) return;
    // Even an empty piece marks the run as one that can be undone.
    if (request_.saves) saved_.append(SavedFile::kPiece, SavedPiece::pack({former_size_, 0}, {}, {}));
    if (keeps_record()) saved_.sync();
    target_.resize(map_.size());
  }

  void cut_end() {
    for (const ByteRange range : data_in(*old_bytes_, {map_.size(), former_size_ - map_.size()})) save(range);
    resize();
  }

  void finish() {
    left_ = merged(std::move(left_));
    const Ranges written = without(to_read_back_, left_);
    const std::shared_ptr<Source> disk = target_.sync_and_reopen(written);
    ChunkBatch::for_each(map_, customization_, written, [&](ChunkBatch& batch) {
      if (const std::optional<Error> error = batch.take_from(*disk, job_.session))
        job_.listener.on_note(error->about(name_).what(), {});
      std::ranges::copy(batch.lacking(), std::back_inserter(lost_));
      std::ranges::copy_if(batch.zeros(), std::back_inserter(lost_), [&](ByteRange range) {
        return !with_error_prefix(name_, [&] { return holds_only_zeros(*disk, range); });
      });
    });
    target_.check_is_untouched();
    // The file is again what it was at that time, so later damage is still known for damage.
    if (keeps_time() && !target_.set_time_of(former_))
      job_.listener.on_note(name_ + ": it has a new modification time, since only its owner may set the old one", {});
    if (saved_.end_run(left_.empty() && lost_.empty())) job_.totals.saved_path = saved_.path();
  }

  void tell_left(const Ranges& ranges, const std::string& why) {
    for (const ByteRange range : ranges)
      job_.tell({RepairEvent::Kind::kLeft, name_, range, Error(ErrorKind::kIo, why)});
  }

  void report() {
    left_ = merged(std::move(left_));
    lost_ = merged(std::move(lost_));
    const Ranges repaired = without(without(damage_.ranges, left_), lost_);
    for (const ByteRange range : repaired) job_.tell({RepairEvent::Kind::kRepaired, name_, range}, range.length);
    tell_left(left_, "no source has it");
    tell_left(lost_, read_back_differs().what());
    const auto note = [&](const std::string& text) { job_.listener.on_note(name_ + ": " + text, {}); };
    if (request_.saves && !in_both(damage_.unreadable, repaired).empty()) note("what could not be read is not saved");
    if (former_size_ > map_.size()) {
      const ByteRange rest{map_.size(), former_size_ - map_.size()};
      if (target_.is_device())
        note("its last " + std::to_string(rest.length) + " bytes, which the map does not cover, are left as they are");
      if (is_too_long() && left_.empty()) job_.tell({RepairEvent::Kind::kCut, name_, rest});
      if (is_too_long() && !left_.empty()) tell_left({rest}, "it is cut off only once the rest is right");
    }
    job_.totals.ok = request_.dry_run ? damage_.ranges.empty() && !is_too_long() : job_.totals.left == 0;
  }

  Job& job_;
  const RepairRequest& request_ = job_.request;
  const std::string& name_ = *request_.image;
  const LeafMap map_{*request_.map};
  const std::shared_ptr<const HashFunction> function_ =
      function_with_leaves(job_.session, request_.function, &map_, request_.expected);
  const ByteView customization_ = function_->unkeyed()->customization;

  ImageTarget target_{job_.session.storage(), request_};
  SavedFile saved_ = target_.open_saved_file();
  const std::shared_ptr<Source> old_bytes_ = target_.open();
  const uint64_t former_size_ = target_.size();
  Version former_ = target_.version();
  Bytes former_digest_;

  Damage damage_;
  std::optional<ImageSources> sources_;
  Ranges to_read_back_, left_, lost_;
};

}  // namespace

void repair_image(Job& job) { ImageRepair(job).run(); }

}  // namespace hopsum::mend
