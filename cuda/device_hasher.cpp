#include <utility>

#include "hopsum/cuda.h"

namespace hopsum::cuda {
namespace {

DeviceFinder only(int ordinal) {
  return [ordinal] {
    DeviceSurvey survey = find_devices();
    if (survey.why_none.empty() && std::cmp_greater_equal(static_cast<unsigned>(ordinal), survey.devices.size()))
      survey.why_none = "there is no GPU " + std::to_string(ordinal);
    std::erase_if(survey.devices, [&](const auto& device) { return device->ordinal() != ordinal; });
    return survey;
  };
}

}  // namespace

DeviceHasher::DeviceHasher(int ordinal)
    : ordinal_(ordinal), engine_({.backend = Backend::kGpu, .find_devices = only(ordinal)}) {}

Result DeviceHasher::hash(const void* data, uint64_t size, void* stream, const Parameters& parameters) {
  const ByteView message(static_cast<const uint8_t*>(data), size);
  return hash_batch({&message, 1}, stream, parameters);
}

Result DeviceHasher::hash_batch(std::span<const ByteView> messages, void* stream, const Parameters& parameters) {
  return cuda::hash_batch(engine_, ordinal_, messages, stream, parameters);
}

Result hash_batch(Engine& engine, int ordinal, std::span<const ByteView> messages, void* stream,
                  const Parameters& parameters) {
  parameters.validate();
  if (!parameters.algorithm.is_tree()) {
    throw Error(ErrorKind::kInvalidArgument, "a TurboSHAKE message is serial, so a GPU cannot share it out");
  }
  return engine.hash_runs(locate(ordinal, messages, stream), parameters);
}

}  // namespace hopsum::cuda
