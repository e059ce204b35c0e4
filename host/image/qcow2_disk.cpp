#include "image/qcow2_disk.h"

#include <algorithm>

#include "image/qcow2_file.h"
#include "storage/url_rules.h"

namespace hopsum {
namespace {

using RunKind = Qcow2File::Run::Kind;

constexpr const char *kDataFile = "its data file ", *kBackingFile = "its backing file ";

// `label` says which file an error is about, such as "its backing file base". The top file has none.
template <class Work>
auto in_layer(const std::string& label, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    if (label.empty()) throw;
    throw Error(error.kind() == ErrorKind::kNotFound ? ErrorKind::kIo : error.kind(),  // the image itself is there
                label + ": " + error.what(), error.remedy());
  }
}

// As in QEMU, a relative name starts at the folder of the path that the image was opened by.
std::string path_from(const std::string& image, const std::string& name, UrlRules& urls, const std::string& role) {
  if (is_url(image) || is_url(name))
    return in_layer(role + without_secrets(name), [&] { return urls.resolve(image, name); });
  return name.starts_with('/') ? name : std::string(folder_above(image)) + name;
}

}  // namespace

// A layer's file, as it is stored.
class Qcow2Disk::Stored : public Source {
 public:
  // A search for a hole could scan the whole file. So a qcow2 file is searched only if it looks preallocated.
  Stored(const Opened& opened, ImageFormat format, std::string label)
      : file(opened.source),
        id(opened.version.file()),
        layer{opened.version_of_content(), format},
        label_(std::move(label)),
        looks_for_holes_(format != ImageFormat::kQcow2 || opened.allocated_bytes < opened.version.size() / 8 * 7) {}

  void check_unchanged() const override {
    in_layer(label_, [&] { file->check_unchanged(); });
  }
  void read(uint64_t offset, MutableBytes into) const override {
    in_layer(label_, [&] { file->read(offset, into); });
  }
  ByteView read_uncached(uint64_t offset, size_t size, MutableBytes room) const override {
    return in_layer(label_, [&] { return file->read_uncached(offset, size, room); });
  }
  bool is_cached(uint64_t offset, uint64_t size) const override { return file->is_cached(offset, size); }

  Extent extent_at(uint64_t offset) const override {
    if (!looks_for_holes_) return {};
    const std::lock_guard lock(mutex_);
    if (offset < last_start_ || offset >= last_.end) last_ = file->extent_at(last_start_ = offset);
    return last_;
  }

  const std::shared_ptr<Source> file;
  const FileId id;
  const ImageLayer layer;

 private:
  const std::string label_;
  const bool looks_for_holes_;
  mutable std::mutex mutex_;  // guards the two below
  mutable uint64_t last_start_ = 0;
  mutable Extent last_{false, 0};
};

// A layer's compressed clusters, by their offsets on the disk. They count as cached, so the cores unpack them,
// unless they must come over the network.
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

  Unpacked(const Qcow2File& qcow2, std::string label, std::shared_ptr<Cache> shared, bool is_on_network)
      : cache(std::move(shared)), qcow2_(qcow2), label_(std::move(label)), is_on_network_(is_on_network) {}

  bool is_cached(uint64_t /*offset*/, uint64_t /*size*/) const override { return !is_on_network_; }

  void read(uint64_t offset, MutableBytes into) const override {
    constexpr uint64_t kCacheSize = uint64_t{16} << 20;
    const uint64_t size = qcow2_.cluster_size(), start = offset / size * size;
    if (into.size() == size) return in_layer(label_, [&] { qcow2_.decompress(offset, into); });
    Cache::Slot& slot = cache->slots[offset / size % std::min<uint64_t>(cache->slots.size(), kCacheSize / size)];
    const std::lock_guard lock(slot.mutex);
    if (slot.owner != this || slot.start != start) {
      slot.owner = nullptr;
      slot.bytes.resize(size);
      in_layer(label_, [&] { qcow2_.decompress(offset, slot.bytes); });
      slot.owner = this;
      slot.start = start;
    }
    std::copy_n(&slot.bytes[offset - start], into.size(), into.data());
  }

  const std::shared_ptr<Cache> cache;

 private:
  const Qcow2File& qcow2_;
  const std::string label_;
  const bool is_on_network_;
};

