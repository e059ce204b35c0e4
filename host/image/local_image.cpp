#include "image/local_image.h"

#include <algorithm>

#include "core/encoding.h"
#include "image/pieced_source.h"
#include "input/buffer.h"
#include "input/buffer_pool.h"

namespace hopsum {
namespace {

// Goes on past bad sectors: a chunk that cannot be read is noted, and reads as zeros. Reads start on chunk boundaries.
// A failure of the network is no sign of damage.
class TolerantSource : public Source {
 public:
  explicit TolerantSource(std::shared_ptr<const Source> source) : source_(std::move(source)) {}

  void read(uint64_t offset, MutableBytes into) const override {
    if (try_read(offset, into)) return;
    for (size_t at = 0; at < into.size(); at += kChunkSize) {
      const MutableBytes chunk = into.subspan(at, std::min(kChunkSize, into.size() - at));
      if (into.size() > kChunkSize && try_read(offset + at, chunk)) continue;
      std::ranges::fill(chunk, 0);
      const std::lock_guard lock(mutex_);
      extend(unreadable_, {offset + at, chunk.size()});
    }
  }
  Extent extent_at(uint64_t offset) const override { return source_->extent_at(offset); }
  bool is_cached(uint64_t offset, uint64_t size) const override { return source_->is_cached(offset, size); }
  uint64_t disk() const override { return source_->disk(); }

  ByteView read_uncached(uint64_t offset, size_t size, MutableBytes room) const override {
    try {
      return source_->read_uncached(offset, size, room);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kIo || disk() == kNetworkDisk) throw;
      return Source::read_uncached(offset, size, room);
    }
  }

  std::vector<ByteRange> unreadable() const { return merged(unreadable_); }

 private:
  bool try_read(uint64_t offset, MutableBytes into) const {
    try {
      source_->read(offset, into);
      return true;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kIo || disk() == kNetworkDisk) throw;
      return false;
    }
  }

  std::shared_ptr<const Source> source_;
  mutable std::mutex mutex_;
  mutable std::vector<ByteRange> unreadable_;
};

// Ranges of a source, one after another, so that scattered leaves share slices and SIMD lanes.
class GatheredSource : public PiecedSource {
 public:
  GatheredSource(std::shared_ptr<const Source> source, uint64_t start, const std::vector<ByteRange>& ranges)
      : source_(std::move(source)) {
    for (const ByteRange range : ranges) parts_.push_back({size_ += range.length, start + range.end()});
  }

  std::optional<uint64_t> size() const override { return size_; }
  uint64_t disk() const override { return source_->disk(); }

 private:
  struct Part {
    uint64_t end, end_in_source;
  };

  Piece locate_piece(uint64_t offset, uint64_t limit) const override {
    const Part& part = *std::ranges::upper_bound(parts_, offset, {}, &Part::end);
    return {std::min(limit, part.end - offset), source_.get(), part.end_in_source - (part.end - offset)};
  }

  const std::shared_ptr<const Source> source_;
  std::vector<Part> parts_;
  uint64_t size_ = 0;
};

// Keeps a message's first chunk and tail, and passes its leaves on.
class EdgeKeeper : public Consumer {
 public:
  explicit EdgeKeeper(std::shared_ptr<Consumer> leaves) : leaves_(std::move(leaves)) {}

  void on_bytes(ByteView bytes) override {
    std::ranges::copy(bytes, std::back_inserter(first_chunk.size() < kChunkSize ? first_chunk : tail));
  }
  void on_chaining_values(ByteView cvs) override { leaves_->on_chaining_values(cvs); }
  void on_zero_leaves(uint64_t count) override { leaves_->on_zero_leaves(count); }

  Bytes first_chunk, tail;

 private:
  const std::shared_ptr<Consumer> leaves_;
};

// A remote file is read as the readers do it, since a second way would make the mount start a second download.
Bytes bytes_in(const Range& range) {
  if (range.size == 0) return {};
  Buffer room(range.size + 2 * kPageSize);
  return copy_of(range.source->disk() == kRemoteDisk
                     ? range.source->read_uncached(range.offset, range.size, room.bytes())
                     : room.view_of(range));
}

// Runs the final node on another core while the caller fetches the next leaves, which takes about as long.
class LeafFolder {
 public:
  LeafFolder(Engine& engine, Hasher& hasher) : engine_(engine), hasher_(hasher) {}
  LeafFolder(const LeafFolder&) = delete;
  LeafFolder& operator=(const LeafFolder&) = delete;
  ~LeafFolder() { wait(); }

