#include "repair/image_target.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>

#include "repair/in_use.h"
#include "repair/io.h"
#include "support/url.h"

namespace hopsum::mend {
namespace {

class LeafTee : public Consumer {
 public:
  LeafTee(Hasher& hasher, std::shared_ptr<Consumer> other) : hasher_(hasher), other_(std::move(other)) {}

  void on_chaining_values(ByteView cvs) override {
    hasher_.absorb_chaining_values(cvs);
    other_->on_chaining_values(cvs);
  }
  void on_zero_leaves(uint64_t count) override {
    hasher_.absorb_zeros(count * kChunkSize);
    other_->on_zero_leaves(count);
  }

 private:
  Hasher& hasher_;
  const std::shared_ptr<Consumer> other_;
};

// Gives each sector's place within `range`.
void for_each_sector(ByteRange range, const std::function<void(size_t at, size_t size)>& visit) {
  in_steps(range, SavedPiece::kSectorSize, [&](ByteRange part) { visit(part.offset - range.offset, part.length); });
}

}  // namespace

ImageTarget::ImageTarget(Storage& storage, const RepairRequest& request) : storage_(storage), request_(request) {
  with_error_prefix(name_, [&] {
    const FileSystem& files = FileSystem::of_this_process();
    const Descriptor handle = files.open(name_, O_PATH);
    status_ = status_of(handle.get());
    if (!S_ISREG(status_.st_mode) && !is_device()) refuse("it is neither a regular file nor a block device");
    // Linux refuses O_EXCL on a device that anything has claimed, and then keeps it from being mounted.
    descriptor_ =
        files.try_open(path_of(handle.get()), (request.dry_run ? O_RDONLY : O_RDWR) | (is_device() ? O_EXCL : 0));
    if (!descriptor_)
      throw errno == EBUSY ? Error(ErrorKind::kIo, "it is mounted or in use, or a part of it is") : system_error(errno);
    check_not_in_use(descriptor_.get(), !request.dry_run);
    size_ = check_system(lseek(descriptor_.get(), 0, SEEK_END));
    status_.st_size = static_cast<off_t>(size_);
    version_ = Version::of(status_);
    is_sparse_ = !is_device() && has_holes(descriptor_.get());
  });
}

SavedFile ImageTarget::open_saved_file() const {
  if (!is_device()) return {request_, real_path(name_), name_};
  if (!request_.map && !request_.save_folder)
    throw RequestError(name_ + ": a device's bytes are saved beside its map, so the map is needed to find them");
  const std::string map = request_.map && !is_url(*request_.map) ? *request_.map : "";
  return {request_, std::string(folder_above(map)) + std::filesystem::path(name_).filename().string(), name_};
}

std::shared_ptr<Source> ImageTarget::open() const {
  return with_error_prefix(name_, [&] {
    const std::shared_ptr<Source> source =
        storage_.open(path_of(descriptor_.get()), NameOrigin::kGiven, request_.caching).source;
    if (source->size() != size_) throw file_changed();
    return source;
  });
}

std::shared_ptr<Source> ImageTarget::sync_and_reopen(const std::vector<ByteRange>& written) const {
  return with_error_prefix(name_, [&] { return reopen_from_disk(storage_, descriptor_.get(), written); });
}

void ImageTarget::check_is_untouched() const {
  if (is_device()) return;
  if (!Version::of(status_of(descriptor_.get())).is_same_but_for_change_time(version_) ||
      FileId::of(name_) != FileId::of(descriptor_.get()))
    throw Error(ErrorKind::kChanged, name_ + ": something else changed it during the repair");
}

void ImageTarget::change(const std::function<void()>& step) {
  check_is_untouched();
  with_error_prefix(name_, std::cref(step));
  if (!is_device()) version_ = Version::of(status_of(descriptor_.get()));
}

void ImageTarget::put_zeros(ByteRange range) const {
  if (is_sparse_ && fallocate(descriptor_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                              static_cast<off_t>(range.offset), static_cast<off_t>(range.length)) == 0)
    return;
  in_steps(range, kSliceSize, [&](ByteRange part) { write_at(descriptor_.get(), part.offset, Bytes(part.length)); });
}

void ImageTarget::write(uint64_t offset, ByteView bytes) {
  change([&] {
    split_at_zero_pages(offset, bytes, [&](uint64_t at, ByteView run, bool are_zeros) {
      are_zeros ? put_zeros({at, run.size()}) : write_at(descriptor_.get(), at, run);
    });
  });
}

void ImageTarget::write_zeros(ByteRange range) {
  change([&] { put_zeros(range); });
}

void ImageTarget::resize(uint64_t size) {
  change([&] { check_write(ftruncate(descriptor_.get(), static_cast<off_t>(size))); });
  is_sparse_ = is_sparse_ || size > size_;
  size_ = size;
}

bool ImageTarget::set_time_of(const Version& earlier) {
  bool is_set = true;
  if (is_device() || version_.stamp().modified_ns == earlier.stamp().modified_ns) return is_set;
  change([&] {
    is_set = set_modification_time(descriptor_.get(), earlier);
    check_write(fsync(descriptor_.get()));
  });
  return is_set;
}

DigestingImage::DigestingImage(Engine& engine, const std::shared_ptr<Source>& source, const Algorithm& algorithm,
                               uint64_t covered)
    : LocalImage(engine, {source}), bytes_(source), covered_(covered), hasher_(algorithm) {
  absorb(std::min<uint64_t>(covered, kChunkSize));
}

void DigestingImage::absorb(uint64_t size) {
  Bytes chunk(size);
  try {
    read_sparingly(*bytes_, hasher_.size(), chunk);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kIo) throw;
    chunk.assign(size, 0);
  }
  hasher_.absorb(chunk);
}

