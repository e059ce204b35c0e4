#include "dedup/near/text_lanes_template.h"

namespace hopsum::dedup {
namespace {

using Chars = uint8_t __attribute__((vector_size(64)));
using Halves = uint32_t __attribute__((vector_size(64)));
using Wholes = uint64_t __attribute__((vector_size(64)));

}  // namespace

constinit const TextLanes kAvx512TextLanes = TextLoops<Chars, Halves, Wholes>::lanes();

}  // namespace hopsum::dedup
