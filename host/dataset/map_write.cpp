#include "dataset/map_write.h"

namespace hopsum {
namespace {

class MappingConsumer : public Consumer {
 public:
  explicit MappingConsumer(std::string name) : name_(std::move(name)) {}

  void on_chaining_values(ByteView cvs) override {
    with_error_prefix(name_, [&] { writer->add(cvs); });
  }
  void on_zero_leaves(uint64_t count) override {
    with_error_prefix(name_, [&] { writer->add_zero_leaves(count); });
  }

  std::optional<MapWriter> writer;

 private:
  std::string name_;
};

std::string why_not_reusable(const MapHeader& earlier, const MapHeader& now) {
  if (earlier.algorithm != now.algorithm || earlier.customization_digest != now.customization_digest) {
    return "the earlier run used another function";
  }
  if (earlier.version != now.version) return "it has changed since the earlier run";
  if (!earlier.version.was_settled_at(earlier.started_ns)) return "its times are not older than the earlier run";
  return "";
}

// The leaves that an earlier run saved, or why they cannot be used.
struct EarlierWork {
  std::string why_not;
  LeafRuns leaves = {};
  uint64_t done_size = 0, map_size = 0;
};

EarlierWork take_up(const MapHeader& header, int descriptor) {
  if (RecordReader(descriptor).file_size() <= kMapMagic.size()) return {"there is no earlier work"};
  const MapReader start(descriptor);
  if (header.version == FileVersion{}) return {"a device or a pipe has no times that would show a change"};
  if (std::string why = why_not_reusable(start.header(), header); !why.empty()) return {why};
  if (header.version.size < kChunkSize) return {"it is too short to have leaves"};

  MapReader earlier = start;
  uint64_t count = 0;
  for (LeafRun run; (run = earlier.next_sound()).count > 0; count += run.count) {
    if (run.count >= header.version.size / kChunkSize - count) throw Error(ErrorKind::kIo, "the map is damaged");
  }
  const auto leaves = [start, count](const std::function<void(LeafRun)>& take) {
    MapReader reader = start;
    for (uint64_t left = count; left > 0;) {
      const LeafRun run = reader.next(left);
      take(run);
      left -= run.count;
    }
  };
  return {"", leaves, (count + 1) * kChunkSize, earlier.sound_size()};
}

}  // namespace

HashOutput hash_with_map(Image& image, const Parameters& parameters, WorkFile& map, const MapWriteOptions& options) {
  const MapHeader header{parameters.algorithm, MapHeader::digest_of(parameters.customization), image.version,
                         file_clock_ns()};
  const auto mapper = std::make_shared<MappingConsumer>(map.path());
  EarlierWork earlier;
  with_error_prefix(map.path(), [&] {
    if (options.resume) earlier = take_up(header, map.descriptor());
    if (options.resume && options.on_resume) options.on_resume(earlier.done_size, earlier.why_not);
    earlier.leaves ? mapper->writer.emplace(map.descriptor(), header.algorithm, earlier.map_size)
                   : mapper->writer.emplace(map.descriptor(), header);
  });
  ImageReport report = image.hash(parameters, earlier.leaves, mapper);
  report.tail_cv.resize(parameters.algorithm.cv_size);
  with_error_prefix(map.path(), [&] { mapper->writer->finish({report.digest.size, report.first_cv, report.tail_cv}); });
  return std::move(report.digest);
}

}  // namespace hopsum
