#include "repair/chunk_supply.h"

#include <algorithm>

#include "core/encoding.h"
#include "image/formats.h"
#include "image/qcow2_file.h"
#include "repair/io.h"

namespace hopsum::mend {
namespace {

constexpr size_t kBatchChunks = 4096, kRunChunks = kSliceSize / kChunkSize;

// A pipe, or a web server with no ranges. Its first chunk can be read at any time, and the rest only in order.
class ForwardSource : public Source {
 public:
  explicit ForwardSource(std::shared_ptr<Source> stream) : stream_(std::move(stream)) { read_on(first_); }

  void read(uint64_t offset, MutableBytes into) const override {
    const ByteView first = ByteView(first_).subspan(std::min<uint64_t>(offset, kChunkSize));
    const size_t known = std::min(first.size(), into.size());
    std::ranges::copy(first.first(known), into.begin());
    for (Bytes skipped; position_ < offset; read_on(skipped))
      skipped.resize(std::min<uint64_t>(offset - position_, kSliceSize));
    read_on(into.subspan(known));
  }
  uint64_t disk() const override { return kRemoteDisk; }

 private:
  void read_on(MutableBytes into) const {
    if (!into.empty()) std::ranges::fill(into.subspan(stream_->read_next(into, nullptr)), 0);
    position_ += into.size();
  }

