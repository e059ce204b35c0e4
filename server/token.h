#pragma once

#include "hopsum/hasher.h"
#include "hopsum/hopmac.h"

namespace hopsum::server {

// What clients must present, if anything. Digests are compared, so that not even its length shows in the time taken.
class Token {
 public:
  explicit Token(std::string_view text) : digest_(text.empty() ? Bytes() : hash(bytes_of(text))) {}

  bool is_needed() const { return !digest_.empty(); }
  bool accepts(std::string_view presented) const {
    return !is_needed() || equal_in_constant_time(hash(bytes_of(presented)), digest_);
  }

 private:
  Bytes digest_;
};

}  // namespace hopsum::server
