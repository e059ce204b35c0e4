#include "calls/threaded_call.h"

namespace hopsum::server {
namespace {

using dedup::Cut;

constexpr size_t kPiecesPerEvent = 8192;
constexpr uint64_t kCuttingMemory = 24 * Limits::kMiB;

dedup::CutOptions cut_options_of(const v1::HashPiecesRequest& request, const Limits& limits) {
  dedup::CutOptions options{{}, parameters_of(request.function())};
  for (const int cut : request.cuts()) {
    if (cut == v1::CUT_UNSPECIFIED || !v1::Cut_IsValid(cut)) refuse("there is no cut " + std::to_string(cut));
    options.cuts.push_back(wire::cut_of(cut));
  }
  if (options.cuts.size() != 1 && options.cuts != std::vector{Cut::kBlocks, Cut::kChunks})
    refuse("there is one cut, or blocks and then chunks");
  if (options.parameters.length < kMinGroupedDigestSize || options.parameters.length > kMaxGroupedDigestSize)
    refuse("a piece's digest is 16 to 64 bytes");
  if (request.block_bytes() != 0) options.block_size = non_negative(request.block_bytes(), "block_bytes");
  if (request.chunk_bytes() != 0) options.chunk_size = non_negative(request.chunk_bytes(), "chunk_bytes");
  if (options.block_size < 256 || options.block_size > 16 * Limits::kMiB) refuse("block_bytes is from 256 to 16 MiB");
  options.max_line_size = std::min(options.max_line_size, limits.memory / 32);
  if (std::cmp_greater(request.fields_size(), dedup::kMaxFields)) refuse("there are at most 64 fields");
  options.fields.assign(request.fields().begin(), request.fields().end());
  options.lists_bad_rows = request.list_bad_rows();
  options.memory = std::min(limits.memory / 4, 256 * Limits::kMiB);
  return options;
}

class PiecesCall : public ThreadedCall, dedup::PieceSink {
 public:
  using ThreadedCall::ThreadedCall;

 private:
  void serve() override {
    v1::HashPiecesRequest request;
    receive_only(request,
                 RepeatedLimit{{v1::HashPiecesRequest::kFilesFieldNumber}, Limits::kPaths, "paths in one request"});
    const dedup::CutOptions options = cut_options_of(request, context_.limits);
    const Hold memory =
        keep(context_.held, 2 * request.SpaceUsedLong() + (options.cuts[0] == Cut::kEnds ? 0 : kCuttingMemory));
    std::vector<dedup::ScannedFile> files;
    for (const v1::HashPiecesRequest::File& file : request.files()) {
      if (!file.has_version()) refuse("each file needs its version, as Walk or DescribeFiles gives it");
      non_negative(file.version().size_bytes(), "size_bytes");
      files.push_back({file.path(), wire::version_of(file.version()), dedup::kNoFolder, NameOrigin::kFoundLink});
    }
    dedup::LocalCutter(*context_.storage(read_limit_)).cut(files, options, *this);
    send(response_);
  }

  v1::HashPiecesResponse::Event& new_event(size_t file, size_t size) {
    check_running();
    if (gathered_ >= kResponseSize) {
      send(response_);
      response_.Clear();
      gathered_ = 0;
    }
    gathered_ += size + 64;
    v1::HashPiecesResponse::Event& event = *response_.add_events();
    event.set_index(static_cast<int64_t>(file));
    return event;
  }

  void on_pieces(size_t file, const dedup::Pieces& pieces) override {
    const size_t total = pieces.lengths.size(), digest_size = pieces.digests.size() / std::max<size_t>(total, 1);
    for (size_t begin = 0; begin == 0 || begin < total; begin += kPiecesPerEvent) {
      const size_t count = std::min(kPiecesPerEvent, total - begin);
      v1::HashPiecesResponse::Pieces& part = *new_event(file, count * (digest_size + 16)).mutable_pieces();
      part.set_cut(wire::to_wire(pieces.cut));
      part.set_digests(chars_of(pieces.digests).substr(begin * digest_size, count * digest_size));
      part.mutable_lengths()->Add(pieces.lengths.begin() + begin, pieces.lengths.begin() + begin + count);
      if (!pieces.line_numbers.empty())
        part.mutable_line_numbers()->Add(pieces.line_numbers.begin() + begin,
                                         pieces.line_numbers.begin() + begin + count);
      if (!pieces.hole_bytes.empty())
        part.mutable_hole_bytes()->Add(pieces.hole_bytes.begin() + begin, pieces.hole_bytes.begin() + begin + count);
      if (begin > 0) continue;
      part.set_keyless_records(static_cast<int64_t>(pieces.keyless_records));
      part.set_fields_met(pieces.fields_met);
      part.mutable_bad_rows()->Add(pieces.bad_rows.begin(), pieces.bad_rows.end());
      gathered_ += 8 * pieces.bad_rows.size();
    }
  }

  void on_end(size_t file, const std::optional<Error>& error) override {
    v1::HashPiecesResponse::Event& event = new_event(file, error ? std::strlen(error->what()) : 0);
    if (error) put_failure(*error, *event.mutable_failure());
  }

  v1::HashPiecesResponse response_;
  size_t gathered_ = 0;
};

}  // namespace

std::shared_ptr<Call> make_pieces_call(Context& context, Port& port) {
  return std::make_shared<PiecesCall>(context, port);
}

}  // namespace hopsum::server
