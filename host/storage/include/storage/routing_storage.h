#pragma once

#include "storage/local_storage.h"

// The entry point of the module that reads buckets and the web. The caller owns the result.
extern "C" hopsum::Storage* hopsum_url_storage(const hopsum::UrlOptions& options, hopsum::Engine& engine);

namespace hopsum {

// A function of one of hopsum's own shared libraries, which stays loaded.
void* load_function(const std::string& library, const char* name);

// The storage of URLs. Its module is loaded on first use, which takes longer than hashing a small file. Thread-safe.
class UrlModule {
 public:
  UrlModule(UrlOptions options, Engine& engine) : options_(std::move(options)), engine_(engine) {}

  Storage& storage();

 private:
  const UrlOptions options_;
  Engine& engine_;
  std::mutex mutex_;  // guards the one below
  std::unique_ptr<Storage> storage_;
};

// Local files, and the URLs that its rules allow.
class RoutingStorage : public LocalStorage {
 public:
  RoutingStorage(Engine& engine, const FileSystem& files, std::shared_ptr<UrlModule> module,
                 const std::shared_ptr<ReadLimit>& limit = nullptr)
      : LocalStorage(engine, files, limit), module_(std::move(module)), is_limited_(limit != nullptr) {}

  Opened open(const std::string& path, NameOrigin origin = NameOrigin::kGiven,
              Caching caching = Caching::kAuto) override;
  Opened open_whole(const FileRequest& file, Caching caching) override;
  Opened open_backing(const std::string& path, const Opened* image, const std::vector<std::string>& allowed,
                      Caching caching) override;
  bool may_open_ahead(const std::string& path) override;
  void prefetch(const std::string& path, uint64_t offset, uint64_t size) override;
  PathStatus status(const std::string& path) override;
  std::vector<DiskUse> disk_use(const std::vector<std::string>& paths) override;
  std::shared_ptr<StoredChecksums> stored_checksums(const std::string& path) override;
  std::string absolute(const std::string& path) const override;
  void walk_exactly(const std::string& folder, const WalkOptions& options, const Visit& visit) override;

 private:
  // With its secrets. Throws unless it may be fetched.
  std::string full_url(const std::string& name);

  const std::shared_ptr<UrlModule> module_;
  const bool is_limited_;
};

}  // namespace hopsum
