#pragma once

#include "image/image.h"

namespace hopsum {

// The bytes that a guest sees, and the files that they come from.
struct Disk {
  std::shared_ptr<Source> source;
  std::vector<ImageLayer> layers{{}};
  std::function<std::vector<ByteRange>()> overlay = {};  // as in Image; null if the format has no such thing
};

// `file` is what `path` names in `storage`, which also gives any backing files. The view's range is left to the caller.
Disk open_disk(const Opened& file, const std::string& path, const ImageView& view, Storage& storage, Caching caching);

}  // namespace hopsum
