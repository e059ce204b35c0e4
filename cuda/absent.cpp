// Stands in for the back end when HOPSUM_CUDA is off.
#include "hopsum/cuda.h"

namespace hopsum::cuda {
namespace {

constexpr const char* kReason = "this program was built without CUDA";

}  // namespace

DeviceSurvey find_devices() { return {{}, kReason}; }

std::vector<MessageRun> locate(int /*ordinal*/, std::span<const ByteView> /*messages*/, void* /*stream*/,
                               std::chrono::milliseconds /*timeout*/) {
  throw Error(ErrorKind::kUnavailable, kReason);
}

}  // namespace hopsum::cuda
