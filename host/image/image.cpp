#include "image/image.h"

#include <algorithm>

#include "image/local_image.h"
#include "storage/daemons.h"

namespace hopsum {

void extend(std::vector<ByteRange>& ranges, ByteRange more) {
  if (more.length == 0) return;
  if (ranges.empty() || more.offset < ranges.back().offset ||
      more.offset > ranges.back().offset + ranges.back().length) {
    ranges.push_back(more);
  } else {
    ranges.back().length = std::max(ranges.back().length, more.offset + more.length - ranges.back().offset);
  }
}

std::vector<ByteRange> merged(std::vector<ByteRange> ranges) {
  std::ranges::sort(ranges, {}, &ByteRange::offset);
  std::vector<ByteRange> result;
  for (const ByteRange range : ranges) extend(result, range);
  return result;
}

void Image::narrow_to(ByteRange range) {
  if (!size) throw Error(ErrorKind::kInvalidArgument, "a pipe has no ranges; cut it with head -c instead");
  if (range.offset > *size || range.length > *size - range.offset) {
    throw Error(ErrorKind::kInvalidArgument,
                "the range goes past the end of the file, which has " + std::to_string(*size) + " bytes");
  }
  size = range.length;
  is_narrowed = true;
}

void Image::check_is_not(const std::string& output) const {
  struct stat status{};
  if (stat(output.c_str(), &status) != 0) return;
  for (const ImageLayer& layer : layers) {
    if (layer.version.is_same_on_any_mount(Version::of(status)))
      throw Error(ErrorKind::kIo, output + ": it is also an input, so it is never written over");
  }
}

std::shared_ptr<Image> open_image(Session& session, const std::string& path, NameOrigin origin, Caching caching,
                                  const ImageView& view) {
  std::shared_ptr<Image> image;
  if (ServerStorage* server = session.server_storage()) {
    image = server->open_image(path, caching, view);
  } else {
    const Opened file = session.storage().open(path, origin, caching);
    if (session.daemons() != nullptr && view.format == ImageFormat::kRaw) image = session.daemons()->pass(file);
    if (!image) image = std::make_shared<LocalImage>(session, open_disk(file, path, view, session.storage(), caching));
  }
  if (view.range) image->narrow_to(*view.range);
  return image;
}

}  // namespace hopsum
