#include "support/records.h"

#include <algorithm>

namespace hopsum {
namespace {

constexpr size_t kHeadSize = 8, kChecksumSize = 4;

// The offset counts, so that records cannot change places unnoticed.
uint32_t checksum(Crc32 crc32, uint64_t offset, ByteView head_and_payload) {
  return crc32(crc32(0, {reinterpret_cast<const uint8_t*>(&offset), sizeof offset}), head_and_payload);
}

}  // namespace

Packer& Packer::raw(ByteView more) {
  bytes.resize(bytes.size() + more.size());
  std::ranges::copy_backward(more, bytes.end());
  return *this;
}

Packer& Packer::version(const Version& version) {
  const auto& [device, inode, size, modified_ns, changed_ns] = version.stamp();
  return number(device).number(inode).number(size).number(modified_ns).number(changed_ns);
}

ByteView Unpacker::raw(uint64_t size) {
  if (size > bytes.size()) throw Error(ErrorKind::kIo, "it is damaged: a record is too short");
  return std::exchange(bytes, bytes.subspan(size)).first(size);
}

Version Unpacker::version() {
  return Version({number<uint64_t>(), number<uint64_t>(), number<uint64_t>(), number<int64_t>(), number<int64_t>()});
}

RecordWriter::RecordWriter(int descriptor, uint64_t offset, std::string_view magic, Crc32 crc32)
    : descriptor_(descriptor), crc32_(crc32), offset_(std::max<uint64_t>(offset, magic.size())) {
  // The magic never leaves, since a work file is known by it.
  check_system(pwrite(descriptor, magic.data(), magic.size(), 0), "cannot write");
  check_system(ftruncate(descriptor, static_cast<off_t>(offset_)));
  check_system(lseek(descriptor, static_cast<off_t>(offset_), SEEK_SET));
}

void RecordWriter::append(uint32_t kind, ByteView payload) {
  const size_t start = unwritten_.bytes.size();
  unwritten_.number(kind).number<uint32_t>(payload.size()).raw(payload);
  unwritten_.number(checksum(crc32_, offset_ + start, ByteView(unwritten_.bytes).subspan(start)));
  if (unwritten_.bytes.size() >= size_t{128} << 10 || is_due()) flush();
}

void RecordWriter::flush() {
  write_all(descriptor_, unwritten_.bytes);
  offset_ += unwritten_.bytes.size();
  unwritten_.bytes.clear();
  due_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
}

RecordReader::RecordReader(int descriptor, Crc32 crc32)
    : descriptor_(descriptor), crc32_(crc32), file_size_(check_system(lseek(descriptor, 0, SEEK_END))) {}

bool RecordReader::starts_with(std::string_view magic) {
  end_ = magic.size();
  return file_size_ >= magic.size() && chars_of(fetch(0, magic.size())) == magic;
}

bool RecordReader::next() {
  if (end_ + kHeadSize > file_size_) return false;
  Unpacker head{fetch(end_, kHeadSize)};
  kind_ = head.number<uint32_t>();
  size_ = head.number<uint32_t>();
  if (size_ > kMaxPayloadSize || end_ + kHeadSize + size_ + kChecksumSize > file_size_) return false;
  start_ = std::exchange(end_, end_ + kHeadSize + size_ + kChecksumSize);
  return true;
}

std::optional<ByteView> RecordReader::payload() {
  const ByteView record = fetch(start_, end_ - start_), checked = record.first(kHeadSize + size_);
  if (Unpacker{record.last(kChecksumSize)}.number<uint32_t>() != checksum(crc32_, start_, checked)) return std::nullopt;
  return checked.subspan(kHeadSize);
}

ByteView RecordReader::fetch(uint64_t offset, size_t size) {
  if (offset < window_offset_ || offset + size > window_offset_ + window_.size()) {
    window_.resize(std::min<uint64_t>(std::max(size, 2 * kPageSize), file_size_ - offset));
    window_offset_ = offset;
    // Less may come than was asked for: a resumed run cuts off a torn end, and then reads on up to it.
    window_.resize(check_system(pread(descriptor_, window_.data(), window_.size(), static_cast<off_t>(offset))));
    if (window_.size() < size) throw Error(ErrorKind::kChanged, "it shrank while it was read");
  }
  return ByteView(window_).subspan(offset - window_offset_, size);
}

void write_all(int descriptor, ByteView bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count >= 0 || errno != EINTR) bytes = bytes.subspan(check_system(count, "cannot write"));
  }
}

}  // namespace hopsum
