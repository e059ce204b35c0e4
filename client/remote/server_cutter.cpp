// Pieces of files, cut and hashed by the daemons.
#include "remote/ordered_batches.h"
#include "remote/server_storage.h"

namespace hopsum::remote {
namespace {

using Responses = std::deque<v1::HashPiecesResponse>;

v1::HashPiecesRequest request_for(const dedup::CutOptions& options) {
  v1::HashPiecesRequest request;
  *request.mutable_function() = function_of(options.parameters);
  for (const dedup::Cut cut : options.cuts) request.add_cuts(wire::to_wire(cut));
  request.set_block_bytes(static_cast<int64_t>(options.block_size));
  request.set_chunk_bytes(static_cast<int64_t>(options.chunk_size));
  for (const std::string& field : options.fields) request.add_fields(field);
  request.set_list_bad_rows(options.lists_bad_rows);
  return request;
}

Responses hash_pieces(const Connection& daemon, const v1::HashPiecesRequest& request, const Interrupt& check) {
  RawCall call(daemon, "HashPieces");
  call.interrupt_by(check);
  call.write_last(request);
  Responses responses;
  int64_t ended = 0;
  while (call.read(responses.emplace_back())) {
    for (const v1::HashPiecesResponse::Event& event : responses.back().events()) {
      if (event.index() != ended || ended == request.files_size()) throw bad_response();
      ended += event.has_pieces() ? 0 : 1;
    }
  }
  if (ended != request.files_size()) throw bad_response();
  return responses;
}

dedup::Pieces pieces_of(const v1::HashPiecesResponse::Pieces& pieces, size_t digest_size) {
  if (pieces.digests().size() != pieces.lengths_size() * digest_size) throw bad_response();
  if (pieces.hole_bytes_size() > 0 && pieces.hole_bytes_size() != pieces.lengths_size()) throw bad_response();
  return {wire::cut_of(pieces.cut()),
          {pieces.lengths().begin(), pieces.lengths().end()},
          copy_of(bytes_of(pieces.digests())),
          {pieces.line_numbers().begin(), pieces.line_numbers().end()},
          static_cast<uint64_t>(pieces.keyless_records()),
          pieces.fields_met(),
          {pieces.bad_rows().begin(), pieces.bad_rows().end()},
          {pieces.hole_bytes().begin(), pieces.hole_bytes().end()}};
}

}  // namespace

void DaemonStorage::cut(std::span<const dedup::ScannedFile> files, const dedup::CutOptions& options,
                        dedup::PieceSink& sink) {
  const bool reads_whole = options.cuts[0] != dedup::Cut::kEnds;
  OrderedBatches<Responses> batches(fleet_);
  for (size_t next = 0, ended = 0; ended < files.size();) {
    if (next < files.size() && !batches.is_full()) {
      v1::HashPiecesRequest request = request_for(options);
      for (uint64_t bytes = 0, names = 0; next < files.size() && bytes < kBatchBytes && names < kBatchNameBytes;
           ++next) {
        v1::HashPiecesRequest::File& file = *request.add_files();
        file.set_path(absolute(files[next].path));
        wire::put(files[next].version, *file.mutable_version());
        bytes += reads_whole ? files[next].version.size() : 0;
        names += file.path().size() + kBatchNameBytes / kBatchFiles;
      }
      std::vector<std::string> paths = paths_in(request.files());
      batches.start(std::move(paths), [request = std::move(request)](const Connection& daemon, const Interrupt& check) {
        return hash_pieces(daemon, request, check);
      });
      continue;
    }
    for (Responses responses = batches.take(); !responses.empty(); responses.pop_front()) {
      for (const v1::HashPiecesResponse::Event& event : responses.front().events()) {
        if (event.has_pieces()) {
          sink.on_pieces(ended, pieces_of(event.pieces(), reads_whole ? options.parameters.length : sizeof(uint64_t)));
          continue;
        }
        if (reads_whole) engine().count_done(files[ended].version.size());
        sink.on_end(ended++, event.has_failure() ? std::optional(error_of(event.failure())) : std::nullopt);
      }
    }
  }
}

}  // namespace hopsum::remote
