#include "engine/gpu_batch.h"

#include <algorithm>
#include <utility>

#include "engine/gpu_checks.h"

namespace hopsum {
namespace {

using Kind = Slice::Kind;

// Of data that is already on the device: a launch that fills the largest GPU.
constexpr uint64_t kMaxInputSize = uint64_t{512} << 20;

}  // namespace

size_t GpuBatch::cost_of(const Slice& slice) {
  if (slice.is_leaves() && slice.input.memory().is_on_device()) return kChunkSize;
  return slice.input.size + (slice.lengths.empty() ? 0 : slice.lengths.size() * batch_item_overhead(*slice.parameters));
}

bool GpuBatch::suits(const Slice& slice) const {
  if (slice.kind == Kind::kGpuWork || (lead_ != nullptr && lead_->kind == Kind::kGpuWork)) return is_empty();
  return lead_ == nullptr || slice.kind == Kind::kDownload || slice.goes_with(lead_->kind, *lead_->parameters);
}

bool GpuBatch::has_room_for(const Slice& slice) const {
  return used_ + cost_of(slice) <= staging_->size() && input_size_ + slice.input.size <= kMaxInputSize;
}

std::shared_ptr<GpuBatch::Entry> GpuBatch::add(Slice& slice, const Answer& answer) {
  if (!has_room_for(slice)) throw Error(ErrorKind::kLimit, "a slice is larger than a GPU batch");
  const auto entry = std::make_shared<Entry>();
  const bool is_staged = slice.input.memory().kind == Memory::Kind::kPageable;
  if (is_staged) entry->staging = staging().subspan(staged_, slice.input.size);
  Range input = is_staged ? range_over(entry->staging, staging_) : slice.input;
  Workers::Tasks task{[entry, answer] { answer(*entry); }};
  entries_.push_back(entry);

  answers_.splice(answers_.end(), task);
  used_ += cost_of(slice);
  staged_ += entry->staging.size();
  input_size_ += slice.input.size;
  entry->slice = std::exchange(slice, {});
  std::swap(entry->slice.input, input);
  if (is_staged) slice.input = std::move(input);
  if (lead_ == nullptr && entry->slice.kind != Kind::kDownload) lead_ = &entry->slice;
  return entry;
}

// While the device is waited for, the entries may be taken away, so `timed` is given only copies.
void GpuBatch::run(DeviceQueue& queue, const Device& device, double verify_share, const Timed& timed) {
  if (lead_ != nullptr && lead_->kind == Kind::kGpuWork)
    return timed([&, work = lead_->work] { work(device.ordinal()); });
  std::vector<Segment> segments;
  std::vector<ByteView> wanted;
  const void* last_allocation = nullptr;
  for (const std::shared_ptr<Entry>& entry : entries_) {
    const Slice& slice = entry->slice;
    const Memory memory = slice.input.memory();
    ByteView rest(memory.data, slice.input.size);
    if (slice.kind == Kind::kDownload) wanted.push_back(rest);
    const void* allocation = entry->staging.empty() ? static_cast<const void*>(slice.input.source.get()) : this;
    const auto add = [&](size_t size) {
      const bool continues = std::exchange(last_allocation, allocation) == allocation && !segments.empty() &&
                             std::to_address(segments.back().bytes.end()) == rest.data();
      segments.push_back({std::exchange(rest, rest.subspan(size)).first(size), memory.is_on_device(), continues});
    };
    if (slice.is_leaves()) add(rest.size());
    std::ranges::for_each(slice.lengths, add);
  }
  const Download download = [&](std::span<const ByteView> pieces) {
    ByteView bytes;
    if (!pieces.empty()) timed([&] { bytes = queue.download(pieces); });
    return bytes;
  };

  ByteView hashes;
  if (lead_ != nullptr) {
    const std::shared_ptr<const Parameters> parameters = lead_->parameters;
    const bool are_leaves = lead_->is_leaves();
    timed([&] {
      hashes =
          are_leaves ? queue.hash_leaves(parameters->algorithm, segments) : queue.hash_messages(*parameters, segments);
    });
    verify_sample(*parameters, are_leaves, segments, hashes, verify_share, download);
  }
  ByteView downloaded = download(wanted);
  for (const std::shared_ptr<Entry>& entry : entries_) {
    const Slice& slice = entry->slice;
    const bool is_download = slice.kind == Kind::kDownload;
    ByteView& from = is_download ? downloaded : hashes;
    const size_t size = is_download ? slice.input.size : slice.item_count() * slice.item_output_size();
    // After a failed read, the staging memory still holds some other input's bytes.
    if (!entry->result.error) entry->result.output = copy_of(from.first(size));
    if (!entry->result.error && !is_download) entry->result.usage[device.name()] = slice.input.size;
    from = from.subspan(size);
  }
}

Workers::Tasks GpuBatch::take_answers(bool is_trusted, double gpu_seconds) noexcept {
  for (const std::shared_ptr<Entry>& entry : entries_) {
    entry->is_trusted = is_trusted;
    entry->gpu_seconds = gpu_seconds * entry->slice.input.size / std::max<uint64_t>(input_size_, 1);
  }
  entries_.clear();
  lead_ = nullptr;
  used_ = staged_ = input_size_ = 0;
  return std::exchange(answers_, {});
}

}  // namespace hopsum
