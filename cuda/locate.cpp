#include <fcntl.h>

#include <future>
#include <thread>

#include "hopsum/cuda.h"
#include "input/descriptor.h"
#include "resources.h"

namespace hopsum::cuda {
namespace {

// Device memory can be unmapped in pieces of this size, even from the middle of a tensor.
constexpr size_t kMappingSize = size_t{2} << 20;

// CUDA reports an unmapped device address as host memory, and reading it would crash. So test the address by writing a
// byte from it to a pipe, which only fails.
bool is_readable(const uint8_t* address) {
  int ends[2];
  check_system(pipe2(ends, O_CLOEXEC));
  const Descriptor reading(ends[0]), writing(ends[1]);
  return write(writing.get(), address, 1) == 1;
}

Memory::Kind kind_at(int ordinal, const uint8_t* address) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address), "examining the pointer");
  if (attributes.type == cudaMemoryTypeDevice && attributes.device != ordinal)
    refuse("the data is on GPU " + std::to_string(attributes.device) + ", and not on GPU " + std::to_string(ordinal));
  if (attributes.type == cudaMemoryTypeDevice && attributes.devicePointer == nullptr)
    refuse("the data's memory is not mapped for access by its GPU");
  if (attributes.type == cudaMemoryTypeHost) return Memory::Kind::kPinned;
  return attributes.type == cudaMemoryTypeUnregistered ? Memory::Kind::kPageable : Memory::Kind::kDevice;
}

Range range_of(int ordinal, ByteView message) {
  if (message.empty()) return {};
  if (message.data() == nullptr) refuse("the data is a null pointer");
  const Memory first{message.data(), kind_at(ordinal, message.data()), ordinal};
  if (!first.is_on_device()) {
    const Memory::Kind last = kind_at(ordinal, &message.back());
    if (first.kind == Memory::Kind::kPinned && last == first.kind) return range_over(first, message.size());
    if (!is_readable(message.data()) || !is_readable(&message.back()))
      refuse("the data's memory is not mapped: it may have been freed, or put to sleep");
    return range_over(message);
  }
  for (size_t offset = 0; offset + 1 < message.size();) {
    offset = std::min(offset + kMappingSize, message.size() - 1);
    if (kind_at(ordinal, &message[offset]) != Memory::Kind::kDevice)
      refuse("the data goes past the end of its memory, or some of that is not mapped");
  }
  return range_over(first, message.size());
}

void enter_or_explain(int ordinal) {
  try {
    enter_device(ordinal);
  } catch (const Error&) {
    const DeviceSurvey survey = find_devices();
    if (survey.devices.empty()) throw Error(ErrorKind::kUnavailable, "no usable GPU: " + survey.why_none);
    if (static_cast<size_t>(ordinal) >= survey.devices.size()) refuse("there is no GPU " + std::to_string(ordinal));
    throw;
  }
}

void wait_for(cudaStream_t stream) {
  // This thread cannot name the caller's per-thread stream, but an event in the legacy stream waits for it.
  const bool is_per_thread = stream == cudaStreamPerThread;
  if (is_per_thread) stream = cudaStreamLegacy;
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &capture), "examining the stream");
  if (capture != cudaStreamCaptureStatusNone) refuse("the stream is capturing a graph, so its work has not run");
  if (!is_per_thread && cudaStreamQuery(stream) == cudaSuccess) return;
  const Event caught_up = make_event(cudaEventDisableTiming | cudaEventBlockingSync);
  check(cudaEventRecord(caught_up.get(), stream), "recording an event");
  check(cudaEventSynchronize(caught_up.get()), "waiting for the stream");
}

std::vector<MessageRun> locate_on_this_thread(int ordinal, std::span<const ByteView> messages, cudaStream_t stream) {
  enter_or_explain(ordinal);
  wait_for(stream);  // do this first, since the stream's work may be what maps the memory
  std::vector<MessageRun> located;
  located.reserve(messages.size());
  for (const ByteView message : messages) located.push_back({range_of(ordinal, message)});
  return located;
}

}  // namespace

// The work runs on its own thread, which can be abandoned if it hangs. That also leaves the caller's current device
// alone: switching back to it would create a context there.
std::vector<MessageRun> locate(int ordinal, std::span<const ByteView> messages, void* stream,
                               std::chrono::milliseconds timeout) {
  std::packaged_task<std::vector<MessageRun>()> task(
      [ordinal, stream, own = std::vector(messages.begin(), messages.end())] {
        return locate_on_this_thread(ordinal, own, static_cast<cudaStream_t>(stream));
      });
  std::future<std::vector<MessageRun>> located = task.get_future();
  std::thread thread(std::move(task));
  if (located.wait_for(timeout) == std::future_status::ready) {
    thread.join();
    return located.get();
  }
  thread.detach();
  throw Error(ErrorKind::kUnavailable, "the work in the stream of GPU " + std::to_string(ordinal) +
                                           " did not end within " + std::to_string(timeout.count()) +
                                           " ms; wait for it before hashing");
}

}  // namespace hopsum::cuda
