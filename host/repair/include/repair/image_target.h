#pragma once

#include "image/local_image.h"
#include "repair/saved_file.h"

namespace hopsum::mend {

// The raw file or device that is repaired in place. Its errors name it.
class ImageTarget {
 public:
  // Throws if it is in use. In a dry run, it is opened only for reading.
  ImageTarget(Storage& storage, const RepairRequest& request);

  const std::string& name() const { return name_; }
  bool is_device() const { return S_ISBLK(status_.st_mode); }
  uint64_t other_links() const { return status_.st_nlink - 1; }
  uint64_t size() const { return size_; }
  const Version& version() const { return version_; }  // after the last write

  // The file for its saved bytes lies beside it or, for a device, beside the map.
  SavedFile open_saved_file() const;

  // As it is now.
  std::shared_ptr<Source> open() const;
  std::shared_ptr<Source> sync_and_reopen(const std::vector<ByteRange>& written) const;

  // Zeros become holes if the file has any. These throw if someone else has changed it meanwhile.
  void write(uint64_t offset, ByteView bytes);
  void write_zeros(ByteRange range);
  void resize(uint64_t size);
  bool set_time_of(const Version& earlier);  // false if this user may not
  void check_is_untouched() const;

 private:
  void change(const std::function<void()>& step);
  void put_zeros(ByteRange range) const;

  Storage& storage_;
  const RepairRequest& request_;
  const std::string& name_ = *request_.image;
  Descriptor descriptor_;
  struct stat status_{};
  Version version_;
  uint64_t size_ = 0;
  bool is_sparse_ = false;
};

// An image that also gives the digest of its first bytes, from the same scan. What cannot be read counts as zeros.
class DigestingImage : public LocalImage {
 public:
  DigestingImage(Engine& engine, const std::shared_ptr<Source>& source, const Algorithm& algorithm, uint64_t covered);

  ImageReport scan(const Parameters& parameters, ByteRange part, uint64_t message_size,
                   std::shared_ptr<Consumer> leaves) override;

  // After one scan of all the whole leaves that it covers.
  Bytes digest();

 private:
  void absorb(uint64_t size);

  const std::shared_ptr<Source> bytes_;
  const uint64_t covered_;
  Hasher hasher_;
};

// The first record of a run on an image.
struct ImageRun {
  Algorithm algorithm;
  Version former;  // its size is also that of a device
  uint64_t new_size;
  Bytes former_digest;  // of the bytes that both sizes cover

  Bytes pack() const;
  static ImageRun unpack(Unpacker fields);
};

// The record of a range that is about to be overwritten.
struct SavedPiece {
  static constexpr size_t kSectorSize = 512;  // a write may be torn anywhere between two of these
  enum Flags : uint8_t { kHasOldBytes = 1, kHasNewChecksums = 2, kWasUnreadable = 4 };

  ByteRange range;
  uint8_t flags;
  ByteView new_checksums, old_bytes;  // empty for zeros

  // `new_bytes` is empty for zeros, and `old_bytes` is empty if they could not be read.
  static Bytes pack(ByteRange range, ByteView new_bytes, ByteView old_bytes);
  static SavedPiece unpack(Unpacker fields);

  // Whether each sector of `found` is as it was before the write, or as the write left it.
  bool accounts_for(ByteView found) const;
};

}  // namespace hopsum::mend
