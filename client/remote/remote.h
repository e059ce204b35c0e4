#pragma once

#include "dedup/grouping.h"
#include "engine/runtime.h"
#include "hopsum/client.h"

namespace hopsum {

// Sends an engine's slices to daemons.
class Remote : public SliceRunner {
 public:
  virtual HashOutput hash_server_file(Engine& engine, const std::string& path, const Parameters& parameters) = 0;
  virtual Groups find_duplicates(ByteView digests, size_t digest_size) = 0;

  // Of each daemon that answered, by its address.
  virtual const std::vector<std::pair<std::string, EngineStatus>>& devices() const = 0;
};

// Makes the result the runtime's `daemons`. It has a C name, since the programs load gRPC only when they need it: that
// alone takes longer than a small file does.
extern "C" Remote* hopsum_connect(const ClientOptions& options, Runtime& runtime);

}  // namespace hopsum
