#include "dedup/chunks/estimate.h"

#include <algorithm>

#include "dedup/cutter.h"

namespace hopsum::dedup {
namespace {

// The pieces that one method cuts the data into.
struct Tally {
  Method method;
  Bytes digests = {};
  std::vector<uint64_t> sizes = {};
  size_t file_start = 0;  // in these, of the file under way

  Savings savings(const Context& context) const {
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

class Estimator : public PieceSink {
 public:
  Estimator(const Scan& scanned, const Context& context, const EstimateOptions& options)
      : scanned_(scanned), context_(context), options_(options) {}

  std::vector<Savings> run() {
    CutOptions cutting{{}, context_.parameters, options_.block_size, options_.chunk_size};
    // Files are equal exactly when their pieces are, so they need no hashing of their own.
    if (has_blocks_) cutting.cuts.push_back(Cut::kBlocks);
    if (options_.chunks) cutting.cuts.push_back(Cut::kChunks);
    context_.cutter.cut(scanned_.files, cutting, *this);
    std::vector<Savings> all;
    if (options_.files) all.push_back(files_.savings(context_));
    if (options_.blocks) all.push_back(blocks_.savings(context_));
    if (options_.chunks) all.push_back(chunks_.savings(context_));
    return all;
  }

 private:
  void on_pieces(size_t /*file*/, const Pieces& pieces) override {
    Tally& tally = pieces.cut == Cut::kBlocks ? blocks_ : chunks_;
    tally.sizes.insert(tally.sizes.end(), pieces.lengths.begin(), pieces.lengths.end());
    tally.digests.insert(tally.digests.end(), pieces.digests.begin(), pieces.digests.end());
  }

  void on_end(size_t index, const std::optional<Error>& error) override {
    const ScannedFile& file = scanned_.files[index];
    const size_t length = context_.parameters.length;
    if (error) {
      context_.on_failure(file.path, error->what());
    } else if (options_.files && file.version.size() > 0) {
      const Tally& lead = has_blocks_ ? blocks_ : chunks_;
      std::ranges::copy(hash(ByteView(lead.digests).subspan(lead.file_start * length), context_.parameters),
                        std::back_inserter(files_.digests));
      files_.sizes.push_back(file.version.size());
    }
    for (Tally* tally : {&blocks_, &chunks_}) {
      if (error) tally->sizes.resize(tally->file_start);
      if (error) tally->digests.resize(tally->file_start * length);
      if (options_.on_piece && (tally == &chunks_ || options_.blocks)) list(file, *tally);
      tally->file_start = tally->sizes.size();
    }
  }

  void list(const ScannedFile& file, const Tally& tally) const {
    const size_t length = context_.parameters.length;
    for (uint64_t piece = tally.file_start, offset = 0; piece < tally.sizes.size(); offset += tally.sizes[piece++])
      options_.on_piece(tally.method, file.path, offset, tally.sizes[piece],
                        ByteView(tally.digests).subspan(piece * length, length));
  }

  const Scan& scanned_;
  const Context& context_;
  const EstimateOptions& options_;
  const bool has_blocks_ = options_.blocks || !options_.chunks;
  Tally files_{Method::kFiles}, blocks_{Method::kBlocks}, chunks_{Method::kChunks};
};

}  // namespace

std::vector<Savings> estimate(const Scan& scanned, const Context& context, const EstimateOptions& options) {
  return Estimator(scanned, context, options).run();
}

}  // namespace hopsum::dedup
