#include "manifest/tree_digest.h"

#include "support/records.h"
#include "support/url.h"

namespace hopsum {

TreeDigest::TreeDigest(std::shared_ptr<const HashFunction> function)
    : function_(std::move(function)), listing_(function_->parameters().algorithm) {
  Parameters each = function_->parameters();
  each.length = each.algorithm.default_length;
  file_function_ = std::make_shared<const HashFunction>(each, function_->key());
  listing_.absorb(bytes_of("hopsum tree 1\n"));
}

void TreeDigest::add(const WalkEntry& entry, FileQueue& queue, const OnFailure& on_failure) {
  if (entry.kind != WalkEntry::Kind::kFile && entry.kind != WalkEntry::Kind::kLink) return;
  is_empty_ = false;
  const std::string relative(entry.relative);
  if (!is_safe_relative_path(relative))
    return queue.then([path = entry.path, on_failure] { on_failure(path, unsafe_key()); });
  if (entry.kind == WalkEntry::Kind::kLink)
    return queue.then([this, relative, target = entry.target] { absorb('l', relative, bytes_of(target)); });
  queue.add(FileRequest::of(entry, file_function_,
                            [this, relative, on_failure](const std::string& path, FileOutcome& outcome) {
                              if (outcome.error) return on_failure(path, *outcome.error);
                              absorb('f', relative, outcome.output.first(file_function_->parameters().length));
                              size_ += outcome.output.size;
                              add_usage(usage_, outcome.output.usage);
                            }));
}

void TreeDigest::absorb(char kind, std::string_view relative, ByteView value) {
  listing_.absorb(Packer().number<uint8_t>(kind).sized(bytes_of(relative)).sized(value).bytes);
}

HashOutput TreeDigest::finish() {
  listing_.finish(function_->unkeyed()->customization, function_->unkeyed()->domain);
  HashOutput digest = function_->apply_key(HashOutput::of(listing_, std::move(usage_)));
  digest.size = size_;
  return digest;
}

}  // namespace hopsum
