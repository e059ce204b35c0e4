#include "dataset/tree_digest.h"

#include "support/records.h"

namespace hopsum {

TreeDigest::TreeDigest(std::shared_ptr<const HashFunction> function)
    : function_(std::move(function)), listing_(function_->parameters().algorithm) {
  Parameters each = function_->parameters();
  each.length = each.algorithm.default_length;
  file_function_ = std::make_shared<const HashFunction>(each, function_->key());
  listing_.absorb(bytes_of("hopsum tree 1\n"));
}

void TreeDigest::add_file(std::string_view relative, const HashOutput& digest) {
  add('f', relative, digest.first(file_function_->parameters().length));
  size_ += digest.size;
  add_usage(usage_, digest.usage);
}

void TreeDigest::add(char kind, std::string_view relative, ByteView value) {
  listing_.absorb(Packer().number<uint8_t>(kind).sized(bytes_of(relative)).sized(value).bytes);
}

HashOutput TreeDigest::finish() {
  listing_.finish(function_->unkeyed()->customization, function_->unkeyed()->domain);
  HashOutput digest = function_->apply_key(HashOutput::of(listing_, std::move(usage_)));
  digest.size = size_;
  return digest;
}

}  // namespace hopsum
