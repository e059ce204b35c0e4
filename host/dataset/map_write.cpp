#include "dataset/map_write.h"

#include <algorithm>

#include "core/encoding.h"
#include "dataset/map_file.h"
#include "engine/runtime.h"

namespace hopsum {
namespace {

class MappingConsumer : public Consumer {
 public:
  explicit MappingConsumer(std::string name) : name_(std::move(name)) {}

  void on_bytes(ByteView bytes) override {
    std::ranges::copy(bytes, std::back_inserter(first_chunk_.size() < kChunkSize ? first_chunk_ : tail_));
  }
  void on_chaining_values(ByteView cvs) override {
    with_error_prefix(name_, [&] { writer->add(cvs); });
  }
  void on_zero_leaves(uint64_t count) override {
    with_error_prefix(name_, [&] { writer->add_zero_leaves(count); });
  }

  void end_map(const Parameters& parameters, uint64_t size) {
    const Algorithm& algorithm = parameters.algorithm;
    const Bytes tail_cv =
        tail_.empty() ? Bytes(algorithm.cv_size) : chunk_cv(algorithm, tail_, encode_suffix(parameters.customization));
    with_error_prefix(name_, [&] { writer->finish({size, chunk_cv(algorithm, first_chunk_), tail_cv}); });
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
std::string take_up(const File& file, const MapHeader& header, int descriptor, MappingConsumer& mapper,
                    Hasher& hasher) {
  if (RecordReader(descriptor).file_size() <= kMapMagic.size()) return "there is no earlier work";
  MapReader earlier(descriptor);
  if (header.version == FileVersion{}) return "a device or a pipe has no times that would show a change";
  if (std::string why = why_not_reusable(earlier.header(), header); !why.empty()) return why;
  if (header.version.size < kChunkSize) return "it is too short to have leaves";

  Bytes first_chunk(kChunkSize);
  file.read(0, first_chunk);
  mapper.on_bytes(first_chunk);
  hasher.absorb(first_chunk);
  for (LeafRun run; (run = earlier.next_sound()).count > 0;) {
    if (run.count > (header.version.size - hasher.size()) / kChunkSize)
      throw Error(ErrorKind::kIo, "the map is damaged");
    run.fold_into(hasher);
  }
  mapper.writer.emplace(descriptor, header.algorithm, earlier.sound_size());
  return "";
}

}  // namespace

HashOutput hash_with_map(const std::shared_ptr<File>& file, Engine& engine, const Parameters& parameters, WorkFile& map,
                         const MapWriteOptions& options) {
  const std::optional<uint64_t> size = file->size();
  const bool has_version = file->is_regular() && size == file->version().size;
  const MapHeader header{parameters.algorithm, MapHeader::digest_of(parameters.customization),
                         has_version ? file->version() : FileVersion{}, file_clock_ns()};
  const auto mapper = std::make_shared<MappingConsumer>(map.path());
  Hasher earlier(parameters.algorithm);
  with_error_prefix(map.path(), [&] {
    if (options.resume) {
      const std::string why_over = take_up(*file, header, map.descriptor(), *mapper, earlier);
      if (options.on_resume) options.on_resume(earlier.size(), why_over);
    }
    if (!mapper->writer) mapper->writer.emplace(map.descriptor(), header);
  });

  const uint64_t done = earlier.size();
  engine.runtime().progress += done;
  OpenOperation operation = engine.open(parameters, {.consumer = mapper, .absorbed = std::move(earlier)});
  size ? operation.append(Range{file, done, *size - done}) : operation.append(file);
  operation.close();
  HashOutput output = operation.wait();
  file->check_unchanged();
  mapper->end_map(parameters, output.size);
  return output;
}

}  // namespace hopsum