struct Qcow2Disk::Layer {
  std::string label;
  uint64_t size = 0;
  std::unique_ptr<Stored> stored = {};
  std::unique_ptr<Qcow2File> qcow2 = {};  // null, as is the next, if it is raw
  std::unique_ptr<Unpacked> unpacked = {};
  std::unique_ptr<Stored> data_file = {};
};

Qcow2Disk::Qcow2Disk(const Opened& file, const std::string& path, UrlRules& urls, const OpenNamed& open_named) {
  add_layer(file, ImageFormat::kQcow2, "");
  for (std::string name = path; layers_.back().qcow2;) {
    Layer& above = layers_.back();
    if (above.qcow2->data_file()) {
      const std::string data_name = path_from(name, *above.qcow2->data_file(), urls, kDataFile),
                        label = kDataFile + data_name;
      const Opened data = in_layer(label, [&] { return open_named(data_name); });
      above.qcow2->set_data_file_size(*data.source->size());
      above.data_file = std::make_unique<Stored>(data, ImageFormat::kQcow2Data, label);
      files_.push_back(above.data_file.get());
    }
    if (!above.qcow2->backing()) break;
    if (layers_.size() == kMaxLayers) throw Error(ErrorKind::kLimit, "its backing chain is over 100 files long");
    const std::optional<ImageFormat> format = above.qcow2->backing()->format;
    name = path_from(name, above.qcow2->backing()->name, urls, kBackingFile);
    const std::string label = kBackingFile + name;
    in_layer(label, [&] {
      const Opened below = open_named(name);
      if (std::ranges::count(files_, below.version.file(), &Stored::id) > 0) refuse("the backing chain is a loop");
      add_layer(below, format ? *format : guess_backing_format(*below.source, name), label);
      const Qcow2File* added = layers_.back().qcow2.get();
      if (format || added == nullptr || !(added->backing() || added->data_file())) return;
      refuse(
          "no format is recorded for it, and it names another file, which a guest could have done by writing a qcow2 "
          "header into a raw disk; record its format with qemu-img rebase -u");
    });
  }
}

Qcow2Disk::~Qcow2Disk() = default;

void Qcow2Disk::add_layer(const Opened& file, ImageFormat format, const std::string& label) {
  Layer layer{label};
  if (format == ImageFormat::kQcow2) {
    layer.qcow2 = std::make_unique<Qcow2File>(file.source);
    layer.unpacked = std::make_unique<Unpacked>(
        *layer.qcow2, label, layers_.empty() ? std::make_shared<Unpacked::Cache>() : layers_[0].unpacked->cache,
        file.source->disk() == kNetworkDisk);
  }
  layer.size = layer.qcow2 ? layer.qcow2->disk_size() : *file.source->size();
  layer.stored = std::make_unique<Stored>(file, format, label);
  files_.push_back(layer.stored.get());
  layers_.push_back(std::move(layer));
}

std::optional<uint64_t> Qcow2Disk::size() const { return layers_[0].size; }

uint64_t Qcow2Disk::disk() const {
  for (const uint64_t distant : {kRemoteDisk, kNetworkDisk}) {
    if (std::ranges::any_of(files_, [&](const Stored* each) { return each->file->disk() == distant; })) return distant;
  }
  return files_[0]->file->disk();
}

void Qcow2Disk::check_unchanged() const {
  for (const Stored* file : files_) file->check_unchanged();
}

std::vector<ImageLayer> Qcow2Disk::layers() const {
  std::vector<ImageLayer> found;
  std::ranges::transform(files_, std::back_inserter(found), &Stored::layer);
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
    const Qcow2File::Run run = in_layer(layer.label, [&] { return layer.qcow2->run_at(offset, limit); });
    limit = run.size;
    if (run.kind == RunKind::kData)
      return {run.size, (layer.data_file ? layer.data_file : layer.stored).get(), run.place};
    if (run.kind == RunKind::kCompressed) return {run.size, layer.unpacked.get(), offset};
    if (run.kind == RunKind::kZeros) break;
  }
  return {limit};
}

}  // namespace hopsum
