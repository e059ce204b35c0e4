// The framing of leaf maps and journals: a magic string, then records that each carry a checksum.
#pragma once

#include <chrono>
#include <cstring>
#include <optional>

#include "input/file.h"
#include "support/crc32.h"

namespace hopsum {

// Numbers are little-endian.
struct Packer {
  Bytes bytes;

  template <class Number>
  Packer& number(Number value) {
    return raw({reinterpret_cast<const uint8_t*>(&value), sizeof value});
  }
  Packer& raw(ByteView more);
  Packer& sized(ByteView more) { return number<uint64_t>(more.size()).raw(more); }
  Packer& version(const Version& version);
};

// Throws at the end of its bytes.
struct Unpacker {
  ByteView bytes;

  template <class Number>
  Number number() {
    Number value;
    std::memcpy(&value, raw(sizeof value).data(), sizeof value);
    return value;
  }
  ByteView raw(uint64_t size);
  ByteView sized() { return raw(number<uint64_t>()); }
  Version version();
};

// Appends to a file that it does not own. What it is given reaches the file within a second, if more follows.
class RecordWriter {
 public:
  // Cuts the file off at `offset`.
  RecordWriter(int descriptor, uint64_t offset, std::string_view magic, Crc32 crc32 = fast_crc32);

  void append(uint32_t kind, ByteView payload);
  bool is_due() const { return std::chrono::steady_clock::now() >= due_; }
  void flush();

 private:
  int descriptor_;
  Crc32 crc32_;
  uint64_t offset_;
  Packer unwritten_;
  std::chrono::steady_clock::time_point due_{};
};

// Reads records from a file that it does not own. A copy reads on from the same place.
class RecordReader {
 public:
  static constexpr size_t kMaxPayloadSize = size_t{4} << 20;

  explicit RecordReader(int descriptor, Crc32 crc32 = fast_crc32);

  uint64_t file_size() const { return file_size_; }
  bool starts_with(std::string_view magic);

  // Moves to the next record. False if no whole one is left.
  bool next();
  uint32_t kind() const { return kind_; }
  size_t size() const { return size_; }
  uint64_t end() const { return end_; }  // of this record in the file

  // Nothing if the checksum is wrong. Valid until the next call.
  std::optional<ByteView> payload();

 private:
  ByteView fetch(uint64_t offset, size_t size);

  int descriptor_;
  Crc32 crc32_;
  uint64_t file_size_, start_ = 0, end_ = 0, window_offset_ = 0;
  uint32_t kind_ = 0, size_ = 0;
  Bytes window_;
};

void write_all(int descriptor, ByteView bytes);

}  // namespace hopsum
