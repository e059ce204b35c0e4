#pragma once

#include "hopsum/dedup.h"
#include "storage/storage.h"

namespace hopsum::dedup {

// What listing files takes: where they are, and whom to tell of those that fail.
class ScanContext {
 public:
  ScanContext(Storage& where, Listener& events) : storage(where), listener(events) {}

  // Reports it, or throws it if the job cannot go on.
  void fail(const std::string& path, const Error& error);
  bool is_ok() const { return is_ok_; }

  // Of a regular file or a folder. Anything else is a failure.
  std::optional<PathStatus> status_or_failure(const std::string& path);

  Storage& storage;
  Listener& listener;

 private:
  bool is_ok_ = true;
};

}  // namespace hopsum::dedup
