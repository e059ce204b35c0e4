#include "dataset/map_write.h"

#include <algorithm>

#include "core/encoding.h"
#include "dataset/map_file.h"

namespace hopsum {
namespace {

class MappingConsumer : public HasherConsumer {
 public:
  MappingConsumer(const Algorithm& algorithm, std::string name) : HasherConsumer(algorithm), name_(std::move(name)) {}

  void on_bytes(ByteView bytes) override {
    std::ranges::copy(bytes, std::back_inserter(hasher.size() < kChunkSize ? first_chunk_ : tail_));
    HasherConsumer::on_bytes(bytes);
  }
  void on_chaining_values(ByteView cvs) override {
    with_error_prefix(name_, [&] { writer->add(cvs); });
    HasherConsumer::on_chaining_values(cvs);
  }
  void on_zero_leaves(uint64_t count) override {
    with_error_prefix(name_, [&] { writer->add_zero_leaves(count); });
    HasherConsumer::on_zero_leaves(count);
  }

  void end_map(ByteView customization) {
    const Algorithm& algorithm = hasher.algorithm();
    const Bytes tail_cv =
        tail_.empty() ? Bytes(algorithm.cv_size) : chunk_cv(algorithm, tail_, encode_suffix(customization));
    with_error_prefix(name_, [&] { writer->finish({hasher.size(), chunk_cv(algorithm, first_chunk_), tail_cv}); });
  }

  std::optional<MapWriter> writer;

 private:
  std::string name_;
  Bytes first_chunk_, tail_;
};

std::string why_not_reusable(const MapHeader& earlier, const MapHeader& now) {
  if (earlier.algorithm != now.algorithm || earlier.customization_digest != now.customization_digest) {
    return "the earlier run used another function";
  }
  if (earlier.version != now.version) return "it has changed since the earlier run";
  if (!earlier.version.was_settled_at(earlier.started_ns)) return "its times are not older than the earlier run";
  return "";
}

// Folds in the leaves that an earlier run saved, or says why not.
std::string take_up(const File& file, const MapHeader& header, int descriptor, MappingConsumer& node) {
  if (RecordReader(descriptor).file_size() == 0) return "there is no earlier work";
  MapReader earlier(descriptor);
  if (header.version == FileVersion{}) return "a device or a pipe has no times that would show a change";
  if (std::string why = why_not_reusable(earlier.header(), header); !why.empty()) return why;
  if (header.version.size < kChunkSize) return "it is too short to have leaves";

  Bytes first_chunk(kChunkSize);
  file.read(0, first_chunk);
  node.on_bytes(first_chunk);
  for (LeafRun run; (run = earlier.next_sound()).count > 0;) {
    if (run.count > (header.version.size - node.hasher.size()) / kChunkSize)
      throw Error(ErrorKind::kIo, "the map is damaged");
    run.fold_into(node.hasher);
  }
  node.writer.emplace(descriptor, header.algorithm, earlier.sound_size());
  return "";
}

}  // namespace

HashOutput hash_with_map(const std::shared_ptr<File>& file, Executor& executor, const Parameters& parameters,
                         WorkFile& map, const MapWriteOptions& options) {
  const std::optional<uint64_t> size = file->prepare_ranges(options.caching);
  const MapHeader header{parameters.algorithm, MapHeader::digest_of(parameters.customization),
                         size && file->is_regular() ? file->version() : FileVersion{}, file_clock_ns()};
  const auto node = std::make_shared<MappingConsumer>(parameters.algorithm, map.path());
  with_error_prefix(map.path(), [&] {
    if (options.resume) {
      const std::string why_over = take_up(*file, header, map.descriptor(), *node);
      if (options.on_resume) options.on_resume(node->hasher.size(), why_over);
    }
    if (!node->writer) node->writer.emplace(map.descriptor(), header);
  });

  const uint64_t done = node->hasher.size();
  executor.progress += done;
  BlockingPipeline pipeline(executor, parameters.algorithm, node, done);
  if (size) {
    pipeline.push({file, done, *size - done});
  } else {
    pour(*file, executor, [&](Range range) { pipeline.push(std::move(range)); });
  }
  Usage usage = pipeline.finish();
  file->check_unchanged();
  if (done > 0) usage["supplied"] += done;
  node->end_map(parameters.customization);
  return node->finish(parameters, std::move(usage));
}

}  // namespace hopsum
