#include <algorithm>
#include <cstring>
#include <map>

#include "dedup/chunks/chunker.h"
#include "dedup/cutter.h"
#include "input/buffer_pool.h"

namespace hopsum::dedup {
namespace {

constexpr size_t kReadSize = size_t{256} << 10;
constexpr size_t kRoundSizePerThread = size_t{2} << 20, kMinRoundSize = size_t{8} << 20, kMaxRoundReads = 8192;
constexpr uint64_t kPrefetchSize = uint64_t{32} << 20;

// Where a file has holes.
class Holes {
 public:
  Holes() = default;
  Holes(const Source& file, uint64_t size) {
    for (uint64_t offset = 0; offset < size;) {
      const Extent extent = file.extent_at(offset);
      if (extent.is_hole) start_by_end_.emplace(extent.end, offset);
      offset = extent.end;
    }
  }

  bool is_empty() const { return start_by_end_.empty(); }

  uint64_t bytes_between(uint64_t begin, uint64_t end) const {
    uint64_t bytes = 0;
    for (auto hole = start_by_end_.upper_bound(begin); hole != start_by_end_.end() && hole->second < end; ++hole)
      bytes += std::min(end, hole->first) - std::max(begin, hole->second);
    return bytes;
  }

 private:
  std::map<uint64_t, uint64_t> start_by_end_;
};

// Works in rounds over one buffer: all threads read and find boundaries, one cuts, and all threads hash.
// A file that spans rounds carries its uncut end to the front of the next.
class ChunkCutter {
 public:
  ChunkCutter(std::span<const ScannedFile> files, const CutOptions& options, PieceSink& sink, Storage& storage)
      : files_(files), options_(options), sink_(sink), storage_(storage), chunker_(options.chunk_size) {
    for (const Cut cut : options.cuts) streams_.push_back({cut});
    buffer_ = Buffer(std::max(kMinRoundSize, kRoundSizePerThread * engine_.options().threads) +
                     std::max(options.block_size, chunker_.max_size()));
  }

  void run() {
    while (file_ < files_.size()) {
      plan_round();
      prefetch();
      for (Part& part : parts_) read_if_remote(part);
      engine_.for_each(reads_.size(), [&](size_t index) { read(reads_[index]); });
      for (Part& part : parts_) gather(part);
      for (Stream& stream : streams_) cut_and_hash(stream);
      for (size_t index = 0; index < parts_.size(); ++index) account(index);
    }
  }

 private:
  // What the buffer holds of one file.
  struct Part {
    const ScannedFile* file;
    uint8_t* data;
    uint64_t begin, end;
    size_t first_read = 0, end_read = 0;
    std::vector<Chunker::Boundary> boundaries = {};
    std::optional<Error> error = {};
    bool is_read = false;
    Holes holes = {};  // of the whole file

    uint8_t* at(uint64_t offset) const { return data + (offset - begin); }
    bool ends_file() const { return end == file->version.size(); }
  };

  struct Read {
    size_t part;
    uint64_t offset, size;
    std::vector<Chunker::Boundary> boundaries = {};
    std::optional<Error> error = {};
  };

  struct Stream {
    Cut cut;
    uint64_t cut_to = 0;  // in the file that spans rounds
    std::vector<ByteView> round = {};
    std::vector<size_t> part_starts = {};  // in `round`
    Bytes round_digests = {};
  };

  void plan_round() {
    std::optional<Part> carried;
    if (offset_ > 0) carried = std::move(parts_.back());
    parts_.clear();
    reads_.clear();
    for (uint8_t *next = buffer_.data(), *end = next + buffer_.size();
         file_ < files_.size() && next < end && reads_.size() < kMaxRoundReads;) {
      Part& part = parts_.emplace_back(Part{&files_[file_], next, offset_, offset_, reads_.size()});
      if (offset_ > 0) {
        // With a window's worth at least, for the boundaries just after it.
        part.begin = offset_ - std::min<uint64_t>(offset_, Chunker::kWindow);
        for (const Stream& stream : streams_) part.begin = std::min(part.begin, stream.cut_to);
        part.holes = std::move(carried->holes);
        std::memmove(next, carried->at(part.begin), offset_ - part.begin);
        std::ranges::copy_if(carried->boundaries, std::back_inserter(part.boundaries),
                             [&](const auto& each) { return each.end > part.begin; });
      }
      part.end = std::min<uint64_t>(part.file->version.size(), part.begin + (end - next));
      // Ending on a page saves reading that page again in the next round.
      if (!part.ends_file() && part.end > offset_ + kPageSize) part.end -= part.end % kPageSize;
      for (; offset_ < part.end; offset_ += reads_.back().size)
        reads_.push_back({parts_.size() - 1, offset_, std::min<uint64_t>(kReadSize, part.end - offset_)});
      if (part.end == 0) reads_.push_back({parts_.size() - 1, 0, 0});  // it must still be that empty file
      part.end_read = reads_.size();
      next = part.at(part.end);
      if (!part.ends_file()) return;
      next_file();
    }
  }

  // Asks in order for what the next rounds will read, so that the cores need not wait.
  void prefetch() {
    for (const Read& read : reads_) bytes_planned_ += read.size + kPageSize;
    while (ahead_file_ < files_.size() && bytes_ahead_ < bytes_planned_ + kPrefetchSize) {
      const ScannedFile& file = files_[ahead_file_];
      const uint64_t size = std::min<uint64_t>(kMinRoundSize, file.version.size() - ahead_offset_);
      storage_.prefetch(file.path, ahead_offset_, size);
      bytes_ahead_ += size + (size + kReadSize - 1) / kReadSize * kPageSize;
      ahead_offset_ += size;
      if (ahead_offset_ < file.version.size()) continue;
      ++ahead_file_;
      ahead_offset_ = 0;
    }
  }

