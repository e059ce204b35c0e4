// Stands in for the back end when HOPSUM_CUDA is off.
#include "hopsum/cuda.h"

namespace hopsum::cuda {
namespace {

constexpr const char* kReason = "this program was built without CUDA";

}  // namespace

DeviceSurvey find_devices() { return {{}, kReason}; }

class DeviceHasher::Ring {};

DeviceHasher::DeviceHasher(int /*ordinal*/) { throw Error(ErrorKind::kUnavailable, kReason); }
DeviceHasher::~DeviceHasher() = default;

Result DeviceHasher::hash(const void* /*data*/, uint64_t /*size*/, void* /*stream*/, const Parameters& /*parameters*/) {
  throw Error(ErrorKind::kUnavailable, kReason);
}

}  // namespace hopsum::cuda
