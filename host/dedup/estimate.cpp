#include "dedup/estimate.h"

#include <algorithm>
#include <cstring>

#include "dedup/chunker.h"

namespace hopsum::dedup {
namespace {

constexpr size_t kReadSize = size_t{256} << 10;
constexpr size_t kRoundSizePerThread = size_t{2} << 20, kMinRoundSize = size_t{8} << 20, kMaxRoundReads = 8192;
constexpr uint64_t kPrefetchSize = uint64_t{32} << 20;

// The pieces that one method cuts the data into.
struct Pieces {
  Bytes digests;
  std::vector<uint64_t> sizes;

  Savings savings(Method method, const Context& context) const {
    Savings savings{method, sizes.size(), sizes.size()};
    for (const uint64_t size : sizes) savings.unique_bytes = savings.bytes += size;
    const Groups groups = context.group(digests, context.parameters.length);
    for (size_t group = 0; group < groups.size(); ++group) {
      savings.unique_pieces -= groups[group].size() - 1;
      savings.unique_bytes -= (groups[group].size() - 1) * sizes[groups[group][0]];
    }
    return savings;
  }
};

// Works in rounds over one buffer: all threads read and find boundaries, one cuts, and all threads hash.
// A file that spans rounds carries its uncut end to the front of the next.
class Estimator {
 public:
  Estimator(const Scan& scanned, const Context& context, const EstimateOptions& options)
      : scanned_(scanned), context_(context), options_(options), chunker_(options.chunk_size) {
    // Files are equal exactly when their pieces are, so they need no hashing of their own.
    if (options.blocks || !options.chunks) cutters_.push_back({Method::kBlocks});
    if (options.chunks) cutters_.push_back({Method::kChunks});
    buffer_ = Buffer(std::max(kMinRoundSize, kRoundSizePerThread * context.engine.options().threads) +
                     std::max(options.block_size, chunker_.max_size()));
  }

  std::vector<Savings> run() {
    while (file_ < scanned_.files.size()) {
      plan_round();
      prefetch();
      context_.engine.runtime().workers.for_each(reads_.size(), [&](size_t index) { read(reads_[index]); });
      for (Part& part : parts_) gather(part);
      for (Cutter& cutter : cutters_) cut_and_hash(cutter);
      for (size_t index = 0; index < parts_.size(); ++index) account(index);
    }
    std::vector<Savings> all;
    if (options_.files) all.push_back(files_.savings(Method::kFiles, context_));
    for (const Cutter& cutter : cutters_) {
      if (cutter.method == Method::kChunks || options_.blocks)
        all.push_back(cutter.pieces.savings(cutter.method, context_));
    }
    return all;
  }

 private:
  // What the buffer holds of one file.
  struct Part {
    const ScannedFile* file;
    uint8_t* data;
    uint64_t begin, end;
    size_t first_read = 0, end_read = 0;
    std::vector<Chunker::Boundary> boundaries = {};
    std::string error = {};

    uint8_t* at(uint64_t offset) const { return data + (offset - begin); }
    bool ends_file() const { return end == file->version.size; }
  };

  struct Read {
    size_t part;
    uint64_t offset, size;
    std::vector<Chunker::Boundary> boundaries = {};
    std::string error = {};
  };

  struct Cutter {
    Method method;
    Pieces pieces = {};
    uint64_t cut_to = 0;    // in the file that spans rounds
    size_t file_start = 0;  // in `pieces`, of that file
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
         file_ < scanned_.files.size() && next < end && reads_.size() < kMaxRoundReads;) {
      Part& part = parts_.emplace_back(Part{&scanned_.files[file_], next, offset_, offset_, reads_.size()});
      if (offset_ > 0) {
        // With a window's worth at least, for the boundaries just after it.
        part.begin = offset_ - std::min<uint64_t>(offset_, Chunker::kWindow);
        for (const Cutter& cutter : cutters_) part.begin = std::min(part.begin, cutter.cut_to);
        std::memmove(next, carried->at(part.begin), offset_ - part.begin);
        std::ranges::copy_if(carried->boundaries, std::back_inserter(part.boundaries),
                             [&](const auto& each) { return each.end > part.begin; });
      }
      part.end = std::min<uint64_t>(part.file->version.size, part.begin + (end - next));
      for (; offset_ < part.end; offset_ += reads_.back().size)
        reads_.push_back({parts_.size() - 1, offset_, std::min<uint64_t>(kReadSize, part.end - offset_)});
      part.end_read = reads_.size();
      next = part.at(part.end);
      if (part.ends_file()) next_file();
    }
  }

  // Has readers bring what the next rounds need into the page cache, in order, so that the cores need not wait.
  void prefetch() {
    for (const Read& read : reads_) bytes_planned_ += read.size + kPageSize;
    while (ahead_file_ < scanned_.files.size() && bytes_ahead_ < bytes_planned_ + kPrefetchSize) {
      const ScannedFile& file = scanned_.files[ahead_file_];
      const uint64_t size = std::min<uint64_t>(kMinRoundSize, file.version.size - ahead_offset_);
      const auto fetch = [path = file.path, offset = ahead_offset_, size](bool /*is_cold*/) -> uint64_t {
        try {
          File::open(path, Naming::kFound)->prefetch(offset, size);
          return size;
        } catch (const Error&) {
          return 0;  // its own round will say why
        }
      };
      prefetchers_->post(fetch, [] {});
      bytes_ahead_ += size + (size + kReadSize - 1) / kReadSize * kPageSize;
      ahead_offset_ += size;
      if (ahead_offset_ < file.version.size) continue;
      ++ahead_file_;
      ahead_offset_ = 0;
    }
  }

