#pragma once

#include "image/image.h"

namespace hopsum {

// A map is not proven if the file lacks more than this. A few forged bytes could otherwise ask for weeks of zeros.
inline constexpr uint64_t kMaxMissingSize = uint64_t{1} << 44;

// A finished map. Errors name it.
class LeafMap {
 public:
  explicit LeafMap(const std::string& path);

  const MapHeader& header() const { return start_.header(); }
  const Algorithm& algorithm() const { return start_.header().algorithm; }
  uint64_t size() const { return end_.size; }
  const MapEnd& end() const { return end_; }
  const std::string& path() const { return start_.path(); }
  MapReader leaves() const { return start_; }

  // Compares the chunks of `image` that overlap `part` with the map, and reads no others.
  Damage check(Image& image, ByteView customization, ByteRange part = {0, UINT64_MAX}) const;

  // Where the input of `later` differs from this one's.
  Damage compare(const LeafMap& later) const;

  // Runs the final node over the first chunk of `image` and this map's chaining values. If that gives a trusted digest,
  // the map is the true one. Nothing that a map could choose freely, such as a sponge state, goes into it.
  std::optional<HashOutput> implied_digest(Image& image, const Parameters& parameters) const;

 private:
  Descriptor descriptor_;
  MapReader start_;
  MapEnd end_;
};

// The function takes its algorithm from `map`, if there is one. Throws if that map is for another function.
std::shared_ptr<const HashFunction> function_with_leaves(Session& session, FunctionChoice choice, const LeafMap* map,
                                                         const std::optional<Bytes>& expected);

}  // namespace hopsum
