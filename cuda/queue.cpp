#include "queue.h"

#include "core/batch_plan.h"
#include "keccakp_kernel.h"
#include "kernel_body.h"
#include "resources.h"

namespace hopsum::cuda {
namespace {

class CudaQueue : public DeviceQueue {
 public:
  explicit CudaQueue(MutableBytes staging)
      : staging_(pin(staging)), capacity_(staging.size()), input_(allocate_on_device(capacity_ + kOverread)) {
    output_.reserve(capacity_ / kChunkSize * kKt256.cv_size);
  }

  // A copy that was queued before a failure may still be reading the staging memory.
  ~CudaQueue() override { Releaser<cudaStreamSynchronize>()(stream_.get()); }

  ByteView hash_leaves(const Algorithm& algorithm, std::span<const Segment> leaves) override {
    std::vector<LeafBlock> blocks, unaligned;
    uint32_t count = 0;
    const auto add = [&](std::vector<LeafBlock>& to, ByteView bytes) {
      append_blocks(to, bytes.data(), bytes.size() / kChunkSize, count);
      count += bytes.size() / kChunkSize;
    };
    for_each_run(leaves, [&](std::span<const Segment> run, ByteView bytes) {
      if (!run[0].is_on_device || reinterpret_cast<uintptr_t>(bytes.data()) % 8 == 0) {
        add(blocks, run[0].is_on_device ? bytes : copy_in(bytes));
      } else {
        // The kernel would read past the end of the last one.
        add(unaligned, bytes.first(bytes.size() - kChunkSize));
        add(blocks, copy_in(bytes.last(kChunkSize)));
      }
    });
    const size_t aligned = blocks.size();
    blocks.insert(blocks.end(), unaligned.begin(), unaligned.end());
    const std::span<const LeafBlock> table = table_.send<LeafBlock>(blocks, stream_.get());
    output_.reserve(size_t{count} * algorithm.cv_size);
    launch_leaves(algorithm, table.first(aligned), true, output_.device(), stream_.get());
    launch_leaves(algorithm, table.subspan(aligned), false, output_.device(), stream_.get());
    return fetch(output_, size_t{count} * algorithm.cv_size);
  }

  ByteView hash_messages(const Parameters& parameters, std::span<const Segment> segments) override {
    std::vector<ByteView> messages;
    messages.reserve(segments.size());
    for_each_run(segments, [&](std::span<const Segment> run, ByteView bytes) {
      ByteView rest = run[0].is_on_device ? bytes : copy_in(bytes);
      bool has_margin = !run[0].is_on_device;
      for (const Segment& message : run) {
        // The kernel would read past the end of the run.
        if (!has_margin && rest.size() < message.bytes.size() + kOverread) {
          rest = copy_in(rest);
          has_margin = true;
        }
        messages.push_back(rest.first(message.bytes.size()));
        rest = rest.subspan(message.bytes.size());
      }
    });

    // Planning overlaps the copy.
    const size_t scratch_size = BatchPlan::scratch_size(parameters, messages);
    scratch_.reserve(scratch_size + kOverread);
    output_.reserve(messages.size() * parameters.length);
    plan_.plan(parameters, messages, scratch_.host(), scratch_.device(), output_.device());
    scratch_.upload(scratch_size, stream_.get());
    launch_sponges(parameters.algorithm, table_.send(plan_.leaves(), stream_.get()), stream_.get());
    launch_sponges(parameters.algorithm, nodes_.send(plan_.nodes(), stream_.get()), stream_.get());
    return fetch(output_, messages.size() * parameters.length);
  }

  ByteView download(std::span<const ByteView> pieces) override {
    std::vector<GatheredPiece> table;
    uint32_t size = 0;
    for (const ByteView piece : pieces) {
      for (size_t at = 0; at < piece.size(); at += kChunkSize, size += table.back().size)
        table.push_back({piece.data() + at, static_cast<uint32_t>(std::min(kChunkSize, piece.size() - at)), size});
    }
    downloaded_.reserve(size);
    launch_gather(table_.send<GatheredPiece>(table, stream_.get()), downloaded_.device(), stream_.get());
    return fetch(downloaded_, size);
  }

 private:
  // Calls `take` with each run of segments that lie together, and their bytes.
  template <class Take>
  void for_each_run(std::span<const Segment> segments, const Take& take) {
    copied_ = 0;
    for (auto first = segments.begin(), end = first; first != segments.end(); first = end) {
      end = std::find_if_not(first + 1, segments.end(), [](const Segment& each) { return each.continues; });
      take({first, end}, {first->bytes.data(), std::to_address((end - 1)->bytes.end())});
    }
  }

  // Where the bytes will be.
  ByteView copy_in(ByteView bytes) {
    if (bytes.size() > capacity_ - copied_) throw Error(ErrorKind::kLimit, "a batch is larger than its buffer");
    uint8_t* place = input_.get() + copied_;
    copy_async(place, bytes.data(), bytes.size(), stream_.get());
    copied_ += bytes.size();
    return {place, bytes.size()};
  }

  ByteView fetch(const Mirror& from, size_t size) {
    from.download(size, stream_.get());
    check(cudaEventRecord(done_.get(), stream_.get()), "recording an event");
    check(cudaEventSynchronize(done_.get()), "running a batch");
    return {from.host(), size};
  }

  Stream stream_ = make_stream();
  Event done_ = make_event(cudaEventDisableTiming | cudaEventBlockingSync);  // spinning would take a core from hashing
  Registration staging_;
  size_t capacity_, copied_ = 0;
  DeviceMemory input_;
  Mirror output_, downloaded_, scratch_, table_, nodes_;
  BatchPlan plan_;
};

}  // namespace

std::unique_ptr<DeviceQueue> make_queue(MutableBytes staging) { return std::make_unique<CudaQueue>(staging); }

}  // namespace hopsum::cuda
