#pragma once

#include "dataset/image.h"

namespace hopsum {

// Of a file whose map is to be proven. A few bytes of a forged map could otherwise ask for weeks of zeros.
inline constexpr uint64_t kMaxMissingSize = uint64_t{1} << 44;

struct Damage {
  std::vector<ByteRange> ranges;      // in order, none touching the next
  std::vector<ByteRange> unreadable;  // those of them that gave I/O errors
  uint64_t expected_size = 0, size = 0;
  ByteRange checked = {};
  bool may_be_longer = false;  // only bytes that the map covers were asked for

  bool has_wrong_size() const { return may_be_longer ? size < expected_size : size != expected_size; }
  bool is_intact() const { return ranges.empty() && !has_wrong_size(); }
};

// A whole, well-framed map. Errors name it.
class LeafMap {
 public:
  // Whether this is a regular file that starts as a map does.
  static bool is_one(const std::string& path);

  explicit LeafMap(const std::string& path);

  const MapHeader& header() const { return start_.header(); }
  const Algorithm& algorithm() const { return start_.header().algorithm; }
  uint64_t size() const { return end_.size; }
  const std::string& path() const { return path_; }
  MapReader leaves() const { return start_; }

  void check_customization(ByteView customization) const;

  // Compares the chunks of `image` that overlap `part` with the map, and reads no others.
  Damage check(Image& image, ByteView customization, ByteRange part = {0, UINT64_MAX}) const;

  // Where the input of `later` differs from this one's.
  Damage compare(const LeafMap& later) const;

  // Runs the final node over the first chunk of `image` and this map's chaining values. If that gives a trusted digest,
  // the map is the true one. Nothing that a map could choose freely, such as a sponge state, goes into it.
  std::optional<HashOutput> implied_digest(Image& image, const Parameters& parameters) const;

 private:
  std::string path_;
  Descriptor descriptor_;
  MapReader start_;
  MapEnd end_;
};

}  // namespace hopsum
