#include "image/qcow2_file.h"

#include <fmt/format.h>
#include <libdeflate.h>
#include <zstd.h>

#include <algorithm>
#include <bit>

#include "support/ascii.h"
#include "support/url.h"

namespace hopsum {
namespace {

using RunKind = Qcow2File::Run::Kind;

constexpr size_t kVersion2HeaderSize = 72, kVersion3HeaderSize = 104, kSectorSize = 512;
constexpr uint64_t kMaxL1Entries = uint64_t{4} << 20, kMaxBackingName = 1023;  // QEMU's own limits

constexpr uint64_t kDirty = 1, kCorrupt = 2, kExternalData = 4, kOtherCompression = 8, kSubclusters = 16;
constexpr uint32_t kBackingFormatExtension = 0xE2792ACA, kFeatureNamesExtension = 0x6803F857,
                   kDataFileExtension = 0x44415441;

constexpr uint64_t kPlaceMask = 0x00FF'FFFF'FFFF'FE00, kZeroFlag = 1, kCompressedFlag = uint64_t{1} << 62,
                   kUnsharedFlag = uint64_t{1} << 63;
constexpr int kSubclustersInCluster = 32;

[[noreturn]] void damaged(const std::string& why) { throw Error(ErrorKind::kIo, "the qcow2 image is damaged: " + why); }

[[noreturn]] void cut_short(const char* what, uint64_t place) {
  damaged(fmt::format("{} at offset {} goes past the end of the file; is it cut short?", what, place));
}

ByteView field(ByteView bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) damaged("its header is cut short");
  return bytes.subspan(offset, size);
}

uint64_t big_endian(ByteView bytes, uint64_t offset, size_t size = 8) {
  uint64_t value = 0;
  for (const uint8_t byte : field(bytes, offset, size)) value = value << 8 | byte;
  return value;
}

// Both take a stream that has other bytes after it, since its size is known only in sectors.
bool inflate_all(ByteView packed, MutableBytes into) {
  thread_local const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> context(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!context) throw std::bad_alloc();
  return libdeflate_deflate_decompress(context.get(), packed.data(), packed.size(), into.data(), into.size(),
                                       nullptr) == LIBDEFLATE_SUCCESS;
}

bool unzstd_all(ByteView packed, MutableBytes into) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  while (!into.empty()) {
    const size_t frame = ZSTD_findFrameCompressedSize(packed.data(), packed.size());
    if (ZSTD_isError(frame) != 0) return false;
    const size_t count = ZSTD_decompressDCtx(context.get(), into.data(), into.size(), packed.data(), frame);
    if (ZSTD_isError(count) != 0) return false;
    packed = packed.subspan(frame);
    into = into.subspan(count);
  }
  return true;
}

struct Extensions {
  std::optional<std::string> backing_format, data_file;
  ByteView feature_names;
};

Extensions read_extensions(ByteView area) {
  Extensions found;
  for (uint64_t at = 0; at + 8 <= area.size() && big_endian(area, at, 4) != 0;) {
    const uint64_t type = big_endian(area, at, 4);
    const ByteView data = field(area, at + 8, big_endian(area, at + 4, 4));
    if (type == kBackingFormatExtension) found.backing_format = chars_of(data);
    if (type == kDataFileExtension) found.data_file = chars_of(data);
    if (type == kFeatureNamesExtension) found.feature_names = data;
    at += 8 + round_up(data.size(), 8);
  }
  return found;
}

// `role` is "backing file" or "data file".
std::string path_in(std::string_view name, std::string_view role) {
  if (name.find('\0') != std::string::npos) damaged(fmt::format("its {}'s name holds a zero byte", role));
  if (name.starts_with("file:/")) take_prefix(name, "file:");
  if (const size_t mark = name.find_first_of(":/"); mark != std::string::npos && name[mark] == ':' && !is_url(name))
    refuse(fmt::format("its {} {} is named by a protocol, and only files and URLs are read", role, name));
  return std::string(name);
}

