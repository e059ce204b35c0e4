#pragma once

#include "image/image.h"
#include "image/pieced_source.h"

namespace hopsum {

class UrlRules;

// The disk that a guest sees through a qcow2 file and its backing files. Errors leave the top file's name to the
// caller.
class Qcow2Disk : public PiecedSource {
 public:
  static constexpr size_t kMaxLayers = 100;

  // Opens a backing file or a data file, and throws if the image may not name it.
  using OpenNamed = std::function<Opened(const std::string& path)>;

  // `file` is what `path` names.
  Qcow2Disk(const Opened& file, const std::string& path, UrlRules& urls, const OpenNamed& open_named);
  ~Qcow2Disk() override;

  std::optional<uint64_t> size() const override;
  void check_unchanged() const override;
  uint64_t disk() const override;

  std::vector<ImageLayer> layers() const;

  // What the top file holds itself, its zero clusters included.
  std::vector<ByteRange> overlay() const;

 private:
  class Stored;
  class Unpacked;
  struct Layer;

  void add_layer(const Opened& file, ImageFormat format, const std::string& label);
  Piece locate_piece(uint64_t offset, uint64_t limit) const override;

  std::vector<Layer> layers_;
  std::vector<const Stored*> files_;  // of all layers, each followed by its data file if it has one
};

}  // namespace hopsum
