#include "dataset/qcow2_disk.h"

#include <fcntl.h>

#include <algorithm>

#include "dataset/qcow2_file.h"
#include "support/work_file.h"

namespace hopsum {
namespace {

using RunKind = Qcow2File::Run::Kind;

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

// Asked of the open file, so that no link can change between the test and the use.
std::string real_path_of(int descriptor) {
  return FileSystem::of_this_process().read_link("/proc/thread-self/fd/" + std::to_string(descriptor));
}

// The top file has no name here.
template <class Work>
auto in_layer(const std::string& name, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    if (name.empty()) throw;
    throw Error(error.kind() == ErrorKind::kNotFound ? ErrorKind::kIo : error.kind(),  // the image itself is there
                "its backing file " + name + ": " + error.what());
  }
}

// Opens the files that an image names, which its author may have chosen in order to read them.
class BackingFiles {
 public:
  BackingFiles(const File& top, bool has_folder, const std::vector<std::string>& allowed, const FileSystem& files)
      : files_(files) {
    for (const std::string& path : allowed) {
      named_.push_back(with_error_prefix(path, [&] { return real_path_of(files.open(path, O_PATH).get()); }));
      folders_.push_back(with_slash(named_.back()));
    }
    if (has_folder) folders_.push_back(folder_of(real_path_of(top.descriptor())));
  }

  std::shared_ptr<File> open(const std::string& path, Caching caching) const {
    const Descriptor handle = files_.open(path, O_PATH);
    const std::string real = real_path_of(handle.get());
    const bool is_named = std::ranges::count(named_, real) > 0;
    if (!is_named && std::ranges::none_of(folders_, [&](const std::string& each) { return real.starts_with(each); })) {
      throw Error(ErrorKind::kPermissionDenied, (real == path ? "it is" : "it is " + real + ",") +
                                                    " outside the image's folder; to read it, give --allow-backing");
    }
    struct stat status{};
    check_system(fstat(handle.get(), &status));
    if (!S_ISREG(status.st_mode) && !(is_named && S_ISBLK(status.st_mode))) refuse("it is not a regular file");
    auto file = std::make_shared<File>(files_.open(real, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY), caching);
    if (FileId::of(file->descriptor()) != FileId::of(handle.get())) throw file_changed();
    if (!file->size()) refuse("its stated size is wrong");
    return file;
  }

 private:
  const FileSystem& files_;
  std::vector<std::string> named_, folders_;
};

}  // namespace

// A layer's file, as it is stored.
class Qcow2Disk::Stored : public Source {
 public:
  Stored(std::shared_ptr<File> opened, ImageFormat format, std::string name)
      : file(std::move(opened)), name_(std::move(name)) {
    // Clusters lie in holes when they were preallocated. Otherwise each search for one could scan the whole file.
    struct stat status{};
    check_system(fstat(file->descriptor(), &status));
    looks_for_holes_ = format == ImageFormat::kRaw || status.st_blocks * 512 < status.st_size / 8 * 7;
  }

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

  const std::shared_ptr<File> file;

 private:
  const std::string name_;
  bool looks_for_holes_;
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

Qcow2Disk::Qcow2Disk(std::shared_ptr<File> file, const std::string& path, const std::vector<std::string>& allowed,
                     Caching caching, const FileSystem& files) {
  add_layer(file, ImageFormat::kQcow2, "");
  if (!layers_[0].qcow2->backing()) return;
  const BackingFiles backing_files(*file, file->is_regular() && path != "-", allowed, files);
  for (std::string name = path; layers_.back().qcow2 && layers_.back().qcow2->backing();) {
    if (layers_.size() == kMaxLayers) throw Error(ErrorKind::kLimit, "its backing chain is over 100 files long");
    const Qcow2File::Backing& backing = *layers_.back().qcow2->backing();
    // As in QEMU, from the name that the overlay was opened by.
    name = backing.name.starts_with('/') ? backing.name : folder_of(name) + backing.name;
    in_layer(name, [&] {
      file = backing_files.open(name, caching);
      for (const Layer& above : layers_) {
        if (FileId::of(above.stored->file->descriptor()) == FileId::of(file->descriptor()))
          refuse("the backing chain is a loop");
      }
      add_layer(file, backing.format, name);
    });
  }
}

Qcow2Disk::~Qcow2Disk() = default;

void Qcow2Disk::add_layer(std::shared_ptr<File> file, ImageFormat format, const std::string& name) {
  Layer layer{name};
  if (format == ImageFormat::kQcow2) {
    layer.qcow2 = std::make_unique<Qcow2File>(file);
    layer.unpacked = std::make_unique<Unpacked>(
        *layer.qcow2, name, layers_.empty() ? std::make_shared<Unpacked::Cache>() : layers_[0].unpacked->cache);
  }
  layer.size = layer.qcow2 ? layer.qcow2->disk_size() : *file->size();
  layer.stored = std::make_unique<Stored>(std::move(file), format, name);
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
    const File& file = *layer.stored->file;
    found.push_back({file.is_regular() && file.start() == 0 ? file.version() : FileVersion(),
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
