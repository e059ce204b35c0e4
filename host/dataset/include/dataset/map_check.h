#pragma once

#include "dataset/map_file.h"
#include "hopsum/engine.h"

namespace hopsum {

struct ByteRange {
  uint64_t offset = 0, length = 0;
  bool operator==(const ByteRange&) const = default;
};

struct Damage {
  std::vector<ByteRange> ranges;      // in order, none touching the next
  std::vector<ByteRange> unreadable;  // those of them that gave I/O errors
  uint64_t expected_size = 0, size = 0;
  ByteRange checked = {};

  bool is_intact() const { return ranges.empty() && size == expected_size; }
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

  // Compares the chunks of `data` that overlap `part` with the map, and reads no others.
  Damage check(const Range& data, ByteView customization, Engine& engine, ByteRange part = {0, UINT64_MAX}) const;

  // Where the input of `later` differs from this one's.
  Damage compare(const LeafMap& later) const;

  // Runs the final node over the first chunk of `data` and this map's chaining values. If that gives a trusted digest,
  // the map is the true one. Nothing that a map could choose freely, such as a sponge state, goes into it.
  std::optional<HashOutput> implied_digest(const Range& data, ByteView customization) const;

 private:
  void check_customization(ByteView customization) const;

  std::string path_;
  Descriptor descriptor_;
  MapReader start_;
  MapEnd end_;
};

}  // namespace hopsum
