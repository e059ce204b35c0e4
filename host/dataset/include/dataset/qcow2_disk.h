#pragma once

#include "dataset/image.h"
#include "dataset/pieced_source.h"

namespace hopsum {

// The disk that a guest sees through a qcow2 file and its backing files. Errors leave the top file's name to the
// caller.
class Qcow2Disk : public PiecedSource {
 public:
  static constexpr size_t kMaxLayers = 100;

  // `file` is what `path` names. With links resolved, each backing file must be a regular file in that file's folder or
  // below, or else be one of `allowed`, or a regular file below one.
  Qcow2Disk(std::shared_ptr<File> file, const std::string& path, const std::vector<std::string>& allowed,
            Caching caching, const FileSystem& files);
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

  void add_layer(std::shared_ptr<File> file, ImageFormat format, const std::string& name);
  Piece locate_piece(uint64_t offset, uint64_t limit) const override;

  std::vector<Layer> layers_;
};

}  // namespace hopsum
