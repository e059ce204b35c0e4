#include "queue.h"

#include "core/batch_plan.h"
#include "mirror.h"

namespace hopsum::cuda {
namespace {

size_t total_size(std::span<const ByteView> pieces) {
  size_t size = 0;
  for (const ByteView piece : pieces) size += piece.size();
  return size;
}

class CudaQueue : public DeviceQueue {
 public:
  CudaQueue(MutableBytes staging, LeafKernel leaf_kernel)
      : leaf_kernel_(leaf_kernel),
        capacity_(staging.size()),
        input_(allocate_on_device(capacity_)),
        staging_(pin(staging)) {
    // Allocate these now, so that a batch of leaves from the host never fails for lack of device memory.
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
  struct Copy {
    ByteView from;
    uint8_t* to;
  };

  // Queues the kernels whose tables have been sent.
  using Launch = std::function<void()>;

  // The hashes and then the downloads lie together in the output, and return in one copy.
  DeviceOutput run_to_the_end(const DeviceWork& work) {
    std::vector<Copy> copies;
    const std::vector<ByteView> input = place_on_device(work.input, copies);
    const size_t hashed = work.are_leaves ? total_size(input) / kChunkSize * work.parameters.algorithm.cv_size
                                          : input.size() * work.parameters.length;
    const size_t downloaded = total_size(work.downloads);
    output_.reserve(hashed + downloaded);

    queue_gather(work.downloads, output_.device() + hashed);
    // Copies from all streams share one queue. So send the tables first, or they would wait behind other batches'
    // input.
    const Launch launch =
        work.are_leaves ? send_leaves(work.parameters.algorithm, input) : send_messages(work.parameters, input);
    for (const Copy& copy : copies) copy_async(copy.to, copy.from.data(), copy.from.size(), stream_.get());
    launch();
    output_.download(hashed + downloaded, stream_.get());
    check(cudaEventRecord(done_.get(), stream_.get()), "recording an event");
    check(cudaEventSynchronize(done_.get()), "running a batch");
    return {{output_.host(), hashed}, {output_.host() + hashed, downloaded}};
  }

  // Plans the copies, and returns where each segment will be on the device. Adjacent host segments share one copy.
  std::vector<ByteView> place_on_device(std::span<const Segment> segments, std::vector<Copy>& copies) const {
    std::vector<ByteView> places;
    places.reserve(segments.size());
    size_t used = 0;
    for (auto first = segments.begin(), end = first; first != segments.end(); first = end) {
      end = std::find_if_not(first + 1, segments.end(), [](const Segment& each) { return each.continues; });
      const ByteView run(first->bytes.data(), std::to_address((end - 1)->bytes.end()));
      const uint8_t* place = run.data();
      if (!first->is_on_device) {
        if (run.size() > capacity_ - used) throw Error(ErrorKind::kLimit, "a batch is larger than its buffer");
        place = copies.emplace_back(run, input_.get() + used).to;
        used += run.size();
      }
      for (const Segment& segment : std::span(first, end))
        places.emplace_back(place + (segment.bytes.data() - run.data()), segment.bytes.size());
    }
    return places;
  }

  Launch send_leaves(const Algorithm& algorithm, std::span<const ByteView> segments) {
    std::vector<LeafBlock> blocks, unaligned;
    uint32_t count = 0;
    for (const ByteView leaves : segments) {
      const bool is_aligned = reinterpret_cast<uintptr_t>(leaves.data()) % 8 == 0;
      append_blocks(is_aligned ? blocks : unaligned, leaf_kernel_, leaves.data(), leaves.size() / kChunkSize, count);
      count += leaves.size() / kChunkSize;
    }
    const size_t aligned = blocks.size();
    blocks.insert(blocks.end(), unaligned.begin(), unaligned.end());
    return [this, &algorithm, aligned, table = leaf_table_.send<LeafBlock>(blocks, stream_.get())] {
      const LeafKernel any_alignment{LeafKernel::Code::kAnyAlignment, leaf_kernel_.block_threads};
      launch_leaves(algorithm, leaf_kernel_, table.first(aligned), output_.device(), stream_.get());
      launch_leaves(algorithm, any_alignment, table.subspan(aligned), output_.device(), stream_.get());
    };
  }

  Launch send_messages(const Parameters& parameters, std::span<const ByteView> messages) {
    if (messages.empty()) return [] {};
    const size_t scratch_size = BatchPlan::scratch_size(parameters, messages);
    scratch_.reserve(scratch_size);
    plan_.plan(parameters, messages, scratch_.host(), scratch_.device(), output_.device());
    scratch_.upload(scratch_size, stream_.get());
    return [this, &parameters, leaves = leaf_table_.send(plan_.leaves(), stream_.get()),
            nodes = node_table_.send(plan_.nodes(), stream_.get())] {
      launch_sponges(parameters.algorithm, leaves, stream_.get());
      launch_sponges(parameters.algorithm, nodes, stream_.get());
    };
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
  DeviceMemory input_;  // allocated first, since it is the likeliest to fail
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
