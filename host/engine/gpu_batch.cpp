#include "engine/gpu_batch.h"

#include <algorithm>
#include <utility>

namespace hopsum {
namespace {

using Kind = Slice::Kind;

// The limit on what a resident batch copies back. By default it allows about 450 MiB of leaves: enough for any GPU.
constexpr size_t kMaxResidentCost = (size_t{4} << 20) - (size_t{128} << 10);

}  // namespace

// The bytes that the slice takes in the batch's buffers.
size_t GpuBatch::cost_of(const Slice& slice) const {
  const uint64_t size = slice.input.size;
  const size_t overhead = slice.lengths.empty() ? 0 : slice.lengths.size() * batch_item_overhead(*slice.parameters);
  if (!is_resident(slice) || slice.kind == Kind::kDownload || slice.kind == Kind::kGpuWork) return size + overhead;
  const auto sample = static_cast<size_t>(verify_share_ * size);
  return sample + overhead + size / kChunkSize * slice.parameters->algorithm.cv_size;
}

bool GpuBatch::suits(const Slice& slice) const {
  if (slice.kind == Kind::kGpuWork || (first_work_ != nullptr && first_work_->kind == Kind::kGpuWork))
    return is_empty();
  return first_work_ == nullptr || slice.kind == Kind::kDownload ||
         slice.goes_with(first_work_->kind, *first_work_->parameters);
}

bool GpuBatch::has_room_for(const Slice& slice) const {
  const size_t total = used_ + cost_of(slice);
  return is_resident(slice) ? is_empty() || total <= kMaxResidentCost : total <= capacity();
}

std::shared_ptr<GpuBatch::Entry> GpuBatch::add(Slice& slice, const Answer& answer) {
  if (!has_room_for(slice)) throw Error(ErrorKind::kLimit, "a slice is larger than a GPU batch");
  const auto entry = std::make_shared<Entry>();
  const bool is_staged = slice.input.memory().kind == Memory::Kind::kPageable;
  if (is_staged) entry->staging = staging_->input_room().subspan(staged_, slice.input.size);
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
  if (first_work_ == nullptr && entry->slice.kind != Kind::kDownload) first_work_ = &entry->slice;
  return entry;
}

DeviceWork GpuBatch::plan(std::vector<Entry*>& entry_of_segment) const {
  DeviceWork work;
  if (first_work_ != nullptr) work = {*first_work_->parameters, first_work_->is_leaves()};
  const void* last_allocation = nullptr;
  for (const std::shared_ptr<Entry>& entry : entries_) {
    const Slice& slice = entry->slice;
    const Memory whole = slice.input.memory();
    const void* allocation = entry->staging.empty() ? static_cast<const void*>(slice.input.source.get()) : this;
    uint64_t offset = 0;
    const auto add = [&](size_t size) {
      // Resident messages need not be next to each other in memory.
      const uint8_t* data = whole.data != nullptr ? whole.data + offset : slice.input.part(offset, size).memory().data;
      const bool continues = std::exchange(last_allocation, allocation) == allocation && !work.input.empty() &&
                             std::to_address(work.input.back().bytes.end()) == data;
      work.input.push_back({{data, size}, whole.is_on_device(), continues});
      offset += size;
    };
    if (slice.kind == Kind::kDownload) work.downloads.emplace_back(whole.data, slice.input.size);
    if (slice.is_leaves()) add(slice.input.size);
    std::ranges::for_each(slice.lengths, add);
    entry_of_segment.resize(work.input.size(), entry.get());
  }
  return work;
}

bool GpuBatch::run(DeviceQueue& queue, const Device& device, const Timed& timed) {
  try {
    if (hash(queue, device, timed)) return true;
  } catch (const DeviceFault&) {
    throw;
  } catch (...) {
    unstage();
    throw;
  }
  unstage();
  return false;
}

// Gives each staged slice its own copy of its input, since the next batch will overwrite the staging memory.
void GpuBatch::unstage() noexcept {
  for (const std::shared_ptr<Entry>& entry : entries_) {
    try {
      if (!entry->staging.empty()) entry->slice.input = range_owning(copy_of(entry->staging));
    } catch (...) {
      entry->result.error = std::current_exception();
    }
  }
}

// If the device hangs, the watchdog takes the entries away. So the calls that `timed` runs must use only copies.
bool GpuBatch::hash(DeviceQueue& queue, const Device& device, const Timed& timed) {
  if (first_work_ != nullptr && first_work_->kind == Kind::kGpuWork) {
    timed([&, work = first_work_->work] { work(device.ordinal()); });
    return true;
  }
  const RunOnDevice run_timed = [&](const DeviceWork& work) {
    DeviceOutput output;
    timed([&] { output = queue.run(work); });
    return output;
  };
  std::vector<Entry*> entry_of_segment;
  DeviceWork work = plan(entry_of_segment);
  const Sample sample(work, verify_share_);
  const DeviceOutput output = run_timed(work);
  const std::vector<size_t> disputed = sample.disputed_segments(output);
  if (disputed.empty()) {
    hand_out(output, device.name());
    return true;
  }

  // Staged input cannot have changed, so a mismatch there is the GPU's fault. Other input may have changed. The
  // known-answer tests then decide whether the GPU or the input is to blame.
  if (std::ranges::any_of(disputed, [&](size_t segment) { return !entry_of_segment[segment]->staging.empty(); }))
    throw DeviceFault("it returned a result that the CPU does not confirm");
  self_test(staging_->test_room(), run_timed);
  const std::exception_ptr changed = std::make_exception_ptr(
      Error(ErrorKind::kChanged,
            "the data changed while it was hashed; if nothing wrote to it, " + device.name() + " is faulty"));
  for (const size_t segment : disputed) entry_of_segment[segment]->result.error = changed;
  return false;
}

void GpuBatch::hand_out(DeviceOutput output, const std::string& backend) {
  for (const std::shared_ptr<Entry>& entry : entries_) {
    const Slice& slice = entry->slice;
    const bool is_download = slice.kind == Kind::kDownload;
    const ByteView own = is_download ? take_front(output.downloads, slice.input.size)
                                     : take_front(output.hashes, slice.item_count() * slice.item_output_size());
    // After a failed read, the staging memory still holds some other input's bytes.
    if (entry->result.error) continue;
    entry->result.output = copy_of(own);
    if (!is_download) entry->result.usage[backend] = slice.input.size;
  }
}

void GpuBatch::note_failure(const GpuFailure& failure) {
  for (const std::shared_ptr<Entry>& entry : entries_) entry->slice.failures.push_back(failure);
}

Workers::Tasks GpuBatch::take_answers(bool is_trusted, double gpu_seconds) noexcept {
  for (const std::shared_ptr<Entry>& entry : entries_) {
    entry->is_trusted = is_trusted;
    entry->gpu_seconds = gpu_seconds * entry->slice.input.size / std::max<uint64_t>(input_size_, 1);
  }
  entries_.clear();
  first_work_ = nullptr;
  used_ = staged_ = input_size_ = 0;
  return std::exchange(answers_, {});
}

}  // namespace hopsum
