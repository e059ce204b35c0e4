#include "image/map_write.h"

#include <thread>

#include "support/text.h"

namespace hopsum {
namespace {

std::string why_not_reusable(const MapHeader& earlier, const MapHeader& now) {
  if (earlier.algorithm != now.algorithm || earlier.customization_digest != now.customization_digest) {
    return "the earlier run used another function";
  }
  if (earlier.is_derived) return "the earlier run took leaves from a base map";
  if (earlier.layers != now.layers) return "it has changed since the earlier run";
  if (!earlier.was_settled()) return "its times are not older than the earlier run";
  return "";
}

// The leaves that an earlier run saved, or why they cannot be used.
struct EarlierWork {
  std::string why_not;
  LeafRuns leaves = {};
  uint64_t done_size = 0, map_size = 0;
};

EarlierWork find_earlier_work(const MapHeader& header, uint64_t size, WorkFile& map) {
  if (RecordReader(map.descriptor()).file_size() <= kMapMagic.size()) return {"there is no earlier work"};
  const MapReader start(map.descriptor(), map.path());
  if (!header.has_versions()) return {"a device, a pipe or a range has no times that would show a change"};
  if (std::string why = why_not_reusable(start.header(), header); !why.empty()) return {why};
  if (size < kChunkSize) return {"it is too short to have leaves"};

  MapReader earlier = start;
  uint64_t count = 0;
  for (LeafRun run; (run = earlier.try_next()).count > 0; count += run.count) {
    if (run.count >= size / kChunkSize - count) throw Error(ErrorKind::kIo, map.path() + ": the map is damaged");
  }
  return {"", start.runs(count), (count + 1) * kChunkSize, earlier.undamaged_size()};
}

class WatchedMapWriter : public MapWriter {
 public:
  WatchedMapWriter(WorkFile& map, const MapHeader& header, const EarlierWork& earlier, const MapWriteOptions& options)
      : MapWriter(map, header, earlier.map_size),
        on_leaves_(options.on_leaves),
        cv_size_(header.algorithm.cv_size),
        end_(std::max<uint64_t>(earlier.done_size, kChunkSize)) {}

  void on_chaining_values(ByteView cvs) override {
    MapWriter::on_chaining_values(cvs);
    tell(cvs.size() / cv_size_);
  }
  void on_zero_leaves(uint64_t count) override {
    MapWriter::on_zero_leaves(count);
    tell(count);
  }

 private:
  void tell(uint64_t leaves) try {
    end_ += leaves * kChunkSize;
    if (on_leaves_) on_leaves_(end_);
  } catch (...) {
    flush();
    throw;
  }

  const std::function<void(uint64_t)> on_leaves_;
  const size_t cv_size_;
  uint64_t end_;
};

}  // namespace

MapHeader begin_map(const Image& image, const Parameters& parameters) {
  constexpr int64_t kLongestWaitNs = 25'000'000;
  MapHeader header{parameters.algorithm, hash(parameters.customization),
                   image.is_narrowed ? std::vector<ImageLayer>(1) : image.layers, file_clock_ns() + kLongestWaitNs};
  const bool settles_soon = header.was_settled();
  header.started_ns = file_clock_ns();
  if (settles_soon && !header.was_settled()) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(kLongestWaitNs));
    header.started_ns = file_clock_ns();
  }
  return header;
}

bool watch_writes(const Image& image, const std::string& path, Storage& storage) {
  return image.layers[0].version == Version() || storage.watch_writes(path);
}

std::string resume_note(const std::string& name, uint64_t offset, const std::string& why_over) {
  return name + (why_over.empty() ? ": resuming after " + human_size(offset) : ": starting over: " + why_over);
}

HashOutput hash_with_map(Image& image, const Parameters& parameters, WorkFile& map, const MapWriteOptions& options) {
  const MapHeader header = begin_map(image, parameters);
  EarlierWork earlier{"its file system does not show every write in a file's times"};
  if (options.resume && options.shows_every_write) earlier = find_earlier_work(header, image.size.value_or(0), map);
  if (options.resume && options.on_resume) options.on_resume(earlier.done_size, earlier.why_not);
  const auto writer = std::make_shared<WatchedMapWriter>(map, header, earlier, options);
  ImageReport report = image.hash(parameters, earlier.leaves, writer);
  writer->finish({report.digest.size, report.first_cv, report.tail_cv});
  return std::move(report.digest);
}

}  // namespace hopsum
