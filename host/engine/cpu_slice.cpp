#include "engine/cpu_slice.h"

#include <algorithm>

#include "core/batch_plan.h"
#include "core/sponges.h"
#include "input/buffer.h"

namespace hopsum {
namespace {

// Leaves that must be read are hashed in steps that stay in a core's cache. It fills any kernel's lanes.
constexpr size_t kReadStep = 40 * kChunkSize;

}  // namespace

SliceResult hash_on_cpu(const CpuKernel& kernel, const Slice& slice) {
  thread_local Buffer scratch;
  try {
    SliceResult result{Bytes(slice.item_count() * slice.item_output_size()), {{"cpu", slice.input.size}}};
    uint8_t* output = result.output.data();
    if (!slice.is_leaves()) {
      hash_batch_on(kernel, *slice.parameters, unpack(scratch.view_of(slice.input).data(), slice.lengths), output);
      return result;
    }
    for (Range rest = slice.input; rest.size > 0; output += kReadStep / kChunkSize * slice.item_output_size()) {
      const Range step = rest.take(std::min<uint64_t>(rest.size, kReadStep));
      hash_leaves_on(kernel, slice.parameters->algorithm, scratch.view_of(step), output);
    }
    return result;
  } catch (...) {
    return {.error = std::current_exception()};
  }
}

}  // namespace hopsum