  // Throws if the leaves go past `end`.
  void fold(const LeafRuns& leaves, uint64_t end) {
    uint64_t left = (end - hasher_.size()) / kChunkSize;
    leaves([&](LeafRun run) {
      engine_.check_not_cancelled();
      if (run.count > left) throw Error(ErrorKind::kInvalidArgument, "the map has more leaves than the file");
      left -= run.count;
      filling_.add(run);
      if (filling_.leaves >= kBatchLeaves) hand_over();
    });
    hand_over();
    finish_batch();
  }

 private:
  static constexpr uint64_t kBatchLeaves = 16384;

  struct Batch {
    Bytes cvs;
    std::vector<std::pair<uint64_t, size_t>> runs;  // leaves, and their bytes in `cvs`
    uint64_t leaves = 0;

    void add(LeafRun run) {
      cvs.insert(cvs.end(), run.cvs.begin(), run.cvs.end());
      runs.emplace_back(run.count, run.cvs.size());
      leaves += run.count;
    }

    void drain_into(Hasher& hasher) {
      for (size_t at = 0; const auto& [count, size] : runs)
        LeafRun{count, ByteView(cvs).subspan(std::exchange(at, at + size), size)}.fold_into(hasher);
      cvs.clear();
      runs.clear();
      leaves = 0;
    }
  };

  void hand_over() {
    finish_batch();
    std::swap(filling_, folding_);
    // So long a run of zeros would keep a worker from other jobs.
    if (folding_.leaves > 4 * kBatchLeaves) return folding_.drain_into(hasher_);
    is_busy_ = true;
    try {
      engine_.post([this] { fold_batch(); });
    } catch (const std::bad_alloc&) {
      fold_batch();
    }
  }

  void fold_batch() {
    try {
      folding_.drain_into(hasher_);
    } catch (...) {
      error_ = std::current_exception();
    }
    is_busy_ = false;
  }

  void wait() {
    engine_.work_until([this] { return !is_busy_; });
  }

  void finish_batch() {
    wait();
    if (error_) std::rethrow_exception(error_);
  }

  Engine& engine_;
  Hasher& hasher_;
  Batch filling_, folding_;
  std::exception_ptr error_;
  std::atomic<bool> is_busy_ = false;
};

}  // namespace

LocalImage::LocalImage(Engine& engine, Disk disk)
    : engine_(engine), source_(std::move(disk.source)), find_overlay_(std::move(disk.overlay)) {
  size = source_->size();
  layers = std::move(disk.layers);
}

void LocalImage::narrow_to(ByteRange range) {
  Image::narrow_to(range);
  start_ += range.offset;
}

std::vector<ByteRange> LocalImage::overlay() {
  if (!find_overlay_ || is_narrowed) refuse("only a whole qcow2 image is an overlay");
  std::vector<ByteRange> ranges = find_overlay_();
  source_->check_unchanged();
  return ranges;
}

std::vector<ByteRange> LocalImage::holes() { return find_holes({source_, start_, size.value_or(0)}, engine_); }

Usage LocalImage::read_leaves(const Algorithm& algorithm, const std::vector<ByteRange>& ranges,
                              std::shared_ptr<Consumer> leaves) {
  const auto gathered = std::make_shared<GatheredSource>(source_, start_, ranges);
  HashOutput output = run(engine_.open({algorithm}, {.product = Product::kChainingValues,
                                                     .consumer = std::move(leaves),
                                                     .position = kChunkSize,
                                                     .on_progress = pacing_.on_progress}),
                          {gathered, 0, *gathered->size()});
  source_->check_unchanged();
  return std::move(output.usage);
}

