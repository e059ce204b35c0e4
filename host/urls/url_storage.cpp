// The module's storage, of which every name is a URL that may be fetched.
#include "storage/routing_storage.h"
#include "urls/listing.h"
#include "urls/object.h"
#include "urls/s3_checksums.h"

namespace hopsum::urls {
namespace {

// What the first request asks for: enough for a header, or all of a file that can share a batch.
constexpr size_t kHeaderSize = size_t{8} << 10, kSmallFileSize = size_t{512} << 10;

Error no_objects() { return {ErrorKind::kNotFound, "no object has this key, or lies under it"}; }

class UrlStorage : public Storage {
 public:
  UrlStorage(const UrlOptions& options, Engine& engine)
      : Storage(engine), client_(std::make_shared<Client>(options, engine)) {}

  Opened open(const std::string& path, NameOrigin origin, Caching /*caching*/) override {
    return open_with({.path = path, .origin = origin}, kHeaderSize);
  }

  // What is fetched ahead of the reads is its only cache.
  Opened open_whole(const FileRequest& file, Caching caching) override {
    if (file.version != Version() && file.version.size() == 0) return open_with(file, 0);
    return open_with(
        file, caching == Caching::kDirect || file.version.size() > kSmallFileSize ? kHeaderSize : kSmallFileSize);
  }

  // A prefix is taken at its word, so that a walk of it lists each page only once.
  PathStatus status(const std::string& path) override {
    const Url url = Url::parse(path);
    if (!url.is_in_bucket()) {
      // Like a pipe, a reply of no stated size may never be the same twice.
      const Object object = Object::open(client_, url, kHeaderSize);
      return {object.version, static_cast<mode_t>(object.size ? S_IFREG : S_IFIFO) | S_IRUSR};
    }
    if (!url.path.ends_with('/')) {
      const Head head = client_->head(url);
      if (head.status == 200) return {version_of(url, head, head.length().value_or(0)), S_IFREG | S_IRUSR};
      if (!is_prefix_instead(url, error_of(head))) throw head.status == 404 ? no_objects() : error_of(head);
    }
    return {{}, S_IFDIR | S_IRUSR | S_IXUSR};
  }

  std::vector<DiskUse> disk_use(const std::vector<std::string>& paths) override {
    return std::vector<DiskUse>(paths.size());
  }
  std::shared_ptr<StoredChecksums> stored_checksums(const std::string& path) override {
    return Url::parse(path).is_in_bucket() ? s3_checksums(client_) : nullptr;
  }
  std::string absolute(const std::string& path) const override { return path; }

  void walk_exactly(const std::string& folder, const WalkOptions& options, const Visit& visit) override {
    walk_bucket(*client_, folder, options, visit);
  }

 private:
  Opened open_with(const FileRequest& file, size_t ahead) {
    Object object = open_object(Url::parse(file.path), file.origin, ahead);
    if (!may_be_same_content(file.version, object.version)) throw file_changed();
    const bool is_known =
        file.version.stamp().changed_ns == object.version.stamp().changed_ns && file.version.size() == object.size;
    const Version version = is_known ? file.version : object.version;
    // What a scan has found may be read several times, and only its digest can then show that it is still the same.
    const bool needs_digest = file.origin != NameOrigin::kGiven && object.entity_tag.empty();
    const auto on_end = [this, needs_digest, id = version.file()](const Bytes& digest) {
      const std::lock_guard lock(mutex_);
      if (needs_digest && first_digests_.try_emplace(id, digest).first->second != digest) throw file_changed();
    };
    if (needs_digest && object.is_whole()) on_end(hash(object.start));
    if (object.is_whole() || object.has_ranges) return {ranged_source(std::move(object)), version};
    return {stream_source(std::move(object), file.has_expected_digest, on_end), version};
  }

  Object open_object(const Url& url, NameOrigin origin, size_t ahead) {
    if (url.is_in_bucket() && url.path == "/") throw system_error(EISDIR);
    try {
      Object object = Object::open(client_, url, ahead);
      if (!url.is_in_bucket() || !url.path.ends_with('/') || object.size != 0) return object;
    } catch (const Error& error) {
      if (!url.is_in_bucket() || origin != NameOrigin::kGiven || !is_prefix_instead(url, error)) throw;
    }
    throw system_error(EISDIR);
  }

  // Where only some prefixes may be listed, a store answers 403 for a key that it lacks.
  bool is_prefix_instead(Url url, const Error& error) {
    if (error.kind() != ErrorKind::kNotFound && error.kind() != ErrorKind::kPermissionDenied) return false;
    url.path = with_slash(url.path);
    try {
      return has_objects_under(*client_, url);
    } catch (const Error& other) {
      if (other.kind() != ErrorKind::kPermissionDenied && other.kind() != ErrorKind::kNotFound) throw;
      return false;
    }
  }

  const std::shared_ptr<Client> client_;
  std::mutex mutex_;  // guards the one below
  std::map<FileId, Bytes> first_digests_;
};

}  // namespace
}  // namespace hopsum::urls

[[gnu::visibility("default")]] hopsum::Storage* hopsum_url_storage(const hopsum::UrlOptions& options,
                                                                   hopsum::Engine& engine) {
  return new hopsum::urls::UrlStorage(options, engine);
}
