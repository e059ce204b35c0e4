#include "dedup/near/text_lanes_template.h"

namespace hopsum::dedup {
namespace {

using Chars = uint8_t __attribute__((vector_size(32)));
using Halves = uint32_t __attribute__((vector_size(32)));
using Wholes = uint64_t __attribute__((vector_size(32)));

}  // namespace

constinit const TextLanes kAvx2TextLanes = TextLoops<Chars, Halves, Wholes>::lanes();

}  // namespace hopsum::dedup
