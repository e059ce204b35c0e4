#include <thrust/device_vector.h>

#include "../resources.h"
#include "dedup/group_thrust.h"
#include "gpu/grouping.h"
#include "hopsum/cuda.h"

namespace hopsum::cuda {
namespace {

template <class T>
using DeviceVector = thrust::device_vector<T>;

Groups group_on(int ordinal, std::span<const uint64_t> words, size_t width) {
  const CurrentDevice current(ordinal);
  const DeviceMemory resident = allocate_on_device(words.size_bytes());
  check(cudaMemcpy(resident.get(), words.data(), words.size_bytes(), cudaMemcpyHostToDevice), "copying digests");
  try {
    return grouping::group_with_thrust<DeviceVector>(reinterpret_cast<const uint64_t*>(resident.get()),
                                                     words.size() / width, width);
  } catch (const std::exception& error) {
    throw Error(ErrorKind::kUnavailable, error.what());
  }
}

}  // namespace

GroupingDevice open_grouping_device() {
  DeviceSurvey survey = find_devices();
  GroupingDevice best;
  for (int ordinal = 0; ordinal < static_cast<int>(survey.devices.size()); ++ordinal) {
    try {
      const CurrentDevice current(ordinal);
      size_t free = 0, total = 0;
      check(cudaMemGetInfo(&free, &total), "asking for the GPU's memory");
      if (free <= best.free_bytes) continue;
      best = {survey.devices[ordinal]->name(), free,
              [ordinal](std::span<const uint64_t> words, size_t width) { return group_on(ordinal, words, width); }};
    } catch (const Error& error) {
      survey.why_none = error.what();
    }
  }
  if (!best.group) throw Error(ErrorKind::kUnavailable, "no usable GPU: " + survey.why_none);
  return best;
}

}  // namespace hopsum::cuda