Qcow2File::Backing backing_of(std::string_view name, const std::string& format) {
  std::string path = path_in(name, "backing file");
  if (format.empty()) return {path, std::nullopt};
  if (format == "qcow2") return {path, ImageFormat::kQcow2};
  if (format == "raw" || format == "file" || format == "host_device") return {path, ImageFormat::kRaw};
  refuse(fmt::format("its backing file {} has the format {:.20}, and only raw and qcow2 are read", path, format));
}

}  // namespace

ImageFormat guess_backing_format(const Source& file, std::string_view name) {
  // How QEMU's other formats start. A VMDK descriptor and a cloop image start with a comment, and VDI has its mark
  // at 64.
  constexpr std::string_view kOtherStarts[] = {"KDMV",     "COWD", "#",    "version=", "conectix",
                                               "vhdxfile", "QED",  "LUKS", "Withou",   "Bochs Virtual HD"};
  Bytes start(kSectorSize);
  file.read(0, MutableBytes(start).first(std::min<uint64_t>(start.size(), *file.size())));
  const std::string_view text = chars_of(start);
  if (text.starts_with(kQcow2Magic)) return ImageFormat::kQcow2;
  if (name.ends_with(".dmg") || text.substr(64).starts_with("\x7F\x10\xDA\xBE") ||
      std::ranges::any_of(kOtherStarts, [&](std::string_view other) { return trim_start(text).starts_with(other); })) {
    refuse(
        "no format is recorded for it, and it looks like neither raw nor qcow2; if it is raw, record that with "
        "qemu-img rebase -u");
  }
  return ImageFormat::kRaw;
}

Qcow2File::Qcow2File(std::shared_ptr<const Source> file) : file_(std::move(file)) {
  if (!file_->size()) refuse("a qcow2 image is not read in order, so it cannot come from a pipe");
  data_size_ = file_size_ = *file_->size();
  read_header();
}

void Qcow2File::read_header() {
  Bytes header(std::min<uint64_t>(file_size_, kVersion2HeaderSize));
  file_->read(0, header);
  if (!chars_of(header).starts_with(kQcow2Magic)) refuse("it is not a qcow2 image");
  version_ = big_endian(header, 4, 4);
  if (version_ != 2 && version_ != 3)
    refuse(fmt::format("it has qcow version {}, and only 2 and 3 are read", version_));
  cluster_bits_ = big_endian(header, 20, 4);
  if (cluster_bits_ < 9 || cluster_bits_ > 21) damaged("its cluster size is not from 512 bytes to 2 MiB");
  if (big_endian(header, 32, 4) != 0) refuse("it is encrypted, and hopsum does not decrypt images");

  header.resize(std::min(file_size_, cluster_size()));
  file_->read(0, header);
  const uint64_t name_place = big_endian(header, 8), name_size = big_endian(header, 16, 4);
  const uint64_t features = version_ == 3 ? big_endian(header, 72) : 0;
  const uint64_t header_size = version_ == 3 ? big_endian(header, 100, 4) : kVersion2HeaderSize;
  if ((version_ == 3 && header_size < kVersion3HeaderSize) || header_size > header.size())
    damaged("its header has an impossible length");
  const uint64_t extensions_end = name_place == 0 ? header.size() : std::max(name_place, header_size);
  const Extensions extensions = read_extensions(field(header, header_size, extensions_end - header_size));
  check_features(features, extensions.feature_names);

  const uint64_t compression = header_size > kVersion3HeaderSize ? header[kVersion3HeaderSize] : 0;
  if (compression > 1) refuse(fmt::format("it has the unknown compression type {}", compression));
  is_zstd_ = compression == 1;
  if (is_zstd_ != ((features & kOtherCompression) != 0)) damaged("its compression type and its feature bits disagree");
  if ((features & kSubclusters) != 0) entry_size_ = 16;
  if (entry_size_ == 16 && cluster_size() < kSubclustersInCluster * kSectorSize)
    damaged("its subclusters are smaller than a sector");

  if (name_place != 0 && name_size > kMaxBackingName) damaged("its backing file's name is too long");
  if (name_place != 0 && name_size > 0)
    backing_ = backing_of(chars_of(field(header, name_place, name_size)), extensions.backing_format.value_or(""));
  if ((features & kExternalData) != 0) {
    if (!extensions.data_file) refuse("it keeps its data in an external data file, but does not name one");
    data_file_ = path_in(*extensions.data_file, "data file");
  }

  // A guest sees only whole sectors.
  disk_size_ = big_endian(header, 24) / kSectorSize * kSectorSize;
  if (disk_size_ > kMaxDiskSize)
    throw Error(ErrorKind::kLimit, fmt::format("its disk of {} bytes is over the limit of 64 TiB", disk_size_));
  l1_place_ = big_endian(header, 40);
  check_l1_table(big_endian(header, 36, 4));
}

