#pragma once

#include <map>

#include "storage/read_limit.h"

namespace hopsum::server {

// The limits on reading that clients have asked for. Thread-safe.
class RateTable {
 public:
  explicit RateTable(Engine& engine) : engine_(engine) {}

  // For a call's "hopsum-rate" metadata. Calls with the same text share a limit, which ends with the last of these
  // pointers. So give the work a copy of what is pointed to, and keep this only while the call is open.
  std::shared_ptr<const std::shared_ptr<ReadLimit>> join(const std::string& asked);

 private:
  Engine& engine_;
  std::mutex mutex_;  // guards the one below
  std::map<std::string, std::weak_ptr<const std::shared_ptr<ReadLimit>>> limits_;
};

}  // namespace hopsum::server
