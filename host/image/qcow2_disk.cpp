#include "image/qcow2_disk.h"

#include <algorithm>

#include "image/qcow2_file.h"

namespace hopsum {
namespace {

using RunKind = Qcow2File::Run::Kind;

// The top file has no name here.
template <class Work>
auto in_layer(const std::string& name, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    if (name.empty()) throw;
    throw Error(error.kind() == ErrorKind::kNotFound ? ErrorKind::kIo : error.kind(),  // the image itself is there
                "its backing file " + name + ": " + error.what(), error.remedy());
  }
}

}  // namespace

// A layer's file, as it is stored.
class Qcow2Disk::Stored : public Source {
 public:
  // Clusters lie in holes when they were preallocated. Otherwise each search for one could scan the whole file.
  Stored(const Opened& opened, ImageFormat format, std::string name)
      : file(opened.source),
        version(opened.version),
        name_(std::move(name)),
        looks_for_holes_(format == ImageFormat::kRaw || opened.allocated_bytes < version.size() / 8 * 7) {}

  void read(uint64_t offset, MutableBytes into) const override {
    in_layer(name_, [&] { file->read(offset, into); });
  }
  ByteView read_uncached(uint64_t offset, size_t size, MutableBytes room) const override {
    return in_layer(name_, [&] { return file->read_uncached(offset, size, room); });
  }
  bool is_cached(uint64_t offset, uint64_t size) const override { return file->is_cached(offset, size); }

  Extent extent_at(uint64_t offset) const override {
    if (!looks_for_holes_) return {};
    const std::lock_guard lock(mutex_);
    if (offset < last_start_ || offset >= last_.end) last_ = file->extent_at(last_start_ = offset);
    return last_;
  }

  const std::shared_ptr<Source> file;
  const Version version;

 private:
  const std::string name_;
  const bool looks_for_holes_;
  mutable std::mutex mutex_;  // guards the two below
  mutable uint64_t last_start_ = 0;
  mutable Extent last_{false, 0};
};

// A layer's compressed clusters, by their offsets on the disk. They count as cached, so the cores unpack them.
class Qcow2Disk::Unpacked : public Source {
 public:
  // Keeps the clusters of which a part was read, since slices start and end within them. All layers share it.
  struct Cache {
    struct Slot {
      std::mutex mutex;  // guards all below
      const Unpacked* owner = nullptr;
      uint64_t start = 0;
      Bytes bytes;
    };
    std::array<Slot, 64> slots;
  };

  Unpacked(const Qcow2File& qcow2, std::string name, std::shared_ptr<Cache> shared)
      : cache(std::move(shared)), qcow2_(qcow2), name_(std::move(name)) {}

  void read(uint64_t offset, MutableBytes into) const override {
    constexpr uint64_t kCacheSize = uint64_t{16} << 20;
    const uint64_t size = qcow2_.cluster_size(), start = offset / size * size;
    if (into.size() == size) return in_layer(name_, [&] { qcow2_.decompress(offset, into); });
    Cache::Slot& slot = cache->slots[offset / size % std::min<uint64_t>(cache->slots.size(), kCacheSize / size)];
    const std::lock_guard lock(slot.mutex);
    if (slot.owner != this || slot.start != start) {
      slot.owner = nullptr;
      slot.bytes.resize(size);
      in_layer(name_, [&] { qcow2_.decompress(offset, slot.bytes); });
      slot.owner = this;
      slot.start = start;
    }
    std::copy_n(&slot.bytes[offset - start], into.size(), into.data());
  }

  const std::shared_ptr<Cache> cache;

 private:
  const Qcow2File& qcow2_;
  const std::string name_;
};

struct Qcow2Disk::Layer {
  std::string name;
  uint64_t size = 0;
  std::unique_ptr<Stored> stored = {};
  std::unique_ptr<Qcow2File> qcow2 = {};  // null, as is the next, if it is raw
  std::unique_ptr<Unpacked> unpacked = {};
};

Qcow2Disk::Qcow2Disk(const Opened& file, const std::string& path,
                     const std::function<Opened(const std::string&)>& open_backing) {
  add_layer(file, ImageFormat::kQcow2, "");
  for (std::string name = path; layers_.back().qcow2 && layers_.back().qcow2->backing();) {
    if (layers_.size() == kMaxLayers) throw Error(ErrorKind::kLimit, "its backing chain is over 100 files long");
    const Qcow2File::Backing& backing = *layers_.back().qcow2->backing();
    // As in QEMU, from the name that the overlay was opened by.
    name = backing.name.starts_with('/') ? backing.name : std::string(folder_above(name)) + backing.name;
    in_layer(name, [&] {
      const Opened below = open_backing(name);
      for (const Layer& above : layers_) {
        if (above.stored->version.file() == below.version.file()) refuse("the backing chain is a loop");
      }
      add_layer(below, backing.format, name);
    });
  }
}

Qcow2Disk::~Qcow2Disk() = default;

void Qcow2Disk::add_layer(const Opened& file, ImageFormat format, const std::string& name) {
  Layer layer{name};
  if (format == ImageFormat::kQcow2) {
    layer.qcow2 = std::make_unique<Qcow2File>(file.source);
    layer.unpacked = std::make_unique<Unpacked>(
        *layer.qcow2, name, layers_.empty() ? std::make_shared<Unpacked::Cache>() : layers_[0].unpacked->cache);
  }
  layer.size = layer.qcow2 ? layer.qcow2->disk_size() : *file.source->size();
  layer.stored = std::make_unique<Stored>(file, format, name);
  layers_.push_back(std::move(layer));
}

std::optional<uint64_t> Qcow2Disk::size() const { return layers_[0].size; }
uint64_t Qcow2Disk::disk() const { return layers_[0].stored->file->disk(); }

void Qcow2Disk::check_unchanged() const {
  for (const Layer& layer : layers_) in_layer(layer.name, [&] { layer.stored->file->check_unchanged(); });
}

std::vector<ImageLayer> Qcow2Disk::layers() const {
  std::vector<ImageLayer> found;
  for (const Layer& layer : layers_) {
    found.push_back({Opened{layer.stored->file, layer.stored->version}.version_of_content(),
                     layer.qcow2 ? ImageFormat::kQcow2 : ImageFormat::kRaw});
  }
  return found;
}

std::vector<ByteRange> Qcow2Disk::overlay() const {
  std::vector<ByteRange> ranges;
  for (uint64_t offset = 0; offset < layers_[0].size;) {
    const Qcow2File::Run run = layers_[0].qcow2->run_at(offset, UINT64_MAX);
    if (run.kind != RunKind::kAbsent) extend(ranges, {offset, run.size});
    offset += run.size;
  }
  return ranges;
}

// Past the end of a backing file there are zeros, whatever lies below it.
Qcow2Disk::Piece Qcow2Disk::locate_piece(uint64_t offset, uint64_t limit) const {
  for (const Layer& layer : layers_) {
    if (offset >= layer.size) break;
    if (!layer.qcow2) return {std::min(limit, layer.size - offset), layer.stored.get(), offset};
    const Qcow2File::Run run = in_layer(layer.name, [&] { return layer.qcow2->run_at(offset, limit); });
    limit = run.size;
    if (run.kind == RunKind::kData) return {run.size, layer.stored.get(), run.place};
    if (run.kind == RunKind::kCompressed) return {run.size, layer.unpacked.get(), offset};
    if (run.kind == RunKind::kZeros) break;
  }
  return {limit};
}

}  // namespace hopsum
