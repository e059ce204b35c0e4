#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "input/descriptor.h"

namespace hopsum::server {

// Descriptors that clients have passed, until a call takes each by its ticket. Thread-safe.
//
// It never inspects or closes a descriptor, since either can hang on a dead mount.
class PassedFiles {
 public:
  struct Passed {
    std::shared_ptr<const void> slot;  // counts against the limit
    Descriptor descriptor;
  };

  explicit PassedFiles(uint64_t limit) : limit_(limit) {}

  // Null if the limit has been reached.
  std::shared_ptr<const void> take_slot();

  std::string add(Passed passed);

  // With no descriptor, if the ticket is unknown or used.
  Passed take(const std::string& ticket);

 private:
  const uint64_t limit_;
  const std::shared_ptr<std::atomic<uint64_t>> used_slots_ = std::make_shared<std::atomic<uint64_t>>(0);

  std::mutex mutex_;  // guards the one below
  std::map<std::string, Passed> waiting_;
};

}  // namespace hopsum::server
