#pragma once

#include <mutex>
#include <utility>

#include "hopsum/hasher.h"
#include "hopsum/hopmac.h"
#include "support/address.h"

namespace hopsum::server {

// What clients must present, if anything. Digests are compared, so that not even its length shows in the time taken.
// Thread-safe.
class Token {
 public:
  // With an empty path, no token is needed.
  explicit Token(std::string path) : path_(std::move(path)) { reload(); }

  // Returns whether the token has changed. If the file is bad, it throws and keeps the old token.
  bool reload() {
    if (!is_needed()) return false;
    const Bytes digest = hash(bytes_of(read_token(path_)));
    const std::lock_guard lock(mutex_);
    return std::exchange(digest_, digest) != digest;
  }

  bool is_needed() const { return !path_.empty(); }
  bool accepts(std::string_view presented) const {
    const Bytes digest = hash(bytes_of(presented));
    const std::lock_guard lock(mutex_);
    return !is_needed() || equal_in_constant_time(digest, digest_);
  }

 private:
  const std::string path_;
  mutable std::mutex mutex_;  // guards the one below
  Bytes digest_;
};

}  // namespace hopsum::server
