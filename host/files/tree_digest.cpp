#include "files/tree_digest.h"

#include "store/records.h"

namespace hopsum {

TreeDigest::TreeDigest(std::shared_ptr<const Recipe> recipe)
    : recipe_(std::move(recipe)), listing_(recipe_->parameters().algorithm) {
  Parameters each = recipe_->parameters();
  each.length = each.algorithm.default_length;
  file_recipe_ = std::make_shared<const Recipe>(each, recipe_->key());
  listing_.on_bytes(bytes_of("hopsum tree 1\n"));
}

void TreeDigest::add_file(std::string_view relative, const Digest& digest) {
  add('f', relative, digest.first(file_recipe_->parameters().length));
  size_ += digest.size;
  add_usage(usage_, digest.usage);
}

void TreeDigest::add(char kind, std::string_view relative, ByteView value) {
  listing_.on_bytes(Packer().number<uint8_t>(kind).sized(bytes_of(relative)).sized(value).bytes);
}

Digest TreeDigest::finish() {
  Digest digest = recipe_->seal(listing_.finish(*recipe_->inner(), std::move(usage_)));
  digest.size = size_;
  return digest;
}

}  // namespace hopsum
