#pragma once

#include "storage/read_limit.h"
#include "storage/storage.h"

namespace hopsum {

// This machine's files, as this process sees them or within a daemon's roots.
class LocalStorage : public Storage {
 public:
  explicit LocalStorage(Engine& engine, const FileSystem& files = FileSystem::of_this_process(),
                        std::shared_ptr<ReadLimit> limit = nullptr)
      : Storage(engine), files_(files), limit_(std::move(limit)) {}

  Opened open(const std::string& path, NameOrigin origin = NameOrigin::kGiven,
              Caching caching = Caching::kAuto) override;
  Opened open_backing(const std::string& path, const Opened* image, const std::vector<std::string>& allowed,
                      Caching caching) override;
  bool may_open_ahead(const std::string& path) override { return path != "-" && S_ISREG(files_.status(path).st_mode); }
  void prefetch(const std::string& path, uint64_t offset, uint64_t size) override;
  PathStatus status(const std::string& path) override;
  std::vector<DiskUse> disk_use(const std::vector<std::string>& paths) override;
  std::string absolute(const std::string& path) const override;
  void walk_exactly(const std::string& folder, const WalkOptions& options, const Visit& visit) override {
    hopsum::walk(folder, options, engine(), visit, files_);
  }

  // For a file that was opened in another way: its reads then keep to the limit.
  Opened adopt(Opened file) const;

 private:
  const FileSystem& files_;
  const std::shared_ptr<ReadLimit> limit_;
  const std::shared_ptr<IoTasks> prefetchers_ = std::make_shared<IoTasks>(engine());
};

}  // namespace hopsum