// The dirty bit says only that the reference counts are stale, and they are not used.
void Qcow2File::check_features(uint64_t features, ByteView names) const {
  if ((features & kCorrupt) != 0)
    refuse("QEMU has marked it as corrupt, so its tables cannot be trusted; see qemu-img check -r");
  const uint64_t unknown = features & ~(kDirty | kExternalData | kOtherCompression | kSubclusters);
  if (unknown == 0) return;
  constexpr size_t kNameEntrySize = 48;
  const int bit = std::countr_zero(unknown);
  std::string name;
  for (; names.size() >= kNameEntrySize; names = names.subspan(kNameEntrySize)) {
    const std::string_view text = chars_of(names.subspan(2, kNameEntrySize - 2));
    if (names[0] == 0 && names[1] == bit) name = fmt::format(" ({})", text.substr(0, text.find('\0')));
  }
  refuse(fmt::format("it needs the unknown incompatible feature {}{}", bit, name));
}

void Qcow2File::check_l1_table(uint64_t entries) const {
  const uint64_t needed = (disk_size_ + l2_span() - 1) / l2_span();
  if (entries > kMaxL1Entries) damaged("its L1 table is over 32 MiB");
  if (entries < needed) damaged("its L1 table is too small for its disk");
  if (needed == 0) return;
  if (l1_place_ == 0 || l1_place_ % cluster_size() != 0) damaged("its L1 table does not start on a cluster of its own");
  check_within(l1_place_, 8 * needed, file_size_, "its L1 table");
  std::vector<uint64_t> tables;
  for (uint64_t index = 0; index < needed; ++index) {
    if (const uint64_t place = l2_place(index * l2_span()); place != 0) tables.push_back(place);
  }
  // That would let a small file stand for terabytes of data.
  std::ranges::sort(tables);
  if (std::ranges::adjacent_find(tables) != tables.end()) damaged("two entries of its L1 table share an L2 table");
}

// A file may end within its last cluster, and the rest of that reads as zeros. `qemu-img check` has the same rule.
void Qcow2File::check_within(uint64_t place, uint64_t size, uint64_t file_size, const char* what) const {
  const uint64_t end = round_up(file_size, cluster_size());
  if (place > end || size > end - place) cut_short(what, place);
}

// 0 if there is no table.
uint64_t Qcow2File::l2_place(uint64_t offset) const {
  std::shared_ptr<const Bytes> page;
  const uint64_t place = big_endian(entries_at(l1_place_ + offset / l2_span() * 8, page), 0) & kPlaceMask;
  if (place % cluster_size() != 0) damaged("an L2 table does not start on a cluster");
  if (place != 0) check_within(place, cluster_size(), file_size_, "an L2 table");
  return place;
}

// From `place` to the end of its page.
ByteView Qcow2File::entries_at(uint64_t place, std::shared_ptr<const Bytes>& owner) const {
  const uint64_t page_size = std::min<uint64_t>(kPageSize, cluster_size()), start = place / page_size * page_size;
  Page& slot = pages_[start / page_size % pages_.size()];
  std::unique_lock lock(mutex_);
  if (slot.place != start) {
    lock.unlock();
    Bytes bytes(page_size);
    if (start < file_size_) file_->read(start, MutableBytes(bytes).first(std::min(page_size, file_size_ - start)));
    auto page = std::make_shared<const Bytes>(std::move(bytes));
    lock.lock();
    slot = {start, std::move(page)};
  }
  owner = slot.bytes;
  return ByteView(*owner).subspan(place - start);
}

