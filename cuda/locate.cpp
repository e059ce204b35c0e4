#include <future>

#include "hopsum/cuda.h"
#include "resources.h"

namespace hopsum::cuda {
namespace {

Memory memory_at(int ordinal, const uint8_t* data) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, data), "examining the pointer");
  if (attributes.type == cudaMemoryTypeDevice && attributes.device != ordinal) {
    throw Error(ErrorKind::kInvalidArgument, "the data is on GPU " + std::to_string(attributes.device) +
                                                 ", and not on GPU " + std::to_string(ordinal));
  }
  if (attributes.type == cudaMemoryTypeUnregistered) return {data};
  return {data, attributes.type == cudaMemoryTypeHost ? Memory::Kind::kPinned : Memory::Kind::kDevice, ordinal};
}

Range range_of(int ordinal, ByteView message) {
  if (message.empty()) return {};
  if (message.data() == nullptr) throw Error(ErrorKind::kInvalidArgument, "the data is a null pointer");
  const Memory first = memory_at(ordinal, message.data()), last = memory_at(ordinal, &message.back());
  if (first.is_on_device() != last.is_on_device())
    throw Error(ErrorKind::kInvalidArgument, "the data goes past the end of its memory");
  return range_over(first.kind == last.kind ? first : Memory{message.data()}, message.size());
}

void select(int ordinal) {
  const cudaError_t code = cudaSetDevice(ordinal);
  if (code == cudaSuccess) return;
  const DeviceSurvey survey = find_devices();
  if (survey.devices.empty()) throw Error(ErrorKind::kUnavailable, "no usable GPU: " + survey.why_none);
  if (code == cudaErrorInvalidDevice)
    throw Error(ErrorKind::kInvalidArgument, "there is no GPU " + std::to_string(ordinal));
  check(code, "selecting the GPU");
}

}  // namespace

// On a thread of its own: going back to the caller's device afterwards would make a context there.
std::vector<MessageRun> locate(int ordinal, std::span<const ByteView> messages, void* stream) {
  const auto wait = [&] { check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)), "waiting for the stream"); };
  const bool is_callers_own = stream == cudaStreamPerThread;
  if (is_callers_own) wait();
  const auto find = [&] {
    select(ordinal);
    std::vector<MessageRun> located;
    located.reserve(messages.size());
    for (const ByteView message : messages) located.push_back({range_of(ordinal, message)});
    if (!is_callers_own) wait();
    return located;
  };
  return std::async(std::launch::async, find).get();
}

}  // namespace hopsum::cuda