ImageReport DigestingImage::scan(const Parameters& parameters, ByteRange part, uint64_t message_size,
                                 std::shared_ptr<Consumer> leaves) {
  return LocalImage::scan(parameters, part, message_size, std::make_shared<LeafTee>(hasher_, std::move(leaves)));
}

Bytes DigestingImage::digest() {
  absorb(covered_ - hasher_.size());
  hasher_.finish();
  return HashOutput::of(hasher_).first(32);
}

Bytes ImageRun::pack() const {
  return Packer().number<uint32_t>(algorithm.id).version(former).number(new_size).raw(former_digest).bytes;
}

ImageRun ImageRun::unpack(Unpacker fields) {
  const Algorithm* algorithm = find_algorithm(static_cast<int>(fields.number<uint32_t>()));
  if (algorithm == nullptr || !algorithm->is_tree()) throw Error(ErrorKind::kIo, "its saved bytes are damaged");
  return {*algorithm, fields.version(), fields.number<uint64_t>(), copy_of(fields.raw(32))};
}

Bytes SavedPiece::pack(ByteRange range, ByteView new_bytes, ByteView old_bytes) {
  const bool has_old_bytes = !is_zero(old_bytes);
  Packer fields;
  fields.number(range.offset).number(range.length);
  fields.number<uint8_t>((has_old_bytes ? kHasOldBytes : 0) | (new_bytes.empty() ? 0 : kHasNewChecksums) |
                         (old_bytes.empty() ? kWasUnreadable : 0));
  for_each_sector({range.offset, new_bytes.size()},
                  [&](size_t at, size_t size) { fields.number(fast_crc32(0, new_bytes.subspan(at, size))); });
  return std::move(fields.raw(has_old_bytes ? old_bytes : ByteView()).bytes);
}

SavedPiece SavedPiece::unpack(Unpacker fields) {
  SavedPiece piece{{fields.number<uint64_t>(), fields.number<uint64_t>()}, fields.number<uint8_t>(), {}, {}};
  const ByteRange range = piece.range;
  if (range.length > kSliceSize || range.offset > INT64_MAX) throw Error(ErrorKind::kIo, "its saved bytes are damaged");
  const uint64_t sectors = round_up(range.end(), kSectorSize) / kSectorSize - range.offset / kSectorSize;
  if ((piece.flags & kHasNewChecksums) != 0) piece.new_checksums = fields.raw(sectors * sizeof(uint32_t));
  if ((piece.flags & kHasOldBytes) != 0) piece.old_bytes = fields.raw(range.length);
  return piece;
}

bool SavedPiece::accounts_for(ByteView found) const {
  bool is_known = true;
  Unpacker checksums{new_checksums};
  for_each_sector(range, [&](size_t at, size_t size) {
    const ByteView sector = found.subspan(at, size);
    const bool is_new = new_checksums.empty() ? is_zero(sector) : checksums.number<uint32_t>() == fast_crc32(0, sector);
    const bool is_old = old_bytes.empty() ? is_zero(sector) : std::ranges::equal(sector, old_bytes.subspan(at, size));
    is_known = is_known && (is_new || is_old);
  });
  return is_known;
}

}  // namespace hopsum::mend
