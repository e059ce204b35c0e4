#pragma once

#include <unordered_map>

#include "hopsum/dedup.h"

namespace hopsum::dedup {

// Spells places as members of JSON objects. There may be millions, so each name is escaped only once.
class PlaceSpeller {
 public:
  explicit PlaceSpeller(bool only_ascii) : only_ascii_(only_ascii) {}
  void append(const LinePlace& place, std::string& into);

 private:
  bool only_ascii_;
  std::unordered_map<const std::string*, std::string> names_;
};

}  // namespace hopsum::dedup
