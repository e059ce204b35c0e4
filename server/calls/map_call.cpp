#include "calls/threaded_call.h"
#include "core/sponges.h"
#include "image/local_image.h"
#include "image/map_check.h"
#include "storage/disk_use.h"

namespace hopsum::server {
namespace {

ByteRange byte_range_of(const v1::ByteRange& range) {
  return {non_negative(range.offset_bytes(), "offset_bytes"), non_negative(range.length_bytes(), "length_bytes")};
}

const RepeatedLimit kSelectedRanges{{1, 10, 1}, 65536, "ranges in a selection"};
constexpr uint64_t kMaxAllowedBacking = 1024;

// Keeps leaves until the call's thread takes them. Stored leaves of zeros join the runs too.
class LeafCollector : public Consumer {
 public:
  explicit LeafCollector(const Algorithm& algorithm) : zero_(chars_of(zero_leaf_cv(algorithm))) {}

  void on_chaining_values(ByteView cvs) override {
    const std::lock_guard lock(mutex_);
    for (std::string_view rest = chars_of(cvs); !rest.empty(); rest.remove_prefix(zero_.size())) {
      if (rest.starts_with(zero_)) {
        add_zeros(1);
        continue;
      }
      if (runs_.empty() || runs_.back().has_zero_leaves() || runs_.back().chaining_values().size() >= kMaxRunSize)
        runs_.emplace_back();
      runs_.back().mutable_chaining_values()->append(rest.substr(0, zero_.size()));
    }
  }

  void on_zero_leaves(uint64_t count) override {
    const std::lock_guard lock(mutex_);
    add_zeros(static_cast<int64_t>(count));
  }

  std::vector<v1::Leaves> take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(runs_, {});
  }

 private:
  static constexpr size_t kMaxRunSize = size_t{256} << 10;

  void add_zeros(int64_t count) {
    if (runs_.empty() || !runs_.back().has_zero_leaves()) runs_.emplace_back();
    runs_.back().set_zero_leaves(runs_.back().zero_leaves() + count);
  }

  const std::string_view zero_;
  std::mutex mutex_;  // guards the one below
  std::vector<v1::Leaves> runs_;
};

class MapCall : public ThreadedCall {
 public:
  using ThreadedCall::ThreadedCall;

 private:
  void serve() override {
    if (!receive(request_, kSelectedRanges) || !request_.has_header()) refuse("the first request must be the header");
    header_ = request_.header();
    parameters_ = parameters_of(header_.function());
    const bool has_leaves = receive(request_);
    const bool sends_leaves = !header_.digest_only() && !header_.has_proof();
    if (!parameters_.algorithm.is_tree() && (sends_leaves || has_leaves || header_.has_proof()))
      refuse("only KT128, KT256 and M14 have leaves; ask for digest_only");
    if ((header_.has_part() || header_.has_selection() || header_.has_overlay() || header_.has_holes()) &&
        (has_leaves || !sends_leaves))
      refuse("a part, a selection, an overlay or a list of holes takes no leaves, and has no digest");
    // Two steps' chaining values may wait, which is at most 1/32 of a step.
    const uint64_t step_size = std::min(
        {std::bit_floor(context_.limits.memory / 4), Limits::kGiB, read_limit_ ? 8 * read_limit_->step() : UINT64_MAX});
    const Hold memory = keep(context_.held, parameters_.customization.size() + (sends_leaves ? step_size / 32 : 0));

    // This thread has the last hold on the file, so it is the one that closing may hang.
    PassedFiles::Passed passed = context_.passed.take(header_.ticket());
    if (header_.has_ticket() && !passed.descriptor)
      throw Error(ErrorKind::kUnavailable, "the ticket is unknown, used or too old");
    const std::unique_ptr<RoutingStorage> storage = context_.storage(read_limit_);
    const Opened file = header_.has_ticket()
                            ? storage->adopt(Opened::of(File::borrowed(std::move(passed.descriptor))))
                            : storage->open(as_file_name(header_.path()), NameOrigin::kGiven, caching());
    if (header_.has_version()) check_version(file.version, header_.version());
    LocalImage image(context_.engine, open_disk(file, header_.path(), view(), *storage, caching()));
    check_layers(image);
    const std::optional<uint64_t> whole_size = image.size;
    if (header_.has_range()) image.narrow_to(byte_range_of(header_.range()));

    const auto leaves = sends_leaves ? std::make_shared<LeafCollector>(parameters_.algorithm) : nullptr;
    const auto on_progress = [this, heard = uint64_t{0}](const OperationProgress& progress) mutable {
      note_progress<v1::MapFileResponse>(progress.done_bytes - std::exchange(heard, progress.done_bytes));
    };
    image.set_pacing({leaves ? step_size : UINT64_MAX, [&] { send_leaves(leaves.get()); },
                      header_.has_ticket() && is_on_a_view(file.source->location().descriptor), on_progress});
    const ImageReport report = work_on(image, has_leaves, leaves);
    send_leaves(leaves.get());
    send_end(report, file.version, whole_size, image.layers);
  }

  Caching caching() const { return wire::caching_of(header_); }

  ImageView view() const {
    if (!v1::ImageFormat_IsValid(header_.format())) refuse("the image format is unknown");
    if (header_.format() == v1::IMAGE_FORMAT_UNSPECIFIED) return {};
    const ImageFormat format = wire::format_of(header_.format());
    if (header_.has_ticket() && format != ImageFormat::kRaw)
      refuse("a qcow2 image needs a path, by which to find its backing files");
    check_limit(header_.allowed_backing_size(), kMaxAllowedBacking, "paths in allowed_backing");
    return {format, {header_.allowed_backing().begin(), header_.allowed_backing().end()}};
  }