  void next_file() {
    ++file_;
    offset_ = 0;
  }

  void read(Read& read) const {
    const Part& part = parts_[read.part];
    const MutableBytes into(part.at(read.offset), read.size);
    try {
      read_scanned(*part.file, {{read.offset, into}});
      if (options_.chunks) chunker_.find_boundaries(into, read.offset, read.boundaries);
    } catch (const Error& error) {
      read.error = error.what();
    }
  }

  // Adds the boundaries whose windows straddle two reads.
  void gather(Part& part) const {
    for (const Read& read : std::span(reads_).first(part.end_read).subspan(part.first_read)) {
      if (!read.error.empty()) part.error = read.error;
      if (!part.error.empty() || !options_.chunks) continue;
      const uint64_t from = read.offset - std::min<uint64_t>(read.offset, Chunker::kWindow - 1);
      chunker_.find_boundaries(
          {part.at(from), part.at(read.offset + std::min<uint64_t>(read.size, Chunker::kWindow - 1))}, from,
          part.boundaries);
      part.boundaries.insert(part.boundaries.end(), read.boundaries.begin(), read.boundaries.end());
    }
  }

  // 0 if the piece goes on past this part.
  uint64_t piece_end(Method method, const Part& part, uint64_t start) const {
    if (method == Method::kChunks) return chunker_.chunk_end(start, part.boundaries, part.end, part.ends_file());
    return start + options_.block_size <= part.end ? start + options_.block_size : part.ends_file() ? part.end : 0;
  }

  void cut_and_hash(Cutter& cutter) const {
    cutter.round.clear();
    cutter.part_starts.clear();
    for (const Part& part : parts_) {
      cutter.part_starts.push_back(cutter.round.size());
      for (uint64_t end = 0; part.error.empty() && cutter.cut_to < part.end &&
                             (end = piece_end(cutter.method, part, cutter.cut_to)) > 0;) {
        cutter.round.emplace_back(part.at(cutter.cut_to), part.at(end));
        cutter.cut_to = end;
      }
      if (part.ends_file() || !part.error.empty()) cutter.cut_to = 0;
    }
    cutter.part_starts.push_back(cutter.round.size());
    Result hashed = context_.engine.hash_batch(cutter.round, context_.parameters);
    cutter.round_digests = std::move(hashed.digest);
    if (&cutter != cutters_.data()) context_.engine.runtime().progress -= hashed.size;  // each byte counts once
  }

  void account(size_t index) {
    const Part& part = parts_[index];
    const size_t length = context_.parameters.length;
    for (Cutter& cutter : cutters_) {
      Pieces& pieces = cutter.pieces;
      const size_t begin = cutter.part_starts[index], end = cutter.part_starts[index + 1];
      for (size_t piece = begin; piece < end; ++piece) pieces.sizes.push_back(cutter.round[piece].size());
      pieces.digests.insert(pieces.digests.end(), cutter.round_digests.begin() + begin * length,
                            cutter.round_digests.begin() + end * length);
      if (!part.error.empty()) {
        pieces.sizes.resize(cutter.file_start);
        pieces.digests.resize(cutter.file_start * length);
      } else if (part.ends_file()) {
        finish_file(*part.file, cutter);
      }
    }
    if (part.error.empty()) return;
    context_.on_failure(part.file->path, part.error);
    if (!part.ends_file()) next_file();
  }

  void finish_file(const ScannedFile& file, Cutter& cutter) {
    const size_t length = context_.parameters.length,
                 first = std::exchange(cutter.file_start, cutter.pieces.sizes.size());
    const ByteView digests = ByteView(cutter.pieces.digests).subspan(first * length);
    if (options_.files && &cutter == cutters_.data() && file.version.size > 0) {
      std::ranges::copy(hash(digests, context_.parameters), std::back_inserter(files_.digests));
      files_.sizes.push_back(file.version.size);
    }
    if (!options_.on_piece || (cutter.method == Method::kBlocks && !options_.blocks)) return;
    for (uint64_t piece = first, offset = 0; piece < cutter.pieces.sizes.size();
         offset += cutter.pieces.sizes[piece++]) {
      options_.on_piece(cutter.method, file.path, offset, cutter.pieces.sizes[piece],
                        digests.subspan((piece - first) * length, length));
    }
  }

  const Scan& scanned_;
  const Context& context_;
  const EstimateOptions& options_;
  const Chunker chunker_;
  std::vector<Cutter> cutters_;
  Pieces files_;
  Buffer buffer_;
  std::vector<Part> parts_;
  std::vector<Read> reads_;
  size_t file_ = 0;      // the next to read
  uint64_t offset_ = 0;  // in it

  const std::shared_ptr<IoTasks> prefetchers_ = std::make_shared<IoTasks>(context_.engine.runtime());
  size_t ahead_file_ = 0;
  uint64_t ahead_offset_ = 0, bytes_ahead_ = 0, bytes_planned_ = 0;
};

}  // namespace

std::vector<Savings> estimate(const Scan& scanned, const Context& context, const EstimateOptions& options) {
  return Estimator(scanned, context, options).run();
}

}  // namespace hopsum::dedup
