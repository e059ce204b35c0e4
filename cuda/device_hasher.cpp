#include <utility>

#include "core/batch_plan.h"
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
    throw Error(ErrorKind::kInvalidArgument,
                std::string(parameters.algorithm.tag) + " is serial, so a GPU cannot share a message out");
  }
  Result result{Bytes(size_of_digests(messages.size(), parameters)), 0, {}};
  std::vector<Operation> operations;
  Waves waves;
  for (size_t first = 0, end = 0; first < messages.size() || operations.empty(); first = end) {
    for (bool is_full = false; !is_full && end < messages.size(); ++end)
      is_full = waves.ends_with(messages[end].size());
    const size_t count = end - first;
    operations.push_back(engine.start_batch(
        locate(ordinal, messages.subspan(first, count), stream, engine.options().gpu_timeout), parameters,
        MutableBytes(result.digest).subspan(first * parameters.length, count * parameters.length)));
  }
  for (Operation& operation : operations) {
    const HashOutput output = operation.wait();
    result.size += output.size;
    add_usage(result.usage, output.usage);
  }
  return result;
}

}  // namespace hopsum::cuda