  void check_layers(const Image& image) const {
    if (header_.layers().empty()) return;
    if (header_.layers_size() != std::ssize(image.layers)) throw file_changed();
    for (int index = 0; index < header_.layers_size(); ++index)
      check_version(image.layers[index].version, header_.layers(index).version());
  }

  std::vector<ByteRange> selection_in(const Image& image) const {
    std::vector<ByteRange> ranges;
    for (const v1::ByteRange& asked : header_.selection().ranges()) {
      const ByteRange range = byte_range_of(asked);
      if (range.offset % kChunkSize != 0 || range.length % kChunkSize != 0 || range.end() > image.size.value_or(0) ||
          range.offset < (ranges.empty() ? kChunkSize : ranges.back().end()))
        refuse("a selection is whole leaves, in rising order and within the file");
      ranges.push_back(range);
    }
    return ranges;
  }

  void send_ranges(const std::vector<ByteRange>& ranges) {
    constexpr int kRangesPerResponse = 16384;
    v1::MapFileResponse response;
    for (const ByteRange& range : ranges) {
      auto& list = header_.has_holes() ? *response.mutable_holes() : *response.mutable_overlay();
      wire::put(range, *list.Add());
      if (list.size() < kRangesPerResponse && &range != &ranges.back()) continue;
      send(response);
      response.Clear();
    }
  }

  ImageReport work_on(Image& image, bool has_leaves, const std::shared_ptr<Consumer>& leaves) {
    const LeafRuns supplied = [&](const std::function<void(LeafRun)>& take) {
      for (bool more = has_leaves; more; more = receive(request_)) take_supplied(take);
    };
    if (header_.has_overlay() || header_.has_holes()) {
      send_ranges(header_.has_holes() ? image.holes() : image.overlay());
      return {};
    }
    if (header_.has_selection())
      return {{.usage = image.read_leaves(parameters_.algorithm, selection_in(image), leaves)}};
    if (header_.has_part()) {
      const ByteRange part = byte_range_of(header_.part().range());
      const uint64_t size = non_negative(header_.part().message_bytes(), "message_bytes");
      if (part.offset % kChunkSize != 0 || (part.end() % kChunkSize != 0 && part.end() != size) ||
          part.end() > std::min(size, image.size.value_or(0)))
        refuse("a part is whole chunks, within the file and the message");
      return image.scan(parameters_, part, size, leaves);
    }
    if (!header_.has_proof()) return image.hash(parameters_, has_leaves ? supplied : nullptr, leaves);
    const MapEnd end{non_negative(header_.proof().message_bytes(), "message_bytes"),
                     {},
                     copy_of(bytes_of(header_.proof().tail_chaining_value()))};
    if (end.has_tail() && end.tail_cv.size() != parameters_.algorithm.cv_size)
      refuse("the tail's chaining value has the wrong size");
    check_limit(end.size, image.size.value_or(0) + kMaxMissingSize, "bytes in the message of a proof");
    return {image.implied_digest(parameters_, end, supplied)};
  }

  void take_supplied(const std::function<void(LeafRun)>& take) {
    if (!request_.has_leaves()) refuse("only leaves may follow the header");
    const ByteView cvs = bytes_of(request_.leaves().chaining_values());
    if (cvs.size() % parameters_.algorithm.cv_size != 0) refuse("the chaining values are not a whole number");
    if (!cvs.empty()) take({cvs.size() / parameters_.algorithm.cv_size, cvs});
    for (uint64_t left = non_negative(request_.leaves().zero_leaves(), "zero_leaves"); left > 0; check_running()) {
      const uint64_t count = std::min<uint64_t>(left, 1 << 20);
      take({count, {}});
      left -= count;
    }
  }

  void send_leaves(LeafCollector* collector) {
    check_running();
    if (collector == nullptr) return;
    v1::MapFileResponse response;
    size_t size = 0;
    for (std::vector<v1::Leaves> runs = collector->take(); v1::Leaves& run : runs) {
      size += run.chaining_values().size() + 16;
      response.add_leaves()->Swap(&run);
      if (size < kResponseSize && &run != &runs.back()) continue;
      response.set_done_bytes(done_bytes());
      send(response);
      response.Clear();
      size = 0;
    }
  }

  void send_end(const ImageReport& report, const Version& version, std::optional<uint64_t> size,
                const std::vector<ImageLayer>& layers) {
    constexpr size_t kMaxUnreadable = 100'000;
    v1::MapFileResponse response;
    response.set_done_bytes(done_bytes());
    v1::MapFileResponse::End& end = *response.mutable_end();
    if (report.digest.squeeze) put_digest(report.digest, parameters_, *end.mutable_result());
    if (header_.has_selection()) put_usage(report.digest.usage, *end.mutable_result()->mutable_usage());
    end.set_first_chaining_value(chars_of(report.first_cv));
    end.set_tail_chaining_value(chars_of(report.tail_cv));
    check_limit(report.unreadable.size(), kMaxUnreadable, "unreadable ranges; check it in smaller parts");
    for (const ByteRange range : report.unreadable) wire::put(range, *end.add_unreadable());
    wire::put(version, *end.mutable_version());
    if (size) end.set_file_bytes(static_cast<int64_t>(*size));
    for (const ImageLayer& layer : layers[0].format == ImageFormat::kRaw ? std::vector<ImageLayer>() : layers) {
      v1::ImageLayer& described = *end.add_layers();
      wire::put(layer.version, *described.mutable_version());
      described.set_format(wire::to_wire(layer.format));
    }
    send(response);
  }

  v1::MapFileRequest request_;
  v1::MapFileRequest::Header header_;
  Parameters parameters_;
};

}  // namespace

std::shared_ptr<Call> make_map_call(Context& context, Port& port) { return std::make_shared<MapCall>(context, port); }

}  // namespace hopsum::server
