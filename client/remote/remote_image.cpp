#include "remote/remote_image.h"

#include "remote/passing.h"

namespace hopsum::remote {
namespace {

// Gives a consumer each leaf once, however many attempts send it.
class LeafRelay {
 public:
  LeafRelay(Consumer* consumer, size_t cv_size) : consumer_(consumer), cv_size_(cv_size) {}

  void start_over() { received_ = 0; }
  uint64_t delivered() const { return delivered_; }

  void take(const v1::Leaves& run) {
    const ByteView cvs = bytes_of(run.chaining_values());
    if (consumer_ == nullptr || cvs.size() % cv_size_ != 0 || run.zero_leaves() < 0) throw bad_response();
    received_ += cvs.size() / cv_size_ + run.zero_leaves();
    if (received_ <= delivered_) return;
    const uint64_t count = received_ - std::exchange(delivered_, received_);
    cvs.empty() ? consumer_->on_zero_leaves(count) : consumer_->on_chaining_values(cvs.last(count * cv_size_));
  }

 private:
  Consumer* const consumer_;
  const size_t cv_size_;
  uint64_t received_ = 0, delivered_ = 0;
};

struct Declined {};

Ticket pass(const Connection& daemon, const Source& file, bool waits_for_room) {
  try {
    return Ticket::for_file(daemon, file.location().descriptor);
  } catch (const NoRoomForFile&) {
    if (waits_for_room) throw;
    throw Declined();
  }
}

void send_leaves(RawCall& call, const LeafRuns& supplied) {
  v1::MapFileRequest request;
  request.mutable_leaves();
  call.write(request);  // there may be none, and the first chunk still counts as known
  supplied([&](LeafRun run) {
    run.cvs.empty() ? request.mutable_leaves()->set_zero_leaves(static_cast<int64_t>(run.count))
                    : request.mutable_leaves()->set_chaining_values(chars_of(run.cvs));
    call.write(request);
  });
}

ByteRange byte_range_of(const v1::ByteRange& range) {
  return {static_cast<uint64_t>(range.offset_bytes()), static_cast<uint64_t>(range.length_bytes())};
}

ImageReport report_of(const v1::MapFileResponse::End& end, const Parameters& parameters, bool has_digest) {
  ImageReport report{has_digest ? digest_of(end.result(), parameters) : HashOutput(),
                     copy_of(bytes_of(end.first_chaining_value())), copy_of(bytes_of(end.tail_chaining_value()))};
  report.digest.usage = usage_of(end.result().usage());
  for (const v1::ByteRange& range : end.unreadable()) report.unreadable.push_back(byte_range_of(range));
  return report;
}

}  // namespace

// An empty part gives the version, which every later call must find.
RemoteImage::RemoteImage(Fleet& fleet, Engine& engine, const std::string& path, Caching caching, const ImageView& view)
    : fleet_(fleet), engine_(engine) {
  header_.set_path(path);
  wire::put_caching(caching, header_);
  if (view.format) header_.set_format(wire::to_wire(*view.format));
  header_.mutable_allowed_backing()->Add(view.allowed_backing.begin(), view.allowed_backing.end());
  const v1::MapFileResponse::End end = Retry(fleet).run([&](const Connection& daemon) {
    RawCall call(daemon, "MapFile");
    v1::MapFileRequest request;
    *request.mutable_header() = header_;
    request.mutable_header()->mutable_part();
    call.write(request);
    v1::MapFileResponse response;
    call.finish_with(response);
    return response.end();
  });
  *header_.mutable_version() = end.version();
  if (end.has_file_bytes()) size = end.file_bytes();
  if (view.format.value_or(ImageFormat::kRaw) == ImageFormat::kRaw) {
    if (size == wire::version_of(end.version()).size()) layers[0].version = wire::version_of(end.version());
    return;
  }
  if (end.layers().empty()) throw bad_response();  // it took the file as raw
  *header_.mutable_layers() = end.layers();
  layers.clear();
  for (const v1::ImageLayer& layer : end.layers())
    layers.push_back({wire::version_of(layer.version()), wire::format_of(layer.format())});
}

RemoteImage::RemoteImage(Fleet& fleet, Engine& engine, const Range& passed)
    : fleet_(fleet), engine_(engine), file_(passed.source) {
  size = passed.size;
  wire::put(ByteRange{file_->location().start + passed.offset, passed.size}, *header_.mutable_range());
}

ImageReport RemoteImage::hash(const Parameters& parameters, const LeafRuns& known, std::shared_ptr<Consumer> leaves) {
  v1::MapFileRequest::Header header = header_;
  header.set_digest_only(!leaves);
  return run(std::move(header), parameters, known, leaves.get());
}

std::optional<HashOutput> RemoteImage::digest_if_room(const Parameters& parameters) {
  waits_for_room_ = false;
  try {
    return hash(parameters, nullptr, nullptr).digest;
  } catch (const Declined&) {
    return std::nullopt;
  }
}

ImageReport RemoteImage::scan(const Parameters& parameters, ByteRange part, uint64_t message_size,
                              std::shared_ptr<Consumer> leaves) {
  v1::MapFileRequest::Header header = header_;
  wire::put(part, *header.mutable_part()->mutable_range());
  header.mutable_part()->set_message_bytes(static_cast<int64_t>(message_size));
  return run(std::move(header), parameters, nullptr, leaves.get());
}

HashOutput RemoteImage::implied_digest(const Parameters& parameters, const MapEnd& end, const LeafRuns& leaves) {
  v1::MapFileRequest::Header header = header_;
  header.mutable_proof()->set_message_bytes(static_cast<int64_t>(end.size));
  header.mutable_proof()->set_tail_chaining_value(chars_of(end.tail_cv));
  return run(std::move(header), parameters, leaves, nullptr).digest;
}

Usage RemoteImage::read_leaves(const Algorithm& algorithm, const std::vector<ByteRange>& ranges,
                               std::shared_ptr<Consumer> leaves) {
  v1::MapFileRequest::Header header = header_;
  for (const ByteRange range : ranges) wire::put(range, *header.mutable_selection()->add_ranges());
  return run(std::move(header), {algorithm}, nullptr, leaves.get()).digest.usage;
}

std::vector<ByteRange> RemoteImage::overlay() {
  v1::MapFileRequest::Header header = header_;
  header.mutable_overlay();
  return ask_for_ranges(header);
}

// The holes of a passed file can be found here.
std::vector<ByteRange> RemoteImage::holes() {
  if (file_) return find_holes({file_, header_.range().offset_bytes() - file_->location().start, *size}, engine_);
  v1::MapFileRequest::Header header = header_;
  header.mutable_holes();
  return ask_for_ranges(header);
}

std::vector<ByteRange> RemoteImage::ask_for_ranges(const v1::MapFileRequest::Header& header) {
  return Retry(fleet_, 0, check_).run([&](const Connection& daemon) {
    RawCall call(daemon, "MapFile");
    v1::MapFileRequest request;
    *request.mutable_header() = header;
    call.write_last(request);
    std::vector<ByteRange> ranges;
    bool has_ended = false;
    for (v1::MapFileResponse response; call.read(response); has_ended = response.has_end()) {
      for (const v1::ByteRange& range : header.has_holes() ? response.holes() : response.overlay())
        ranges.push_back(byte_range_of(range));
    }
    if (!has_ended) throw bad_response();
    return merged(std::move(ranges));
  });
}

void RemoteImage::narrow_to(ByteRange range) {
  Image::narrow_to(range);
  wire::put(ByteRange{header_.range().offset_bytes() + range.offset, range.length}, *header_.mutable_range());
}

ImageReport RemoteImage::run(v1::MapFileRequest::Header header, const Parameters& parameters, const LeafRuns& supplied,
                             Consumer* leaves) {
  *header.mutable_function() = function_of(parameters);
  const uint64_t done_before = done_bytes;
  LeafRelay relay(leaves, parameters.algorithm.cv_size);
  Retry retry(fleet_, 0, check_);
  const v1::MapFileResponse::End end = retry.run([&](const Connection& daemon) {
    const std::optional<Ticket> ticket = file_ ? std::optional(pass(daemon, *file_, waits_for_room_)) : std::nullopt;
    v1::MapFileRequest request;
    *request.mutable_header() = header;
    if (ticket) request.mutable_header()->set_ticket(ticket->bytes);
    RawCall call(daemon, "MapFile");
    call.interrupt_by(check_);
    call.write(request);
    if (supplied) send_leaves(call, supplied);
    call.close();
    relay.start_over();
    std::optional<v1::MapFileResponse::End> found;
    for (v1::MapFileResponse response; call.read(response);) {
      for (const v1::Leaves& run : response.leaves()) relay.take(run);
      if (response.has_end()) found = response.end();
      if (const uint64_t done = done_before + response.done_bytes(); done > done_bytes) {
        engine_.count_done(done - done_bytes.exchange(done));
        retry.note_progress();
      }
    }
    if (!found) throw bad_response();
    return *found;
  });
  if (file_) file_->check_unchanged();
  if (header.has_part()) {
    // Otherwise a leaf that never arrived would count as undamaged.
    const auto begin = std::max<uint64_t>(header.part().range().offset_bytes(), kChunkSize);
    const auto last =
        static_cast<uint64_t>(header.part().range().offset_bytes() + header.part().range().length_bytes());
    if (relay.delivered() != (std::max(last, begin) - begin) / kChunkSize) throw bad_response();
  }
  uint64_t selected = 0;
  for (const v1::ByteRange& range : header.selection().ranges()) selected += range.length_bytes() / kChunkSize;
  if (header.has_selection() && relay.delivered() != selected) throw bad_response();
  return report_of(end, parameters, !header.has_part() && !header.has_selection());
}

}  // namespace hopsum::remote
