// Stands in for grouping.cu when HOPSUM_CUDA is off.
#include "gpu/grouping.h"
#include "hopsum/cuda.h"

namespace hopsum::cuda {

GroupingDevice open_grouping_device() {
  throw Error(ErrorKind::kUnavailable, "no usable GPU: " + find_devices().why_none);
}

}  // namespace hopsum::cuda
