#pragma once

#include "dedup/grouping.h"
#include "engine/scheduler.h"
#include "hopsum/client.h"

namespace hopsum {

// The executor that sends its slices to daemons.
class Remote : public Executor {
 public:
  virtual HashOutput hash_server_file(const std::string& path, const Parameters& parameters) = 0;
  virtual Groups find_duplicates(ByteView digests, size_t digest_size) = 0;

  // Of each daemon that answered, by its address.
  virtual const std::vector<std::pair<std::string, DeviceList>>& devices() const = 0;
};

// Has a C name, since the programs load gRPC only when they need it: that alone takes longer than a small file does.
extern "C" void hopsum_connect(const ClientOptions& options, std::unique_ptr<Remote>& remote);

}  // namespace hopsum
