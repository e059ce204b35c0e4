#include "queue.h"

#include "core/batch_plan.h"
#include "mirror.h"

namespace hopsum::cuda {
namespace {

class CudaQueue : public DeviceQueue {
 public:
  CudaQueue(MutableBytes staging, LeafKernel leaf_kernel)
      : leaf_kernel_(leaf_kernel),
        capacity_(staging.size()),
        input_(allocate_on_device(capacity_)),
        staging_(pin(staging)) {
    // So that leaves from the host never find the device full.
    output_.reserve(capacity_ / kChunkSize * kKt256.cv_size);
    leaf_table_.reserve(capacity_ / kChunkSize * sizeof(LeafBlock));
  }

  DeviceOutput run(const DeviceWork& work) override {
    try {
      return run_to_the_end(work);
    } catch (...) {
      // What was queued before the failure may still be reading the input.
      Releaser<cudaStreamSynchronize>()(stream_.get());
      throw;
    }
  }

 private:
  // The hashes and then the downloads lie together in the output, and return in one copy.
  DeviceOutput run_to_the_end(const DeviceWork& work) {
    const std::vector<ByteView> input = bring_to_device(work.input);
    size_t hashed = work.are_leaves ? 0 : input.size() * work.parameters.length, downloaded = 0;
    for (const ByteView bytes : input)
      hashed += work.are_leaves ? bytes.size() / kChunkSize * work.parameters.algorithm.cv_size : 0;
    for (const ByteView piece : work.downloads) downloaded += piece.size();
    output_.reserve(hashed + downloaded);

    queue_gather(work.downloads, output_.device() + hashed);
    work.are_leaves ? queue_leaves(work.parameters.algorithm, input) : queue_messages(work.parameters, input);
    output_.download(hashed + downloaded, stream_.get());
    check(cudaEventRecord(done_.get(), stream_.get()), "recording an event");
    check(cudaEventSynchronize(done_.get()), "running a batch");
    return {{output_.host(), hashed}, {output_.host() + hashed, downloaded}};
  }

  // Where each segment will be. Those that lie together on the host share a copy.
  std::vector<ByteView> bring_to_device(std::span<const Segment> segments) {
    std::vector<ByteView> places;
    places.reserve(segments.size());
    size_t used = 0;
    for (auto first = segments.begin(), end = first; first != segments.end(); first = end) {
      end = std::find_if_not(first + 1, segments.end(), [](const Segment& each) { return each.continues; });
      const ByteView run(first->bytes.data(), std::to_address((end - 1)->bytes.end()));
      const uint8_t* place = run.data();
      if (!first->is_on_device) {
        if (run.size() > capacity_ - used) throw Error(ErrorKind::kLimit, "a batch is larger than its buffer");
        place = input_.get() + used;
        copy_async(input_.get() + used, run.data(), run.size(), stream_.get());
        used += run.size();
      }
      for (const Segment& segment : std::span(first, end))
        places.emplace_back(place + (segment.bytes.data() - run.data()), segment.bytes.size());
    }
    return places;
  }

  void queue_leaves(const Algorithm& algorithm, std::span<const ByteView> segments) {
    const LeafKernel any_alignment{LeafKernel::Code::kAnyAlignment, leaf_kernel_.block_threads};
    std::vector<LeafBlock> blocks, unaligned;
    uint32_t count = 0;
    for (const ByteView leaves : segments) {
      const bool is_aligned = reinterpret_cast<uintptr_t>(leaves.data()) % 8 == 0;
      append_blocks(is_aligned ? blocks : unaligned, leaf_kernel_, leaves.data(), leaves.size() / kChunkSize, count);
      count += leaves.size() / kChunkSize;
    }
    const size_t aligned = blocks.size();
    blocks.insert(blocks.end(), unaligned.begin(), unaligned.end());
    const std::span<const LeafBlock> table = leaf_table_.send<LeafBlock>(blocks, stream_.get());
    launch_leaves(algorithm, leaf_kernel_, table.first(aligned), output_.device(), stream_.get());
    launch_leaves(algorithm, any_alignment, table.subspan(aligned), output_.device(), stream_.get());
  }

  // Planning overlaps the copy of the input.
  void queue_messages(const Parameters& parameters, std::span<const ByteView> messages) {
    if (messages.empty()) return;
    const size_t scratch_size = BatchPlan::scratch_size(parameters, messages);
    scratch_.reserve(scratch_size);
    plan_.plan(parameters, messages, scratch_.host(), scratch_.device(), output_.device());
    scratch_.upload(scratch_size, stream_.get());
    launch_sponges(parameters.algorithm, leaf_table_.send(plan_.leaves(), stream_.get()), stream_.get());
    launch_sponges(parameters.algorithm, node_table_.send(plan_.nodes(), stream_.get()), stream_.get());
  }

  void queue_gather(std::span<const ByteView> pieces, uint8_t* to) {
    std::vector<GatheredPiece> table;
    uint32_t size = 0;
    for (const ByteView piece : pieces) {
      for (size_t at = 0; at < piece.size(); at += kChunkSize, size += table.back().size)
        table.push_back({piece.data() + at, static_cast<uint32_t>(std::min(kChunkSize, piece.size() - at)), size});
    }
    launch_gather(gather_table_.send<GatheredPiece>(table, stream_.get()), to, stream_.get());
  }

  const LeafKernel leaf_kernel_;
  const size_t capacity_;
  DeviceMemory input_;  // first, as the likeliest to fail
  Registration staging_;
  Stream stream_ = make_stream();
  Event done_ = make_event(cudaEventDisableTiming | cudaEventBlockingSync);  // spinning would take a core from hashing
  Mirror output_, scratch_, leaf_table_, node_table_, gather_table_;
  BatchPlan plan_;
};

}  // namespace

std::unique_ptr<DeviceQueue> make_queue(MutableBytes staging, LeafKernel leaf_kernel) {
  return std::make_unique<CudaQueue>(staging, leaf_kernel);
}

}  // namespace hopsum::cuda
