#include <algorithm>
#include <random>

#include "engine/self_test.h"
#include "hopsum/cuda.h"
#include "input/buffer.h"
#include "keccakp_kernel.h"
#include "kernel_body.h"
#include "resources.h"

namespace hopsum::cuda {
namespace {

constexpr size_t kSegments = 3;
constexpr uint64_t kResidentLeaves = 65536;  // a launch that fills the largest GPU
constexpr uint64_t kCopiedLeaves = 6144;     // a copy that is long beside a launch
constexpr uint64_t kSampledLeaves = 8;

void test_device(int ordinal) {
  const DeviceSurvey survey = find_devices();
  if (survey.devices.empty()) throw Error(ErrorKind::kUnavailable, "no usable GPU: " + survey.why_none);
  if (ordinal < 0 || static_cast<size_t>(ordinal) >= survey.devices.size()) {
    throw Error(ErrorKind::kInvalidArgument, "there is no GPU " + std::to_string(ordinal));
  }
  const CurrentDevice current(ordinal);
  const Buffer staging(kSelfTestStagingSize);
  self_test(*survey.devices[ordinal]->open_queue(staging.bytes()), staging.bytes());
}

}  // namespace

// Segments of the message take turns on three streams, so the kernel, the copy back and the final node all overlap.
class DeviceHasher::Ring {
 public:
  explicit Ring(int ordinal) : ordinal_(ordinal) {}
  int ordinal() const { return ordinal_; }

  Result hash(const uint8_t* data, uint64_t size, cudaStream_t stream, const Parameters& parameters) {
    const bool resident = size > 0 && is_on_device(data);
    check(cudaEventRecord(input_ready_.get(), stream), "recording an event");
    for (Segment& segment : segments_)
      check(cudaStreamWaitEvent(segment.stream.get(), input_ready_.get()), "ordering streams");

    // The unaligned kernel reads a little past its leaves, which must stay within the message.
    const uint64_t margin = resident && reinterpret_cast<uintptr_t>(data) % 8 != 0 ? kOverread : 0;
    const uint64_t first_size = std::min<uint64_t>(size, kChunkSize);
    const uint64_t leaves = (size - std::min(size, first_size + margin)) / kChunkSize;
    const uint64_t tail_offset = first_size + leaves * kChunkSize;
    const cudaStream_t edge_stream = segments_[0].stream.get();
    copy_async(edges_.get(), data, first_size, edge_stream);
    copy_async(edges_.get() + first_size, data + tail_offset, size - tail_offset, edge_stream);
    check(cudaStreamSynchronize(edge_stream), "reading the message's ends");

    Hasher hasher(parameters.algorithm);
    hasher.absorb({edges_.get(), first_size});
    const uint64_t step = resident ? kResidentLeaves : kCopiedLeaves;
    const uint64_t count = (leaves + step - 1) / step;
    for (uint64_t folded = 0, started = 0; folded < count; ++folded) {
      for (; started < std::min(count, folded + kSegments); ++started) {
        start(segments_[started % kSegments], parameters.algorithm, data + (1 + started * step) * kChunkSize,
              std::min(step, leaves - started * step), resident);
      }
      hasher.absorb_chaining_values(collect(segments_[folded % kSegments], parameters));
    }
    hasher.finish_with({edges_.get() + first_size, size - tail_offset}, parameters.customization);

    Result result{Bytes(parameters.length), size, {{"cpu", size - leaves * kChunkSize}}};
    if (leaves > 0) result.usage["gpu" + std::to_string(ordinal_)] = leaves * kChunkSize;
    hasher.squeeze(result.digest);
    return result;
  }

  // After a failure, so that nothing reads the caller's memory once the call has returned.
  void drain() {
    for (Segment& segment : segments_) Releaser<cudaStreamSynchronize>()(segment.stream.get());
  }

 private:
  struct Segment {
    Stream stream = make_stream();
    DeviceMemory copied;  // only for host memory
    Mirror cvs;
    PinnedMemory sample = allocate_pinned(kSampledLeaves * kChunkSize);
    uint64_t leaves = 0, sample_start = 0;
  };

  bool is_on_device(const void* data) const {
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, data), "examining the pointer");
    if (attributes.type == cudaMemoryTypeDevice && attributes.device != ordinal_) {
      throw Error(ErrorKind::kInvalidArgument, "the data is on GPU " + std::to_string(attributes.device) +
                                                   ", and this hasher on GPU " + std::to_string(ordinal_));
    }
    return attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged;
  }

  void start(Segment& segment, const Algorithm& algorithm, const uint8_t* data, uint64_t leaves, bool resident) {
    const cudaStream_t stream = segment.stream.get();
    segment.cvs.reserve(kResidentLeaves * algorithm.cv_size);
    segment.leaves = leaves;
    const uint64_t sampled = std::min(leaves, kSampledLeaves);
    segment.sample_start = random_() % (leaves - sampled + 1);
    if (!resident) {
      if (!segment.copied) segment.copied = allocate_on_device(kCopiedLeaves * kChunkSize);
      copy_async(segment.copied.get(), data, leaves * kChunkSize, stream);
    }
    launch_leaves(algorithm, resident ? data : segment.copied.get(), leaves, segment.cvs.device(), stream);
    segment.cvs.download(leaves * algorithm.cv_size, stream);
    const uint8_t* sample = data + segment.sample_start * kChunkSize;
    if (resident) {
      copy_async(segment.sample.get(), sample, sampled * kChunkSize, stream);
    } else {
      std::copy_n(sample, sampled * kChunkSize, segment.sample.get());
    }
  }

  static ByteView collect(const Segment& segment, const Parameters& parameters) {
    check(cudaStreamSynchronize(segment.stream.get()), "hashing leaves");
    const size_t cv_size = parameters.algorithm.cv_size, sampled = std::min(segment.leaves, kSampledLeaves);
    const ByteView cvs(segment.cvs.host(), segment.leaves * cv_size);
    verify_sample(parameters, {segment.sample.get(), sampled * kChunkSize}, {},
                  cvs.subspan(segment.sample_start * cv_size, sampled * cv_size), 1);
    return cvs;
  }

  int ordinal_;
  Event input_ready_ = make_event();
  PinnedMemory edges_ = allocate_pinned(2 * kChunkSize + kOverread);
  std::array<Segment, kSegments> segments_;
  std::mt19937_64 random_{std::random_device{}()};
};

DeviceHasher::DeviceHasher(int ordinal) {
  test_device(ordinal);
  const CurrentDevice current(ordinal);
  ring_ = std::make_unique<Ring>(ordinal);
}

DeviceHasher::~DeviceHasher() = default;

Result DeviceHasher::hash(const void* data, uint64_t size, void* stream, const Parameters& parameters) {
  parameters.validate();
  if (!parameters.algorithm.is_tree()) {
    throw Error(ErrorKind::kInvalidArgument, "one TurboSHAKE message is serial, so a GPU cannot share it out");
  }
  if (data == nullptr && size > 0) throw Error(ErrorKind::kInvalidArgument, "the data is a null pointer");
  const CurrentDevice current(ring_->ordinal());
  try {
    return ring_->hash(static_cast<const uint8_t*>(data), size, static_cast<cudaStream_t>(stream), parameters);
  } catch (...) {
    ring_->drain();
    throw;
  }
}

}  // namespace hopsum::cuda
