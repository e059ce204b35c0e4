#include "storage/routing_storage.h"

#include <dlfcn.h>

#include "storage/url_rules.h"

namespace hopsum {

void* load_function(const std::string& library, const char* name) {
  void* handle = dlopen(library.c_str(), RTLD_LAZY);
  void* entry = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (entry == nullptr) throw Error(ErrorKind::kUnavailable, std::string("cannot load ") + dlerror());
  return entry;
}

Storage& UrlModule::storage() {
  const std::lock_guard lock(mutex_);
  if (!storage_) {
    void* const entry = load_function(options_.library, "hopsum_url_storage");
    storage_.reset(reinterpret_cast<decltype(&hopsum_url_storage)>(entry)(options_, engine_));
  }
  return *storage_;
}

std::string RoutingStorage::full_url(const std::string& name) {
  const Url url = urls().target_of(name);
  return url.scheme + "://" + (url.user.empty() ? "" : url.user + '@') + url.authority() + url.path_and_query();
}

Opened RoutingStorage::open(const std::string& path, NameOrigin origin, Caching caching) {
  if (!is_url(path)) return LocalStorage::open(path, origin, caching);
  const std::string url = full_url(path);
  return adopt(module_->storage().open(url, origin, caching));
}

Opened RoutingStorage::open_whole(const FileRequest& file, Caching caching) {
  if (!is_url(file.path)) return LocalStorage::open_whole(file, caching);
  const FileRequest there{.path = full_url(file.path),
                          .origin = file.origin,
                          .version = file.version,
                          .has_expected_digest = file.has_expected_digest};
  // Under a rate, a small file must not be fetched whole before its turn.
  return adopt(module_->storage().open_whole(there, is_limited_ ? Caching::kDirect : Caching::kAuto));
}

Opened RoutingStorage::open_backing(const std::string& path, const Opened* image,
                                    const std::vector<std::string>& allowed, Caching caching) {
  if (is_url(path)) return open(path);
  std::vector<std::string> local = allowed;
  std::erase_if(local, is_url);
  return LocalStorage::open_backing(path, image, local, caching);
}

bool RoutingStorage::may_open_ahead(const std::string& path) {
  return is_url(path) || LocalStorage::may_open_ahead(path);
}

void RoutingStorage::prefetch(const std::string& path, uint64_t offset, uint64_t size) {
  if (!is_url(path)) LocalStorage::prefetch(path, offset, size);
}

PathStatus RoutingStorage::status(const std::string& path) {
  if (!is_url(path)) return LocalStorage::status(path);
  const std::string url = full_url(path);
  PathStatus found = module_->storage().status(url);
  found.real_path = S_ISDIR(found.mode) ? url.substr(0, url.size() - (url.ends_with('/') ? 1 : 0)) : path;
  return found;
}

// An object shares nothing, so all of it is its own. Callers know its size, and keep to that.
std::vector<DiskUse> RoutingStorage::disk_use(const std::vector<std::string>& paths) {
  std::vector<std::string> local = paths;
  std::erase_if(local, is_url);
  const std::vector<DiskUse> of_local = LocalStorage::disk_use(local);
  std::vector<DiskUse> uses(paths.size(), {INT64_MAX, false});
  for (size_t index = 0, next = 0; index < paths.size(); ++index) {
    if (!is_url(paths[index])) uses[index] = of_local[next++];
  }
  return uses;
}

std::shared_ptr<StoredChecksums> RoutingStorage::stored_checksums(const std::string& path) {
  if (!is_url(path)) return nullptr;
  const std::string url = full_url(path);
  return module_->storage().stored_checksums(url);
}

std::string RoutingStorage::absolute(const std::string& path) const {
  return is_url(path) ? path : LocalStorage::absolute(path);
}

void RoutingStorage::walk_exactly(const std::string& folder, const WalkOptions& options, const Visit& visit) {
  if (!is_url(folder)) return LocalStorage::walk_exactly(folder, options, visit);
  if (!urls().target_of(folder).is_in_bucket()) refuse(folder + ": a web address has no listing, so it is no folder");
  module_->storage().walk_exactly(folder, options, visit);
}

}  // namespace hopsum
