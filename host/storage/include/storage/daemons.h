// What daemons can do for jobs. The client library implements this, and the layers above define the types.
#pragma once

#include "storage/storage.h"

namespace hopsum {

class Image;
struct ImageView;
struct Groups;
namespace dedup {
class Cutter;
}

// Data that only the daemons can see. They never send its bytes, so the work that needs those is done there.
class ServerStorage : public Storage {
 public:
  using Storage::Storage;

  virtual std::shared_ptr<Image> open_image(const std::string& path, Caching caching, const ImageView& view) = 0;
  virtual dedup::Cutter& cutter() = 0;
  virtual HashOutput hash_tree(const std::string& folder, const WalkOptions& options, const Parameters& parameters) = 0;
};

// The engine that they hash for owns them.
class Daemons {
 public:
  virtual ~Daemons() = default;

  // Before any work. From then on they are passed no files, and their storage keeps to this many bytes a second.
  virtual void limit_reading(uint64_t rate) = 0;

  // Relative names start at `folder`.
  virtual std::unique_ptr<ServerStorage> storage(const std::string& folder) = 0;

  // Null unless the daemons can read this open file themselves.
  virtual std::shared_ptr<Image> pass(const Opened& file) = 0;

  // Throws if the daemons would refuse this function.
  virtual void check(const Parameters& parameters) const = 0;

  virtual Groups find_duplicates(ByteView digests, size_t digest_size) = 0;

  // Of each daemon that answered, by its address.
  virtual const std::vector<std::pair<std::string, EngineStatus>>& devices() const = 0;
};

}  // namespace hopsum
