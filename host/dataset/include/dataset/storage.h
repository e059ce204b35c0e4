#pragma once

#include "dataset/file_queue.h"
#include "dataset/footprint.h"
#include "dataset/image.h"

namespace hopsum {

struct PathStatus {
  FileVersion version = {};
  mode_t mode = 0;       // of what a link leads to
  bool is_link = false;  // the last name of the path is one
  std::string real_path = {};
};

// Where the data lies: on this machine, or where only daemons can see it. Errors leave the name to the caller.
class Storage {
 public:
  virtual ~Storage() = default;

  virtual PathStatus status(const std::string& path) = 0;
  virtual std::vector<Footprint> footprints(const std::vector<std::string>& paths) = 0;
  virtual std::unique_ptr<FileQueue> queue(FileQueue::Options options) = 0;

  // The same name, wherever the working folder is.
  virtual std::string absolute(const std::string& path) const = 0;

  std::unique_ptr<Image> open_image(const std::string& path, Naming naming, Caching caching,
                                    const ImageView& view = {});

  // Nothing if it cannot be had.
  std::optional<PathStatus> find(const std::string& path);
  bool is_folder(const std::string& path);

  // As hopsum::walk, with the filter as `filter_under` gives it.
  void walk(const std::string& folder, WalkOptions options, const Visit& visit);

  // A pattern that starts with the folder's own path is taken from there on, unless the folder holds such a path.
  Filter filter_under(const std::string& folder, Filter filter);

  // The bytes in these files, devices and folders, as far as can be told. It gives up once `stop` is set.
  uint64_t measure(const std::vector<std::string>& paths, WalkOptions options, const std::atomic<bool>& stop);

 private:
  virtual void walk_exactly(const std::string& folder, const WalkOptions& options, const Visit& visit) = 0;
  virtual std::unique_ptr<Image> open_whole(const std::string& path, Naming naming, Caching caching,
                                            const ImageView& view) = 0;
};

class LocalStorage : public Storage {
 public:
  explicit LocalStorage(Engine& engine, const FileSystem& files = FileSystem::of_this_process())
      : engine_(engine), files_(files) {}

  PathStatus status(const std::string& path) override;
  std::vector<Footprint> footprints(const std::vector<std::string>& paths) override;
  std::unique_ptr<FileQueue> queue(FileQueue::Options options) override {
    return make_file_queue(engine_, std::move(options), files_);
  }
  std::string absolute(const std::string& path) const override;

 protected:
  virtual std::unique_ptr<Image> image_of(const std::shared_ptr<File>& file) {
    return std::make_unique<LocalImage>(engine_, file);
  }

 private:
  void walk_exactly(const std::string& folder, const WalkOptions& options, const Visit& visit) override {
    hopsum::walk(folder, options, engine_, visit, files_);
  }
  std::unique_ptr<Image> open_whole(const std::string& path, Naming naming, Caching caching,
                                    const ImageView& view) override;

  Engine& engine_;
  const FileSystem& files_;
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