  void next_file() {
    ++file_;
    offset_ = 0;
  }

  // A large file on a remote mount is read in order and through one descriptor, instead of by all threads.
  void read_if_remote(Part& part) {
    if (part.file->version.size() <= kReadSize) return;
    const uint64_t offset = reads_[part.first_read].offset;
    try {
      if (offset == 0) large_file_ = open_scanned(*part.file, storage_);
      if (!large_file_ || large_file_->disk() != kRemoteDisk) return;
      if (offset == 0) part.holes = Holes(*large_file_, part.file->version.size());
      const size_t size = part.end - offset;
      const BufferPool::Lent room = engine_.buffers().lend(size);
      std::ranges::copy(large_file_->read_uncached(offset, size, *room), part.at(offset));
      large_file_->check_unchanged();
      part.is_read = true;
    } catch (const Error&) {
      large_file_ = nullptr;  // the threads try again, and report what fails
    }
  }

  void read(Read& read) {
    Part& part = parts_[read.part];
    const MutableBytes into(part.at(read.offset), read.size);
    try {
      if (!part.is_read) {
        const std::shared_ptr<Source> file = open_scanned(*part.file, storage_);
        if (read.offset == 0) part.holes = Holes(*file, part.file->version.size());
        file->read(read.offset, into);
        file->check_unchanged();
      }
      if (wants_chunks_) chunker_.find_boundaries(into, read.offset, read.boundaries);
    } catch (const Error& error) {
      read.error = error;
    }
  }

  // Adds the boundaries whose windows straddle two reads.
  void gather(Part& part) const {
    for (const Read& read : std::span(reads_).first(part.end_read).subspan(part.first_read)) {
      if (read.error) part.error = read.error;
      if (part.error || !wants_chunks_) continue;
      const uint64_t from = read.offset - std::min<uint64_t>(read.offset, Chunker::kWindow - 1);
      chunker_.find_boundaries(
          {part.at(from), part.at(read.offset + std::min<uint64_t>(read.size, Chunker::kWindow - 1))}, from,
          part.boundaries);
      part.boundaries.insert(part.boundaries.end(), read.boundaries.begin(), read.boundaries.end());
    }
  }

  // 0 if the piece goes on past this part.
  uint64_t piece_end(Cut cut, const Part& part, uint64_t start) const {
    if (cut == Cut::kChunks) return chunker_.chunk_end(start, part.boundaries, part.end, part.ends_file());
    return start + options_.block_size <= part.end ? start + options_.block_size : part.ends_file() ? part.end : 0;
  }

  void cut_and_hash(Stream& stream) const {
    stream.round.clear();
    stream.part_starts.clear();
    for (const Part& part : parts_) {
      stream.part_starts.push_back(stream.round.size());
      for (uint64_t end = 0;
           !part.error && stream.cut_to < part.end && (end = piece_end(stream.cut, part, stream.cut_to)) > 0;) {
        stream.round.emplace_back(part.at(stream.cut_to), part.at(end));
        stream.cut_to = end;
      }
      if (part.ends_file() || part.error) stream.cut_to = 0;
    }
    stream.part_starts.push_back(stream.round.size());
    Result hashed = engine_.hash_batch(stream.round, options_.parameters);
    stream.round_digests = std::move(hashed.digest);
    if (&stream != streams_.data()) engine_.count_done(-static_cast<int64_t>(hashed.size));  // each byte counts once
  }

  void account(size_t index) {
    const Part& part = parts_[index];
    const size_t length = options_.parameters.length, file = part.file - files_.data();
    for (const Stream& stream : streams_) {
      const size_t begin = stream.part_starts[index], end = stream.part_starts[index + 1];
      Pieces pieces{
          stream.cut, {}, copy_of(ByteView(stream.round_digests).subspan(begin * length, (end - begin) * length))};
      for (const ByteView piece : std::span(stream.round).first(end).subspan(begin)) {
        const uint64_t offset = part.begin + (piece.data() - part.data);
        pieces.lengths.push_back(piece.size());
        if (!part.holes.is_empty())
          pieces.hole_bytes.push_back(part.holes.bytes_between(offset, offset + piece.size()));
      }
      if (begin < end) sink_.on_pieces(file, pieces);
    }
    if (part.error || part.ends_file()) sink_.on_end(file, part.error);
    if (part.error && !part.ends_file()) next_file();
  }

  const std::span<const ScannedFile> files_;
  const CutOptions& options_;
  PieceSink& sink_;
  Storage& storage_;
  Engine& engine_ = storage_.engine();
  const bool wants_chunks_ = std::ranges::count(options_.cuts, Cut::kChunks) > 0;
  const Chunker chunker_;
  std::vector<Stream> streams_;
  Buffer buffer_;
  std::shared_ptr<Source> large_file_;  // the latest one
  std::vector<Part> parts_;
  std::vector<Read> reads_;
  size_t file_ = 0;      // the next to read
  uint64_t offset_ = 0;  // in it

  size_t ahead_file_ = 0;
  uint64_t ahead_offset_ = 0, bytes_ahead_ = 0, bytes_planned_ = 0;
};

}  // namespace

void cut_blocks_and_chunks(std::span<const ScannedFile> files, const CutOptions& options, PieceSink& sink,
                           Storage& storage) {
  ChunkCutter(files, options, sink, storage).run();
}

}  // namespace hopsum::dedup
