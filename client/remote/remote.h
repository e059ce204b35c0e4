#pragma once

#include "dedup/cutter.h"
#include "engine/runtime.h"
#include "hopsum/client.h"

namespace hopsum {

// Data that only the daemons can see.
class ServerStorage : public Storage, public dedup::Cutter {
 public:
  virtual HashOutput hash_tree(const std::string& folder, const WalkOptions& options, const Parameters& parameters) = 0;
};

// Sends an engine's slices to daemons.
class Remote : public SliceRunner {
 public:
  // Relative names start at `folder`.
  virtual std::unique_ptr<ServerStorage> storage(Engine& engine, const std::string& folder) = 0;

  // Null unless the daemons can read this open file themselves.
  virtual std::unique_ptr<Image> pass(const std::shared_ptr<File>& file) = 0;

  // Throws if the daemons would refuse this function.
  virtual void check(const Parameters& parameters) const = 0;

  virtual Groups find_duplicates(ByteView digests, size_t digest_size) = 0;

  // Of each daemon that answered, by its address.
  virtual const std::vector<std::pair<std::string, EngineStatus>>& devices() const = 0;
};

// Makes the result the runtime's `daemons`. It has a C name, since the programs load gRPC only when they need it: that
// alone takes longer than a small file does.
extern "C" Remote* hopsum_connect(const ClientOptions& options, Runtime& runtime);

}  // namespace hopsum
