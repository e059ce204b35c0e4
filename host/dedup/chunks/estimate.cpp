// Works out what deduplicating whole files, fixed blocks or content-defined chunks would save.
#include <algorithm>

#include "dedup/chunks/chunker.h"
#include "dedup/cutter.h"
#include "storage/progress_scope.h"

namespace hopsum::dedup {
namespace {

// The pieces that one method cuts the data into.
struct PieceList {
  SavingMethod method;
  Bytes digests = {};
  std::vector<uint64_t> sizes = {};
  size_t file_start = 0;  // where the pieces of the file being read begin

  Savings savings(Context& context) const {
    Savings savings{method, sizes.size(), sizes.size()};
    for (const uint64_t size : sizes) savings.unique_bytes = savings.bytes += size;
    const Groups groups = context.group(digests);
    for (size_t group = 0; group < groups.size(); ++group) {
      savings.unique_pieces -= groups[group].size() - 1;
      savings.unique_bytes -= (groups[group].size() - 1) * sizes[groups[group][0]];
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
  void on_pieces(size_t /*file*/, const Pieces& pieces) override {
    PieceList& list = pieces.cut == Cut::kBlocks ? blocks_ : chunks_;
    list.sizes.insert(list.sizes.end(), pieces.lengths.begin(), pieces.lengths.end());
    list.digests.insert(list.digests.end(), pieces.digests.begin(), pieces.digests.end());
  }

  void on_end(size_t index, const std::optional<Error>& error) override {
    const ScannedFile& file = scanned_.files[index];
    const size_t length = context_.parameters.length;
    if (error) {
      context_.fail(file.path, *error);
    } else if (request_.files && file.version.size() > 0) {
      const PieceList& lead = has_blocks_ ? blocks_ : chunks_;
      std::ranges::copy(hash(ByteView(lead.digests).subspan(lead.file_start * length), context_.parameters),
                        std::back_inserter(files_.digests));
      files_.sizes.push_back(file.version.size());
    }
    for (PieceList* list : {&blocks_, &chunks_}) {
      if (error) list->sizes.resize(list->file_start);
      if (error) list->digests.resize(list->file_start * length);
      if (request_.lists_pieces && (list == &chunks_ || request_.blocks)) report(file, *list);
      list->file_start = list->sizes.size();
    }
  }

  void report(const ScannedFile& file, const PieceList& list) const {
    const size_t length = context_.parameters.length;
    for (uint64_t piece = list.file_start, offset = 0; piece < list.sizes.size(); offset += list.sizes[piece++])
      listener_.on_piece(
          {list.method, file.path, offset, list.sizes[piece], ByteView(list.digests).subspan(piece * length, length)});
  }

  const EstimateRequest& request_;
  DedupListener& listener_;
  Context context_;
  Scan scanned_ = scan_files(request_.paths, request_.filter, context_);
  const bool has_blocks_ = request_.blocks || !request_.chunks;
  PieceList files_{SavingMethod::kFiles}, blocks_{SavingMethod::kBlocks}, chunks_{SavingMethod::kChunks};
};

}  // namespace
}  // namespace hopsum::dedup

hopsum::EstimateTotals hopsum::estimate_savings(Session& session, const EstimateRequest& request,
                                                DedupListener& listener) {
  if (request.block_size < 256 || request.block_size > 16 << 20)
    throw RequestError("the size of a block is from 256 bytes to 16 MiB");
  try {
    const dedup::Chunker validated(request.chunk_size);
  } catch (const Error& error) {
    throw RequestError(error.what());
  }
  return dedup::Estimator(session, request, listener).run();
}
