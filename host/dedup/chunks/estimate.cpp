// Works out what deduplicating whole files, fixed blocks or content-defined chunks would save.
#include <algorithm>
#include <numeric>

#include "dedup/chunks/chunker.h"
#include "dedup/cutter.h"
#include "storage/progress_scope.h"
#include "storage/url_rules.h"

namespace hopsum::dedup {
namespace {

// The pieces that one method cuts the data into. Holes take no space, so a piece that is all hole is left out.
struct PieceList {
  SavingMethod method;
  Bytes digests = {};
  std::vector<uint64_t> stored_sizes = {};

  void add(ByteView digest, uint64_t stored_size) {
    if (stored_size == 0) return;
    digests.insert(digests.end(), digest.begin(), digest.end());
    stored_sizes.push_back(stored_size);
  }

  // Equal pieces may have different holes. The largest is taken to stay, so that the saving is never overstated.
  Savings savings(Context& context) const {
    const uint64_t bytes = std::reduce(stored_sizes.begin(), stored_sizes.end());
    Savings savings{method, stored_sizes.size(), stored_sizes.size(), bytes, bytes};
    const Groups groups = context.group(digests);
    for (size_t group = 0; group < groups.size(); ++group) {
      uint64_t largest = 0;
      for (const uint32_t member : groups[group]) {
        savings.unique_bytes -= stored_sizes[member];
        largest = std::max(largest, stored_sizes[member]);
      }
      savings.unique_bytes += largest;
      savings.unique_pieces -= groups[group].size() - 1;
    }
    return savings;
  }
};

class Estimator : public PieceSink {
 public:
  Estimator(Session& session, const EstimateRequest& request, DedupListener& listener)
      : request_(request),
        listener_(listener),
        context_(session, listener, identifying_function(request.function), request.gpu) {}

  EstimateTotals run() {
    drop_second_views(scanned_, context_.storage);
    const ProgressScope progress(context_.session, total_size(scanned_.files));
    CutOptions cutting{{}, context_.parameters, request_.block_size, request_.chunk_size};
    // Files are equal exactly when their pieces are, so they need no hashing of their own.
    if (has_blocks_) cutting.cuts.push_back(Cut::kBlocks);
    if (request_.chunks) cutting.cuts.push_back(Cut::kChunks);
    context_.cut(scanned_.files, cutting, *this);
    std::vector<Savings> all;
    if (request_.files) all.push_back(files_.savings(context_));
    if (request_.blocks) all.push_back(blocks_.savings(context_));
    if (request_.chunks) all.push_back(chunks_.savings(context_));
    return {context_.is_ok(), all, scanned_.skipped};
  }

 private:
  void on_pieces(size_t /*file*/, const Pieces& pieces) override { of_file_.push_back(pieces); }

  void on_end(size_t index, const std::optional<Error>& error) override {
    const std::vector<Pieces> runs = std::exchange(of_file_, {});
    const std::string& path = scanned_.files[index].path;
    if (error) return context_.fail(path, *error);
    if (has_blocks_) add_file(path, runs, Cut::kBlocks, blocks_);
    if (request_.chunks) add_file(path, runs, Cut::kChunks, chunks_);
  }

  // The first method also gives the whole file its digest.
  void add_file(const std::string& path, const std::vector<Pieces>& runs, Cut cut, PieceList& list) {
    const size_t length = context_.parameters.length;
    const bool is_listed = request_.lists_pieces && (cut == Cut::kChunks || request_.blocks);
    const bool stands_for_file = request_.files && (cut == Cut::kBlocks || !has_blocks_);
    Bytes digests;
    uint64_t offset = 0, stored_size = 0;
    for (const Pieces& run : runs) {
      if (run.cut != cut) continue;
      if (stands_for_file) digests.insert(digests.end(), run.digests.begin(), run.digests.end());
      for (size_t piece = 0; piece < run.lengths.size(); offset += run.lengths[piece++]) {
        const ByteView digest = ByteView(run.digests).subspan(piece * length, length);
        const uint64_t stored = run.lengths[piece] - (run.hole_bytes.empty() ? 0 : run.hole_bytes[piece]);
        list.add(digest, stored);
        stored_size += stored;
        if (is_listed) listener_.on_piece({list.method, path, offset, run.lengths[piece], digest});
      }
    }
    if (stands_for_file) files_.add(hash(digests, context_.parameters), stored_size);
  }

  const EstimateRequest& request_;
  DedupListener& listener_;
  Context context_;
  Scan scanned_ = scan_files(request_.paths, request_.filter, context_);
  const bool has_blocks_ = request_.blocks || !request_.chunks;
  std::vector<Pieces> of_file_;  // that is being read
  PieceList files_{SavingMethod::kFiles}, blocks_{SavingMethod::kBlocks}, chunks_{SavingMethod::kChunks};
};

}  // namespace
}  // namespace hopsum::dedup

hopsum::EstimateTotals hopsum::estimate_savings(Session& session, const EstimateRequest& asked,
                                                DedupListener& listener) {
  EstimateRequest request = asked;
  session.storage().urls().take_all(request.paths);
  if (request.block_size < 256 || request.block_size > 16 << 20)
    throw RequestError("the size of a block is from 256 bytes to 16 MiB");
  try {
    const dedup::Chunker validated(request.chunk_size);
  } catch (const Error& error) {
    throw RequestError(error.what());
  }
  return dedup::Estimator(session, request, listener).run();
}