Qcow2File::Run Qcow2File::run_at(uint64_t offset, uint64_t limit) const {
  limit = std::min({limit, disk_size_ - offset, l2_span() - offset % l2_span()});
  const uint64_t table = l2_place(offset);
  if (table == 0) return {RunKind::kAbsent, limit};
  std::shared_ptr<const Bytes> page;
  const ByteView entries = entries_at(table + (offset % l2_span() >> cluster_bits_) * entry_size_, page);
  Run run = run_in_cluster(entries, offset);
  while (run.size < limit && run.kind != RunKind::kCompressed) {
    const uint64_t at = (((offset + run.size) >> cluster_bits_) - (offset >> cluster_bits_)) * entry_size_;
    if (at == entries.size()) break;
    const Run next = run_in_cluster(entries.subspan(at), offset + run.size);
    if (next.kind != run.kind || (run.kind == RunKind::kData && next.place != run.place + run.size)) break;
    run.size += next.size;
  }
  run.size = std::min(run.size, limit);
  if (run.kind != RunKind::kData) return run;
  check_within(run.place, run.size, data_size_, "a cluster");
  if (run.place >= data_size_) return {RunKind::kZeros, run.size};
  return {RunKind::kData, std::min(run.size, data_size_ - run.place), run.place};
}

Qcow2File::Run Qcow2File::run_in_cluster(ByteView entry, uint64_t offset) const {
  const uint64_t descriptor = big_endian(entry, 0), within = offset & (cluster_size() - 1);
  const uint64_t place = descriptor & kPlaceMask, rest = cluster_size() - within;
  if ((descriptor & kCompressedFlag) != 0) return {RunKind::kCompressed, rest};
  if ((place & (cluster_size() - 1)) != 0) damaged(fmt::format("the cluster for offset {} is misaligned", offset));
  // A data file has no header, so a cluster can lie at its offset 0.
  const bool has_place = place != 0 || (data_file_ && (descriptor & kUnsharedFlag) != 0);
  if (data_file_ && has_place && place != offset - within)
    damaged(fmt::format("the cluster for offset {} is not at that offset of the data file", offset));
  if (entry_size_ == 8) {
    if ((descriptor & kZeroFlag) == 0) return {has_place ? RunKind::kData : RunKind::kAbsent, rest, place + within};
    if (version_ == 2) damaged("it has a zero cluster, which version 2 lacks");
    return {RunKind::kZeros, rest};
  }
  const auto zeros = static_cast<uint32_t>(big_endian(entry, 8, 4)),
             stored = static_cast<uint32_t>(big_endian(entry, 12, 4));
  if ((zeros & stored) != 0 || (!has_place && stored != 0))
    damaged(fmt::format("the subclusters for offset {} have an impossible state", offset));
  const uint64_t subcluster_size = cluster_size() / kSubclustersInCluster, first = within / subcluster_size;
  const RunKind kind = (stored >> first & 1) != 0  ? RunKind::kData
                       : (zeros >> first & 1) != 0 ? RunKind::kZeros
                                                   : RunKind::kAbsent;
  const uint32_t alike = kind == RunKind::kData ? stored : kind == RunKind::kZeros ? zeros : ~(stored | zeros);
  return {kind, (first + std::countr_one(alike >> first)) * subcluster_size - within, place + within};
}

void Qcow2File::decompress(uint64_t offset, MutableBytes into) const {
  std::shared_ptr<const Bytes> page;
  const uint64_t descriptor =
      big_endian(entries_at(l2_place(offset) + (offset % l2_span() >> cluster_bits_) * entry_size_, page), 0) &
      (kCompressedFlag - 1);
  const uint32_t place_bits = 62 - (cluster_bits_ - 8);
  const uint64_t place = descriptor & ((uint64_t{1} << place_bits) - 1), sectors = (descriptor >> place_bits) + 1;
  if (data_file_) damaged("it has a compressed cluster, which an image with a data file cannot");
  if (place >= file_size_) cut_short("a compressed cluster", place);
  thread_local Buffer room;
  const ByteView packed =
      room.view_of({file_, place, std::min(sectors * kSectorSize - place % kSectorSize, file_size_ - place)});
  if (!(is_zstd_ ? unzstd_all(packed, into) : inflate_all(packed, into)))
    damaged(fmt::format("the cluster for offset {} does not decompress", offset & ~(cluster_size() - 1)));
}

}  // namespace hopsum
