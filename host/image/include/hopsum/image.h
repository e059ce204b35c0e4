// The jobs on leaf maps. A map holds the chaining value of each 8 KiB of an image, so it can locate damage.
#pragma once

#include "hopsum/job.h"

namespace hopsum {

struct ByteRange {
  uint64_t offset = 0, length = 0;

  uint64_t end() const { return offset + length; }
  bool operator==(const ByteRange&) const = default;
};

enum class ImageFormat : uint32_t {
  kRaw,
  kQcow2,
  kQcow2Data,  // the external data file of a qcow2 image; it cannot be opened by itself
};

// By its name, such as "qcow2". Throws RequestError if there is none.
ImageFormat image_format_named(std::string_view name);

// Which bytes of a file are the message.
struct ImageView {
  // Without a format, it is a plain file. With one, it is refused while QEMU has it open for writing.
  std::optional<ImageFormat> format = {};
  std::vector<std::string> allowed_backing = {};  // files and folders that it may name outside its own folder
  std::optional<ByteRange> range = {};

  bool is_whole_file() const { return !format && !range; }
};

// The image that a map job reads.
struct ImageRequest {
  std::string path;
  ImageView view = {};
  FunctionChoice function = {};
  Caching caching = Caching::kAuto;
};

struct ImageDigest {
  std::string tag;  // of the function, as in a tagged manifest line
  uint64_t length = 0;
  HashOutput output;

  uint64_t reused_bytes = 0;             // taken from an earlier map on trust
  uint64_t sampled_bytes = 0;            // of those, read all the same
  std::optional<bool> is_expected = {};  // if a digest was expected; `output` has then been used up

  uint64_t read_bytes() const { return output.size - reused_bytes; }
};

struct WriteMapRequest {
  ImageRequest image;
  Output map;
};

// Hashes an image, and writes its map in the same pass.
ImageDigest write_map(Session& session, const WriteMapRequest& request, Listener& listener);

struct UpdateMapRequest {
  ImageRequest image;
  std::string base_map;
  std::optional<std::string> change_list = {};  // a file; without it, the image must be a qcow2 overlay
  std::optional<Output> new_map = {};           // not written if the digest is not the expected one
  std::optional<Bytes> expected = {};
};

// The digest of a changed image, from its old map and the changed bytes alone.
ImageDigest update_map(Session& session, const UpdateMapRequest& request, Listener& listener);

struct Damage {
  std::vector<ByteRange> ranges;      // in order, none touching the next
  std::vector<ByteRange> unreadable;  // those of them that gave I/O errors
  uint64_t expected_size = 0, size = 0;
  ByteRange checked = {};
  bool may_be_longer = false;          // only bytes that the map covers were asked for
  std::optional<bool> is_proven = {};  // whether the map gives the expected digest, if there was one

  bool has_wrong_size() const { return may_be_longer ? size < expected_size : size != expected_size; }
  bool is_intact() const { return ranges.empty() && !has_wrong_size(); }
  bool ok() const { return is_intact() && is_proven.value_or(true); }
};

struct CheckMapRequest {
  ImageRequest image;
  std::string map;
  ByteRange part = {0, UINT64_MAX};    // only the chunks that overlap this are read
  std::optional<Bytes> expected = {};  // a trusted digest, by which to prove the map
};

// Finds the ranges of an image that differ from its map.
Damage check_map(Session& session, const CheckMapRequest& request, Listener& listener);

// Finds where two images differ, from their maps alone.
Damage compare_maps(const std::string& earlier, const std::string& later);

// Whether this is a regular file that starts as a map does.
bool is_leaf_map(const std::string& path);

}  // namespace hopsum