  const std::shared_ptr<Source> stream_;
  Bytes first_ = Bytes(kChunkSize);
  mutable uint64_t position_ = 0;
};

size_t reads_at_once(const Source& source) {
  return source.disk() == kRemoteDisk ? 1 : source.disk() == kNetworkDisk ? 32 : 8;
}

}  // namespace

ChunkBatch::ChunkBatch(const Algorithm& algorithm, ByteView customization)
    : algorithm_(algorithm), suffix_(encode_suffix(customization)) {}

void ChunkBatch::for_each(const LeafMap& map, ByteView customization, const std::vector<ByteRange>& ranges,
                          const std::function<void(ChunkBatch&)>& visit) {
  ChunkBatch batch(map.algorithm(), customization);
  const auto hand_over = [&] {
    if (const size_t size = batch.chunks_.size() * kChunkSize; size > batch.bytes_.size()) batch.bytes_ = Buffer(size);
    visit(batch);
    batch.chunks_.clear();
    batch.zeros_.clear();
  };
  const MapEnd& end = map.end();
  const size_t cv_size = map.algorithm().cv_size;
  MapReader leaves = map.leaves();
  uint64_t next = kChunkSize;  // the offset of the leaf that `leaves` gives next
  for (const ByteRange range : ranges) {
    if (range.offset == 0) batch.add_edge({0, std::min<uint64_t>(end.size, kChunkSize)}, end.first_cv);
    const uint64_t begin = std::max<uint64_t>(range.offset, kChunkSize),
                   last = std::min(range.end(), end.tail_offset());
    if (begin < last) leaves.skip((begin - std::exchange(next, begin)) / kChunkSize);
    while (begin < last && next < last) {
      const LeafRun run = leaves.next((last - next) / kChunkSize);
      if (run.cvs.empty()) extend(batch.zeros_, {next, run.count * kChunkSize});
      for (size_t index = 0; index < run.cvs.size() / cv_size; ++index) {
        batch.chunks_.push_back(
            {{next + index * kChunkSize, kChunkSize}, copy_of(run.cvs.subspan(index * cv_size, cv_size))});
        if (batch.chunks_.size() >= kBatchChunks) hand_over();
      }
      next += run.count * kChunkSize;
    }
    if (range.end() > end.tail_offset()) batch.add_edge({end.tail_offset(), end.size - end.tail_offset()}, end.tail_cv);
  }
  hand_over();
}

uint64_t ChunkBatch::size() const {
  uint64_t size = chunks_.size() * kChunkSize;
  for (const ByteRange range : zeros_) size += round_up(range.length, kChunkSize);
  return size;
}

Bytes ChunkBatch::cv_of(uint64_t offset, ByteView chunk) const {
  return chunk_cv(algorithm_, chunk, offset == 0 ? ByteView() : suffix_);
}

void ChunkBatch::add_edge(ByteRange range, const Bytes& cv) {
  cv == cv_of(range.offset, Bytes(range.length)) ? extend(zeros_, range) : chunks_.push_back({range, cv});
}

std::vector<ByteRange> ChunkBatch::runs(bool are_taken) const {
  std::vector<ByteRange> runs;
  for (size_t index = 0; index < chunks_.size(); ++index) {
    if (chunks_[index].is_taken != are_taken) continue;
    const bool goes_on = !runs.empty() && runs.back().end() == index && runs.back().length < kRunChunks &&
                         chunks_[index - 1].range.end() == chunks_[index].range.offset;
    if (!goes_on) runs.push_back({index, 0});
    ++runs.back().length;
  }
  return runs;
}

MutableBytes ChunkBatch::bytes_of(ByteRange run) const {
  return bytes_.bytes().subspan(run.offset * kChunkSize,
                                chunks_[run.end() - 1].range.end() - chunks_[run.offset].range.offset);
}

void ChunkBatch::read_run(const Source& source, ByteRange run) {
  const MutableBytes bytes = bytes_of(run);
  read_sparingly(source, chunks_[run.offset].range.offset, bytes);
  const size_t whole = bytes.size() / kChunkSize * kChunkSize;
  Bytes cvs = hash_leaves(bytes.first(whole), algorithm_);
  if (whole < bytes.size())
    std::ranges::copy(cv_of(chunks_[run.end() - 1].range.offset, bytes.subspan(whole)), std::back_inserter(cvs));
  Unpacker found{cvs};
  for (Chunk& chunk : std::span(chunks_).subspan(run.offset, run.length))
    chunk.is_taken = std::ranges::equal(found.raw(algorithm_.cv_size), chunk.cv);
}

std::optional<Error> ChunkBatch::take_from(const Source& source, Engine& engine) {
  // A bad sector spoils only its own chunk. A server has already been asked again, and would make each read wait.
  const bool goes_on = source.size() && source.disk() != kNetworkDisk;
  std::optional<Error> failure;
  std::atomic<bool> has_failed = false;
  const auto try_read = [&](ByteRange run) {
    engine.check_not_cancelled();
    try {
      if (goes_on || !has_failed) read_run(source, run);
      return true;
    } catch (const Error& error) {
      if (!has_failed.exchange(true)) failure = error;
      return false;
    }
  };
  const std::vector<ByteRange> wanted = runs(false);
  side_by_side(wanted.size(), reads_at_once(source), [&](size_t index) {
    const ByteRange run = wanted[index];
    if (!try_read(run) && run.length > 1) in_steps(run, 1, try_read);
  });
  return failure;
}

std::vector<ByteRange> ChunkBatch::lacking() const {
  std::vector<ByteRange> ranges;
  for (const Chunk& chunk : chunks_) {
    if (!chunk.is_taken) extend(ranges, chunk.range);
  }
  return ranges;
}

void ChunkBatch::for_each_taken(const std::function<void(uint64_t, ByteView)>& visit) const {
  for (const ByteRange run : runs(true)) visit(chunks_[run.offset].range.offset, bytes_of(run));
}

ImageSources::ImageSources(Job& job, const Version& target) : job_(job) {
  const std::vector<std::string>& names = job.request.sources;
  for (const std::string& name : names) {
    try {
      copies_.push_back(with_error_prefix(name, [&] { return open(name, target); }));
    } catch (const Error& error) {
      job.session.check_not_cancelled();
      if (&name == &names.back() && copies_.empty()) throw;
      job.listener.on_note(error.what(), error.remedy());
    }
  }
}

// Guessing the format is safe here, since the map decides which bytes are taken.
ImageSources::Copy ImageSources::open(const std::string& name, const Version& target) const {
  Storage& storage = job_.session.storage();
  const Opened file = storage.open(name);
  if (!file.source->size()) return {name, std::make_shared<ForwardSource>(file.source)};
  const bool is_local = file.source->disk() != kNetworkDisk;
  if (is_local && file.version.file() == target.file()) refuse("it is the target itself, and so no source");
  if (!starts_as_qcow2(*file.source)) return {name, file.source, is_local};
  const ImageView view{ImageFormat::kQcow2, job_.request.allowed_backing};
  return {name, open_disk(file, name, view, storage, Caching::kAuto).source, is_local};
}

void ImageSources::fill(ChunkBatch& batch) {
  for (Copy& copy : copies_) {
    if (copy.has_failed && !copy.is_local) continue;
    const std::optional<Error> error = batch.take_from(*copy.source, job_.session);
    if (error && !std::exchange(copy.has_failed, true))
      job_.listener.on_note(error->about(copy.name).what(), error->remedy());
  }
}

bool starts_as_qcow2(const Source& source) {
  Bytes start(kQcow2Magic.size());
  try {
    read_sparingly(source, 0, start);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kIo) throw;
  }
  return chars_of(start) == kQcow2Magic;
}

}  // namespace hopsum::mend
