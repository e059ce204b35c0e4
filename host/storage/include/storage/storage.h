#pragma once

#include "storage/disk_use.h"
#include "storage/file_queue.h"

namespace hopsum {

class StoredChecksums;
class UrlRules;

struct PathStatus {
  Version version = {};
  mode_t mode = 0;       // of what a link leads to
  bool is_link = false;  // the last name of the path is one
  std::string real_path = {};
};

// Turns names into data, wherever that lies. Errors leave the name to the caller.
class Storage {
 public:
  explicit Storage(Engine& engine);
  virtual ~Storage() = default;

  Engine& engine() const { return engine_; }
  UrlRules& urls() const { return *urls_; }

  // "-" is standard input, unless a walk found it.
  virtual Opened open(const std::string& path, NameOrigin origin = NameOrigin::kGiven,
                      Caching caching = Caching::kAuto) = 0;

  // Opens a file that is going to be read to its end. A store then sends all of a small one at once, and fails if it no
  // longer has the version that is known.
  virtual Opened open_whole(const FileRequest& file, Caching caching) { return open(file.path, file.origin, caching); }

  // Opens a file that an image names. The image's author may have chosen it in order to read it, so it must lie in the
  // image's folder or below, or be one of `allowed` or below one. `image` is null if it has no folder.
  virtual Opened open_backing(const std::string& path, const Opened* image, const std::vector<std::string>& allowed,
                              Caching caching);

  // False for a FIFO or a device, since opening one may block or have effects.
  virtual bool may_open_ahead(const std::string& /*path*/) { return true; }

  // Flushes a regular file, as WriteWatch does, and says whether its next write will change its version.
  virtual bool watch_writes(const std::string& path);

  // Says that these bytes will be read soon. It does not wait, and reports no failure.
  virtual void prefetch(const std::string& /*path*/, uint64_t /*offset*/, uint64_t /*size*/) {}

  virtual PathStatus status(const std::string& path) = 0;
  virtual std::vector<DiskUse> disk_use(const std::vector<std::string>& paths) = 0;

  // What the store that `path` lies in keeps of its objects' content. Null if it keeps nothing.
  virtual std::shared_ptr<StoredChecksums> stored_checksums(const std::string& /*path*/) { return nullptr; }

  // By default, it hashes what `open` gives.
  virtual std::unique_ptr<FileQueue> queue(FileQueue::Options options);

  // The same name, wherever the working folder is.
  virtual std::string absolute(const std::string& path) const = 0;

  // Nothing if it cannot be had.
  std::optional<PathStatus> find(const std::string& path);
  bool is_folder(const std::string& path);

  // As hopsum::walk, with the filter as `filter_under` gives it.
  void walk(const std::string& folder, WalkOptions options, const Visit& visit);

  // A pattern that starts with the folder's own path is taken from there on, unless the folder holds such a path.
  Filter filter_under(const std::string& folder, Filter filter);

  // The bytes in these files, devices and folders, as far as can be told. It gives up once `stop` is set.
  uint64_t measure(const std::vector<std::string>& paths, WalkOptions options, const std::atomic<bool>& stop);

  // As `walk`, with the filter as it is.
  virtual void walk_exactly(const std::string& folder, const WalkOptions& options, const Visit& visit) = 0;

 private:
  Engine& engine_;
  const std::shared_ptr<UrlRules> urls_;
};

// A file of this process's, such as its output, that a walk may meet.
class OwnFile {
 public:
  explicit OwnFile(const std::string& path);

  bool is(const WalkEntry& entry, Storage& storage) const;

 private:
  std::string real_path_, name_;  // empty if there is no such file
  uint64_t inode_ = 0;
};

}  // namespace hopsum
