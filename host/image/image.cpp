#include "image/image.h"

#include <algorithm>

#include "core/sponges.h"
#include "image/local_image.h"
#include "storage/daemons.h"
#include "support/url.h"

namespace hopsum {
namespace {

class Collector : public Consumer {
 public:
  explicit Collector(const Algorithm& algorithm) : zero_(zero_leaf_cv(algorithm)) {}

  void on_chaining_values(ByteView more) override { cvs.insert(cvs.end(), more.begin(), more.end()); }
  void on_zero_leaves(uint64_t count) override {
    for (; count > 0; --count) on_chaining_values(zero_);
  }

  Bytes cvs;

 private:
  const ByteView zero_;
};

}  // namespace

std::pair<Bytes, Usage> Image::chaining_values(const Algorithm& algorithm, const std::vector<ByteRange>& ranges) {
  if (ranges.empty()) return {};
  const auto collector = std::make_shared<Collector>(algorithm);
  Usage usage = read_leaves(algorithm, ranges, collector);
  return {std::move(collector->cvs), std::move(usage)};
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

std::vector<ByteRange> find_holes(const Range& range, Engine& engine) {
  std::vector<ByteRange> holes;
  for (uint64_t offset = 0; offset < range.size;) {
    engine.check_not_cancelled();
    const Extent extent = range.source->extent_at(range.offset + offset);
    const uint64_t end = std::min(extent.end - range.offset, range.size);
    if (extent.is_hole) extend(holes, {offset, end - offset});
    offset = end;
  }
  range.source->check_unchanged();
  return holes;
}

std::shared_ptr<Image> open_image(Session& session, const std::string& path, NameOrigin origin, Caching caching,
                                  const ImageView& view) {
  std::shared_ptr<Image> image;
  if (ServerStorage* server = session.server_storage()) {
    image = server->open_image(path, caching, view);
  } else {
    const Opened file = session.storage().open(path, origin, caching);
    if (view.range && is_url(path) && !file.source->size()) throw no_ranges();
    Disk disk = open_disk(file, path, view, session.storage(), caching);
    if (session.daemons() != nullptr) image = session.daemons()->pass({disk.source, file.version});
    if (!image) image = std::make_shared<LocalImage>(session, std::move(disk));
  }
  if (view.range) image->narrow_to(*view.range);
  return image;
}

}  // namespace hopsum
