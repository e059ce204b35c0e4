#pragma once

#include "manifest/checkpoint.h"
#include "storage/storage.h"

namespace hopsum {

// A checkpoint in a bucket or on the web. An index may name what lies in its own folder or below.
class UrlCheckpoint : public CheckpointPlace {
 public:
  UrlCheckpoint(Storage& storage, std::string name) : storage_(storage), name_(std::move(name)) {}

  std::shared_ptr<Source> open(const std::string& path, Caching caching) const override;
  Bytes read(const std::string& path, size_t limit) const override;
  bool is_folder(const std::string& path) const override { return storage_.is_folder(path); }
  std::vector<Entry> list(const std::string& folder) const override;

 private:
  Storage& storage_;
  const std::string name_;
};

}  // namespace hopsum
