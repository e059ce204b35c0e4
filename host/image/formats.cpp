#include "image/formats.h"

#include <algorithm>

#include "image/block_cache.h"
#include "image/qcow2_disk.h"
#include "image/qemu_locks.h"
#include "storage/url_rules.h"

namespace hopsum {
namespace {

Disk open_raw(const Opened& file, const std::string& /*path*/, const ImageView& /*view*/, Storage& /*storage*/,
              Caching /*caching*/) {
  return {file.source, {{file.version_of_content()}}};
}

Disk open_qcow2(const Opened& file, const std::string& path, const ImageView& view, Storage& storage, Caching caching) {
  for (const std::string& allowed : view.allowed_backing) storage.urls().take(allowed);
  const auto open_named = [&](const std::string& backing) {
    return with_block_cache(
        honour_qemu_locks(storage.open_backing(backing, path == "-" ? nullptr : &file, view.allowed_backing, caching)));
  };
  const auto disk = std::make_shared<Qcow2Disk>(with_block_cache(file), path, storage.urls(), open_named);
  return {disk, disk->layers(), [disk] { return disk->overlay(); }};
}

struct FormatRow {
  ImageFormat format;
  std::string_view name;
  decltype(&open_disk) open;
};

constexpr FormatRow kImageFormats[] = {{ImageFormat::kRaw, "raw", open_raw},
                                       {ImageFormat::kQcow2, "qcow2", open_qcow2}};

}  // namespace

ImageFormat image_format_named(std::string_view name) {
  std::string names;
  for (const FormatRow& row : kImageFormats) {
    if (row.name == name) return row.format;
    (names += names.empty() ? "" : ", ") += row.name;
  }
  throw RequestError("there is no image format " + std::string(name) + "; there are " + names);
}

Disk open_disk(const Opened& file, const std::string& path, const ImageView& view, Storage& storage, Caching caching) {
  if (!view.format) return open_raw(file, path, view, storage, caching);
  const FormatRow* row = std::ranges::find(kImageFormats, *view.format, &FormatRow::format);
  if (row == std::end(kImageFormats)) throw RequestError("a file of that format is no image by itself");
  return row->open(honour_qemu_locks(file), path, view, storage, caching);
}

}  // namespace hopsum