ImageReport LocalImage::hash(const Parameters& parameters, const LeafRuns& known, std::shared_ptr<Consumer> leaves) {
  const auto edges = leaves ? std::make_shared<EdgeKeeper>(std::move(leaves)) : nullptr;
  OperationOptions options{.consumer = edges, .on_progress = pacing_.on_progress};
  if (known) {
    if (size.value_or(0) < kChunkSize) throw Error(ErrorKind::kInvalidArgument, "it has no leaves to take as known");
    const Bytes first_chunk = bytes_in({source_, start_, kChunkSize});
    if (edges) edges->first_chunk = first_chunk;
    options.absorbed.emplace(parameters.algorithm).absorb(first_chunk);
    LeafFolder(engine_, *options.absorbed).fold(known, *size);
  }
  const uint64_t done = known ? options.absorbed->size() : 0;
  OpenOperation operation = engine_.open(parameters, std::move(options));
  if (!size) operation.append(source_);
  ImageReport report{run(std::move(operation), {source_, start_ + done, size.value_or(0) - done})};
  source_->check_unchanged();
  if (edges) report.first_cv = chunk_cv(parameters.algorithm, edges->first_chunk);
  if (edges && !edges->tail.empty())
    report.tail_cv = chunk_cv(parameters.algorithm, edges->tail, encode_suffix(parameters.customization));
  return report;
}

ImageReport LocalImage::scan(const Parameters& parameters, ByteRange part, uint64_t message_size,
                             std::shared_ptr<Consumer> leaves) {
  const auto tolerant = std::make_shared<TolerantSource>(source_);
  const Range data{tolerant, start_, part.end()};
  const uint64_t tail_offset = MapEnd{message_size, {}, {}}.tail_offset();
  ImageReport report;
  if (part.offset == 0 && part.length > 0)
    report.first_cv =
        chunk_cv(parameters.algorithm, bytes_in(data.part(0, std::min<uint64_t>(part.length, kChunkSize))));
  const uint64_t begin = std::max<uint64_t>(part.offset, kChunkSize), end = std::min(part.end(), tail_offset);
  if (begin < end) {
    run(engine_.open({parameters.algorithm}, {.product = Product::kChainingValues,
                                              .consumer = std::move(leaves),
                                              .position = begin,
                                              .on_progress = pacing_.on_progress}),
        data.part(begin, end - begin));
  }
  if (part.length > 0 && part.end() > tail_offset) {
    report.tail_cv = chunk_cv(parameters.algorithm, bytes_in(data.part(tail_offset, part.end() - tail_offset)),
                              encode_suffix(parameters.customization));
  }
  source_->check_unchanged();
  report.unreadable = tolerant->unreadable();
  for (ByteRange& range : report.unreadable) range.offset -= start_;
  return report;
}

HashOutput LocalImage::implied_digest(const Parameters& parameters, const MapEnd& end, const LeafRuns& leaves) {
  Hasher hasher(parameters.algorithm);
  hasher.absorb(
      bytes_in({std::make_shared<TolerantSource>(source_), start_, std::min<uint64_t>(end.size, kChunkSize)}));
  LeafFolder(engine_, hasher).fold(leaves, end.size);
  if (hasher.size() != end.tail_offset()) throw Error(ErrorKind::kInvalidArgument, "the map has too few leaves");
  end.has_tail() ? hasher.finish_with_tail_cv(end.tail_cv, end.size - end.tail_offset(), parameters.customization)
                 : hasher.finish(parameters.customization);
  return HashOutput::of(hasher);
}

HashOutput LocalImage::run(OpenOperation operation, Range rest) {
  struct Steps {
    std::atomic<uint64_t> consumed = 0, ended = 0;
    std::atomic<bool> has_failed = false;

    // A step that ends without being consumed was dropped, which happens only after a failure.
    void end_one() {
      if (const uint64_t count = ++ended; count > consumed) has_failed = true;
    }
  };
  const auto steps = std::make_shared<Steps>();
  const bool reads_here = pacing_.reads_on_calling_thread;
  for (uint64_t begun = 1; rest.size > 0 && !steps->has_failed; ++begun) {
    Range step = rest.take(std::min(rest.size, reads_here ? 2 * kSliceSize : pacing_.step_size));
    if (reads_here) {
      const BufferPool::Lent buffer = engine_.buffers().lend(step.size);
      step = range_over(step.source->read_uncached(step.offset, step.size, *buffer), buffer);
    }
    operation.append(std::move(step));
    operation.then([steps, end = std::shared_ptr<void>(nullptr, [steps](void* /*none*/) { steps->end_one(); })](
                       Usage& /*usage*/) { ++steps->consumed; });
    engine_.work_until([&] { return begun - steps->ended < (reads_here ? 4 : 2); });
    if (pacing_.between_steps) pacing_.between_steps();
  }
  if (rest.size > 0) operation.cancel();
  operation.close();
  return operation.wait();
}

}  // namespace hopsum
